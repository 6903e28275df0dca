"""The public event sets, with every row taken as a page view."""

import polars as pl

from foretrail import Event
from foretrail.events import pack
from foretrail.identity import Identity

SETS = ("nasa", "moodle", "proxy", "news")


def path_of(data, name):
    return data / "events" / f"{name}.csv.gz"


def load_events(data, name):
    return [Event(*row) for row in pl.read_csv(path_of(data, name)).select("time", "page", "user").iter_rows()]


def load_batch(data, name):
    return pack(load_events(data, name), Identity())
