"""Bad rows: they stop an import, or are written to a file."""

import csv
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path

from engine.errors import NextbuyError
from store.files.spreadsheets import inert
from store.files.table import RawTable
from store.files.workspace import Workspace

SHOWN_ROWS = 10


class Rejects:
    """Collects the bad rows of an import's files. With no `path` to write them to, any refuses the import."""

    def __init__(self, workspace: Workspace, path: Path | None) -> None:
        self.count = 0
        self.examples: list[str] = []
        self._workspace, self._path = workspace, path

    def collect(self, file: Path, table: RawTable) -> int:
        """Take the rows of the table `parsed` that have a problem."""
        count = self._workspace.value("SELECT count(problem) FROM parsed")
        if not count:
            return 0
        for place, problem, _text in islice(self._bad_rows(table), SHOWN_ROWS - len(self.examples)):
            self.examples.append(f"{file}, {table.unit} {place}: {problem}.")
        if self._path:
            with self._path.open("a" if self.count else "w", encoding="utf-8", newline="") as target:
                writer = csv.writer(target)
                writer.writerows([] if self.count else [("file", "line", "problem", "row")])
                writer.writerows(inert((str(file), *row)) for row in self._bad_rows(table))
        self.count += count
        return int(count)

    def settle(self, good_rows: int, advice: str = "") -> None:
        """Refuse the import, unless bad rows may be skipped and there are good ones too."""
        if self.count and not (self._path and good_rows):
            more = self.count - len(self.examples)
            lines = [
                f"Nothing was imported, because of {self.count:,} bad row{'s' * (self.count > 1)}:",
                *(f"  {example}" for example in self.examples),
                f"  ... and {more:,} more." if more else "",
                advice,
                "Fix the file, or give --skip-bad-rows to import the rest." if good_rows else "",
            ]
            raise NextbuyError("\n".join(filter(None, lines)))

    def _bad_rows(self, table: RawTable) -> Iterator[tuple[int, str, str]]:
        """The place, problem and text of each."""
        bad = "SELECT position, problem FROM parsed WHERE problem IS NOT NULL ORDER BY position"
        text = f"coalesce(remains, concat_ws(',', {', '.join(table.cells)}))"
        # Both tables are read in order, so that no row's text has to be sorted.
        texts = self._workspace.stream(f"SELECT position, {text} FROM raw")
        rows = zip(chain(table.places(), repeat(0)), texts, strict=False)
        for position, problem in self._workspace.stream(bad):
            place, (_, row) = next(row for row in rows if row[1][0] == position)
            yield place, problem, row
