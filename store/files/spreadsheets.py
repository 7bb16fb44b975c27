"""Reading workbooks, and writing CSV that is safe to open as one."""

import csv
from collections.abc import Iterable
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from store.files.delimited import HEADER_WITHIN_ROWS
from store.files.names import Layout
from store.files.table import UnreadableError
from store.files.workspace import summary

EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits of a number
FORMULA_STARTS = ("=", "+", "-", "@")


def sheet_to_csv(book: Path, target: Path, sheet_name: str | None, layout: Layout) -> None:
    """Write one sheet's values as CSV, row for row."""
    try:
        with book.open("rb") as source, target.open("w", encoding="utf-8", newline="") as file:
            sheet = _choose(CalamineWorkbook.from_filelike(source), sheet_name, layout)
            rows = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
            csv.writer(file, lineterminator="\n").writerows(map(_text, row) for row in rows)
    except CalamineError as error:
        raise UnreadableError(
            f"is not a readable workbook: {summary(error)} Save it again, or give --format."
        ) from None


def inert(cells: Iterable[object]) -> list[object]:
    """The cells, with an apostrophe before any text that a spreadsheet would run as a formula."""
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
        for cell in cells
    ]


def _choose(workbook: CalamineWorkbook, name: str | None, layout: Layout) -> CalamineSheet:
    """The sheet that was named, or the only one, or the only one with the columns needed."""
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        fitting = [name] if name in names else []
    elif len(names) == 1:
        fitting = names
    else:
        fitting = [
            name
            for name in names
            if _has_header(workbook.get_sheet_by_name(name, load_merged_cells=False), layout)
        ]
    if len(fitting) != 1:
        raise UnreadableError(f"has the sheets {', '.join(map(repr, names))}. Choose one with --sheet NAME.")
    return workbook.get_sheet_by_name(fitting[0], load_merged_cells=False)


def _has_header(sheet: CalamineSheet, layout: Layout) -> bool:
    return any(not layout.missing([*map(_text, row)]) for row in sheet.to_python(nrows=HEADER_WITHIN_ROWS))


def _text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return f"{cell:.15g}" if abs(cell) < EXACT_BELOW else f"{cell:.14e}"
    return str(getattr(cell, "value", cell)).replace("\r\n", "\n").replace("\r", "\n")
