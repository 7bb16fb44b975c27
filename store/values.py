"""The rules for ids and timestamps, wherever they come in."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from hashlib import sha256

from engine.events import DAY, SECOND

MAX_ID_LENGTH = 255
ID_RULE = "an id is text of 1 to 255 characters, without control characters, and not '.' or '..'"
_CONTROL = r"\x00-\x1f\x7f-\x9f"
# Without lookahead, so that pydantic's and DuckDB's engines can run it too.
ID_PATTERN = rf"^(?:\.?[^.{_CONTROL}]|\.\.[^{_CONTROL}])[^{_CONTROL}]*$"

EARLIEST = 315_532_800 * SECOND  # 1980
LATEST = 4_102_444_800 * SECOND  # 2100
CLOCK_LEEWAY = DAY
MAX_QUANTITY = 1_000_000
MAX_VALUE = 1e12
MOMENT_RULE = "a timestamp is RFC 3339 text or a Unix number (s, ms, us or ns), between 1980 and 2100"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]{1,12})?")
_NANOSECONDS_PER_UNIT = (10**9, 10**6, 10**3, 1)


def user_digest(user_id: str) -> str:
    """Stands for a user id where the id itself must not be kept."""
    return sha256(user_id.encode()).hexdigest()


def parse_moment(value: object) -> int:
    """Microseconds since the epoch. Finer digits are cut off, and no zone means UTC."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        readings = _in_each_unit(Decimal(value))
    elif isinstance(value, str):
        readings = _from_text(value)
    elif isinstance(value, int | float) and 0 < value < LATEST * 1000:
        readings = _in_each_unit(value if isinstance(value, int) else Decimal(repr(value)))
    else:
        readings = []
    for moment in readings:
        if EARLIEST <= moment < LATEST:
            return moment
    raise ValueError(MOMENT_RULE)


def effective_moment(submitted: int, now: int) -> int:
    """When an event counts as having happened: a clock that runs a little fast is forgiven."""
    if submitted > now + CLOCK_LEEWAY:
        raise ValueError("the timestamp is more than a day ahead of the server's clock")
    return min(submitted, now)


def format_moment(moment: int) -> str | None:
    """RFC 3339 in UTC, or None for an undated event."""
    return (_EPOCH + moment * _MICROSECOND).isoformat().replace("+00:00", "Z") if moment else None


def _in_each_unit(number: int | Decimal) -> list[int]:
    return [int(number * unit // 1000) for unit in _NANOSECONDS_PER_UNIT]


def _from_text(text: str) -> list[int]:
    try:
        parsed = datetime.fromisoformat(text.upper())
    except ValueError:
        return []
    return [(parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // _MICROSECOND]
