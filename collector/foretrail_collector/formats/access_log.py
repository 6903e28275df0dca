"""The common and combined log formats of Apache and nginx.

    192.0.2.1 - user [10/Oct/2023:13:55:36 -0700] "GET /a HTTP/1.1" 200 2326 "referrer" "user agent"

Cutting at the quotes is several times faster than one regular expression for the line.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foretrail_collector.columns import Requests
from foretrail_collector.formats.parsing import Column, Format, Parsed, sift, split_fields

_STAMP_LENGTH = len(" [10/Oct/2023:13:55:36 -0700] ")
_STAMP = r" \[[0-9]{2}/[A-Za-z]{3}/[0-9]{4}(?::[0-9]{2}){3} [+-][0-9]{4}\] "
_CLIENT = r"^[^ ]+ (?:[^ ]+ [^ ]+|- .+)$"  # a user's name may have spaces
_LINE_START = re.compile(rf'^[^"\n]{{1,300}}{_STAMP}"'.encode(), re.MULTILINE)
_COMMON_END = re.compile(rb'" \d{3} (?:\d+|-)\r?$')
_COMBINED_END = re.compile(rb'" \d{3} (?:\d+|-) "(?:[^"\\]|\\.)*+" "(?:[^"\\]|\\.)*+"')


class AccessLog(Format):
    is_log = True
    block_bytes = 2**22

    @staticmethod
    def occurs_in(sample: bytes) -> bool:
        return bool(_LINE_START.search(sample))

    @staticmethod
    def is_complete(line: bytes, sample: bytes, *, is_idle: bool) -> bool:
        """Whether a last line with no newline has every field that is read. A common line's size may yet grow."""
        if _COMBINED_END.search(line):
            return True
        return is_idle and bool(_COMMON_END.search(line)) and not _COMBINED_END.search(sample)

    def parse(self, block: bytes, first_line: int, now: float) -> Parsed:
        if not block.isascii():
            block = block.decode(errors="backslashreplace").encode()
        start, request_field, outcome_field, referrer, gap, agent = split_fields(_without_quotes(block), '"', 6)

        times = _times(start.str.slice(-_STAMP_LENGTH))
        client = Column.of(start.str.head(-_STAMP_LENGTH))
        ip, _, user = client.distinct.str.strip_chars_start("\0\ufeff ").str.splitn(" ", 3).struct.unnest()
        request = Column.of(request_field)
        method, target = request.distinct.str.splitn(" ", 2).struct.unnest()
        url = _unescaped(target.fill_null("").str.replace(r" HTTP/[0-9.]+$", ""))
        is_request = url.str.contains(r"^(?:/|[A-Za-z]+://)") & (method != "")  # and not "-", or a TLS greeting
        outcome = Column.of(outcome_field)
        _, status, size, _ = outcome.distinct.str.splitn(" ", 4).struct.unnest()

        has_client = client.spread(client.distinct.str.strip_chars_start().str.contains(_CLIENT) & ip.ne_missing(""))
        has_outcome = outcome.spread(outcome.distinct.str.contains(r"^ [0-9]{3} (?:[0-9]{1,18}|-)(?: |$)"))
        is_blank = request_field.is_null() & (start.str.strip_chars().fill_null("") == "")
        rows, unreadable, examples = sift(
            np.arange(first_line, first_line + len(start)),
            is_blank.to_numpy(),
            [
                (~has_client | ~has_outcome, "not in the common or combined log format"),
                (~(times >= 0), "the time is not like [10/Oct/2023:13:55:36 -0700]"),
                ((referrer.is_not_null() & gap.is_null()).to_numpy(), "the line ends before its user agent"),
            ],
        )
        requests = Requests(
            time=times[rows],
            status=outcome.spread(status.cast(pl.UInt16, strict=False).fill_null(0))[rows],
            bytes=outcome.spread(size.cast(pl.UInt64, strict=False).fill_null(0))[rows],
            page=request.texts(rows, url),
            method=request.texts(rows, method.set(~is_request.fill_null(False), "-")),
            ip=client.texts(rows, ip),
            user=client.texts(rows, user.replace("-", "")),
        )
        if gap.null_count() < len(gap):
            referrers = Column.of(referrer)
            requests.referrer = referrers.texts(rows, _unescaped(referrers.distinct))
            requests.user_agent = Column.of(agent.set(agent.is_null() & gap.is_not_null(), "-")).texts(rows)
        return Parsed(requests, unreadable, examples)


def _without_quotes(block: bytes) -> bytes:
    """Turns Apache's escapes into nginx's, which hold no quote. They are rare, so it jumps from one to the next."""
    parts, view, done, at = [], memoryview(block), 0, 0
    while (at := block.find(b"\\", at) + 1) and at < len(block):
        if block[at] in b'\\"':
            parts += [view[done:at], memoryview(b"x%02X" % block[at])]
            done = at = at + 1
    return b"".join([*parts, view[done:]]) if parts else block


def _unescaped(urls: pl.Series) -> pl.Series:
    return urls.str.replace_all("\\x", "%", literal=True)


def _times(stamps: pl.Series) -> NDArray[np.float64]:
    """Unix seconds, or NaN."""
    local = stamps.str.slice(2, 20).str.to_datetime("%d/%b/%Y:%H:%M:%S", time_unit="ms", strict=False, cache=False)
    zone = Column.of(stamps.str.slice(22))
    offsets = np.array([_offset(text) for text in zone.distinct], float)[zone.codes]
    times: NDArray[np.float64] = local.to_physical().to_numpy() / 1000 - offsets
    return times


def _offset(zone: str) -> float:
    if not (match := re.fullmatch(r" ([+-])([01][0-9])([0-5][0-9])\] ", zone)):
        return np.nan
    return int(match[1] + "60") * (int(match[2]) * 60 + int(match[3]))
