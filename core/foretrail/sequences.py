"""Rolling counts of paths: runs of consecutive pages within a session."""

from collections.abc import Callable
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
FORGOTTEN_PAGE = "(evicted page)"
_SURPRISE = log(2 / 0.001)  # a count is outside its bound once in a thousand, at most
_COLUMNS = [f"back{steps}" for steps in range(MAX_PATH)]


class PathCount(NamedTuple):
    pages: tuple[str, ...]
    count: int  # type: ignore[assignment]
    error: int


def error_bound(count: int, heaviest: int) -> int:
    """Bernstein's inequality, for a sum of sampled paths that each stand for at most `heaviest`."""
    return ceil(sqrt(2 * count * heaviest * _SURPRISE) + 10 / 3 * heaviest * _SURPRISE) if heaviest > 1 else 0


class PathWindow:
    """A copy of the paths that ended in one window of time."""

    def __init__(
        self, rings: Struct, entries: Words, window: str, as_of: float, text_of: Callable[[int], str | None]
    ) -> None:
        if window not in WINDOWS:
            raise InputError(f"window must be one of {', '.join(WINDOWS)}, not {window!r}")
        if not 0 <= as_of < 2**32:
            raise InputError(f"at must be Unix seconds, not {as_of}")
        end = int(as_of * 1000)
        start = end - 1000 * WINDOWS[window]
        if rings["expired_until"].max() > max(start, -1):
            raise InputError("that window is no longer kept: paths are kept for a day before the newest event")
        self.as_of = as_of
        self._text_of = text_of
        thinned = np.flatnonzero(rings["thinned_until"] > max(start, -1))
        self._heaviest: int = THINNING ** (int(thinned.max(initial=-1)) + 1)
        self._levels = []
        for ring in rings:
            kept = entries.reshape(-1, ENTRY_WORDS)[ring["start"] :][: min(ring["written"], ring["capacity"])]
            self._levels.append(kept.compress((kept[:, 0] > start) & (kept[:, 0] <= end), axis=0))

    @property
    def exact(self) -> bool:
        return self._heaviest == 1

    def top(self, length: int, limit: int = 10) -> list[PathCount]:
        """The commonest paths of this many pages."""
        if not 1 <= length <= MAX_PATH:
            raise InputError(f"length must be between 1 and {MAX_PATH}, not {length}")
        return self._commonest(length, limit, pl.lit(True))

    def before(self, page: str, limit: int = 10) -> list[PathCount]:
        """The commonest steps to a page."""
        return self._commonest(2, limit, pl.col(_COLUMNS[0]) == page_key(page))

    def after(self, page: str, limit: int = 10) -> list[PathCount]:
        """The commonest steps from a page."""
        return self._commonest(2, limit, pl.col(_COLUMNS[1]) == page_key(page))

    def _commonest(self, length: int, limit: int, wanted: pl.Expr) -> list[PathCount]:
        if limit < 1:
            raise InputError(f"limit must be at least 1, not {limit}")
        columns = _COLUMNS[:length]
        paths = pl.concat(
            pl.LazyFrame({name: level[:, 1 + back].copy() for back, name in enumerate(columns)}).with_columns(
                count=pl.lit(THINNING**depth, pl.Int64)
            )
            for depth, level in enumerate(self._levels)
        )
        counted = paths.filter(wanted, pl.col(columns[-1]) != 0).group_by(columns).sum()
        top = counted.top_k(limit, by=["count", *columns]).select(*reversed(columns), "count").collect()
        found = [
            PathCount(tuple(self._text_of(key) or FORGOTTEN_PAGE for key in keys), n, error_bound(n, self._heaviest))
            for *keys, n in top.iter_rows()
        ]
        return sorted(found, key=lambda path: (-path.count, path.pages))
