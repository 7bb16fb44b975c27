"""Each user's part of the credits and of the experiments, worked out again whenever their events change."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from engine.events import REFUND
from store.database import Database
from store.measuring.credit import Action, Credit, Ledger
from store.measuring.stale import claim, peek, tallying
from store.measuring.totals import add_to
from store.schema.analytics import experiments, exposures, series_credits, stale_users, user_credits
from store.schema.catalogue import items
from store.schema.log import events
from store.values import LATEST

USERS_AT_ONCE = 200
CREDIT_FIELDS = [field.name for field in fields(Credit)]


def is_action(target: str) -> sa.ColumnElement[bool]:
    """Whether an event can change its user's sums."""
    return events.c.recommendation_id.is_not(None) | events.c.event.in_([target, REFUND])


def recount_users(database: Database, target: str) -> bool:
    """Work out a few stale users' sums, and say whether there were any."""
    with database.read() as connection:
        if not (stale := peek(connection, stale_users, USERS_AT_ONCE)):
            return False
        actions = _actions(connection, [user_id for user_id, _ in stale], target)
    ledgers = {user_id: Ledger(actions[user_id], target) for user_id, _ in stale}
    with tallying(database) as connection:
        claimed = {user_id: ledgers[user_id] for user_id in claim(connection, stale_users, stale)}
        replace_credits(
            database, connection, {user_id: ledger.credits() for user_id, ledger in claimed.items()}
        )
        _update_exposures(connection, claimed)
    return True


def replace_credits(
    database: Database, connection: sa.Connection, credits: Mapping[str, Mapping[str, Credit]]
) -> None:
    """Set these users' credits by series, and move each series' totals by the difference."""
    removal = user_credits.delete().where(user_credits.c.user_id.in_(credits)).returning(user_credits)
    old = [dict(row._mapping) for row in connection.execute(removal)]
    new: list[dict[str, Any]] = [
        {"user_id": user_id, "series": series} | asdict(credit)
        for user_id, earned in credits.items()
        for series, credit in earned.items()
    ]
    change: defaultdict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(CREDIT_FIELDS, 0))
    for sign, rows in ((-1, old), (1, new)):
        for row in rows:
            for name in CREDIT_FIELDS:
                change[row["series"]][name] += sign * row[name]
    if new:
        connection.execute(user_credits.insert(), new)
    moves = [{"series": series} | move for series, move in change.items() if any(move.values())]
    add_to(database, connection, series_credits, CREDIT_FIELDS, moves)


def _actions(connection: sa.Connection, user_ids: Collection[str], target: str) -> dict[str, list[Action]]:
    product = sa.func.coalesce(items.c.group_id, events.c.item_id)
    columns = [product if name == "product" else events.c[name] for name in Action._fields]
    query = (
        sa.select(events.c.user_id, *columns)
        .outerjoin_from(events, items, items.c.item_id == events.c.item_id)
        .where(events.c.user_id.in_(user_ids), is_action(target))
    )
    actions: dict[str, list[Action]] = {user_id: [] for user_id in user_ids}
    for user_id, *action in connection.execute(query).all():
        actions[user_id].append(Action(*action))
    return actions


def _update_exposures(connection: sa.Connection, ledgers: Mapping[str, Ledger]) -> None:
    exposed = (
        sa.select(exposures, experiments.c.stopped_at)
        .join(experiments, experiments.c.name == exposures.c.experiment)
        .where(exposures.c.user_id.in_(ledgers))
    )
    changed = []
    for row in connection.execute(exposed).all():
        end = row.stopped_at or LATEST
        revenues = [bought.revenue for bought in ledgers[row.user_id].purchases if row.at <= bought.at <= end]
        if (len(revenues), sum(revenues)) != (row.purchases, row.revenue):
            changed.append(
                {
                    "who": row.user_id,
                    "name": row.experiment,
                    "purchases": len(revenues),
                    "revenue": sum(revenues),
                }
            )
    if changed:
        which = (exposures.c.user_id == sa.bindparam("who")) & (
            exposures.c.experiment == sa.bindparam("name")
        )
        connection.execute(exposures.update().where(which), changed)
