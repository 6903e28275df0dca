"""Reads a whole column of times. The usual spellings are read by Polars, and the rest one distinct value at a time."""

import re
import time

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foretrail_collector.formats.parsing import Column
from foretrail_collector.times import parse_time

_FIRST_MILLISECONDS = 1e11  # as seconds this is the year 5138, and as milliseconds 1973
_QUARTER_HOUR = 900  # clocks are only ever changed on one
_ZONE = re.compile(r" ?(?:Z|UTC|([+-])([01][0-9]):?([0-5][0-9]))")
_LAYOUTS = {
    "%d/%b/%Y:%H:%M:%S": re.compile(r"\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d"),
    "%Y-%m-%dT%H:%M:%S": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"),
    "%Y-%m-%d %H:%M:%S": re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"),
}
_DIGITS_ONLY = (1.97e13, 2.1e13)  # 20240131134500, which as milliseconds is centuries away


def read_times(values: pl.Series, *, is_local: bool = False, day_first: bool | None = None) -> NDArray[np.float64]:
    """Unix seconds, or NaN. A time that names no zone is in UTC, or with `is_local` in this machine's zone."""
    if values.dtype in (pl.Datetime, pl.Date):
        return _seconds(values)
    times = _in_usual_layout(values, is_local) if values.dtype == pl.String else None
    if times is None:
        times = values.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if len(left := np.isnan(times).nonzero()[0]):
        dates = Column.of(values.gather(left).cast(pl.String))
        times[left] = np.array([parse_time(text, day_first=day_first) for text in dates.distinct], float)[dates.codes]
    if len(left := ((times > _DIGITS_ONLY[0]) & (times < _DIGITS_ONLY[1])).nonzero()[0]):
        times[left] = _strptime(pl.Series(times[left]).cast(pl.Int64).cast(pl.String), "%Y%m%d%H%M%S")
    times[np.isinf(times)] = np.nan
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        times[times >= _FIRST_MILLISECONDS] /= 1000
    return times


def read_formatted(values: pl.Series, layout: str) -> NDArray[np.float64]:
    """Times that a server wrote with strftime, which uses the machine's zone."""
    times = _strptime(values, layout)
    return times if "%z" in layout or "%s" in layout else _from_local(times)


def _in_usual_layout(values: pl.Series, is_local: bool) -> NDArray[np.float64] | None:
    examples = values.gather_every(len(values) // 8 + 1).drop_nulls()
    matches = ((layout, shape.match(text)) for text in examples for layout, shape in _LAYOUTS.items())
    if not (found := next(((layout, match.end()) for layout, match in matches if match), None)):
        return None
    layout, width = found
    times, rest = _strptime(values.str.head(width), layout), values.str.slice(width)
    if (has_fraction := rest.str.starts_with(".")).any():
        zones = rest.str.strip_chars_start(".0123456789").zip_with(has_fraction.fill_null(False), rest)
        fractions = rest.str.head(rest.str.len_bytes() - zones.str.len_bytes())
        times, rest = times + fractions.cast(pl.Float64, strict=False).fill_null(0).to_numpy(), zones
    zone = Column.of(rest)
    times = times - np.array([_offset(text) for text in zone.distinct], float)[zone.codes]
    return np.where(zone.spread(zone.distinct == ""), _from_local(times), times) if is_local else times


def _strptime(values: pl.Series, layout: str) -> NDArray[np.float64]:
    return _seconds(values.str.to_datetime(layout, time_unit="us", strict=False, cache=False))


def _seconds(moments: pl.Series) -> NDArray[np.float64]:
    return np.asarray(moments.dt.epoch("us").to_numpy() / 1e6)


def _offset(zone: str) -> float:
    if not (match := _ZONE.fullmatch(zone)):
        return np.nan if zone else 0
    return int(match[1] + "60") * (int(match[2]) * 60 + int(match[3])) if match[1] else 0


def _from_local(times: NDArray[np.float64]) -> NDArray[np.float64]:
    quarters, codes = np.unique(np.nan_to_num(times).clip(0, 2**32) // _QUARTER_HOUR, return_inverse=True)
    starts = (quarters * _QUARTER_HOUR).tolist()
    shifts = np.array([time.mktime((*time.gmtime(start)[:8], -1)) - start for start in starts], float)
    return np.asarray(times + shifts[codes])
