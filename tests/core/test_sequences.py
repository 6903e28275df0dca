import pytest

from foretrail import Engine, Event, InputError, Settings
from foretrail.sequences import WINDOWS
from tests.core.reference import START, Site, simulate


def counts(paths):
    return {path.pages: path.count for path in paths}


@pytest.mark.parametrize("seed", range(12))
def test_counts_match_the_reference(seed):
    events = simulate(seed, 600, users=4)
    engine, site = Engine(Settings(memory_mb=16)), Site(events)
    engine.observe_many(events)
    for name, seconds in WINDOWS.items():
        window, pairs = engine.paths(name), site.paths(2, seconds)
        assert window.exact
        assert window.as_of == site.now
        for length in range(1, 6):
            assert counts(window.top(length, 1000)) == site.paths(length, seconds)
        assert counts(window.after("/p0", 100)) == {path: n for path, n in pairs.items() if path[0] == "/p0"}
        assert counts(window.before("/p0", 100)) == {path: n for path, n in pairs.items() if path[1] == "/p0"}
        assert [path.count for path in window.top(2, 3)] == sorted(pairs.values(), reverse=True)[:3]


@pytest.fixture(scope="module")
def crowded():
    """More steps in a day than the smallest budget holds."""
    events = simulate(1, 150_000, users=5000, untidy=False)
    events = [event._replace(time=START + row / 2, session="one") for row, event in enumerate(events)]
    engine = Engine(Settings(memory_mb=16))
    engine.observe_many(events)
    return engine, Site(events)


@pytest.mark.parametrize("memory_mb", [16, 17, 64])
def test_counts_past_the_budget_stay_within_their_stated_error(crowded, memory_mb):
    engine, site = Engine.restore(crowded[0].state(), Settings(memory_mb=memory_mb)), crowded[1]
    window, expected = engine.paths("1d"), site.paths(2, 86400)
    assert not window.exact
    for path in window.top(2, 10):
        assert abs(path.count - expected[path.pages]) <= path.error < path.count
    assert engine.paths("1h").exact
    assert counts(engine.paths("1h").top(2, 100)) == site.paths(2, 3600)


def test_a_window_may_end_earlier():
    engine = Engine()
    engine.observe_many([Event(START, "/a", "u"), Event(START + 1, "/b", "u"), Event(START + 900, "/c", "u")])
    assert counts(engine.paths("5m", at=START + 60).top(2)) == {("/a", "/b"): 1}
    assert counts(engine.paths("5m").top(2)) == {("/b", "/c"): 1}


def test_a_window_that_has_expired_is_refused():
    engine = Engine(Settings(memory_mb=16))
    engine.observe_many(Event(START + 60 * row, f"/p{row % 2}", "u") for row in range(30_000))
    assert engine.paths("1d").exact
    with pytest.raises(InputError, match="no longer kept"):
        engine.paths("1h", at=START + 3600)


def test_an_empty_engine_has_no_paths():
    assert Engine().paths().top(2) == []
