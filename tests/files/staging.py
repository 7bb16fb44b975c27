"""Small files, and what the importer makes of them before any database is involved."""

import zipfile
from dataclasses import fields
from datetime import datetime
from xml.sax.saxutils import escape

from engine.events import Behaviors
from store.files.event_rows import stage_events
from store.files.item_rows import stage_items, staged_patches
from store.files.options import EventOptions, FileOptions
from store.files.workspace import open_workspace

_READING = {field.name for field in fields(FileOptions)}
_SHEETS = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'


def write(folder, content, name="file.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def split_options(options):
    reading = FileOptions(**{name: value for name, value in options.items() if name in _READING})
    return reading, EventOptions(**{name: value for name, value in options.items() if name not in _READING})


def read_events(path, select='user_id, item_id, event, "at"', behaviors=None, **options):
    """The staged events in order, and the report on them."""
    with open_workspace() as workspace:
        staged = stage_events(workspace, [path], behaviors or Behaviors(), *split_options(options))
        return workspace.rows(f"SELECT {select} FROM events ORDER BY ALL"), staged


def read_items(path, **options):
    with open_workspace() as workspace:
        stage_items(workspace, [path], FileOptions(**options))
        return {item_id: patches[-1] for item_id, patches in staged_patches(workspace)}


def write_workbook(path, **sheets):
    """An xlsx file. Each sheet is a list of rows of text, numbers, datetimes or None."""
    numbered = list(enumerate(sheets, 1))
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="s{n}"/>' for n, name in numbered)
    links = "".join(
        f'<Relationship Id="s{n}" Type="{_RELATIONS}/worksheet" Target="worksheets/{n}.xml"/>'
        for n, _ in numbered
    )
    root = f'<Relationship Id="b" Type="{_RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", f"<Relationships {_PACKAGE}>{root}</Relationships>")
        book.writestr(
            "xl/workbook.xml",
            f'<workbook {_SHEETS} xmlns:r="{_RELATIONS}"><sheets>{listed}</sheets></workbook>',
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships {_PACKAGE}>{links}</Relationships>")
        book.writestr(
            "xl/styles.xml",
            f'<styleSheet {_SHEETS}><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
        )
        for n, name in numbered:
            rows = "".join(
                f'<row r="{line}">{_cells(line, row)}</row>' for line, row in enumerate(sheets[name], 1)
            )
            book.writestr(
                f"xl/worksheets/{n}.xml", f"<worksheet {_SHEETS}><sheetData>{rows}</sheetData></worksheet>"
            )
    return path


def _cells(line, row):
    return "".join(_cell(f"{chr(ord('A') + column)}{line}", value) for column, value in enumerate(row))


def _cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, datetime):
        return f'<c r="{place}" s="1"><v>{(value - datetime(1899, 12, 30)).total_seconds() / 86400}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
