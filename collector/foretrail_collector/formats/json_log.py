"""Access logs with a JSON object on each line: Caddy's, Traefik's, and nginx's under the usual keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl

from foretrail_collector.formats.json_lines import BAD_JSON, decode_object
from foretrail_collector.formats.log_names import lacking, log_fields
from foretrail_collector.formats.log_table import Fields, as_utf8, parse_log
from foretrail_collector.formats.parsing import Format, Parsed, plain
from foretrail_collector.formats.time_column import read_times

_Path = tuple[str, ...]
_Paths = dict[str, _Path]

_ASKED = ("Referer", "X-Forwarded-For", "Sec-Purpose", "Sec-Fetch-Dest")
_ANSWERED = ("Content-Type", "Cache-Control", "Vary", "Set-Cookie")
# These two leave out a header that was not sent, so no sample can show all their keys.
_CADDY = [
    *(("request", "headers", name) for name in ("User-Agent", *_ASKED)),
    *(("resp_headers", name) for name in _ANSWERED),
]
_TRAEFIK = [*((f"request_{name}",) for name in _ASKED), *((f"downstream_{name}",) for name in _ANSWERED)]
_SERVERS_OWN = {"remoteaddr", "request", "requesturi", "requestpath", "bodybytessent", "httpuseragent", "timelocal"}
_EVENTS_OWN = {"page", "session", "sessionid", "name", "tier"}
_STATUS_KEY = re.compile(rb'(?i:status)(?:_?[cC]ode)?"')
_ESCAPE = re.compile(rb"\\(?:\\|x(?=[0-9A-Fa-f]{2}))")
_EXAMPLES = 8


class JsonLog(Format):
    def __init__(self, sample: bytes, columns: Mapping[str, str]) -> None:
        self._columns = columns
        self._keys = _keys(map(_lenient, sample.split(b"\n")))

    def holds_requests(self) -> bool:
        """Whether the sample is of an access log, as against an event file."""
        names = {plain(".".join(path)) for path in self._keys}
        fields = _choose(self._keys, self._columns)
        if "page" in names or lacking(fields):
            return False
        return not names.isdisjoint(_SERVERS_OWN) or ("method" in fields and names.isdisjoint(_EVENTS_OWN))

    def holds_messages(self) -> bool:
        """Whether the sample is what a server says as it starts, before any request."""
        is_message = ("level",) in self._keys and not self._keys.isdisjoint([("msg",), ("message",)])
        return is_message and ("page",) not in self._keys and "user" not in _choose(self._keys, self._columns)

    def is_complete(self, line: bytes, *, is_idle: bool) -> bool:
        return bool(_lenient(line))

    def parse(self, block: bytes, first_line: int, now: float) -> Parsed:
        lines = as_utf8(block).split(b"\n")
        if not lines[-1]:
            lines.pop()
        paths = _choose(self._keys | _keys(map(_lenient, _examples(block))), self._columns)
        if ("resp_headers",) in {path[:1] for path in paths.values()}:
            paths["logger"] = ("logger",)
        entries, is_broken = _decode(lines, tuple(sorted(set(paths.values()))))
        table = {field: _column(list(map(_getter(path), entries))) for field, path in paths.items()}
        nothing = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
        has_target = (table.get("request", nothing).is_not_null() | table.get("page", nothing).is_not_null()).to_numpy()
        is_message = ~has_target & table.get("status", nothing).is_null().to_numpy()
        if "logger" in table:  # Caddy's errors and proxy traces repeat a request that it also logs
            logger = table.pop("logger").cast(pl.String)
            is_message |= ~logger.str.starts_with("http.log.access").fill_null(True).to_numpy()
        times = read_times(table.pop("time", nothing))
        fields: Fields = {field: values.cast(pl.String) for field, values in table.items() if field != "date"}
        faults = [(is_broken, "it is not a JSON object with a request's fields"), (~has_target, "it has no request")]
        return parse_log(fields, times, first_line, is_message & ~is_broken, faults)


def _examples(block: bytes) -> Iterator[bytes]:
    """A few lines that tell of requests, from all over the block, since the keys may have changed since the sample."""
    for start in (*range(0, len(block), len(block) // _EXAMPLES + 1), block.rfind(b"\n", 0, -1)):
        if key := _STATUS_KEY.search(block, max(start, 0), start + 2**16):
            yield block[block.rfind(b"\n", 0, key.start()) + 1 : block.find(b"\n", key.end()) + 1 or None]


def _keys(objects: Iterable[dict[str, Any]], within: _Path = ()) -> set[_Path]:
    keys = set()
    for found in objects:
        for key, value in found.items():
            if not isinstance(value, dict):
                keys.add((*within, key))
            elif len(within) < 2:
                keys |= _keys([value], (*within, key))
    return keys


def _choose(keys: set[_Path], columns: Mapping[str, str]) -> _Paths:
    keys = keys.union(
        _CADDY * ({("request", "uri"), ("request", "proto")} <= keys), _TRAEFIK * (("RequestPath",) in keys)
    )
    parents = {path[:depth] for path in keys for depth in (1, 2) if depth < len(path)}
    named = {".".join(path): path for path in sorted(keys - parents) if not re.search(r'["\\\0-\x1f]', "".join(path))}
    fields = log_fields(named)
    fields |= {field: name for field, name in columns.items() if name in named}
    if "date" in fields:
        fields.setdefault("time", fields["date"])
    if columns.get("page") in named:
        fields.pop("request", None)
    return {field: named[name] for field, name in fields.items()}


def _attribute(key: str) -> str:
    return "k" + key.encode().hex()


def _getter(path: _Path) -> "attrgetter[Any]":
    return attrgetter(".".join(map(_attribute, path)))


@lru_cache(64)
def _entry_type(paths: tuple[_Path, ...]) -> Any:
    """A struct with only these keys, so that the decoder skips all others."""
    fields: list[Any] = []
    for key in dict.fromkeys(path[0] for path in paths):
        if inner := tuple(path[1:] for path in paths if path[0] == key and path[1:]):
            kind = _entry_type(inner)
            fields.append((_attribute(key), kind, msgspec.field(default=kind(), name=key)))
        else:
            fields.append(
                (_attribute(key), str | int | float | list[str] | None, msgspec.field(default=None, name=key))
            )
    return msgspec.defstruct("Entry", fields, gc=False, frozen=True)


def _decode(lines: list[bytes], paths: tuple[_Path, ...]) -> tuple[list[Any], Any]:
    kind = _entry_type(paths)
    decode, empty = msgspec.json.Decoder(kind).decode, kind()
    entries: list[Any] = []
    is_broken = np.zeros(len(lines), bool)
    rest = iter(lines)
    while len(entries) < len(lines):
        try:
            entries.extend(map(decode, rest))
        except BAD_JSON:
            line = lines[len(entries)]
            try:
                entries.append(decode(_mended(line)))
            except BAD_JSON:
                is_broken[len(entries)] = bool(line.strip())
                entries.append(empty)
    return entries, is_broken


def _mended(line: bytes) -> bytes:
    r"""Without escape=json, nginx writes \x22, which JSON does not allow. A prefix such as syslog's is dropped."""
    return _ESCAPE.sub(lambda match: b"\\\\" + match[0][1:].strip(b"\\"), line[max(line.find(b"{"), 0) :])


def _lenient(line: bytes) -> dict[str, Any]:
    return decode_object(line) or decode_object(_mended(as_utf8(line)))


def _column(values: list[Any]) -> pl.Series:
    """Numbers stay numbers if all are. A header's several values are joined."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {int}:
        return pl.Series(values, dtype=pl.Int64, strict=False)
    if kinds == {list}:
        values = [None if value is None else ", ".join(value) for value in values]
    elif kinds - {str}:
        values = [
            ", ".join(value) if type(value) is list else None if value is None else str(value) for value in values
        ]
    return pl.Series(values, dtype=pl.String)
