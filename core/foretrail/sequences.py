"""Rolling counts of paths: runs of consecutive pages within a session."""

from collections.abc import Callable, Sequence
from math import ceil, log, sqrt
from typing import NamedTuple

import numpy as np
import polars as pl

from foretrail.catalogue import page_key
from foretrail.compiled import Struct
from foretrail.compiled.intrinsics import Words
from foretrail.errors import InputError
from foretrail.pathlog import ENTRY_WORDS, MAX_PATH, THINNING

WINDOWS = {"5m": 300, "1h": 3600, "1d": 86400}
MAX_TALLIED = 20_000
FORGOTTEN_PAGE = "(evicted page)"
_SURPRISE = log(2 / 0.001)  # a count is outside its bound once in a thousand, at most
_COLUMNS = [f"back{steps}" for steps in range(MAX_PATH)]

Namer = Callable[[int], str | None]


class PathCount(NamedTuple):
    pages: tuple[str, ...]
    count: int  # type: ignore[assignment]
    error: int


class Paths(NamedTuple):
    paths: list[PathCount]
    as_of: float
    exact: bool


class PathTally(NamedTuple):
    """The commonest paths of some shards, as rows of page keys, latest first, and a count."""

    rows: bytes
    heaviest: int  # the most that one sampled path stands for
    cut: int  # the most that a path which is left out may count


class Ranking(NamedTuple):
    rows: list[tuple[list[int], int, int]]  # page keys, oldest first; count; error
    exact: bool

    @property
    def pages(self) -> set[int]:
        return {key for keys, _, _ in self.rows for key in keys}

    def named(self, text_of: Namer, as_of: float) -> Paths:
        found = (PathCount(tuple(text_of(key) or FORGOTTEN_PAGE for key in keys), *rest) for keys, *rest in self.rows)
        return Paths(sorted(found, key=lambda path: (-path.count, path.pages)), as_of, self.exact)


class PathWindow:
    """A copy of one shard's paths that ended in one window of time."""

    def __init__(self, rings: Struct, entries: Words, window: str, as_of: float, text_of: Namer) -> None:
        if window not in WINDOWS:
            raise InputError(f"window must be one of {', '.join(WINDOWS)}, not {window!r}")
        if not 0 <= as_of < 2**32:
            raise InputError(f"at must be Unix seconds, not {as_of}")
        end = int(as_of * 1000)
        start = max(end - 1000 * WINDOWS[window], -1)
        if rings["expired_until"].max() > start:
            raise InputError("that window is no longer kept: paths are kept for a day before the newest event")
        self.as_of = as_of
        self.heaviest: int = THINNING ** (int(np.flatnonzero(rings["thinned_until"] > start).max(initial=-1)) + 1)
        self.levels = []
        self._text_of = text_of
        for ring in rings:
            kept = entries.reshape(-1, ENTRY_WORDS)[ring["start"] :][: min(ring["written"], ring["capacity"])]
            self.levels.append(kept.compress((kept[:, 0] > start) & (kept[:, 0] <= end), axis=0))

    @property
    def exact(self) -> bool:
        return self.heaviest == 1

    def top(self, length: int, limit: int = 10) -> list[PathCount]:
        """The commonest paths of this many pages."""
        return self.find(length, None, None, limit).paths

    def before(self, page: str, limit: int = 10) -> list[PathCount]:
        """The commonest steps to a page."""
        return self.find(2, page, None, limit).paths

    def after(self, page: str, limit: int = 10) -> list[PathCount]:
        """The commonest steps from a page."""
        return self.find(2, None, page, limit).paths

    def find(self, length: int, before: str | None, after: str | None, limit: int) -> Paths:
        tally = tally_paths([self], length, before, after, most=max(limit, 1))
        return rank_paths([tally], length, limit).named(self._text_of, self.as_of)


def tally_paths(
    windows: Sequence[PathWindow], length: int, before: str | None, after: str | None, most: int = MAX_TALLIED
) -> PathTally:
    if not 1 <= length <= MAX_PATH:
        raise InputError(f"length must be between 1 and {MAX_PATH}, not {length}")
    columns = _COLUMNS[:length]
    paths = pl.concat(
        pl.LazyFrame({name: level[:, 1 + back].copy() for back, name in enumerate(columns)}).with_columns(
            count=pl.lit(THINNING**depth, pl.Int64)
        )
        for window in windows
        for depth, level in enumerate(window.levels)
    )
    ends = [pl.col(name) == page_key(page) for name, page in zip(columns, (before, after), strict=False) if page]
    top = _commonest(paths.filter(pl.col(columns[-1]) != 0, *ends), columns, most + 1)
    cut = top["count"][most] if len(top) > most else 0
    return PathTally(top.head(most).to_numpy(order="c").tobytes(), max(each.heaviest for each in windows), cut)


def rank_paths(tallies: Sequence[PathTally], length: int, limit: int) -> Ranking:
    """Adds tallies up. A path that one of them left out may be short by that tally's cut."""
    if limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    if not tallies:
        return Ranking([], exact=False)
    columns = _COLUMNS[:length]
    listed = pl.concat(
        pl.LazyFrame(
            np.frombuffer(tally.rows, np.int64).reshape(-1, length + 1), [*columns, "count"], orient="row"
        ).with_columns(cut=pl.lit(tally.cut, pl.Int64))
        for tally in tallies
    )
    heaviest, all_cuts = max(tally.heaviest for tally in tallies), sum(tally.cut for tally in tallies)
    rows = [
        (keys[::-1], count, _sampling_error(count, heaviest) + all_cuts - cuts)
        for *keys, count, cuts in _commonest(listed, columns, limit).iter_rows()
    ]
    none_missed = not rows or rows[-1][1] >= all_cuts
    return Ranking(rows, heaviest == 1 and none_missed and not any(error for _, _, error in rows))


def _commonest(paths: pl.LazyFrame, columns: list[str], limit: int) -> pl.DataFrame:
    return paths.group_by(columns).sum().sort("count", *columns, descending=True).head(limit).collect()


def _sampling_error(count: int, heaviest: int) -> int:
    """Bernstein's inequality, for a sum of sampled paths that each stand for at most `heaviest`."""
    return ceil(sqrt(2 * count * heaviest * _SURPRISE) + 10 / 3 * heaviest * _SURPRISE) if heaviest > 1 else 0
