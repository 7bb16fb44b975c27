"""Reads the database into a Snapshot."""

from collections import defaultdict
from itertools import count

import numpy as np

from engine.arrays import Array
from engine.events import ABSENT_CODE, Behaviors, now
from engine.history import AT, CODE, VERBATIM_EVENTS, bounded, cancel, order_keys
from engine.vocabulary import Vocabulary, stable_key
from store.bulk import LOWEST_ID, event_rows, oldest_of_newest
from store.catalogue import all_items
from store.database import Database
from store.journal import head_position
from training.log import Log, Snapshot

# From measured peaks: what a training needs for 100,000 items, and what each event adds.
BASE_BYTES = 3e9
EVENT_BYTES = 430
LEAST_WINDOW = 1000
# Users with more events are not learned from, unless they are too many to be bots.
BOT_EVENTS = 10_000
MOST_BOTS = 0.1


def events_within(memory_gb: float) -> int:
    """How many events a training can take within a memory budget."""
    budget = memory_gb * 1e9
    return max(int(max(budget - BASE_BYTES, budget / 10) / EVENT_BYTES), LEAST_WINDOW)


def take_snapshot(database: Database, behaviors: Behaviors, most_events: int) -> Snapshot:
    """The newest events up to the log's present position."""
    taken_at = now()
    with database.read() as connection:
        position = head_position(connection)
    oldest = oldest_of_newest(database, most_events)
    vocabulary, users = Vocabulary(), defaultdict[str, int](count().__next__)
    batches = [np.empty((0, 5), np.int64)]
    for rows in event_rows(database, LOWEST_ID, position):
        if oldest:
            rows = [row for row in rows if (row[4], row[0]) >= oldest]
        table = [
            (vocabulary.add(item_id), behaviors.codes.get(event, ABSENT_CODE), at, users[user_id], event_id)
            for event_id, user_id, item_id, event, at, _ in rows
        ]
        batches.append(np.array(table, np.int64).reshape(-1, 5))
    catalogue = list(all_items(database))
    for item in catalogue:
        vocabulary.add(item.item_id)
        vocabulary.add(item.group_id or item.item_id)
    log = settle_log(np.concatenate(batches), vocabulary.keys, behaviors)
    user_keys = np.fromiter(map(stable_key, users), np.int64, len(users))
    return Snapshot(
        behaviors,
        log,
        vocabulary.ids,
        list(users),
        user_keys,
        catalogue,
        taken_at,
        position,
        oldest is not None,
    )


def settle_log(table: Array, item_keys: Array, behaviors: Behaviors) -> Log:
    """Rows of slot, code, moment, user and id, made into what serving would hold for each user."""
    bots = np.bincount(table[:, 3]) > BOT_EVENTS
    bots &= bots.sum() <= MOST_BOTS * len(bots)
    table = table[(table[:, CODE] != ABSENT_CODE) & ~bots[table[:, 3]]]
    table = table[np.lexsort((*order_keys(table, item_keys), table[:, 3]))]
    events, users = table[:, : AT + 1].copy(), table[:, 3].astype(np.int32)
    starts = np.append(0, np.cumsum(np.bincount(users)))
    kept, codes = np.ones(len(events), np.bool_), events[:, CODE].astype(np.int8)
    marks = np.full(len(item_keys), -1, np.int32)
    for user in np.union1d(np.flatnonzero(np.diff(starts) > VERBATIM_EVENTS), users[codes < 0]):
        own = np.arange(starts[user], starts[user + 1])
        kept[own] = bounded(events[own])
        own = own[kept[own]]
        history = events[own]
        cancel(history, behaviors.cart, behaviors.target, marks)
        codes[own] = history[:, CODE]
    return Log(events, users, table[:, 4], codes).take(kept)
