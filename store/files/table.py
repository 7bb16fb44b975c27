"""What every reader makes of a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_COLUMNS = 500


class UnreadableError(Exception):
    """A fault of a whole file. The message goes on from the file's name."""


class BadRow(NamedTuple):
    place: int
    problem: str
    text: str


@dataclass(frozen=True)
class RawTable:
    """Describes the workspace's table `raw`: position (from 1), damage, and the cells c0, c1... as text.

    An empty cell is ''. Null means that the record leaves the field out, which only JSON can.
    """

    headers: Sequence[str]
    unit: str  # what a person counts to find a row: a line, a row or a record
    places: Callable[[], Iterator[int]]  # that number, for each position in turn
    typed: bool  # the format has real numbers, so a point is a decimal point
    broken: Sequence[BadRow] = ()  # rows that could not be split into cells, and have no position

    def __post_init__(self) -> None:
        if len(self.headers) > MAX_COLUMNS:
            raise UnreadableError(f"has over {MAX_COLUMNS} columns. Export only those that are needed.")

    @property
    def cells(self) -> list[str]:
        return [f"c{column}" for column in range(len(self.headers))]
