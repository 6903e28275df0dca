"""Events as a table of named columns, which is what CSV, JSON Lines and Parquet all come to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foretrail.errors import InputError
from foretrail_collector.columns import OPTIONAL_TEXTS, VISITOR_COLUMNS, Requests
from foretrail_collector.formats.parsing import Column, Parsed, sift
from foretrail_collector.times import parse_time

FIELDS = ("time", "page", "status", "bytes", "sets_cookie", *OPTIONAL_TEXTS)

_OTHER_NAMES = {
    "time": ("timestamp", "datetime", "ts"),
    "page": ("url", "path"),
    "user": ("userid",),
    "session": ("sessionid",),
    "ip": ("ipaddress",),
    "referrer": ("referer",),
}
_MISSING = ["-", "NULL", "null", "\\N", "None", "NaN", "nan", "N/A", "#N/A"]
_GROUPED_DIGITS = r"^[0-9]{1,3}(?:[.,'\s][0-9]{3})+(?:[.,]0{1,2})?$"
_FIRST_MILLISECONDS = 1e11  # as seconds this is the year 5138, and as milliseconds 1973
_BAD_TIME = "the time is not Unix seconds or a date such as 2024-01-31 13:45:00 (01/02/2024 reads two ways)"


def find_fields(names: Iterable[str]) -> dict[str, str]:
    """The column for each field, whatever its letter case and punctuation."""
    plain = {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(list(names))}
    found = {}
    for field in FIELDS:
        spellings = [plain[name] for name in (field.replace("_", ""), *_OTHER_NAMES.get(field, ())) if name in plain]
        if spellings:
            found[field] = spellings[0]
    return found


def require_fields(names: Sequence[str]) -> dict[str, str]:
    """As `find_fields`, for a table that must hold events."""
    fields = find_fields(names)
    if "page" not in fields:
        raise InputError("it has no column named page")
    if fields.keys().isdisjoint(VISITOR_COLUMNS):
        raise InputError("it has no column named user, session or ip")
    if "time" not in fields:
        for name in names:
            if re.search(r"time|date|when|_at$", name.lower()):
                raise InputError(f"it has no column named time: rename {name[:40]!r} if that holds the time")
    return fields


def parse_table(
    table: Mapping[str, pl.Series],
    lines: NDArray[Any],
    now: float,
    faults: Sequence[tuple[NDArray[np.bool_], str]] = (),
) -> Parsed:
    """`table` has a column for each field that is present. A row with no value and no fault is a blank line."""
    nothing = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
    columns = {field: _tidy(field, table[field]) for field in table if field != "time"}
    page = columns.get("page") or _tidy("page", nothing)
    is_given = {field: column.spread(column.distinct != "") for field, column in {**columns, "page": page}.items()}
    times = _times(table["time"]) if "time" in table else np.full(len(lines), now)
    status, size = _numbers(columns.get("status"), 200, len(lines)), _numbers(columns.get("bytes"), 0, len(lines))

    is_filled = [*is_given.values(), *(has_fault for has_fault, _ in faults)]
    if "time" in table:
        is_filled.append(~np.isnan(times))
    nowhere = np.zeros(len(lines), bool)
    has_visitor = np.logical_or.reduce([is_given.get(field, nowhere) for field in VISITOR_COLUMNS])
    garbled = [
        column.spread(column.distinct.str.contains("\ufffd", literal=True))
        for field, column in columns.items()
        if field in ("page", "name", *VISITOR_COLUMNS)
    ]
    rows, unreadable, examples = sift(
        lines,
        ~np.logical_or.reduce(is_filled),
        [
            *faults,
            (~is_given["page"], "it has no page"),
            (~has_visitor, "it has no user, session or ip"),
            (~(times >= 0), _BAD_TIME),
            (~((status >= 100) & (status <= 999)), "the status is not a number from 100 to 999"),
            (~((size >= 0) & (size < 2**63)), "bytes is not a number from 0 up"),
            (np.logical_or.reduce([nowhere, *garbled]), "the text is not UTF-8"),
        ],
    )
    cookie = columns.get("sets_cookie")
    requests = Requests(
        time=times[rows],
        status=status[rows].astype(np.uint16),
        bytes=size[rows].astype(np.uint64),
        sets_cookie=cookie and cookie.spread(cookie.distinct.str.contains(r"^(?i:t|true|y|yes|1|1\.0)$"))[rows],
        page=page.texts(rows),
        **{field: columns[field].texts(rows) for field in OPTIONAL_TEXTS if field in columns},
    )
    return Parsed(requests, unreadable, examples)


def _tidy(field: str, values: pl.Series) -> Column:
    column = Column.of(values.cast(pl.String))
    distinct = column.distinct.str.strip_chars()
    if field != "page":
        distinct = distinct.set(distinct.is_in(_MISSING), "")
    return Column(distinct, column.codes)


def _numbers(column: Column | None, default: int, count: int) -> NDArray[np.float64]:
    """Whole numbers, or NaN. A separator before three digits can only group thousands."""
    if column is None:
        return np.full(count, float(default))
    text = column.distinct.replace("", str(default))
    ungrouped = text.str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"[^0-9]", "")
    text = ungrouped.zip_with(text.str.contains(_GROUPED_DIGITS), text.str.replace(",", ".", literal=True))
    return column.spread(text.cast(pl.Float64, strict=False))


def _times(values: pl.Series) -> NDArray[np.float64]:
    """Unix seconds, or NaN."""
    if values.dtype in (pl.Datetime, pl.Date):
        return np.asarray(values.dt.epoch("us").to_numpy() / 1e6)
    times = values.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if len(written := np.isnan(times).nonzero()[0]):
        dates = Column.of(values.gather(written).cast(pl.String))
        times[written] = np.array([parse_time(text) for text in dates.distinct.to_list()], float)[dates.codes]
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        times[times >= _FIRST_MILLISECONDS] /= 1000
    return times
