"""Where bundles' files lie: a folder, or any fsspec URL with a copy on this machine."""

import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from engine.errors import NextbuyError

DOWNLOAD_PREFIX = ".download-"
DOWNLOAD_SECONDS = 1800  # a download this old was interrupted


class StorageError(NextbuyError):
    """The model storage could not be read or written."""


class BundleFiles:
    """A flat folder for each version. The registry's tables, not this storage, say which are complete."""

    def __init__(self, location: str, cache_dir: Path) -> None:
        with _storage_errors():
            self._files, self._root = fsspec.url_to_fs(location, use_listings_cache=False)
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._cache_dir = cache_dir

    def upload(self, folder: Path, version: str) -> None:
        """Store a bundle durably."""
        target = self._folder(version)
        with _storage_errors():
            if self._is_local:
                Path(target).mkdir(parents=True, exist_ok=True)
            for file in folder.iterdir():
                self._files.put_file(str(file), f"{target}/{file.name}")
            if self._is_local:
                for path in (*Path(target).iterdir(), Path(target), Path(self._root)):
                    _flush(path)

    def local_folder(self, version: str) -> Path:
        """The bundle on this machine, downloaded if need be."""
        if self._is_local:
            return Path(self._folder(version))
        copy = self._cache_dir / version
        if not copy.is_dir():
            with _storage_errors():
                self._download(version, copy)
        return copy

    def remove(self, version: str) -> None:
        with _storage_errors(), suppress(FileNotFoundError):
            self._files.rm(self._folder(version), recursive=True)
        self.drop_copy(version)

    def remove_file(self, version: str, name: str) -> None:
        with _storage_errors(), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._folder(version)}/{name}")
        self.drop_copied_file(version, name)

    def drop_copy(self, version: str) -> None:
        shutil.rmtree(self._cache_dir / version, ignore_errors=True)

    def drop_copied_file(self, version: str, name: str) -> None:
        (self._cache_dir / version / name).unlink(missing_ok=True)

    def keep_copies(self, versions: Collection[str]) -> None:
        """Drop this machine's copies of all other versions, and what interrupted downloads left."""
        for path in self._cache_dir.glob("*"):
            with suppress(FileNotFoundError):
                is_recent = path.stat().st_mtime > time.time() - DOWNLOAD_SECONDS
                if path.name not in versions and not (path.name.startswith(DOWNLOAD_PREFIX) and is_recent):
                    self.drop_copy(path.name)

    def check_writable(self) -> None:
        """Write a small file and remove it, or raise StorageError."""
        probe = f"{self._root}/.probe-{os.urandom(8).hex()}"
        with _storage_errors():
            if self._is_local:
                Path(self._root).mkdir(parents=True, exist_ok=True)
            self._files.pipe_file(probe, b"nextbuy")
            self._files.rm_file(probe)

    def _folder(self, version: str) -> str:
        return f"{self._root.rstrip('/')}/{version}"

    def _download(self, version: str, copy: Path) -> None:
        self._cache_dir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DOWNLOAD_PREFIX, dir=self._cache_dir) as scratch:
            partial = Path(scratch, version)
            partial.mkdir()
            for path in self._files.ls(self._folder(version), detail=False):
                self._files.get_file(path, str(partial / Path(path).name))
            try:
                partial.rename(copy)
            except OSError:
                if not copy.is_dir():  # else another worker on this machine was quicker
                    raise


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each fsspec back end has errors of its own
        raise StorageError(
            f"The model storage failed ({type(error).__name__}: {error}). "
            "Check NEXTBUY_MODEL_URL, its credentials, and that the disk has room."
        ) from error
