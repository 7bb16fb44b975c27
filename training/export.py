"""Writes the encoders, as they are now, into a bundle's folder."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from engine.arrays import Array, Floats
from engine.index import VectorIndex
from engine.manifest import IDS_FILE, USER_FILE
from models.facts import item_facts
from models.interactions import Interactions
from models.links import link_items
from training.encoders import Encoders
from training.space import Space

CALIBRATION_QUERIES = 400


def export_encoders(
    encoders: Encoders, data: Interactions, space: Space, texts: Floats | None, links: int, folder: Path
) -> dict[str, Any]:
    """Everything but the ranker and the manifest. Returns each index's kind and measured recall.

    Links, facts and DBMR's graph are those of `data`, which may hold more than the encoders learned from.
    """
    snapshot = space.snapshot
    dbmr_tables, dbmr_ids, dbmr_users = encoders.dbmr.export(data, folder)
    dnclr_tables, dnclr_ids, dnclr_queries = encoders.dnclr.export(folder)
    arrays: dict[str, Array] = dbmr_tables | dnclr_tables | {"item_keys": space.keys}
    arrays["links"], arrays["link_strengths"] = link_items(data, space.sellable, links)
    arrays["item_facts"] = item_facts(data, arrays["links"], arrays["link_strengths"])
    queries = {"dbmr_items": _some(dbmr_users), "dnclr_items": dnclr_queries}
    findable = {"dbmr_items": arrays["dbmr_items"].any(axis=1), "dnclr_items": data.item_degrees > 0}
    if texts is not None:
        arrays["text_items"], queries["text_items"], findable["text_items"] = (
            texts,
            _some(texts),
            texts.any(axis=1),
        )
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array))

    report = {}
    for name, found in findable.items():
        rows = np.flatnonzero(found & space.sellable).astype(np.int32)
        index = VectorIndex.build(arrays[name], rows)
        recall = index.calibrate(rows, queries[name])
        index.save(folder / f"{name}.faiss")
        report[name.removesuffix("_items")] = {
            "kind": "exact" if index.exact else "approximate",
            "recall": recall,
        }

    (folder / IDS_FILE).write_bytes(orjson.dumps([snapshot.item_ids[slot] for slot in space.slots]))
    fields = [("key", "<i8"), ("dbmr", "<f4", dbmr_ids.shape[1:]), ("dnclr", "<f4", dnclr_ids.shape[1:])]
    users = np.zeros(len(space.id_users), np.dtype(fields))
    users["key"], users["dbmr"], users["dnclr"] = (
        snapshot.user_keys[space.id_users],
        dbmr_ids[1:],
        dnclr_ids[1:],
    )
    np.save(folder / USER_FILE, users[np.diff(data.pair_starts)[space.id_users] > 0])
    return report


def _some(vectors: Floats) -> Floats:
    sample = vectors[:: 1 + len(vectors) // (2 * CALIBRATION_QUERIES)]
    some: Floats = sample[sample.any(axis=1)][:CALIBRATION_QUERIES]
    return some
