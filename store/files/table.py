"""What every reader makes of a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

MAX_COLUMNS = 500
UNDAMAGED = "NULL::VARCHAR AS damage, NULL::VARCHAR AS remains"


class UnreadableError(Exception):
    """A fault of a whole file. The message goes on from the file's name."""


@dataclass(frozen=True)
class RawTable:
    """Describes the workspace's table `raw`: position (from 1), damage, remains, and the cells c0, c1...

    A row that cannot be split into cells has the reason in `damage`, and its text in `remains`.
    An empty cell is ''. Null means that the record leaves the field out, which only JSON can.
    """

    headers: Sequence[str]
    unit: str  # what a person counts to find a row: a line, a row or a record
    places: Callable[[], Iterator[int]]  # that number, for each position in turn
    typed: bool  # the format has real numbers, so a point is a decimal point

    def __post_init__(self) -> None:
        if len(self.headers) > MAX_COLUMNS:
            raise UnreadableError(f"has over {MAX_COLUMNS} columns. Export only those that are needed.")

    @property
    def cells(self) -> list[str]:
        return [f"c{column}" for column in range(len(self.headers))]
