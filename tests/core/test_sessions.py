import pytest

from foretrail import Engine, Event, Settings
from foretrail.events import pack
from foretrail.identity import Identity
from foretrail.sessions import MAX_HISTORY, SessionCounter
from tests.core.reference import START, Site, simulate


def learned(*events):
    engine = Engine()
    engine.observe_many(Event(START + second, page, "u", **fields) for second, page, fields in events)
    return engine


def steps(engine):
    return {path.pages: path.count for path in engine.paths("1d").top(2, 100)}


@pytest.mark.parametrize(("pause", "sessions"), [(1800, 1), (1801, 2)])
def test_thirty_idle_minutes_end_a_session(pause, sessions):
    assert learned((0, "/a", {}), (pause, "/b", {})).stats().sessions == sessions


def test_logging_out_and_in_again_makes_two_sessions():
    engine = learned((0, "/a", {"session": "one"}), (5, "/b", {"session": "two"}))
    assert (engine.stats().sessions, steps(engine)) == (2, {})


def test_a_session_id_outlasts_a_long_pause():
    engine = learned((0, "/a", {"session": "one"}), (9000, "/b", {"session": "one"}))
    assert (engine.stats().sessions, steps(engine)) == (1, {("/a", "/b"): 1})


def test_two_devices_at_once_keep_their_own_trails():
    phone, laptop = {"session": "phone"}, {"session": "laptop"}
    engine = learned((0, "/a", phone), (1, "/x", laptop), (2, "/b", phone), (3, "/y", laptop))
    assert (engine.stats().sessions, steps(engine)) == (2, {("/a", "/b"): 1, ("/x", "/y"): 1})


def test_a_reload_is_a_view_but_no_step():
    engine = learned((0, "/a", {}), (1, "/b", {"referrer": "/a"}), (2, "/b", {"referrer": "/a"}))
    stats = engine.stats()
    assert (stats.views, stats.reloads, steps(engine)) == (3, 1, {("/a", "/b"): 1})


def test_a_late_event_is_a_view_but_no_step():
    engine = learned((10, "/a", {}), (5, "/late", {}), (20, "/b", {}))
    stats = engine.stats()
    assert (stats.views, stats.late, steps(engine)) == (3, 1, {("/a", "/b"): 1})


def test_the_referrer_mends_going_back():
    engine = learned((0, "/", {}), (1, "/list", {}), (2, "/one", {}), (3, "/two", {"referrer": "/list"}))
    assert {path.pages for path in engine.paths().top(3)} == {("/", "/list", "/one"), ("/", "/list", "/two")}


def test_a_visitor_goes_on_past_the_length_of_their_history():
    engine = learned(*((second, f"/p{second % 5}", {}) for second in range(3 * MAX_HISTORY)))
    assert engine.stats().steps == 3 * MAX_HISTORY - 1
    assert engine.predict(user="u")[0].page == f"/p{3 * MAX_HISTORY % 5}"


@pytest.mark.parametrize("seed", range(10))
def test_sessions_match_the_reference(seed):
    events = simulate(seed, 400)
    engine, counter, site = Engine(Settings(memory_mb=16)), SessionCounter(), Site(events)
    numbers = engine.learn(pack(events, Identity()))
    counter.add(pack(events, Identity()))
    assert engine.stats().sessions == counter.sessions == sum(move.first for move in site.moves)
    number_of = {id(event): number for event, number in zip(events, numbers, strict=True)}
    assert [number_of[id(move.event)] for move in site.moves] == [move.session for move in site.moves]
