"""What a person may tell an import about their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    JSON = "json"
    PARQUET = "parquet"
    XLSX = "xlsx"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file of any kind. Each field is the command-line option of the same name."""

    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header: Sequence[str] = ()
    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # Nextbuy's field -> the file's column
    decimal: Decimal | None = None
    ids_as_written: bool = False
    rejects: Path | None = None  # skip bad rows, and write them here


@dataclass(frozen=True, kw_only=True)
class EventOptions:
    """How to understand a log's events and times."""

    event: str | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # the file's event name -> Nextbuy's
    ignored: Sequence[str] = ()
    time_format: str | None = None
    timezone: str = "UTC"
    until: str | None = None
