"""Keeps the last day's paths in fixed memory.

Each step goes into a ring with the pages that led to it. When the ring is full, one in THINNING of the paths that it
drops goes on to a second ring, where it counts THINNING times, and so on. So recent windows are exact, and larger
ones are an unbiased sample.
"""

import numpy as np

from foretrail.compiled import Struct, kernel, routine
from foretrail.compiled.intrinsics import Words
from foretrail.compiled.store import copy_words, mix
from foretrail.sessions import TRAIL_DEPTH

MAX_PATH = TRAIL_DEPTH + 1
ENTRY_WORDS = 1 + MAX_PATH  # the time in milliseconds, then the pages, latest first
KEPT_MILLISECONDS = 86_400_000
THINNING = 8
LEVELS = 8

RING = np.dtype(
    [
        ("start", "i8"),  # in entries
        ("capacity", "i8"),
        ("written", "i8"),
        ("thinned_until", "i8"),  # the latest time of a path that left this ring while it was still wanted
        ("expired_until", "i8"),  # and of one that left it more than a day old
    ]
)


def new_path_log(budget_bytes: float) -> tuple[Struct, Words]:
    """The rings and their entries. Half of the budget is the first ring's."""
    first = int(budget_bytes) // (16 * ENTRY_WORDS)
    rings = np.zeros(LEVELS, RING)
    rings["capacity"] = [first] + [first // (LEVELS - 1)] * (LEVELS - 1)
    rings["start"] = rings["capacity"].cumsum() - rings["capacity"]
    rings["thinned_until"] = rings["expired_until"] = -1
    return rings, np.zeros(ENTRY_WORDS * rings["capacity"].sum(), np.int64)


@routine
def take_entry(rings: Struct, entries: Words, first_level: int, now: int) -> int:
    """The position of a ring's next entry, after what was there has been passed down or dropped."""
    level = first_level
    while True:
        ring = rings[level]
        time = entries[ENTRY_WORDS * (ring.start + ring.written % ring.capacity)]
        if ring.written < ring.capacity:
            break
        if time <= now - KEPT_MILLISECONDS:
            ring.expired_until = max(ring.expired_until, time)
            break
        ring.thinned_until = max(ring.thinned_until, time)
        if level == LEVELS - 1 or (mix(ring.written, level) >> 32) % THINNING:
            break
        level += 1
    target = 0
    for emptied in range(level, first_level - 1, -1):
        ring = rings[emptied]
        at = ENTRY_WORDS * (ring.start + ring.written % ring.capacity)
        if emptied < level:
            copy_words(entries, at, entries, target, ENTRY_WORDS)
        ring.written += 1
        target = at
    return target


@routine
def log_path(rings: Struct, entries: Words, situation: Struct, page: int, time: float, now: float) -> None:
    at = take_entry(rings, entries, 0, int(now * 1000))
    entries[at], entries[at + 1] = int(time * 1000), page
    for depth in range(TRAIL_DEPTH):
        entries[at + 2 + depth] = situation.trail[depth]


@kernel
def copy_paths(old_rings: Struct, old_entries: Words, rings: Struct, entries: Words, now: float) -> None:
    """Fills a log of another size, oldest paths first."""
    for level in range(LEVELS - 1, -1, -1):
        old = old_rings[level]
        rings[level].thinned_until, rings[level].expired_until = old.thinned_until, old.expired_until
        for written in range(max(old.written - old.capacity, 0), old.written):
            start = ENTRY_WORDS * (old.start + written % old.capacity)
            copy_words(old_entries, start, entries, take_entry(rings, entries, level, int(now * 1000)), ENTRY_WORDS)
