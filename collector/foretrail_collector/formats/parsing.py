"""What every format gives, and the steps that they share."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foretrail_collector.columns import Requests, Rows, Texts
from foretrail_collector.problems import MAX_SHOWN

_SEED = secrets.randbits(63)  # so that nobody can write two texts with one hash


class Parsed(NamedTuple):
    """The readable lines, a count of the others, and the first of those by line number and cause."""

    requests: Requests
    unreadable: int
    examples: list[tuple[int, str]]


class Format(Protocol):
    is_log: bool  # nearly in time order, and may still be growing
    block_bytes: int

    def whole_lines(self, data: bytes) -> int:
        """How many bytes at the start hold only whole lines."""
        return data.rfind(b"\n") + 1

    def parse(self, block: bytes, first_line: int, now: float) -> Parsed:
        """Blank lines are not counted at all."""


class Column(NamedTuple):
    """A Polars column of text as its distinct values, so that each is worked on once."""

    distinct: pl.Series
    codes: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, column: pl.Series) -> "Column":
        column = column.fill_null("")
        hashes, codes = np.unique(column.hash(_SEED).to_numpy(), return_inverse=True)
        examples = np.zeros(len(hashes), np.uint32)
        examples[codes] = np.arange(len(codes))
        return cls(column.gather(examples), codes)

    def spread(self, for_each_value: pl.Series) -> NDArray[Any]:
        """Each row's entry of a series that was worked out from the distinct values."""
        return for_each_value.to_numpy().take(self.codes)

    def texts(self, rows: Rows, for_each_value: pl.Series | None = None) -> Texts:
        if for_each_value is None:
            return Texts(self.distinct.to_list(), self.codes[rows])
        derived = Column.of(for_each_value)
        return Texts(derived.distinct.to_list(), derived.codes[self.codes[rows]])


def sift(
    lines: NDArray[Any], is_blank: NDArray[np.bool_], faults: Sequence[tuple[NDArray[np.bool_], str]]
) -> tuple[Rows, int, list[tuple[int, str]]]:
    """The rows that have no fault, how many do have one, and examples that name their first fault."""
    is_faulty = np.logical_or.reduce([has_fault for has_fault, _ in faults]) & ~is_blank
    faulty = is_faulty.nonzero()[0]
    examples = [
        (int(lines[row]), next(cause for has_fault, cause in faults if has_fault[row])) for row in faulty[:MAX_SHOWN]
    ]
    return (~is_faulty & ~is_blank).nonzero()[0], len(faulty), examples


def split_fields(block: bytes, separator: str, count: int) -> list[pl.Series]:
    """The first fields of each line, blank lines included, with no regard for quoting. Empty fields are null."""
    names = [str(number) for number in range(count)]
    return pl.read_csv(
        separator.join(names).encode() + b"\n" + block,
        separator=separator,
        quote_char=None,
        schema=dict.fromkeys(names, pl.String),
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    ).get_columns()
