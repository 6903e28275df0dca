from contextlib import closing

import pytest

from foretrail.records import Batch, blank_records
from foretrail_collector.columns import Texts
from foretrail_collector.problems import Problems
from foretrail_collector.rules import Rules
from foretrail_collector.sources import open_source


class Raw:
    """Stands in for the cleaner, and keeps each request as a dict of the fields that it has."""

    def __init__(self):
        self.rows, self.problems = [], Problems()

    def clean(self, requests, *, now):
        for row in range(len(requests)):
            columns = ((name, column) for name, column in vars(requests).items() if column is not None)
            values = ((name, c.values[c.codes[row]] if isinstance(c, Texts) else c[row].item()) for name, c in columns)
            self.rows.append({name: value for name, value in values if value != ""})
        return Batch(blank_records(0), [])

    def drain(self, source, **options):
        while source.read(self, self.problems, 2e9, **options) is not None:
            pass
        return self

    def column(self, field):
        return [row.get(field) for row in self.rows]


@pytest.fixture
def raw():
    return Raw


@pytest.fixture
def read(tmp_path):
    def read(content, **rules):
        (path := tmp_path / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        raw = Raw()
        with closing(open_source(str(path), Rules(**rules))) as source:
            list(source.read_all(raw, raw.problems, 2e9))
            raw.is_log = source.is_log
        return raw

    return read
