"""Replays page views and scores each model, which always predicts a step before it learns it.

The first third of the views only teaches. Static Markov is first-order counts, frozen after that third; dynamic Markov
goes on counting and is multiplied by α each day. Every model keeps to the rule on which pages may be named.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from foretrail.catalogue import Texts, key_of
from foretrail.compiled import Struct, inline, long_kernel, routine
from foretrail.compiled.ranking import forget_numbers, start_best
from foretrail.compiled.store import Store, new_store
from foretrail.engine import texts_of
from foretrail.errors import InputError
from foretrail.learning import learn_view, place_view
from foretrail.model import Model, budget_of, new_model
from foretrail.prediction.matrix import add_transition, counted_row, day_of, row_key
from foretrail.prediction.ranker import rank_by_ranker
from foretrail.prediction.updm import offer_row, rank_by_updm
from foretrail.records import Batch, Kind, Records
from foretrail.sessions import MOVE
from foretrail.settings import Settings
from foretrail.site import Site

MODEL_NAMES = ("static", "dynamic", "updm", "ranker")
STATIC, DYNAMIC, UPDM, RANKER = range(len(MODEL_NAMES))
BINS = 10
SLICE = 20_000

TALLY = np.dtype(
    [
        ("steps", "i8"),
        ("top3", "i8"),
        ("bytes", "f8"),
        ("bytes_predicted", "f8"),
        ("predicted", "i8", BINS),  # these three by the first prediction's probability
        ("hits", "i8", BINS),
        ("confidence", "f8", BINS),
    ]
)


@dataclass(frozen=True, kw_only=True)
class Score:
    steps: int
    top1: float
    top3: float
    pa: float | None  # the share of first predictions that came true
    fc: float | None  # the share of all scored views' bytes that they covered
    confidence: float | None  # their mean probability, which should be near `pa`
    calibration_error: float | None  # the mean gap between the two, over ten bands of probability


@routine
def tally_step(tally: Struct, best: Struct, page: int, size: float) -> None:
    tally.steps += 1
    if not best.size:
        return
    band, hit = min(int(best.score[0] * BINS), BINS - 1), best.item[0] == page
    tally.predicted[band] += 1
    tally.hits[band] += hit
    tally.confidence[band] += best.score[0]
    tally.bytes_predicted += hit * size
    for rank in range(best.size):
        tally.top3 += best.item[rank] == page


@inline
def score_baselines(model: Model, chains: Store, tallies: Struct, page: int, size: float) -> None:
    work = model.work[0]
    forget_numbers(work.updm.scores.pages)
    for chain in (STATIC, DYNAMIC):
        alpha = model.settings[0].alpha if chain == DYNAMIC else 1.0
        at = counted_row(chains, row_key(chain, work.situation.trail[0]), day_of(model.counters[0].clock), alpha)
        start_best(work.best, 3)
        offer_row(model, model.visitors, work.situation, chains, at, 1.0)
        tally_step(tallies[chain], work.best, page, size)
    rank_by_updm(model, model.visitors, work.situation, 3)
    tally_step(tallies[UPDM], work.best, page, size)


@long_kernel
def replay(
    model: Model, chains: Store, records: Records, texts: Texts, unscored: int, ranker_only: bool, tallies: Struct
) -> None:
    for record in records:
        if record.kind != Kind.VIEW.value:
            continue
        outcome, scoring = place_view(model, record, texts), model.counters[0].views >= unscored
        page, source = key_of(texts, record.page), model.work[0].situation.trail[0]
        for tally in tallies:
            tally.bytes += scoring * float(record.bytes)
        if outcome == MOVE and source:
            if scoring:
                rank_by_ranker(model, model.visitors, model.work[0].situation, 3)
                tally_step(tallies[RANKER], model.work[0].best, page, float(record.bytes))
                if not ranker_only:
                    score_baselines(model, chains, tallies, page, float(record.bytes))
            else:
                add_transition(chains, row_key(STATIC, source), page, 1.0, 0, 1.0)
            add_transition(chains, row_key(DYNAMIC, source), page, 1.0, day_of(record.time), model.settings[0].alpha)
        learn_view(model, record, texts, outcome)


def _score_of(tally: Struct) -> Score:
    steps, predicted, hits = int(tally["steps"]), int(tally["predicted"].sum()), int(tally["hits"].sum())

    def ratio(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    return Score(
        steps=steps,
        top1=hits / steps,
        top3=int(tally["top3"]) / steps,
        pa=ratio(hits, predicted),
        fc=ratio(tally["bytes_predicted"], tally["bytes"]),
        confidence=ratio(tally["confidence"].sum(), predicted),
        calibration_error=ratio(np.abs(tally["confidence"] - tally["hits"]).sum(), predicted),
    )


class Replay:
    """A model that is scored as it learns."""

    def __init__(self, settings: Settings, site: Site | None = None, *, ranker_only: bool = False) -> None:
        self.model = new_model(settings, site)
        self.tallies = np.zeros(len(MODEL_NAMES), TALLY)
        self._chains = new_store(2 * budget_of("matrix", settings))
        self._ranker_only = ranker_only

    def feed(self, batch: Batch, start: int, stop: int, unscored: int) -> None:
        """Scoring begins once the model has learned `unscored` views."""
        records = batch.records[start:stop]
        replay(self.model, self._chains, records, texts_of(batch), unscored, self._ranker_only, self.tallies)


def evaluate(
    batches: Sequence[Batch], settings: Settings | None = None, progress: Callable[[float], None] | None = None
) -> dict[str, Score]:
    """Each model's score. `progress` is told the share of the views that is done."""
    run, views = Replay(settings or Settings()), sum(batch.views for batch in batches)
    for batch in batches:
        for start in range(0, len(batch), SLICE):
            run.feed(batch, start, start + SLICE, views // 3)
            if progress and views:
                progress(run.model.counters["views"][0] / views)
    if not run.tallies["steps"][0]:
        raise InputError(
            f"nothing to score: in the last two thirds of {views:,} page views, no visit has a second page"
        )
    return {name: _score_of(tally) for name, tally in zip(MODEL_NAMES, run.tallies, strict=True)}
