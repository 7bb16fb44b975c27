"""SQL that turns a file's times into moments, by the rules that hold over HTTP."""

from collections.abc import Iterator

import duckdb

from engine.errors import NextbuyError
from engine.events import SECOND
from store.files.cells import Check, fault
from store.files.workspace import Workspace, literal, summary
from store.values import CLOCK_LEEWAY, EARLIEST, LATEST

CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S.%f"]
DATES = {
    # These read one way only: wherever dates are written with points, the day is first.
    None: [
        *("%d.%m.%Y", "%Y-%m-%d", "%Y/%m/%d", "%b %d, %Y", "%B %d, %Y"),
        *("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y"),
    ],
    "day-first": [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")],
    "month-first": [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")],
}
_CLOCK = r"[ ,]+(\d\d?:\d\d.*)$"
# Other zone abbreviations are left out: CST, IST and BST each name several.
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([Tt ]\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?([Zz]|UTC|GMT|[-+]\d\d(:?\d\d)?))?)?"
_LOW, _HIGH = EARLIEST // SECOND, LATEST // SECOND

_STANDARD_FORMS = rf"""
CREATE OR REPLACE MACRO unix(whole, fraction) AS CASE
    WHEN whole >= {_LOW} AND whole < {_HIGH} THEN whole * 1_000_000 + rpad(fraction, 6, '0')::BIGINT
    WHEN whole >= {_LOW}000 AND whole < {_HIGH}000 THEN whole * 1000 + rpad(fraction, 3, '0')::BIGINT
    WHEN whole >= {EARLIEST} AND whole < {LATEST} THEN whole
    WHEN whole >= {EARLIEST}000 AND whole < {LATEST}000 THEN whole // 1000 END;

-- DuckDB wants seconds before an offset, no space there, and a decimal point.
CREATE OR REPLACE MACRO iso(cell) AS CASE WHEN regexp_matches(cell, '[ T]\d+:\d\d($|[^:])|,| [-+Z]')
    THEN regexp_replace(
        regexp_replace(replace(cell, ',', '.'), '([ T]\d+:\d\d)($|[^:])', '\1:00\2'), ' ([-+Z])', '\1')
    ELSE cell END;

CREATE OR REPLACE MACRO standard(cell, otherwise) AS CASE
    WHEN regexp_full_match(cell, '\d+') THEN unix(try_cast(cell AS BIGINT), '')
    WHEN regexp_full_match(cell, '{_ISO}') THEN epoch_us(try_cast(iso(upper(cell)) AS TIMESTAMPTZ))
    WHEN regexp_full_match(cell, '\d+[.,]\d+')
        THEN unix(try_cast(regexp_extract(cell, '^\d+') AS BIGINT), regexp_extract(cell, '\d+$'))
    WHEN regexp_full_match(cell, '\d\.\d{{9,}}[eE]\+?\d+')  -- with enough digits left to name a second
        THEN unix(try_cast(try_cast(cell AS DECIMAL(38, 6)) AS BIGINT), '')
    ELSE otherwise END;
"""


def define_moment(workspace: Workspace, time_format: str | None, timezone: str) -> None:
    """Define the macro moment(text): microseconds since the epoch, or null."""
    try:
        workspace.run(f"SET TimeZone = {literal(timezone)}")
    except duckdb.Error:
        raise NextbuyError(
            f"There is no time zone {timezone!r}. Give one such as --timezone Europe/Berlin."
        ) from None
    if time_format in DATES:
        moment = f"standard(cell, {_by_date_and_clock(DATES[time_format])})"
    else:
        moment = f"coalesce({_by_pattern(str(time_format))}, standard(cell, NULL))"
    try:
        workspace.run(
            f"{_STANDARD_FORMS} CREATE OR REPLACE MACRO moment(cell) AS {moment}; SELECT moment('')"
        )
    except duckdb.Error as error:
        raise NextbuyError(
            f"--time-format is not valid: {summary(error)} Write it as in '%d/%m/%Y %H:%M'."
        ) from None


def time_checks(cell: str, parsed: str, clock: int, time_format: str | None) -> Iterator[Check]:
    unread = f"{cell} IS NOT NULL AND {parsed} IS NULL"
    if time_format:
        yield fault(unread, "timestamp", f"does not fit --time-format {time_format!r}", cell)
    either_order = rf"{unread} AND regexp_matches({cell}, '^\d\d?[-/.]\d\d?[-/.]\d\d')"
    yield fault(
        either_order,
        "timestamp",
        "does not say whether the day or the month is first. "
        "Give --time-format day-first or --time-format month-first",
        cell,
    )
    yield fault(
        unread,
        "timestamp",
        "is not an ISO date or a Unix time from 1980 to 2100. "
        "Give its form, as in --time-format '%Y%m%d %H:%M'",
        cell,
    )
    yield fault(f"{parsed} < {EARLIEST}", "timestamp", "is before 1980", cell)
    yield fault(
        f"{parsed} > {clock + CLOCK_LEEWAY}",
        "timestamp",
        "is over a day in the future. Check --time-format and this machine's clock",
        cell,
    )


def _by_date_and_clock(dates: list[str]) -> str:
    day = f"try_strptime(regexp_replace(cell, '{_CLOCK}', ''), {dates})::DATE"
    clock = f"try_strptime(coalesce(nullif(regexp_extract(cell, '{_CLOCK}', 1), ''), '0:00'), {CLOCKS})::TIME"
    return f"epoch_us(({day} + {clock})::TIMESTAMPTZ)"


def _by_pattern(pattern: str) -> str:
    moment = f"epoch_us(try_strptime(cell, {literal(pattern)})::TIMESTAMPTZ)"
    if not pattern.endswith("%z"):
        return moment
    # With an offset, DuckDB rolls 30 February over into March. Without one it refuses it.
    local = rf"try_strptime(regexp_replace(cell, '(Z|[-+][\d:]+)$', ''), {literal(pattern[:-2].rstrip())})"
    return f"CASE WHEN {local} IS NOT NULL THEN {moment} END"
