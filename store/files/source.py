"""Reads a file of any supported format into the workspace's table `raw`, as text."""

import bz2
import gzip
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

import duckdb

from engine.errors import NextbuyError
from store.files.delimited import read_delimited
from store.files.names import Layout
from store.files.options import FileOptions, Format
from store.files.spreadsheets import sheet_to_csv
from store.files.table import MAX_COLUMNS, UNDAMAGED, RawTable, UnreadableError
from store.files.workspace import Workspace, literal, summary

OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = {f".{format}": format for format in Format} | {
    ".ndjson": Format.JSONL,
    ".pq": Format.PARQUET,
    **dict.fromkeys((".xlsm", ".xls", ".ods"), Format.XLSX),
}
BLOCK_CHARS = 1 << 22

# A float holds 15 digits for certain. Longer ones keep an exponent, so that they do not pass for exact ids.
_FLOAT_TEXT = r"""
CREATE OR REPLACE MACRO float_text(digits) AS CASE
    WHEN regexp_full_match(digits, '-?\d{16,}\.0') THEN printf('%.16e', digits::DOUBLE)
    WHEN suffix(digits, '.0') THEN digits[:-3]
    ELSE digits END
"""


def read_table(workspace: Workspace, path: Path, layout: Layout, options: FileOptions) -> RawTable:
    """Load the file, or say why it cannot be read as a table of this layout."""
    workspace.run(_FLOAT_TEXT)
    try:
        table = _read(workspace, path, layout, options)
        if fault := layout.fault(table.headers):
            raise UnreadableError(fault)
    except UnreadableError as error:
        raise NextbuyError(f"{path} {error}") from None
    except duckdb.InvalidInputException as error:
        cause = summary(error).replace(str(workspace.folder / "input"), path.name)
        raise NextbuyError(f"{path} cannot be read: {cause} Export it again, or give --format.") from None
    return table


def _read(workspace: Workspace, path: Path, layout: Layout, options: FileOptions) -> RawTable:
    suffix = Path(path.stem if path.suffix.lower() in OPENERS else path.name).suffix.lower()
    if suffix == ".zip":
        raise UnreadableError("is an archive. Unpack it, and import the files inside.")
    copy = workspace.folder / "input"
    match options.format or SUFFIXES.get(suffix, Format.CSV):
        case Format.CSV:
            _copy_text(path, copy, options.encoding)
            return read_delimited(workspace, copy, layout, options.header, options.delimiter)
        case Format.JSONL | Format.JSON as format:
            _copy_text(path, copy, options.encoding)
            return _read_json(workspace, copy, format)
        case Format.PARQUET:
            _copy_bytes(path, copy)
            return _read_parquet(workspace, copy)
        case Format.XLSX:
            book = workspace.folder / "book"
            _copy_bytes(path, book)
            sheet_to_csv(book, copy, options.sheet, layout)
            return read_delimited(workspace, copy, layout, options.header, ",", from_sheet=True)


@contextmanager
def _opened(path: Path, mode: str, **text: str) -> Iterator[IO[Any]]:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, mode, **text) as file:
            yield file
    except (FileNotFoundError, IsADirectoryError):
        raise UnreadableError("is not a file. Check the path.") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise UnreadableError(f"does not unpack: {summary(error)} Copy or export it again.") from None


def _copy_bytes(path: Path, copy: Path) -> None:
    with _opened(path, "rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)


def _copy_text(path: Path, copy: Path, encoding: str) -> None:
    """Unpack and decode, into UTF-8 with plain line ends."""
    line = 1
    try:
        # Undecodable bytes get as far as encode(), whose error says where they are.
        with (
            _opened(path, "rt", encoding=encoding, errors="surrogateescape") as source,
            copy.open("wb") as target,
        ):
            block = source.read(BLOCK_CHARS).removeprefix("\ufeff")
            while block:
                target.write(block.encode())
                line += block.count("\n")
                block = source.read(BLOCK_CHARS)
    except LookupError:
        raise NextbuyError(f"There is no encoding {encoding!r}. Try --encoding cp1252 or utf-16.") from None
    except UnicodeError as error:
        line += error.object.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else 0
        raise UnreadableError(
            f"is not {encoding} text, at line {line}. Name its encoding, as in --encoding cp1252 "
            "(Excel's CSV on Western Windows) or --encoding utf-16 (Excel's Unicode text)."
        ) from None


def _read_json(workspace: Workspace, path: Path, format: Format) -> RawTable:
    shape = (
        "format = 'newline_delimited', ignore_errors = true" if format is Format.JSONL else "format = 'auto'"
    )
    records = f"read_json_objects({literal(path)}, {shape}, hive_partitioning = false)"
    found = workspace.rows(
        f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {records} ORDER BY key LIMIT {MAX_COLUMNS + 1}"
    )
    keys = [key for (key,) in found]
    if not keys:
        raise UnreadableError("holds no JSON objects. Give one a line, or --format json for an array.")
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    cells = (
        f"CASE kinds[{n}] WHEN 'NULL' THEN '' WHEN 'DOUBLE' THEN "
        f"if(contains(texts[{n}], '.'), float_text(texts[{n}]), texts[{n}]) ELSE texts[{n}] END AS c{n - 1}"
        for n in range(1, len(keys) + 1)
    )
    workspace.run(f"""
        CREATE OR REPLACE TABLE raw AS
        SELECT position, if(shape = 'OBJECT', NULL, 'it is not a JSON object') AS damage,
               NULL::VARCHAR AS remains, {", ".join(cells)}
        FROM (SELECT ordinality AS position, json_type(json) AS shape, json_type(json, [{pointers}]) AS kinds,
                     json_extract_string(json, [{pointers}]) AS texts
              FROM {records} WITH ORDINALITY)""")

    def filled_lines() -> Iterator[int]:
        with path.open("rb") as file:
            yield from (number for number, line in enumerate(file, 1) if not line.isspace())

    if format is Format.JSONL:
        return RawTable(keys, unit="line", typed=True, places=filled_lines)
    return RawTable(keys, unit="record", typed=True, places=lambda: count(1))


def _read_parquet(workspace: Workspace, path: Path) -> RawTable:
    rows = f"read_parquet({literal(path)}, hive_partitioning = false)"
    columns = workspace.rows(f"DESCRIBE FROM {rows}")
    cells = []
    for n, (_name, kind, *_rest) in enumerate(columns):
        text = (
            f"to_json(p{n})::VARCHAR"
            if kind.startswith(("STRUCT", "MAP")) or kind.endswith("]")
            else f"p{n}::VARCHAR"
        )
        cells.append(
            f"coalesce({f'float_text({text})' if kind in ('FLOAT', 'DOUBLE') else text}, '') AS c{n}"
        )
    names = ", ".join(f"p{n}" for n in range(len(columns)))
    workspace.run(f"""
        CREATE OR REPLACE TABLE raw AS SELECT position, {UNDAMAGED}, {", ".join(cells)}
        FROM {rows} WITH ORDINALITY AS file({names}, position)""")
    return RawTable([name for name, *_rest in columns], unit="row", typed=True, places=lambda: count(1))
