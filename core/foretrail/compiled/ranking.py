"""Small fixed-size tools for scoring pages: a numbering of the pages met, and a list of the best."""

import numpy as np

from foretrail.compiled import Struct, inline

ABSENT = -1
BEST_SIZE = 256
BEST = np.dtype([("size", "i8"), ("limit", "i8"), ("item", "i8", BEST_SIZE), ("score", "f8", BEST_SIZE)])


def numbering(capacity: int) -> np.dtype[np.void]:
    """A struct that gives pages the numbers 0, 1, 2 and so on as they come. The capacity is a power of two."""
    return np.dtype(
        [("size", "i8"), ("page", "i8", capacity), ("slot", "i4", capacity), ("occupant", "i4", 4 * capacity)]
    )


@inline
def slot_for(numbers: Struct, page: int) -> int:
    mask = len(numbers.occupant) - 1
    slot = page >> 16 & mask
    while numbers.occupant[slot] and numbers.page[numbers.occupant[slot] - 1] != page:
        slot = slot + 1 & mask
    return slot


@inline
def number_of(numbers: Struct, page: int) -> int:
    """The page's number, or ABSENT."""
    return int(numbers.occupant[slot_for(numbers, page)] - 1)


@inline
def enrol(numbers: Struct, page: int) -> int:
    """The page's number, a new one if need be, or ABSENT when none is left."""
    slot = slot_for(numbers, page)
    if not numbers.occupant[slot] and numbers.size < len(numbers.page):
        numbers.page[numbers.size], numbers.slot[numbers.size] = page, slot
        numbers.size += 1
        numbers.occupant[slot] = numbers.size
    return int(numbers.occupant[slot] - 1)


@inline
def forget_numbers(numbers: Struct) -> None:
    for number in range(numbers.size):
        numbers.occupant[numbers.slot[number]] = 0
    numbers.size = 0


@inline
def start_best(best: Struct, limit: int) -> None:
    best.size, best.limit = 0, limit


@inline
def would_place(best: Struct, score: float) -> bool:
    return bool(best.size < best.limit or score > best.score[best.size - 1])


@inline
def place(best: Struct, item: int, score: float) -> None:
    """Puts an item that `would_place` in order, behind its equals."""
    best.size = min(best.size + 1, best.limit)
    at = best.size - 1
    while at and best.score[at - 1] < score:
        best.item[at], best.score[at] = best.item[at - 1], best.score[at - 1]
        at -= 1
    best.item[at], best.score[at] = item, score
