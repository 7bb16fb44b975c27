"""Experiments: two variants, of which each user always gets the same one. One runs at a time."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa
from xxhash import xxh3_64_intdigest

from engine.errors import NextbuyError
from engine.events import now
from engine.rules import Model
from store.database import Database
from store.journal import Change, announce
from store.locks import Lock, lock_until_commit
from store.schema.analytics import experiments, exposures

VARIANT_NAMES = ("A", "B")
_RUNNING = experiments.c.stopped_at.is_(None)


class ExperimentStateError(NextbuyError):
    """Another experiment is in the way."""


class UnknownExperimentError(NextbuyError):
    """No experiment has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"There is no experiment {name!r}.")


@dataclass(frozen=True)
class Variant:
    """A way to rank, on one bundle version or on whichever is live."""

    model: Model = "auto"
    version: str | None = None


@dataclass(frozen=True)
class Experiment:
    """One row of `experiments`. `share` is the part of all users that gets the second variant."""

    name: str
    variants: tuple[Variant, ...]
    share: float
    started_at: int
    stopped_at: int | None = None

    def variant_of(self, user_id: str) -> int:
        """The same on every worker, and independent of every other experiment."""
        draw = xxh3_64_intdigest(f"{self.name}\n{user_id}".encode(), self.started_at)
        return int(draw < self.share * 2**64)


def start_experiment(
    database: Database, name: str, variants: tuple[Variant, ...], share: float
) -> Experiment:
    experiment = Experiment(name, variants, share, now())
    with database.write() as connection:
        announce(connection, Change.EXPERIMENT)
        for other in _read(connection, _RUNNING):
            raise ExperimentStateError(f"The experiment {other.name!r} is running. Stop it first.")
        if _read(connection, experiments.c.name == name):
            raise ExperimentStateError(f"There has been an experiment {name!r}. Choose another name.")
        connection.execute(experiments.insert().values(asdict(experiment)))
    return experiment


def stop_experiment(database: Database, name: str) -> Experiment:
    """Give everyone the live model again. Later purchases no longer count."""
    with database.write() as connection:
        announce(connection, Change.EXPERIMENT)
        connection.execute(
            experiments.update().where(experiments.c.name == name, _RUNNING).values(stopped_at=now())
        )
    return get_experiment(database, name)


def delete_experiment(database: Database, name: str) -> None:
    """Remove an experiment, and the record of who was in it."""
    with database.write() as connection:
        announce(connection, Change.EXPERIMENT)
        if not connection.execute(experiments.delete().where(experiments.c.name == name)).rowcount:
            raise UnknownExperimentError(name)
        lock_until_commit(connection, Lock.TALLY)
        connection.execute(exposures.delete().where(exposures.c.experiment == name))


def get_experiment(database: Database, name: str) -> Experiment:
    with database.read() as connection:
        for experiment in _read(connection, experiments.c.name == name):
            return experiment
    raise UnknownExperimentError(name)


def list_experiments(database: Database) -> list[Experiment]:
    """Newest first."""
    with database.read() as connection:
        return _read(connection, sa.true())


def running_experiment(database: Database) -> Experiment | None:
    with database.read() as connection:
        return next(iter(_read(connection, _RUNNING)), None)


def versions_in_use(database: Database) -> set[str]:
    """The bundles that pruning must spare."""
    running = running_experiment(database)
    return {variant.version for variant in running.variants if variant.version} if running else set()


def _read(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Experiment]:
    rows = connection.execute(experiments.select().where(condition).order_by(experiments.c.started_at.desc()))
    return [
        Experiment(name, tuple(Variant(**one) for one in variants), *rest) for name, variants, *rest in rows
    ]
