"""SQL that turns a file's cells into ids, numbers and flags, and says what is wrong with any that fail."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from store.files.options import Decimal, FileOptions
from store.files.table import RawTable
from store.files.workspace import Workspace, literal
from store.values import MAX_ID_LENGTH

TRUE_WORDS = ("true", "t", "yes", "y", "1", "instock", "available", "active", "preorder", "backorder")
FALSE_WORDS = (
    "false",
    "f",
    "no",
    "n",
    "0",
    "outofstock",
    "soldout",
    "unavailable",
    "inactive",
    "discontinued",
)

EMPTY_WORDS = r"('', 'NULL', 'null', '\N', 'NaN', 'nan', 'N/A', 'n/a', '(not set)')"
_CURRENCY = r"([A-Z]{0,2}\p{Sc}|[A-Z]{3}|kr\.?|zł|Kč)"

CELL_MACROS = rf"""
CREATE OR REPLACE MACRO plain(name) AS regexp_replace(lower(name), '[\s_-]+', '', 'g');
CREATE OR REPLACE MACRO shown(cell) AS to_json(if(length(cell) > 60, cell[:60] || '...', cell))::VARCHAR;
CREATE OR REPLACE MACRO flag(cell) AS CASE
    WHEN plain(cell) IN {TRUE_WORDS} THEN true WHEN plain(cell) IN {FALSE_WORDS} THEN false END;

-- Without its currency, and without the spaces and apostrophes that group digits.
CREATE OR REPLACE MACRO bare(cell) AS regexp_replace(
    regexp_replace(cell, '^{_CURRENCY}\pZ*|\pZ*{_CURRENCY}$', '', 'g'),
    '[\pZ''\x{{2019}}](\d{{3}})', '\1', 'g');
CREATE OR REPLACE MACRO by_point(digits) AS
    regexp_full_match(digits, '\+?((\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}})(\.\d*)?|\.\d+)([eE][-+]?\d+)?');
CREATE OR REPLACE MACRO by_comma(digits) AS
    regexp_full_match(digits, '\+?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+)([eE][-+]?\d+)?');
CREATE OR REPLACE MACRO number(digits, mark) AS CASE
    WHEN by_point(digits) AND (mark = 'point' OR NOT by_comma(digits) OR NOT regexp_matches(digits, '[.,]'))
        THEN try_cast(replace(digits, ',', '') AS DOUBLE)
    WHEN by_comma(digits) AND (mark = 'comma' OR NOT by_point(digits))
        THEN try_cast(replace(replace(digits, '.', ''), ',', '.') AS DOUBLE) END;
"""


class Check(NamedTuple):
    """Two SQL expressions: when a row is bad, and what to say."""

    fails: str
    problem: str


def fault(fails: str, field: str, cause: str, cell: str) -> Check:
    """A check whose message shows the cell."""
    return Check(fails, f"{literal(field + ' ')} || shown({cell}) || {literal(' ' + cause)}")


def first_problem(checks: list[Check]) -> str:
    cases = " ".join(f"WHEN {check.fails} THEN {check.problem}" for check in checks)
    return f"CASE WHEN damage IS NOT NULL THEN damage {cases} END"


class Cells:
    """The table `raw`, by field."""

    def __init__(
        self, workspace: Workspace, table: RawTable, columns: Mapping[str, int], options: FileOptions
    ) -> None:
        self.workspace, self.table, self.columns, self.options = workspace, table, columns, options
        self.is_export = any(field.startswith("nextbuy_") for field in columns)
        self.doubts_ids = not (options.ids_as_written or self.is_export)

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    @property
    def filled_rows(self) -> str:
        """The rows that are neither blank nor the header again, as in files that were joined end to end."""
        filled = " OR ".join(f"{cell} <> ''" for cell in self.table.cells)
        differs = " OR ".join(
            f"c{column} IS DISTINCT FROM {literal(header)}"
            for column, header in enumerate(self.table.headers)
        )
        may_be_an_id = self.table.typed or len(self.table.headers) == 1
        return (
            f"(FROM raw WHERE (damage IS NOT NULL OR {filled}) AND ({'true' if may_be_an_id else differs}))"
        )

    def cell(self, field: str) -> str:
        return f"c{self.columns[field]}" if field in self else "NULL::VARCHAR"

    def text(self, field: str) -> str:
        """The field's text, or null where it is empty."""
        return f"nullif({self.cell(field)}, '')"

    def optional(self, field: str) -> str:
        """The same, with the words that database dumps write for an empty cell."""
        if self.is_export:
            return self.text(field)
        return f"if({self.cell(field)} IN {EMPTY_WORDS}, NULL, {self.cell(field)})"

    def number(self, field: str) -> str:
        """The field as a number that is not negative, or null."""
        if field not in self:
            return "NULL::DOUBLE"
        cell = self.optional(field)
        usual = rf"regexp_full_match({cell}, '\d{{1,15}}(\.\d\d?)?')"
        otherwise = f"number(bare({cell}), {literal(self._decimal_mark(field))})"
        return f"CASE WHEN {cell} IS NULL THEN NULL WHEN {usual} THEN {cell}::DOUBLE ELSE {otherwise} END"

    def number_checks(self, field: str, parsed: str, limit: float) -> Iterator[Check]:
        if field in self:
            cell = self.optional(field)
            unread = f"{cell} IS NOT NULL AND {parsed} IS NULL"
            yield fault(
                f"{unread} AND by_point(bare({cell}))",
                field,
                "can be read two ways. Give --decimal point or --decimal comma",
                cell,
            )
            yield fault(
                f"({unread}) OR {parsed} > {limit}", field, f"is not a number from 0 to {limit:,.0f}", cell
            )

    def id_checks(self, field: str, value: str, *, required: bool = False) -> Iterator[Check]:
        if field not in self:
            return
        if required:
            yield Check(f"{value} IS NULL", literal(f"{field} is empty"))
        yield fault(
            f"length({value}) > {MAX_ID_LENGTH}", field, f"is over {MAX_ID_LENGTH} characters long", value
        )
        yield fault(rf"regexp_matches({value}, '\p{{Cc}}')", field, "holds a control character", value)
        yield fault(f"{value} IN ('.', '..')", field, "cannot be an id", value)
        if self.doubts_ids:
            fix = "Export the column as text, or give --ids-as-written"
            rounded = rf"contains({value}, '+') AND regexp_full_match({value}, '\d([.,]\d+)?[eE]\+\d+')"
            yield fault(
                rounded, field, f"looks like a long number whose digits a spreadsheet lost. {fix}", value
            )
            nested = f"{self.table.typed} AND {value}[1] IN ('{{', '[') AND json_valid({value})"
            yield fault(nested, field, "is a list or an object. Flatten it, or give --ids-as-written", value)
            missing = rf"{value} IN ('\N', '#N/A', '#REF!', '#VALUE!', '#NAME?', '(not set)')"
            yield fault(missing, field, "marks a missing value. Fill it in, or give --ids-as-written", value)

    def _decimal_mark(self, field: str) -> str:
        """Settles numbers such as 1.234: by the option, or by the column's others if they all agree."""
        if self.options.decimal:
            return self.options.decimal
        [(points, commas)] = self.workspace.rows(f"""
            SELECT bool_or(by_point(digits) AND NOT by_comma(digits)),
                   bool_or(by_comma(digits) AND NOT by_point(digits))
            FROM (SELECT bare(cell) AS digits FROM (SELECT DISTINCT {self.cell(field)} AS cell FROM raw))""")
        if commas:
            return "" if points else Decimal.COMMA
        return Decimal.POINT if points or self.table.typed else ""
