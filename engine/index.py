"""Nearest items by inner product: exact for a small catalogue, approximate for a large one."""

from pathlib import Path
from typing import Any

import faiss
import numpy as np

from engine.arrays import Array, Floats, Slots, best, dots, kernel

EXACT_UP_TO = 20_000
# An approximate search finds this many times as many, and the true vectors pick among them.
OVERSAMPLING = 2
RECALL_DEPTH = 20
WANTED_RECALL = 0.97

# Searches come one at a time, and threads would only wait for each other.
faiss.omp_set_num_threads(1)


class VectorIndex:
    """Searches some rows of a table."""

    def __init__(self, index: Any, table: Floats) -> None:
        self._index, self._table = index, table
        self.exact = not isinstance(index, faiss.IndexIVF)

    @classmethod
    def build(cls, table: Floats, rows: Slots) -> "VectorIndex":
        width, lists = table.shape[1], int(1.5 * len(rows) ** 0.5)
        recipe = "IDMap,Flat" if len(rows) <= EXACT_UP_TO else f"IVF{lists},PQ{width}x4fsr"
        index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
        index.train(table[rows[:: 1 + len(rows) // (80 * lists + 1)]])
        index.add_with_ids(table[rows], rows.astype(np.int64))
        return cls(index, table)

    @classmethod
    def load(cls, file: Path, table: Floats) -> "VectorIndex":
        return cls(faiss.deserialize_index(np.fromfile(file, np.uint8)), table)

    def save(self, file: Path) -> None:
        file.write_bytes(faiss.serialize_index(self._index).tobytes())

    def search(self, query: Floats, count: int) -> Slots:
        """Up to `count` rows, best first."""
        found = self._index.search(query[None], count if self.exact else count * OVERSAMPLING)[1][0]
        return _refined(found, self._table, query, count)

    def calibrate(self, rows: Slots, queries: Floats) -> float:
        """Probe as few lists as keep the wanted recall on half the queries; return it on the other half."""
        if self.exact or len(queries) < 2:
            return 1.0
        vectors = self._table[rows]
        truths = [set(rows[best(vectors @ query, RECALL_DEPTH)].tolist()) for query in queries]

        def recall(half: int) -> float:
            pairs = zip(queries[half::2], truths[half::2], strict=True)
            hits = [
                len(truth.intersection(self.search(query, RECALL_DEPTH).tolist())) for query, truth in pairs
            ]
            return float(np.mean(hits)) / RECALL_DEPTH

        self._index.nprobe = 4
        while self._index.nprobe < self._index.nlist and recall(0) < WANTED_RECALL:
            self._index.nprobe = min(self._index.nlist, int(self._index.nprobe * 1.5))
        return recall(1)


@kernel
def _refined(found: Array, table: Floats, query: Floats, count: int) -> Slots:
    """The best of what FAISS found, by the true vectors. It pads a short result with -1."""
    rows = found[found >= 0].astype(np.int32)
    return rows[best(dots(table, rows, query), count)]
