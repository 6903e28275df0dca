"""UPDM's exact counts: a transition matrix A and a vector λ of first pages for each tier.

Each is multiplied by α at a change of day. A row catches up when it is next written, so its proportions hold
until then. λ is the row of the page zero, which stands for a session's start.
"""

import numpy as np

from foretrail.compiled import Struct, inline, routine
from foretrail.compiled.intrinsics import Words, struct_reader
from foretrail.compiled.store import ROW_FIELDS, Store, claim, clear_words, find, header_at, largest_row, mix, resize

MAX_CELLS = 32768
DENSE_CELLS = 4  # rows up to this size fill completely
CROWD = 16  # how many cells compete when a row cannot grow

# A hash table of cells follows, `used` of them taken.
MATRIX_ROW = np.dtype([*ROW_FIELDS, ("total", "f8"), ("day", "i4"), ("updates", "u4")])
CELL = np.dtype([("page", "i8"), ("count", "f8"), ("updated", "u4")])
MATRIX_ROW_WORDS = MATRIX_ROW.itemsize // 8
CELL_WORDS = 3

matrix_row_at = struct_reader(MATRIX_ROW)
_cell_at = struct_reader(CELL)


@inline
def row_key(deep: int, page: int) -> int:
    return mix(page, deep)


@inline
def day_of(time: float) -> int:
    return int(time) // 86400


@inline
def cells_in(row: Struct) -> int:
    return int((row.words - MATRIX_ROW_WORDS) // CELL_WORDS)


@inline
def cell_of(matrix: Words, at: int, position: int) -> Struct:
    return _cell_at(matrix, at + MATRIX_ROW_WORDS + CELL_WORDS * position)


@inline
def cell_for(matrix: Words, at: int, page: int) -> Struct:
    """The page's cell, or else an empty one for it; in a full row, some other page's."""
    cells = cells_in(matrix_row_at(matrix, at))
    position = page >> 16 & cells - 1
    for _ in range(cells):
        held = cell_of(matrix, at, position).page
        if held == page or not held:
            break
        position = position + 1 & cells - 1
    return cell_of(matrix, at, position)


@inline
def share_of(matrix: Words, at: int, page: int) -> float:
    if not at:
        return 0.0
    cell = cell_for(matrix, at, page)
    return float(cell.count / matrix_row_at(matrix, at).total) if cell.page == page else 0.0


@routine
def widen(matrix: Store, at: int) -> int:
    cells = cells_in(matrix_row_at(matrix, at))
    wider = resize(matrix, at, MATRIX_ROW_WORDS + 2 * cells * CELL_WORDS)
    clear_words(matrix, wider + MATRIX_ROW_WORDS, wider + MATRIX_ROW_WORDS + cells * CELL_WORDS)
    for position in range(cells):
        old = cell_of(matrix, at, position)
        if old.page:
            new = cell_for(matrix, wider, old.page)
            new.page, new.count, new.updated = old.page, old.count, old.updated
    return wider


@routine
def evict_cell(matrix: Store, at: int, page: int) -> Struct:
    """Empties the weakest cell that a search for the page would pass, and hands it over. The total stays."""
    cells = cells_in(matrix_row_at(matrix, at))
    weakest = cell_of(matrix, at, page >> 16 & cells - 1)
    for distance in range(CROWD):
        cell = cell_of(matrix, at, (page >> 16) + distance & cells - 1)
        if not cell.page:
            break
        if cell.count < weakest.count:
            weakest = cell
    weakest.count = 0.0
    header_at(matrix, 0).evicted += 1
    return weakest


@routine
def add_transition(matrix: Store, key: int, page: int, count: float, day: int, alpha: float) -> None:
    at = claim(matrix, key, MATRIX_ROW_WORDS + 2 * CELL_WORDS)
    row = matrix_row_at(matrix, at)
    if day > row.day:
        factor = alpha ** float(day - row.day)
        for position in range(cells_in(row)):
            cell_of(matrix, at, position).count *= factor
        row.day, row.total = day, row.total * factor
    elif day < row.day:
        count *= alpha ** float(row.day - day)
    cell = cell_for(matrix, at, page)
    if cell.page != page:
        cells = cells_in(row)
        crowded = row.used >= (cells if cells <= DENSE_CELLS else cells * 3 // 4)
        if crowded and cells < MAX_CELLS and 2 * row.words <= largest_row(matrix):
            at = widen(matrix, at)
            row, cell = matrix_row_at(matrix, at), cell_for(matrix, at, page)
        elif crowded:
            cell = evict_cell(matrix, at, page)
            if not cell.page and row.used >= cells * 7 // 8:  # searches need empty cells to end at
                row.total += count
                return
        row.used += not cell.page
        cell.page = page
    row.updates += 1
    row.total += count
    cell.count += count
    cell.updated = row.updates


@inline
def counted_row(matrix: Store, key: int, day: int, alpha: float) -> int:
    """A row that has something in it. With α at zero, only today's counts are left."""
    at = find(matrix, key)
    row = matrix_row_at(matrix, at)
    return at if at and row.total > 0 and (alpha > 0 or row.day >= day) else 0


@routine
def row_for(matrix: Store, deep: int, page: int, day: int, alpha: float) -> int:
    """The tier's row for a page. An empty one falls back on the other tier's."""
    at = counted_row(matrix, row_key(deep, page), day, alpha)
    return at if at else counted_row(matrix, row_key(1 - deep, page), day, alpha)
