"""UPDM, the user-perceptive dynamic Markov model of Li, Jiang and Liu.

With P = A / (row sums of A) for the visitor's tier, and the session's last pages i₁ (latest) to iₕ:

    chain(j) = Σₘ 2¹⁻ᵐ · Pᵐ[iₘ, j] / Σₘ 2¹⁻ᵐ

That is an ordinary visitor's score for page j. A deep visitor's is the mean of it and U[j] / ΣU, where U counts
their own pages and is multiplied by β after each of their sessions. Before a session's first page, λ answers.
"""

import numpy as np

from foretrail.catalogue import may_name, page_at
from foretrail.compiled import Struct, inline, routine
from foretrail.compiled.intrinsics import Words
from foretrail.compiled.ranking import (
    ABSENT,
    BEST,
    BEST_SIZE,
    enrol,
    forget_numbers,
    number_of,
    numbering,
    place,
    start_best,
    would_place,
)
from foretrail.compiled.store import Store
from foretrail.prediction.matrix import cell_of, cells_in, day_of, matrix_row_at, row_for, share_of
from foretrail.sessions import has_opened, has_session_ids, step_of, visitor_at
from foretrail.site import site_row

MAX_SCORED = 16384
NEGLIGIBLE = 1e-10
TIE_BREAK = 2.0**-50  # for each update of a row: of equal counts, the one reached first leads

SCORES = np.dtype([("pages", numbering(MAX_SCORED)), ("value", "f8", MAX_SCORED)])
UPDM_WORK = np.dtype([("scores", SCORES), ("reached", SCORES), ("frontier", BEST)])


@inline
def add_score(scores: Struct, page: int, value: float) -> None:
    known = scores.pages.size
    number = enrol(scores.pages, page)
    if number != ABSENT:
        scores.value[number] = value + (scores.value[number] if number < known else 0.0)


@routine
def add_perception(scores: Struct, visitors: Words, at: int, beta: float) -> None:
    """Makes half of U / ΣU the first of the scores. U is read off the visitor's history."""
    visitor = visitor_at(visitors, at)
    session, weight, total = visitor.sessions, 1.0, 0.0
    for position in range(visitor.used - 1, -1, -1):
        step = step_of(visitors, at, position)
        if step.session != session:
            session, weight = step.session, beta ** float(visitor.sessions - step.session)
        if weight > NEGLIGIBLE:
            add_score(scores, step.page, weight)
            total += weight
        elif not has_session_ids(visitor):  # so sessions do not interleave, and the rest weigh still less
            break
    for number in range(scores.pages.size):
        scores.value[number] /= 2 * total


@routine
def add_walks(
    work: Struct, matrix: Store, page: int, steps: int, weight: float, deep: int, day: int, alpha: float
) -> None:
    """Adds `weight` times a row of P to the power `steps`. Each walk goes on from its BEST_SIZE likeliest pages."""
    frontier = work.frontier
    start_best(frontier, BEST_SIZE)
    place(frontier, page, weight)
    for step in range(steps):
        target = work.scores if step == steps - 1 else work.reached
        forget_numbers(work.reached.pages)
        for rank in range(frontier.size):
            at = row_for(matrix, deep, frontier.item[rank], day, alpha)
            row = matrix_row_at(matrix, at)
            for position in range(cells_in(row) if at else 0):
                cell = cell_of(matrix, at, position)
                if cell.count:
                    add_score(target, cell.page, frontier.score[rank] * cell.count / row.total)
        start_best(frontier, BEST_SIZE)
        for number in range(work.reached.pages.size):
            if would_place(frontier, work.reached.value[number]):
                place(frontier, work.reached.pages.page[number], work.reached.value[number])


@routine
def may_offer(model: Struct, visitors: Words, situation: Struct, key: int) -> bool:
    pages, at = site_row(model.merged.pages, model.own.pages, key)
    if not at or key == situation.trail[0]:
        return False
    page = page_at(pages, at)
    return may_name(page, False) or may_name(page, has_opened(visitors, situation, key))


@routine
def offer_row(model: Struct, visitors: Words, situation: Struct, matrix: Store, at: int, weight: float) -> None:
    """Offers the pages of a matrix row that have no other score."""
    best, scored = model.work[0].best, model.work[0].updm.scores.pages
    row = matrix_row_at(matrix, at)
    for position in range(cells_in(row) if at else 0):
        cell = cell_of(matrix, at, position)
        score = weight * cell.count / row.total * (1 - TIE_BREAK * cell.updated)
        fresh = score > 0 and would_place(best, score) and number_of(scored, cell.page) == ABSENT
        if fresh and may_offer(model, visitors, situation, cell.page):
            place(best, cell.page, score)


@routine
def rank_by_updm(model: Struct, visitors: Words, situation: Struct, limit: int) -> None:
    """Leaves the best pages that may be named in `work.best`."""
    settings, best, work = model.settings[0], model.work[0].best, model.work[0].updm
    matrix, day, scores = model.matrix, day_of(situation.now), work.scores
    forget_numbers(scores.pages)
    weight, order = 1.0, 1
    if situation.deep and situation.trail[0]:
        weight = 0.5
        add_perception(scores, visitors, situation.visitor, settings.beta)
    while order < settings.order and situation.trail[order]:
        order += 1
    weight /= 2 - 0.5 ** (order - 1)
    for back in range(1, order):
        page = situation.trail[back]
        add_walks(work, matrix, page, back + 1, weight * 0.5**back, situation.deep, day, settings.alpha)
    at = row_for(matrix, situation.deep, situation.trail[0], day, settings.alpha)
    start_best(best, limit)
    for number in range(scores.pages.size):
        page = scores.pages.page[number]
        score = scores.value[number] + weight * share_of(matrix, at, page)
        if would_place(best, score) and may_offer(model, visitors, situation, page):
            place(best, page, score)
    offer_row(model, visitors, situation, matrix, at, weight)
    if not best.size:  # a dead end or an unknown page: λ is the best guess left
        forget_numbers(scores.pages)
        offer_row(model, visitors, situation, matrix, row_for(matrix, situation.deep, 0, day, settings.alpha), 1.0)
