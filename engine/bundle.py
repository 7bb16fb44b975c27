"""A trained model on disk: arrays, FAISS indexes, ONNX graphs and a manifest. No pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError
from xxhash import xxh3_128

from engine.arrays import Array
from engine.errors import NextbuyError
from engine.index import VectorIndex
from engine.network import Network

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
    text_encoder: str | None = None
    neighbours: int = 0
    sequence_length: int = 0
    checksums: dict[str, str] = {}
    report: dict[str, Any] = {}


class Bundle:
    """A verified bundle. Its arrays are memory-mapped, so workers share them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.version = manifest.version
        files = [folder / name for name in manifest.checksums if name != USER_FILE]
        self.arrays = {file.stem: _mapped(file) for file in files if file.suffix == ".npy"}
        self.networks = {file.stem: Network(file) for file in files if file.suffix == ".onnx"}
        self.indexes = {
            file.stem: VectorIndex.load(file, self.arrays[file.stem])
            for file in files
            if file.suffix == ".faiss"
        }
        self._ids = np.memmap(folder / IDS_FILE, mode="r")
        try:
            self.users: Array | None = _mapped(folder / USER_FILE)
        except FileNotFoundError:
            self.users = None

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """Open a bundle, if it is whole and of a format that this release reads."""
        try:
            manifest = _read_manifest(folder)
            for name, expected in manifest.checksums.items():
                erased = name == USER_FILE and not (folder / name).exists()
                if not erased and checksum(folder / name) != expected:
                    raise ValueError(f"{name} does not match its checksum")
            return cls(folder, manifest)
        except (OSError, ValueError, KeyError) as error:
            cause = "its manifest is not valid" if isinstance(error, ValidationError) else error
            raise BundleError(
                f"The model in {folder} is damaged: {cause}. Train again, or roll back."
            ) from error

    def item_ids(self) -> list[str]:
        """The id of each row."""
        ids: list[str] = orjson.loads(self._ids.tobytes())
        return ids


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


def _read_manifest(folder: Path) -> Manifest:
    fields = orjson.loads((folder / MANIFEST_FILE).read_bytes())
    if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
        raise BundleError(
            f"The model in {folder} has format {fields['format']}, and this release reads format {FORMAT}. "
            "Upgrade Nextbuy, or train again."
        )
    return Manifest.model_validate(fields)


def _mapped(file: Path) -> Array:
    return np.asarray(np.load(file, mmap_mode="r"))
