"""Picks the candidates from the pool, and describes them and the situation to the network."""

import numpy as np

from foretrail.catalogue import POPULARITY_HALF_LIVES, fade, may_name, page_at
from foretrail.compiled import Struct, inline, routine
from foretrail.compiled.intrinsics import Words
from foretrail.compiled.ranking import place, start_best, would_place
from foretrail.prediction.contexts import POPULAR
from foretrail.prediction.evidence import KINDS
from foretrail.sessions import step_of, visitor_at
from foretrail.site import site_row

CANDIDATES = 40

# A candidate's features: the root of its share in each kind of evidence, the log of its count in each, then these.
(
    PRIOR,
    PRIOR_RANK,
    VISITED,
    STEPS_AGO,
    SECONDS_AGO,
    WAS_SECOND,
    WAS_THIRD,
    AGE,
    QUIET_FOR,
    TREND,
    SAME_FOLDER,
    NEWER_THAN_VISITOR,
) = range(2 * KINDS, 2 * KINDS + 12)
FEATURES = NEWER_THAN_VISITOR + 1

# The situation's: the log of the mass of each kind of evidence, then these.
CONSTANT, AT_START, ON_FIRST_PAGE, SESSIONS, DEEP, DWELL, BEST_PRIOR, LAST_PAGE_AGE = range(KINDS, KINDS + 8)
CIRCUMSTANCES = LAST_PAGE_AGE + 1

# How far each kind of evidence is trusted before any training: little for mere popularity.
TRUST = np.array([0.1, 0.1, 0.1, 0.5, 0.5, 1, 1, 1, 0.25, 0.25, 0.25, 0.25, 0.1, 0.1, 1, 1, 0.25, 0.25, 0.25, 0], "f4")
LEAST_CONFIDENCE = 0.1  # in evidence that has faded during a long silence
NONE_PRIOR = 0.3

QUESTION = np.dtype(
    [
        ("size", "i8"),
        ("page", "i8", CANDIDATES),
        ("prior", "f4", CANDIDATES),
        ("features", "f4", (CANDIDATES, FEATURES)),
        ("circumstances", "f4", CIRCUMSTANCES),
        ("to_share", "f4", KINDS),
        ("to_prior", "f4", KINDS),
    ]
)


@inline
def squash(value: float) -> float:
    """A quarter of log₂(1 + value), joined by straight lines: the bits of a float give it in three instructions."""
    bits = np.float32(np.float32(1) + np.float32(value)).view(np.int32)
    return float(np.float32(np.int32(bits - 0x3F800000)) * np.float32(2.0**-25))


@routine
def choose(question: Struct, pool: Struct, best: Struct, model: Struct, situation: Struct) -> None:
    """Leaves in `best` the pool's numbers of the pages with the most evidence that may be named."""
    for kind in range(KINDS):
        total, mass = pool.totals[kind], pool.masses[kind]
        question.to_share[kind] = 1 / total if total > 1e-30 else 0
        question.to_prior[kind] = question.to_share[kind] * TRUST[kind] * max(mass / (mass + 1), LEAST_CONFIDENCE)
    start_best(best, CANDIDATES)
    for number in range(pool.pages.size):
        prior = np.float32(0)
        for kind in range(KINDS):
            prior += pool.counts[number, kind] * question.to_prior[kind]
        key = pool.pages.page[number]
        if would_place(best, float(prior)) and key != situation.trail[0]:
            pages, at = site_row(model.merged.pages, model.own.pages, key)
            if at and may_name(page_at(pages, at), 0 <= pool.first_visit[number] < situation.opened):
                place(best, number, float(prior))


@inline
def describe_page(features: Struct, counts: Struct, pool: Struct, page: Struct, now: float) -> None:
    """Also puts the page's exact popularity into its counts, since the site's rows list only the busiest pages."""
    quiet = max(now - page.stamp, 0.0)
    for scale in range(POPULAR):
        popularity = page.popularity[scale] * fade(quiet, POPULARITY_HALF_LIVES[scale])
        counts[scale] = pool.totals[scale] * min(popularity / (pool.masses[scale] + 1e-9), 1.0)
    features[AGE] = squash(max(now - page.first_seen, 0.0) / 600)
    features[QUIET_FOR] = squash(quiet / 60)


@inline
def describe_visits(features: Struct, visitors: Words, at: int, position: int) -> None:
    visitor = visitor_at(visitors, at)
    features[VISITED] = position >= 0
    features[STEPS_AGO] = features[SECONDS_AGO] = 0
    if position >= 0:
        features[STEPS_AGO] = squash(float(visitor.used - position))
        features[SECONDS_AGO] = squash((visitor.last_time + 1 - step_of(visitors, at, position).time) / 16)


@routine
def describe(question: Struct, pool: Struct, best: Struct, model: Struct, visitors: Words, situation: Struct) -> None:
    now, visitor = model.counters[0].clock, visitor_at(visitors, situation.visitor)
    pages, at = site_row(model.merged.pages, model.own.pages, situation.trail[0])
    folder, first_seen = (page_at(pages, at).folder, page_at(pages, at).first_seen) if at else (np.int32(0), now)
    question.size = best.size
    for rank in range(best.size):
        number, features = best.item[rank], question.features[rank]
        key, counts = pool.pages.page[number], pool.counts[number]
        pages, at = site_row(model.merged.pages, model.own.pages, key)
        page = page_at(pages, at)
        question.page[rank], question.prior[rank] = key, best.score[rank]
        describe_page(features, counts, pool, page, now)
        describe_visits(features, visitors, situation.visitor, pool.last_visit[number])
        for kind in range(KINDS):
            share = pool.counts[number, kind] * question.to_share[kind]
            question.features[rank, kind] = np.sqrt(share)
            question.features[rank, KINDS + kind] = squash(share * pool.masses[kind])
        features[PRIOR] = squash(64 * best.score[rank])
        features[PRIOR_RANK] = squash(float(rank))
        features[WAS_SECOND] = key == situation.trail[1]
        features[WAS_THIRD] = key == situation.trail[2]
        features[TREND] = features[0] / (features[0] + features[1] + 1e-6) - 0.5
        features[SAME_FOLDER] = page.folder == folder
        features[NEWER_THAN_VISITOR] = page.first_seen > first_seen
    circumstances = question.circumstances
    for kind in range(KINDS):
        circumstances[kind] = squash(pool.masses[kind]) / 2
    circumstances[CONSTANT] = 1
    circumstances[AT_START] = not situation.trail[0]
    circumstances[ON_FIRST_PAGE] = not situation.trail[1]
    circumstances[SESSIONS] = squash(float(visitor.sessions))
    circumstances[DEEP] = situation.deep
    circumstances[DWELL] = squash(max(situation.dwell, 0) / 4)
    circumstances[BEST_PRIOR] = squash(best.score[0] * 8) if best.size else 0
    circumstances[LAST_PAGE_AGE] = squash(min(max(now - first_seen, 0.0), 1e8) / 600) / 2
