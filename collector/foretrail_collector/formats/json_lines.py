"""Event files with one JSON object on each line, or one array of them."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from foretrail.errors import InputError
from foretrail_collector.formats.event_names import candidates, require_fields
from foretrail_collector.formats.event_table import EventFile
from foretrail_collector.formats.parsing import Parsed, plain

BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\[\s*\{)")

_OBJECT = msgspec.json.Decoder(dict[str, Any])


class JsonLines(EventFile):
    def __init__(self, sample: bytes, columns: Mapping[str, str]) -> None:
        super().__init__(sample)
        self._columns = columns
        self._has_times = False
        # One key may be spelled in several ways, as userId and user_id.
        names = {plain(name): name for line in sample.split(b"\n") for name in decode_object(line)}
        self._chosen = require_fields(list(names.values()), columns) if names else {}

    def parse(self, block: bytes, first_line: int, now: float) -> Parsed:
        texts = block.split(b"\n")
        events = [decode_object(text) for text in texts]
        names = sorted(set[str]().union(*events))
        chosen = {field: found[0] for field, found in candidates(names, self._columns).items()} | self._chosen
        fields = {plain(name): field for field, name in chosen.items()}
        table: dict[str, pl.Series] = {}
        for name in names:
            if field := fields.get(plain(name)):
                column = _column([event.get(name) for event in events])
                table[field] = table[field].fill_null(column) if field in table else column
        # Among events that have times, one without is not taken to have happened now.
        self._has_times = self._has_times or "time" in chosen or "date" in chosen
        nothing = _column([None] * len(events))
        if self._has_times and "date" not in table:
            table.setdefault("time", nothing)
        is_broken = np.array([not event and bool(text.strip()) for event, text in zip(events, texts, strict=True)])
        has_no_page = np.array([bool(event) for event in events]) & table.get("page", nothing).is_null().to_numpy()
        faults = [(is_broken, "it is not a JSON object with an event's fields"), (has_no_page, "it has no page")]
        return self._table.parse(table, np.arange(len(texts)) + first_line, now, faults)


def array_as_lines(array: bytes) -> bytes:
    """Each element becomes a line. JSON has line ends only between its tokens."""
    try:
        elements = msgspec.json.decode(array, type=list[msgspec.Raw])
    except BAD_JSON as error:
        raise InputError(f"it starts as a JSON array, but: {error}") from error
    return b"".join(bytes(element).translate(None, b"\r\n") + b"\n" for element in elements)


def decode_object(text: bytes) -> dict[str, Any]:
    """Empty if the text is anything else."""
    try:
        return _OBJECT.decode(text)
    except BAD_JSON:
        return {}


def _column(values: list[Any]) -> pl.Series:
    """Scalars as text. Lists and objects count as missing."""
    texts = [
        value if type(value) is str else str(value) if isinstance(value, int | float) else None for value in values
    ]
    return pl.Series(texts, dtype=pl.String)
