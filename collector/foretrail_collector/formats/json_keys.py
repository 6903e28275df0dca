"""Reads a few keys from many lines of JSON, as columns of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from foretrail_collector.formats.json_lines import BAD_JSON
from foretrail_collector.formats.parsing import Column, count_newlines, split_fields

KeyPath = tuple[str, ...]

_ESCAPE = re.compile(rb"\\(?:\\|x(?=[0-9A-Fa-f]{2}))")
_MISSING = msgspec.Raw(b"")


def read_keys(block: bytes, paths: Sequence[KeyPath]) -> tuple[dict[KeyPath, pl.Series], NDArray[np.bool_]]:
    """Each line's values, and whether it is broken. Polars is the faster, but only on sound lines with flat keys."""
    count = count_newlines(block) + (block[-1:] not in (b"", b"\n"))
    if paths and all(len(path) == 1 for path in paths):
        with suppress(pl.exceptions.ComputeError):
            table = pl.read_ndjson(block, schema={key: pl.String for (key,) in paths})
            if len(table) == count:
                return dict(zip(paths, table.rechunk(), strict=True)), np.zeros(count, bool)
    entries, is_broken = _decode(block.split(b"\n")[:count], tuple(paths))
    return {path: _column(entries, path) for path in paths}, is_broken


def mended(line: bytes) -> bytes:
    r"""Without escape=json, nginx writes \x22, which JSON does not allow. A prefix such as syslog's is dropped."""
    return _ESCAPE.sub(lambda match: b"\\\\" + match[0][1:].strip(b"\\"), line[max(line.find(b"{"), 0) :])


def _attribute(key: str) -> str:
    return "k" + key.encode().hex()


@lru_cache(64)
def _entry_type(paths: tuple[KeyPath, ...]) -> Any:
    """A struct with only these keys, so that the decoder skips all others."""
    fields: list[Any] = []
    for key in dict.fromkeys(path[0] for path in paths):
        inner = tuple(path[1:] for path in paths if path[0] == key and path[1:])
        kind = _entry_type(inner) if inner else msgspec.Raw
        fields.append((_attribute(key), kind, msgspec.field(default=kind() if inner else _MISSING, name=key)))
    return msgspec.defstruct("Entry", fields, gc=False, frozen=True)


def _decode(lines: list[bytes], paths: tuple[KeyPath, ...]) -> tuple[list[Any], NDArray[np.bool_]]:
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
                entries.append(decode(mended(line)))
            except BAD_JSON:
                is_broken[len(entries)] = bool(line.strip())
                entries.append(empty)
    return entries, is_broken


def _column(entries: list[Any], path: KeyPath) -> pl.Series:
    """The values stay JSON until they are in Polars, and only distinct ones with escapes are decoded in Python."""
    joined = b"\n".join(map(attrgetter(".".join(map(_attribute, path))), entries))
    if len(joined) < max(len(entries), 1):
        return pl.repeat(None, len(entries), dtype=pl.String, eager=True)
    (written,) = split_fields(joined + b"\n", "\x1f", [0])
    if not any(mark in joined for mark in (b'"', b"n")):  # numbers
        return written
    column = Column.of(written)
    texts = column.distinct.str.extract(r'^\[?"([^"\\]*)"\]?$')
    others = texts.is_null().arg_true()
    texts.scatter(others, pl.Series([_text(value) for value in column.distinct.gather(others)], dtype=pl.String))
    return texts.gather(column.codes)


def _text(written: str) -> str | None:
    """A header's several values are joined."""
    try:
        value = msgspec.json.decode(written, type=str | int | float | list[str] | None)
    except BAD_JSON:
        return None
    return ", ".join(value) if isinstance(value, list) else None if value is None else str(value)
