"""Answers a question about a visitor, a trail of pages or both. Asking changes nothing."""

from foretrail.catalogue import PAGE_WORDS, page_at
from foretrail.compiled import Struct, inline, kernel
from foretrail.compiled.store import clear_words, copy_words, find
from foretrail.model import Model
from foretrail.prediction.ranker import rank_by_ranker
from foretrail.prediction.updm import rank_by_updm
from foretrail.sessions import (
    VISITOR_WORDS,
    append_step,
    current_page,
    in_explicit_session,
    is_idle,
    situate,
    start_session,
    visitor_at,
    words_for,
)
from foretrail.site import site_row

ASSUMED_DWELL = 30.0  # seconds on a page that is only asked about


@kernel
def imagine(model: Model, visitor_key: int, asked: int) -> bool:
    """Copies the visitor into the scratch history, and walks the copy through the pages asked about.

    One page continues the visitor's session, and a longer trail stands for a session of its own.
    Says whether the visitor is known.
    """
    work, now = model.work[0], max(model.counters[0].clock, model.site_clock[0])
    history, visitor = work.history, visitor_at(work.history, 0)
    at = find(model.visitors, visitor_key) if visitor_key else 0
    if at:
        copy_words(model.visitors, at, history, 0, words_for(visitor_at(model.visitors, at).used))
    else:
        clear_words(history, 0, VISITOR_WORDS)
    opened = visitor.used
    if asked > 1 or (is_idle(visitor, now, model.settings[0].idle_seconds) and not in_explicit_session(visitor)):
        start_session(visitor)
        visitor.last_time = now
    last = current_page(history, 0)
    for place in range(asked):
        if work.asked[place] != last:
            visitor.last_time += ASSUMED_DWELL
            append_step(history, 0, work.asked[place], last, visitor.last_time)
            last = work.asked[place]
    situate(work.situation, history, 0, last)
    work.situation.opened, work.situation.now = opened, now
    return at != 0


@inline
def report(model: Model, scores: Struct, texts: Struct) -> int:
    """Writes out the best pages' scores and texts. Each text ends in the byte 0xFF, which UTF-8 never uses."""
    best, length = model.work[0].best, 0
    for rank in range(best.size):
        pages, at = site_row(model.merged.pages, model.own.pages, best.item[rank])
        scores[rank] = best.score[rank]
        for byte in range(page_at(pages, at).used):
            texts[length] = pages[at + PAGE_WORDS + byte // 8] >> 8 * (byte % 8)
            length += 1
        texts[length] = 0xFF
        length += 1
    return length


@kernel
def answer_by_ranker(
    model: Model, visitor: int, asked: int, limit: int, scores: Struct, texts: Struct
) -> tuple[bool, int]:
    known, work = imagine(model, visitor, asked), model.work[0]
    rank_by_ranker(model, work.history, work.situation, limit)
    return known, report(model, scores, texts)


@kernel
def answer_by_updm(
    model: Model, visitor: int, asked: int, limit: int, scores: Struct, texts: Struct
) -> tuple[bool, int]:
    known, work = imagine(model, visitor, asked), model.work[0]
    rank_by_updm(model, work.history, work.situation, limit)
    return known, report(model, scores, texts)
