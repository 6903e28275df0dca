import pytest

from foretrail import Engine, Event, Settings
from tests.core.reference import START, Site, simulate

DAY = 86400


def scores(engine, **question):
    return dict(engine.predict(k=30, model="updm", **question))


def walk(engine, user, pages, time=START, **fields):
    engine.observe_many(Event(time + second, page, user, **fields) for second, page in enumerate(pages))


@pytest.mark.parametrize("seed", range(48))
def test_scores_match_the_reference(seed):
    alpha, beta = [(0.95, 0.85), (1, 1), (0, 0), (0.5, 0.3)][seed // 4 % 4]
    settings = Settings(alpha=alpha, beta=beta, order=1 + seed % 4, memory_mb=16)
    events = simulate(seed, [25, 120, 300][seed // 16], pages=7 + seed % 5 * 3)
    engine, site = Engine(settings), Site(events)
    engine.observe_many(events)
    for user in site.visitors:
        expected, found = site.updm(user, settings), scores(engine, user=user)
        for page in {*expected, *found}:
            assert found.get(page, 0) == pytest.approx(expected.get(page, 0), abs=1e-8), (user, page)


def test_yesterday_counts_alpha_times_as_much_as_today():
    engine = Engine(Settings(alpha=0.5))
    for user in "abc":
        walk(engine, f"old {user}", ["/", "/old"])
        walk(engine, f"new {user}", ["/", "/new"], START + DAY)
    assert scores(engine, page="/") == pytest.approx({"/new": 2 / 3, "/old": 1 / 3})


def test_a_long_silence_keeps_a_rows_proportions():
    engine = Engine()
    for user in range(9):
        walk(engine, f"u{user}", ["/", "/often" if user < 6 else "/seldom"])
    walk(engine, "later", ["/elsewhere"], START + 20_000 * DAY)
    assert scores(engine, page="/") == pytest.approx({"/often": 2 / 3, "/seldom": 1 / 3})
    assert engine.predict(page="/")[0].page == "/often"


def test_the_tiers_have_their_own_matrices():
    engine = Engine()
    for user in "abc":
        walk(engine, f"paying {user}", ["/", "/devices"], tier="deep")
        walk(engine, f"free {user}", ["/", "/pricing"], tier="ordinary")
    walk(engine, "paying", ["/"], START + 9, tier="deep")
    walk(engine, "free", ["/"], START + 9, tier="ordinary")
    assert scores(engine, user="paying") == pytest.approx({"/devices": 0.5})
    assert scores(engine, user="free") == pytest.approx({"/pricing": 1})


def test_a_row_too_wide_for_the_budget_keeps_its_strong_cells():
    engine = Engine(Settings(memory_mb=16))
    for user in range(6000):
        walk(engine, f"u{user}", ["/", "/popular" if user % 2 else f"/rare/{user}"])
    assert scores(engine, page="/") == pytest.approx({"/popular": 0.5})
    assert engine.stats().evicted["matrix"] > 0
