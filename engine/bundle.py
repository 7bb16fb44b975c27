"""A trained model on disk: arrays, FAISS indexes, ONNX graphs and a manifest. No pickle."""

from mmap import PAGESIZE
from pathlib import Path

import numpy as np
import orjson
from pydantic import ValidationError

from engine.arrays import Array
from engine.index import VectorIndex
from engine.manifest import IDS_FILE, USER_FILE, BundleError, Manifest, checksum, read_manifest
from engine.network import Network


class Bundle:
    """A verified bundle. Its arrays are memory-mapped, so workers share them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.version = manifest.version
        files = [folder / name for name in manifest.checksums if name != USER_FILE]
        self.arrays = {file.stem: _mapped(file) for file in files if file.suffix == ".npy"}
        self.networks = {
            file.stem: Network(file, one_shape=file.stem.endswith("_user"))
            for file in files
            if file.suffix == ".onnx"
        }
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
        self.user_keys = np.zeros(0, np.int64) if self.users is None else self.users["key"].copy()

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        """Open a bundle, if it is whole and of a format that this release reads."""
        try:
            manifest = read_manifest(folder)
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

    def touch(self) -> None:
        """Map every page now, so that the first requests do not stop for each."""
        for array in self.arrays.values():
            array.reshape(-1)[:: PAGESIZE // array.itemsize].sum()

    def item_ids(self, rows: Array) -> list[str]:
        ids = orjson.loads(self._ids.tobytes())
        return [ids[row] for row in rows.tolist()]


def _mapped(file: Path) -> Array:
    return np.asarray(np.load(file, mmap_mode="r"))
