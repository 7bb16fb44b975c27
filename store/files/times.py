"""SQL that turns a file's times into moments, by the rules that hold over HTTP."""

from collections.abc import Iterator

import duckdb

from engine.errors import NextbuyError
from engine.events import SECOND
from store.files.cells import Check, fault
from store.files.workspace import Workspace, literal, summary
from store.values import CLOCK_LEEWAY, EARLIEST, LATEST

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NUMBERED = {"day-first": ("%d/%m/", "%d-%m-", "%d.%m."), "month-first": ("%m/%d/", "%m-%d-", "%m.%d.")}
_ORDERS = {
    name: [start + year for start in starts for year in ("%y", "%Y")] for name, starts in _NUMBERED.items()
}
# Dates that read one way only. Wherever dates are written with points, the day is first.
_CLEAR_DATES = (
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
)
# Zone abbreviations other than these are left out: CST, IST and BST each name several.
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?([Tt ]\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?([Zz]|UTC|GMT|[-+]\d\d(:?\d\d)?))?)?"


def define_moment(workspace: Workspace, time_format: str | None, timezone: str) -> None:
    """Define the macro moment(text): microseconds since the epoch, or null."""
    try:
        workspace.run(f"SET GLOBAL TimeZone = {literal(timezone)}; SET TimeZone = {literal(timezone)}")
    except duckdb.Error:
        raise NextbuyError(
            f"There is no time zone {timezone!r}. Give one such as --timezone Europe/Berlin."
        ) from None
    if time_format in _ORDERS:
        patterns = _with_clocks(_ORDERS[time_format])
    else:
        patterns = [time_format] if time_format else _with_clocks([*_CLEAR_DATES])
    by_pattern = f"epoch_us(try_strptime(cell, [{', '.join(map(literal, patterns))}])::TIMESTAMPTZ)"
    if time_format and time_format.endswith("%z"):
        # With an offset, DuckDB rolls 30 February over into March. Without one it refuses it.
        local = rf"try_strptime(regexp_replace(cell, '(Z|[-+][\d:]+)$', ''), {literal(time_format[:-2].rstrip())})"
        by_pattern = f"CASE WHEN {local} IS NOT NULL THEN {by_pattern} END"
    low, high = EARLIEST // SECOND, LATEST // SECOND
    units = " ".join(
        f"WHEN whole >= {low * per_second} AND whole < {high * per_second} THEN {micros}"
        for per_second, micros in (
            (1, f"whole * {SECOND} + rpad(fraction, 6, '0')::BIGINT"),
            (10**3, "whole * 1000 + rpad(fraction, 3, '0')::BIGINT"),
            (10**6, "whole"),
            (10**9, "whole // 1000"),
        )
    )
    standard = rf"""CASE
        WHEN regexp_full_match(cell, '\d+') THEN unix(try_cast(cell AS BIGINT), '')
        WHEN regexp_full_match(cell, '{_ISO}') THEN epoch_us(try_cast(iso(upper(cell)) AS TIMESTAMPTZ))
        WHEN regexp_full_match(cell, '\d+[.,]\d+')
            THEN unix(try_cast(regexp_extract(cell, '^\d+') AS BIGINT), regexp_extract(cell, '\d+$'))
        WHEN regexp_full_match(cell, '\d\.\d{{9,}}[eE]\+?\d+') THEN unix(try_cast(try_cast(cell AS DECIMAL(38, 6)) AS BIGINT), '')
        END"""
    first, second = (by_pattern, standard) if time_format else (standard, by_pattern)
    try:
        workspace.run(rf"""
            CREATE OR REPLACE MACRO unix(whole, fraction) AS CASE {units} END;
            CREATE OR REPLACE MACRO iso(cell) AS if(regexp_matches(cell, '[ T]\d+:\d\d($|[^:])|,| [-+Z]'), regexp_replace(
                regexp_replace(replace(cell, ',', '.'), '([ T]\d+:\d\d)($|[^:])', '\1:00\2'), ' ([-+Z])', '\1'), cell);
            CREATE OR REPLACE MACRO moment(cell) AS coalesce({first}, {second});
            SELECT moment('')""")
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
        "does not say whether the day or the month is first. Give --time-format day-first or --time-format month-first",
        cell,
    )
    yield fault(
        unread,
        "timestamp",
        "is not an ISO date or a Unix time from 1980 to 2100. Give its form, as in --time-format '%Y%m%d %H:%M'",
        cell,
    )
    yield fault(f"{parsed} < {EARLIEST}", "timestamp", "is before 1980", cell)
    yield fault(
        f"{parsed} > {clock + CLOCK_LEEWAY}",
        "timestamp",
        "is over a day in the future. Check --time-format and this machine's clock",
        cell,
    )


def _with_clocks(dates: list[str]) -> list[str]:
    return [
        date + comma + clock
        for date in dates
        for clock in _CLOCKS
        for comma in (("", ",") if clock else ("",))
    ]
