"""Model versions: which exist, which is live, and how one replaces another.

Files are stored first and a commit then names them, so no reader ever meets half a bundle.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
import sqlalchemy as sa

from engine.errors import NextbuyError
from engine.events import now
from engine.manifest import MANIFEST_FILE, USER_FILE, BundleError, Manifest
from store.behaviors import recorded_behaviors
from store.bundle_files import BundleFiles, StorageError
from store.database import Database
from store.journal import Change, announce
from store.schema.registry import models

if TYPE_CHECKING:
    from engine.bundle import Bundle


class ModelState(StrEnum):
    UPLOADING = "uploading"
    LIVE = "live"
    STORED = "stored"
    REFUSED = "refused"  # by the gate; its files were never stored
    PRUNING = "pruning"
    PRUNED = "pruned"


KEPT = (ModelState.LIVE, ModelState.STORED)


class UnknownModelError(NextbuyError):
    """No model has this version."""


class ModelStateError(NextbuyError):
    """The model cannot be used in this way."""


@dataclass(frozen=True)
class ModelRecord:
    """One row of `models`."""

    version: str
    created_at: int
    snapshot_at: int
    state: str
    pinned: bool
    users_erased: bool
    predecessor: str | None
    refusal: str | None
    manifest_json: str

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.manifest_json)

    @property
    def report(self) -> dict[str, Any]:
        """The training report, which can be read whatever the bundle's format."""
        return dict(orjson.loads(self.manifest_json).get("report", {}))


class Registry:
    """The models of one installation. `cache_dir` is this machine's own."""

    def __init__(self, database: Database, models_location: str, cache_dir: Path) -> None:
        self.database = database
        self.files = BundleFiles(models_location, cache_dir / "bundles")
        self._scratch_dir = cache_dir / "training"

    def live(self) -> ModelRecord | None:
        return next(iter(self._records(models.c.state == ModelState.LIVE)), None)

    def kept(self) -> list[ModelRecord]:
        """The models whose files exist, newest first."""
        return self._records(models.c.state.in_(KEPT))

    def recent(self, limit: int) -> list[ModelRecord]:
        """Every kept model and the newest of the others, newest first."""
        newest = sa.select(models.c.version).order_by(models.c.created_at.desc()).limit(limit)
        listed = models.c.state.in_(KEPT) | models.c.version.in_(newest)
        return self._records(listed & (models.c.state != ModelState.UPLOADING))

    def get(self, version: str) -> ModelRecord:
        for record in self._records(models.c.version == version):
            return record
        raise UnknownModelError(f"There is no model {version!r}. `nextbuy models list` shows the versions.")

    def lineage(self) -> list[ModelRecord]:
        """The live model, then the kept ones that it replaced in turn: what to serve if it is damaged."""
        kept: dict[str | None, ModelRecord] = {record.version: record for record in self.kept()}
        version = next((record.version for record in kept.values() if record.state == ModelState.LIVE), None)
        line = []
        while version in kept:
            line.append(kept.pop(version))
            version = line[-1].predecessor
        return line

    def fetch(self, version: str) -> Path:
        """A kept bundle's folder on this machine."""
        record = self.get(version)
        _require_kept(version, record.state)
        folder = self.files.local_folder(version)
        if record.users_erased:
            self.files.drop_copied_file(version, USER_FILE)
        return folder

    def load(self, version: str) -> "Bundle":
        """Fetch and verify a bundle. A damaged copy of a remote one is downloaded again."""
        from engine.bundle import Bundle  # FAISS and ONNX Runtime, which the worker does without

        try:
            return Bundle.load(self.fetch(version))
        except BundleError:
            self.files.drop_copy(version)
            return Bundle.load(self.fetch(version))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for the holder of the training lock. It replaces what a killed run left."""
        self.sweep_scratch()
        self._scratch_dir.mkdir(parents=True)
        try:
            yield self._scratch_dir
        finally:
            self.sweep_scratch()

    def has_leftovers(self) -> bool:
        """Whether a training is under way, or was killed before it could clean up."""
        return self._scratch_dir.exists() or bool(self._records(models.c.state == ModelState.UPLOADING))

    def sweep_scratch(self) -> None:
        shutil.rmtree(self._scratch_dir, ignore_errors=True)

    def publish(self, folder: Path, *, refusal: str | None) -> ModelRecord:
        """Store a bundle and make it live unless a pin holds; or only record why it was refused."""
        manifest = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
        self.discard_uploads()
        self._add(manifest, refusal)
        if refusal is None:
            try:
                self.files.upload(folder, manifest.version)
            except StorageError:
                with suppress(StorageError):
                    self.discard_uploads()
                raise
            self._complete_upload(manifest.version)
        return self.get(manifest.version)

    def discard_uploads(self) -> None:
        """Remove what interrupted trainings left. Only for the holder of the training lock."""
        with self.database.write() as connection:
            _update(connection, models.c.state == ModelState.UPLOADING, state=ModelState.PRUNING)
        self._remove_pruned_files()

    def promote(self, version: str) -> ModelRecord:
        """Make a kept model live, and release any pin."""
        self._require_servable(version)
        with self._changing() as connection:
            _make_live(connection, version, pinned=False, remember_predecessor=True)
        return self.get(version)

    def rollback(self, version: str | None = None) -> ModelRecord:
        """Return to a model, by default the one that the live one replaced, and pin it."""
        if version is None:
            live = self.live()
            if live is None or live.predecessor is None:
                raise ModelStateError("There is no earlier model. `nextbuy models list` shows the versions.")
            version = live.predecessor
        self._require_servable(version)
        with self._changing() as connection:
            _make_live(connection, version, pinned=True, remember_predecessor=False)
        return self.get(version)

    def release(self) -> ModelRecord | None:
        """End the pin, so that the next model to pass the gate goes live. Returns the live model."""
        with self._changing() as connection:
            _update(connection, models.c.pinned, pinned=False)
        return self.live()

    def prune(self, keep: int, in_use: Collection[str] = ()) -> list[str]:
        """Remove all but the newest `keep` models, the live one, its predecessor and those `in_use`."""
        if len(self.kept()) > keep:
            newest = sa.select(models.c.version).where(models.c.state.in_(KEPT))
            newest = newest.order_by(models.c.created_at.desc()).limit(keep)
            with self._changing() as connection:
                live = _live_row(connection)
                spared = {*connection.scalars(newest), *in_use, live and live.predecessor} - {None}
                old = (models.c.state == ModelState.STORED) & models.c.version.not_in(spared)
                _update(connection, old, state=ModelState.PRUNING)
        return self._remove_pruned_files()

    def erase_users(self, snapshots_until: int) -> list[str]:
        """Delete the per-user embeddings of every model whose data was read by that moment."""
        due = models.c.state.in_(KEPT) & ~models.c.users_erased & (models.c.snapshot_at <= snapshots_until)
        versions = [record.version for record in self._records(due)]
        for version in versions:
            self.files.remove_file(version, USER_FILE)
            with self._changing() as connection:
                _update(connection, models.c.version == version, users_erased=True)
        return versions

    def tidy_cache(self) -> None:
        """Bring this machine's copies in line with what was pruned and erased."""
        kept = self.kept()
        self.files.keep_copies({record.version for record in kept})
        for record in kept:
            if record.users_erased:
                self.files.drop_copied_file(record.version, USER_FILE)

    def _require_servable(self, version: str) -> None:
        trained_on = ",".join(self.load(version).manifest.behaviors)
        with self.database.read() as connection:
            if recorded_behaviors(connection) not in (None, trained_on):
                raise ModelStateError(
                    f"The model {version} knows other behaviors ({trained_on}). Train again."
                )

    @contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        with self.database.write() as connection:
            announce(connection, Change.MODEL)  # first, because it also makes other writers wait
            yield connection

    def _add(self, manifest: Manifest, refusal: str | None) -> None:
        row = self.database.insert(models).values(
            version=manifest.version,
            created_at=now(),
            snapshot_at=manifest.snapshot_at,
            state=ModelState.UPLOADING if refusal is None else ModelState.REFUSED,
            pinned=False,
            users_erased=False,
            refusal=refusal,
            manifest_json=manifest.model_dump_json(),
        )
        with self.database.write() as connection:
            if connection.scalar(row.on_conflict_do_nothing().returning(models.c.version)) is None:
                raise ModelStateError(f"A model {manifest.version} exists already. Train again.")

    def _complete_upload(self, version: str) -> None:
        with self._changing() as connection:
            uploading = (models.c.version == version) & (models.c.state == ModelState.UPLOADING)
            _update(connection, uploading, state=ModelState.STORED)
            live = _live_row(connection)
            if live is None or not live.pinned:
                _make_live(connection, version, pinned=False, remember_predecessor=True)

    def _remove_pruned_files(self) -> list[str]:
        versions = [record.version for record in self._records(models.c.state == ModelState.PRUNING)]
        for version in versions:
            self.files.remove(version)
            with self.database.write() as connection:
                _update(connection, models.c.version == version, state=ModelState.PRUNED)
        return versions

    def _records(self, condition: sa.ColumnElement[bool]) -> list[ModelRecord]:
        query = models.select().where(condition).order_by(models.c.created_at.desc())
        with self.database.read() as connection:
            return [ModelRecord(**row._mapping) for row in connection.execute(query)]


def retire_live_model(connection: sa.Connection) -> None:
    """Serve no model until the next training."""
    announce(connection, Change.MODEL)
    _update(connection, models.c.state == ModelState.LIVE, state=ModelState.STORED, pinned=False)


def _make_live(connection: sa.Connection, version: str, *, pinned: bool, remember_predecessor: bool) -> None:
    chosen = models.c.version == version
    _require_kept(version, connection.scalar(sa.select(models.c.state).where(chosen)))
    live = _live_row(connection)
    if live is not None and live.version != version:
        _update(connection, models.c.version == live.version, state=ModelState.STORED, pinned=False)
        if remember_predecessor:
            _update(connection, chosen, predecessor=live.version)
    _update(connection, chosen, state=ModelState.LIVE, pinned=pinned)


def _require_kept(version: str, state: str | None) -> None:
    if state not in KEPT:
        raise ModelStateError(f"The model {version} is {state}, so it has no files. Choose a stored one.")


def _live_row(connection: sa.Connection) -> Any:
    columns = sa.select(models.c.version, models.c.pinned, models.c.predecessor)
    return connection.execute(columns.where(models.c.state == ModelState.LIVE)).first()


def _update(connection: sa.Connection, condition: sa.ColumnElement[bool], **values: object) -> None:
    connection.execute(models.update().where(condition).values(values))
