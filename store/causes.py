"""What may be said of an error in logs and records, which hold no user ids."""

import sqlalchemy as sa

from engine.errors import NextbuyError


def safe_message(error: BaseException) -> str | None:
    """The message, if it is of a kind that cannot quote a shop's data."""
    if isinstance(error, sa.exc.OperationalError):
        return str(error.orig).partition("\n")[0]  # later lines may show a statement or a row
    return str(error) if isinstance(error, NextbuyError | OSError | MemoryError) else None
