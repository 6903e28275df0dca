"""Event files with one JSON object on each line."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from foretrail_collector.formats.event_table import find_fields, parse_table, require_fields
from foretrail_collector.formats.parsing import Format, Parsed

_OBJECT = msgspec.json.Decoder(dict[str, Any])


class JsonLines(Format):
    is_log = False
    block_bytes = 2**20

    def __init__(self) -> None:
        self._has_times = False

    def parse(self, block: bytes, first_line: int, now: float) -> Parsed:
        texts = block.split(b"\n")
        events = [_decode(text) for text in texts]
        names = sorted(set[str]().union(*events))
        table: dict[str, pl.Series] = {}
        fields = find_fields(names)
        if not self._has_times and "page" in fields and "time" not in fields:
            require_fields(names)
        for name in names:
            for field, chosen in find_fields([name]).items():
                if _same_word(chosen, fields[field]):
                    column = _column([event.get(name) for event in events])
                    table[field] = table[field].fill_null(column) if field in table else column
        # Among events that have times, one without is not taken to have happened now.
        self._has_times = self._has_times or "time" in table
        if self._has_times:
            table.setdefault("time", _column([None] * len(events)))
        is_broken = np.array([not event and bool(text.strip()) for event, text in zip(events, texts, strict=True)])
        has_no_page = (
            np.array([bool(event) for event in events]) & table.get("page", _column([None])).is_null().to_numpy()
        )
        faults = [(is_broken, "it is not a JSON object with an event's fields"), (has_no_page, "it has no page")]
        return parse_table(table, np.arange(len(texts)) + first_line, now, faults)


def _decode(text: bytes) -> dict[str, Any]:
    try:
        return _OBJECT.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}


def _same_word(name: str, other: str) -> bool:
    return name.lower() == other.lower()


def _column(values: list[Any]) -> pl.Series:
    """Scalars as text. Lists and objects count as missing."""
    texts = [
        value if type(value) is str else str(value) if isinstance(value, int | float) else None for value in values
    ]
    return pl.Series(texts, dtype=pl.String)
