"""Snapshots and small trainings made in the test's own process."""

import numpy as np

from engine.events import DAY, Behaviors
from engine.manifest import Manifest
from engine.vocabulary import Vocabulary, stable_key
from models.dbmr.network import DbmrConfig
from models.dnclr.network import DnclrConfig
from models.fitting import unwatched
from training.build import Build
from training.log import Snapshot
from training.recipe import Recipe
from training.snapshot import settle_log

START = 20_000 * DAY
QUICK = Recipe(dbmr=DbmrConfig(width=16, steps=30), dnclr=DnclrConfig(width=16, steps=60))


def snapshot_of(rows, catalogue=(), behaviors=None):
    """Rows are (user id, item id, event, moment)."""
    behaviors, vocabulary = behaviors or Behaviors(), Vocabulary()
    users = {user: number for number, user in enumerate(dict.fromkeys(row[0] for row in rows))}
    table = [
        (vocabulary.add(item), behaviors.codes[event], at, users[user], position)
        for position, (user, item, event, at) in enumerate(rows, 1)
    ]
    for item in catalogue:
        vocabulary.add(item.item_id)
        vocabulary.add(item.group_id or item.item_id)
    log = settle_log(np.array(table), vocabulary.keys, behaviors)
    keys = np.array([stable_key(user) for user in users])
    return Snapshot(behaviors, log, vocabulary.ids, list(users), keys, list(catalogue), START * 2, len(rows))


def clustered_rows(users=240, clusters=12, size=10, dated=True, seed=0):
    """Each user keeps to one cluster of items: views a few, carts one, and buys that or another."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        for day in random.choice(30, 3, replace=False):
            *viewed, other = user % clusters * size + random.choice(size, 4, replace=False)
            bought = viewed[0] if random.random() < 0.5 else other
            steps = [(item, "view") for item in viewed] + [(viewed[0], "cart"), (bought, "buy")]
            start = START + day * DAY + int(random.integers(DAY // 2))
            rows += [
                (f"u{user}", f"i{item}", event, dated * (start + step * 10**7))
                for step, (item, event) in enumerate(steps)
            ]
    return rows


def begin(snapshot, folder, recipe=QUICK, texts=None):
    manifest = Manifest(
        version="test", behaviors=snapshot.behaviors.names, snapshot_at=snapshot.taken_at, position=0
    )
    return Build(snapshot, texts, recipe, manifest, folder, unwatched)


def everything(snapshot):
    return np.ones(len(snapshot.log), bool)


def ids(shelf):
    return [entry["item_id"] for entry in shelf.items]
