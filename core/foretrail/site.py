"""The site-wide counts that training and serving read."""

from typing import NamedTuple

from foretrail.compiled import Struct, inline
from foretrail.compiled.store import Store, find


class Counts(NamedTuple):
    """Site-wide tables: either one shard's own share of them, or the sum of every shard's."""

    pages: Store
    contexts: Store


class Site(NamedTuple):
    """What all the shards in a process read and train."""

    counts: Counts  # every shard's share, added up
    network: Struct
    clock: Struct  # the newest event on any shard, in an array of one


@inline
def site_row(merged: Store, own: Store, key: int) -> tuple[Store, int]:
    """The merged row, or the shard's own where none has been shared. A lone shard's merged tables are empty."""
    at = find(merged, key)
    return (merged, at) if at else (own, find(own, key))
