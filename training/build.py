"""One training, stage by stage: encoders, the ranker on what they had not seen, then refreshes."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engine.arrays import NO_SLOTS, Floats, Mask
from engine.bundle import Bundle
from engine.manifest import Manifest, seal
from engine.recommender import Engine
from models.fitting import Watcher
from models.interactions import Interactions
from models.ranker import Committee, RankerTrainer
from training.encoders import Encoders, Order
from training.export import export_encoders
from training.lists import ListCollector
from training.log import Snapshot
from training.recipe import Recipe
from training.replay import Moment, replay
from training.space import Space
from training.splits import Split, split_for_stopping

STOPPING_SHARE = 0.05
STOPPING_EVENTS = 1600
LEAST_STOPPING_EVENTS = 20
# With too few purchases to stop by, an encoder takes this share of its steps.
UNJUDGED_SHARE = 0.1
# Without times the folds hold out most purchases. The encoders take this share of their steps before them,
# which is enough for the ranker, and the rest on all that the folds know.
SKETCH_SHARE = 0.3
HIDDEN_SHARE = 0.08
LEAST_LISTS = 60
JUDGE_GROUPS = 7
JUDGED_LISTS = 3000
# With fewer examples the members disagree so much that each group of judges gets one.
FEW_LISTS = 8000
# Popular candidates cost each request time. They are cut if so few of so many lists gain by them.
TELLING_LISTS, PAYING_SHARE = 2000, 0.003
MANY_QUERIES = 30_000
THINNING = 4


class Build:
    """Holds the models while they train. `bundle` writes them out as they are."""

    encoders: Encoders
    # What the next bundle counts its links, facts and graph from.
    data: Interactions

    def __init__(
        self,
        snapshot: Snapshot,
        texts: Floats | None,
        recipe: Recipe,
        manifest: Manifest,
        folder: Path,
        watcher: Watcher,
    ) -> None:
        self.snapshot, self.folder, self._watcher = snapshot, folder, watcher
        self.space = Space(snapshot, texts)
        self.recipe = recipe.fitted_to(len(self.space.slots), snapshot.timed)
        self._texts = None if texts is None else texts[self.space.slots]
        self._random = np.random.default_rng(recipe.seed)
        self._stopping: Split | None = None
        self.ranker: Committee | None = None
        self.report: dict[str, Any] = {"curves": {}, "notes": [], **manifest.report}
        shape = {
            "modelled": tuple(self.space.modelled.tolist()),
            "timed": snapshot.timed,
            "neighbours": self.recipe.dnclr.neighbours,
            "sequence_length": self.recipe.dnclr.sequence_length,
        }
        self._manifest = manifest.model_copy(update=shape)

    def fit(self, folds: list[Split]) -> None:
        self.fit_ranker(self.collect_lists(folds))

    def fit_encoders(self, known: Mask, share: float = 1) -> None:
        """Start the encoders, and take up to a share of their steps."""
        log, target = self.snapshot.log, self.snapshot.behaviors.target
        wanted = min(int(STOPPING_SHARE * known.sum()), STOPPING_EVENTS)
        stopping = split_for_stopping(log, target, known & (log.codes >= 0), wanted, self._random)
        if len(stopping.queries.cuts) >= LEAST_STOPPING_EVENTS:
            self._stopping = Split(stopping.known | ~known, stopping.queries)
        self.encoders = Encoders(self._order(known, share), self._watcher)

    def refresh(self, known: Mask) -> None:
        self.data = self.space.interactions(known)
        self.encoders.refresh(self.data)

    def collect_lists(self, folds: list[Split]) -> ListCollector:
        """Play each fold's queries to a bundle that has never seen their answers."""
        queries, hidden = sum(len(fold.queries.cuts) for fold in folds), self._hidden_events()
        collector = ListCollector(thinning=THINNING if queries > MANY_QUERIES else 1)
        # Without times, every label is an item with events. One that has none could never be among them.
        unjudged = NO_SLOTS if self.snapshot.timed else self.snapshot.never_touched()
        # Encoders cannot forget, so they start from what every fold knows. Counts are made anew for each.
        knowns, timed = [fold.known for fold in folds], self.snapshot.timed
        self.fit_encoders(np.logical_and.reduce(knowns) & ~hidden, 1 if timed else SKETCH_SHARE)
        for number, fold in enumerate(folds):
            if not timed:
                self.data = self.space.interactions(fold.known & ~hidden)
            elif number:
                self.refresh(fold.known & ~hidden)
            shop = self.snapshot.shop()
            moments = self._watched(replay(self.snapshot, shop, fold, hidden), len(fold.queries.cuts))
            collector.collect(Engine(shop, self.bundle()), moments, unjudged)
        if not timed:
            self.encoders.fit(self._order(np.logical_or.reduce(knowns), 1 - SKETCH_SHARE))
        return collector

    def fit_ranker(self, collector: ListCollector) -> None:
        """Each member of the committee is judged by other users, so together they learn from all."""
        users, members = np.array(collector.users, np.int64), []
        if len(users) < LEAST_LISTS or len(set(collector.users)) < 2:
            self.report["notes"].append("Too few purchases for the ranker, so a plain rule ranks.")
            return
        pays = len(users) < TELLING_LISTS or collector.owed_to_popularity > PAYING_SHARE * len(users)
        self._manifest = self._manifest.model_copy(update={"popularity_pays": pays})
        self.report["owed_to_popularity"] = round(collector.owed_to_popularity / len(users), 4)
        lists, shuffled = collector.lists(), self._random.permutation(np.unique(users))
        groups = np.array_split(shuffled, min(max(JUDGE_GROUPS, len(users) // JUDGED_LISTS), len(shuffled)))
        size = JUDGE_GROUPS if len(users) < FEW_LISTS else self.recipe.members
        for number, judges in enumerate(groups[:size]):
            judged = np.isin(users, judges)
            ranker = RankerTrainer(self.recipe.ranker, lists, self.recipe.seed + number)
            fitted = ranker.fit(np.flatnonzero(~judged), np.flatnonzero(judged), self._watcher)
            self.report["curves"].setdefault("ranker", fitted.curve)
            members.append((ranker.model, fitted.best_step))
        if any(steps for _, steps in members):
            self.ranker = Committee([model for model, _ in members])
        else:
            self.report["notes"].append("The ranker did not beat the plain rule, so the rule ranks.")

    def bundle(self) -> Bundle:
        """Replace the folder's contents with the models as they are now."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.report["curves"] |= self.encoders.curves
        self.report["index"] = export_encoders(
            self.encoders, self.data, self.space, self._texts, self.recipe.links, self.folder
        )
        if self.ranker:
            self.ranker.export(self.folder / "ranker.onnx")
        return Bundle(self.folder, self.seal())

    def seal(self) -> Manifest:
        return seal(self.folder, self._manifest.model_copy(update={"report": self.report}))

    def _order(self, known: Mask, share: float) -> Order:
        recipe, held_out = self.recipe, None
        if self._stopping:
            known = known & self._stopping.known
            held_out = self.space.held_out(
                Split(known & (self.snapshot.log.codes >= 0), self._stopping.queries)
            )
        else:
            share *= UNJUDGED_SHARE
        self.data = self.space.interactions(known)
        steps = {"dbmr": round(share * recipe.dbmr.steps), "dnclr": round(share * recipe.dnclr.steps)}
        return Order(recipe, self.data, held_out, self._texts, steps)

    def _hidden_events(self) -> Mask:
        """Some listed items lose their whole past, or the ranker would learn to bury new products."""
        hidden = self.space.listed & (self._random.random(len(self.space.slots)) < HIDDEN_SHARE)
        events: Mask = hidden[self.space.row_of[self.snapshot.log.slots]]
        return events if events.mean() < 3 * HIDDEN_SHARE else np.zeros_like(events)

    def _watched(self, moments: Iterable[Moment], total: int) -> Iterator[Moment]:
        for done, moment in enumerate(moments, 1):
            yield moment
            self._watcher("Ranker examples", done, total)
