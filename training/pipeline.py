"""`nextbuy train`: snapshot, split, fit, gate, refresh, probe, publish."""

import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import Mask
from engine.bundle import Bundle
from engine.errors import NextbuyError
from engine.events import SECOND, UNDATED, Behaviors
from engine.manifest import Manifest
from models.fitting import Watcher, unwatched
from models.text import EncoderUnavailableError
from store.bulk import imported_since
from store.database import Database
from store.registry import ModelRecord, Registry
from training import gate
from training.build import Build
from training.contest import LIVE, TOUCHED_FIRST, TRENDING, contest
from training.log import Snapshot
from training.plan import Plan, plan
from training.recipe import Recipe
from training.scoring import OVERALL, UNSEEN, Scorecard
from training.snapshot import events_within, take_snapshot
from training.sufficiency import describe_shortfall
from training.texts import NO_ENCODER, encode_catalogue


@dataclass(frozen=True)
class Job:
    """What to train on, and how."""

    database: Database
    behaviors: Behaviors
    text_encoder: str = NO_ENCODER
    memory_gb: float = 8
    admit_unlisted: bool = False
    recipe: Recipe = field(default_factory=Recipe)
    watcher: Watcher = unwatched

    def snapshot(self) -> Snapshot:
        snapshot = take_snapshot(self.database, self.behaviors, events_within(self.memory_gb))
        return replace(snapshot, admit_unlisted=self.admit_unlisted)

    def begin(self, snapshot: Snapshot, folder: Path, version: str) -> Build:
        """Check that there is enough to learn from, and encode the catalogue's text."""
        log = snapshot.log
        bought = log.codes == self.behaviors.target
        counts = bought.sum(), len(np.unique(log.users[bought])), len(np.unique(log.slots[bought]))
        if message := describe_shortfall(self.behaviors.names[-1], *map(int, counts)):
            raise NextbuyError(message)
        notes, texts = [], None
        if snapshot.windowed:
            notes.append(
                f"To stay within NEXTBUY_TRAIN_MEMORY_GB, only the newest {len(log):,} events were used."
            )
        try:
            texts = encode_catalogue(self.database, snapshot, self.text_encoder, self.watcher)
        except EncoderUnavailableError as error:
            notes.append(
                f"Trained without item text: the encoder {self.text_encoder} did not load ({error})."
            )
        manifest = Manifest(
            version=version,
            behaviors=self.behaviors.names,
            snapshot_at=snapshot.taken_at,
            position=snapshot.position,
            text_encoder=None if texts is None else self.text_encoder,
            report={"window": _window(snapshot), "notes": notes},
        )
        return Build(snapshot, texts, self.recipe, manifest, folder, self.watcher)


def train(job: Job, registry: Registry) -> ModelRecord:
    """Train a model and record it. It goes live if the gate lets it, or if no model is live."""
    began, snapshot, live = time.monotonic(), job.snapshot(), _live_bundle(registry)
    with registry.scratch() as scratch:
        build = job.begin(snapshot, scratch / "bundle", _new_version(registry, snapshot.taken_at))
        fresh = _unknown_to(live, snapshot, job.database) if live else None
        stages = plan(snapshot, fresh, np.random.default_rng(job.recipe.seed))
        build.fit(stages.folds)
        verdict = _gate(build, stages, live)
        if verdict.passed:
            build.refresh(np.ones(len(snapshot.log), np.bool_))
            build.bundle()
            if fault := gate.probe(build.folder, snapshot):
                verdict = gate.Verdict(False, fault)
        build.report |= {"gate": verdict._asdict(), "seconds": round(time.monotonic() - began, 1)}
        build.seal()
        return registry.publish(build.folder, refusal=None if verdict.passed else verdict.reason)


def _gate(build: Build, stages: Plan, live: Bundle | None) -> gate.Verdict:
    rival = live if stages.fair_to_compare else None
    if live:
        # The live model knows the ranker's window. So must this one, or it would lose for being stale.
        build.refresh(stages.gate.known)
    scorecard = contest(build.snapshot, stages.gate, build.bundle(), [gate.K], rival)
    build.report |= {"accuracy": _accuracy(scorecard), "k": gate.K, "queries": len(scorecard.users[OVERALL])}
    if not live:
        return gate.Verdict(True, "No model was live, so this one is published.")
    return gate.judge(scorecard, [LIVE, TOUCHED_FIRST, TRENDING] if rival else [TRENDING])


def _live_bundle(registry: Registry) -> Bundle | None:
    """A live model that cannot be loaded serves nobody, and must not stand in the way of the next."""
    try:
        return registry.load(record.version) if (record := registry.live()) else None
    except NextbuyError:
        return None


def _unknown_to(live: Bundle, snapshot: Snapshot, database: Database) -> Mask:
    ids = snapshot.log.ids
    fresh: Mask = ids > live.manifest.position
    for first, last in imported_since(database, live.manifest.snapshot_at):
        fresh |= (first <= ids) & (ids <= last)
    return fresh


def _new_version(registry: Registry, moment: int) -> str:
    """The second of the snapshot, or the next one that no model is named after."""
    taken, second = {record.version for record in registry.recent(100)}, moment // SECOND
    while (version := datetime.fromtimestamp(second, UTC).strftime("%Y%m%dT%H%M%SZ")) in taken:
        second += 1
    return version


def _window(snapshot: Snapshot) -> dict[str, Any]:
    log = snapshot.log
    dated = log.moments[log.moments != UNDATED]
    return {
        "events": len(log),
        "users": len(np.unique(log.users)),
        "items": len(np.unique(log.slots)),
        "first_at": int(dated.min()) if len(dated) else None,
        "last_at": int(dated.max()) if len(dated) else None,
    }


def _accuracy(scorecard: Scorecard) -> dict[str, dict[str, float]]:
    def mean(name: str, segment: str, metric: int) -> float:
        grades = scorecard.grades(name, segment)[:, -1, metric]
        return round(float(grades.mean()), 4) if len(grades) else 0.0

    return {
        name: {
            "recall": mean(name, OVERALL, 0),
            "ndcg": mean(name, OVERALL, 1),
            "unseen_recall": mean(name, UNSEEN, 0),
        }
        for name in scorecard.contenders
    }
