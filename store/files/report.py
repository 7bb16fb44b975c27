"""What an import understood of its files."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from store.files.names import UNUSED

Progress = Callable[[int], object]  # told how many more rows are done


@dataclass(frozen=True)
class FileReport:
    path: Path
    rows: int
    columns: Mapping[str, str]  # Nextbuy's field -> the file's column
    other_columns: Sequence[str]

    @classmethod
    def of(cls, path: Path, rows: int, headers: Sequence[str], columns: Mapping[str, int]) -> "FileReport":
        used = {name: headers[column] for name, column in columns.items() if not name.startswith("nextbuy_")}
        return cls(
            path,
            rows,
            used,
            [
                name
                for n, name in enumerate(headers)
                if name not in ("", UNUSED) and n not in columns.values()
            ],
        )


@dataclass
class Staged:
    """Rows that passed every check, and wait in the workspace."""

    files: list[FileReport] = field(default_factory=list)
    rows: int = 0
    bad_rows: int = 0


@dataclass
class StagedEvents(Staged):
    names: Counter[tuple[str, str]] = field(default_factory=Counter)  # by (the file's name, Nextbuy's)
    unknown_names: Counter[str] = field(default_factory=Counter)
    ignored: int = 0
    after_until: int = 0
    undated: int = 0
    first_at: int | None = None
    last_at: int | None = None


@dataclass
class StagedItems(Staged):
    repeated: int = 0  # rows that a later row of the same file overrides
    unnamed: int = 0  # bad rows whose item is not known
