"""A bundle's manifest and checksums. Processes that only manage bundles need no more of the engine."""

from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel
from xxhash import xxh3_128

from engine.errors import NextbuyError

FORMAT = 1
MANIFEST_FILE = "manifest.json"
IDS_FILE = "item_ids.json"
# Holds all that is particular to one user. A bundle serves without it, so it can be erased.
USER_FILE = "users.npy"


class BundleError(NextbuyError):
    """A bundle is damaged, or does not suit this release or these settings."""


class Manifest(BaseModel):
    """What a bundle is, what it learned from, and how it did."""

    format: int = FORMAT
    version: str
    behaviors: tuple[str, ...]
    snapshot_at: int
    position: int
    # The behaviors that had events. The models' behavior axes hold only these.
    modelled: tuple[int, ...] = ()
    timed: bool = True
    # False where shoppers next to never bought what only its popularity had made a candidate.
    popularity_pays: bool = True
    text_encoder: str | None = None
    neighbours: int = 0
    sequence_length: int = 0
    checksums: dict[str, str] = {}
    report: dict[str, Any] = {}


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Write the manifest of a folder whose other files are complete."""
    files = sorted(file for file in folder.iterdir() if file.name != MANIFEST_FILE)
    sealed = manifest.model_copy(update={"checksums": {file.name: checksum(file) for file in files}})
    (folder / MANIFEST_FILE).write_text(sealed.model_dump_json(indent=1), encoding="utf-8")
    return sealed


def checksum(file: Path) -> str:
    digest = xxh3_128()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def read_manifest(folder: Path) -> Manifest:
    fields = orjson.loads((folder / MANIFEST_FILE).read_bytes())
    if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
        raise BundleError(
            f"The model in {folder} has format {fields['format']}, and this release reads format {FORMAT}. "
            "Upgrade Nextbuy, or train again."
        )
    return Manifest.model_validate(fields)
