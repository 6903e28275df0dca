import pytest

from foretrail import Engine, Event, InputError, Settings
from foretrail.prediction.network import new_network
from foretrail.shares import BUCKETS, CONTEXTS, TABLES, MergedView, Share
from tests.core.reference import START, simulate

SMALL = Settings(memory_mb=16)


def cluster(shards=3):
    view = MergedView(shards, SMALL)
    return view, [Engine(SMALL, site=view.site) for _ in range(shards)]


def untrained(view):
    """An engine that answers from the merged counts alone."""
    return Engine(site=view.site._replace(network=new_network()))


def exchange(view, engines):
    for partition, engine in enumerate(engines):
        for table in range(len(TABLES)):
            for rows in Share(engine.model.own).take_changed(table, 2**30):
                view.replace(partition, table, rows)


def test_three_visitors_on_three_shards_make_a_page_public():
    view, engines = cluster()
    for partition, engine in enumerate(engines):
        assert engines[0].predict(page="/") == []
        engine.observe_many([Event(START, "/", f"u{partition}"), Event(START + 1, "/next", f"u{partition}")])
        exchange(view, engines)
    assert [engine.predict(page="/")[0].page for engine in engines] == ["/next"] * 3


def test_a_share_that_arrives_twice_counts_once():
    view, engines = cluster()
    engines[0].observe_many(Event(START + n, page, user) for user in "ab" for n, page in enumerate(["/", "/next"]))
    for table in range(len(TABLES)):
        [rows] = Share(engines[0].model.own).take_changed(table, 4096)
        view.replace(0, table, rows)
        view.replace(0, table, rows)
    assert engines[1].predict(page="/") == []


def test_shares_add_up_to_one_shards_counts():
    events = simulate(0, 3000, users=30, untidy=False)
    (view, engines), (whole_view, [whole]) = cluster(), cluster(1)
    whole.observe_many(events)
    for partition, engine in enumerate(engines):
        engine.observe_many(event for event in events if int(event.user[1:]) % 3 == partition)
    exchange(view, engines)
    exchange(whole_view, [whole])
    parts, one = (dict(untrained(each).predict(page="/p1", k=6)) for each in (view, whole_view))
    assert len(one) == 6
    assert parts == pytest.approx(one, abs=0.02)


def test_buckets_bring_a_new_node_up_to_date():
    view, [engine] = cluster(1)
    engine.observe_many(simulate(0, 5000, users=50, pages=200))
    late = MergedView(1, SMALL)
    for table in range(len(TABLES)):
        for bucket in range(BUCKETS):
            rows = Share(engine.model.own).bucket(table, bucket)
            late.replace(0, table, rows)
    exchange(view, [engine])
    first, second = untrained(view), untrained(late)
    for page in range(200):
        assert first.predict(trail=["/p0", f"/p{page}"]) == second.predict(trail=["/p0", f"/p{page}"]) != []


def test_a_damaged_share_is_refused():
    view, engines = cluster()
    engines[0].observe_many(simulate(0, 50))
    with pytest.raises(InputError, match="damaged"):
        view.replace(0, CONTEXTS, Share(engines[0].model.own).take_changed(CONTEXTS, 2**17)[0][:-8])


def test_past_the_budget_a_new_page_still_travels_within_a_few_rounds():
    view, [engine] = cluster(1)
    share = Share(engine.model.own)
    for turn in range(12):
        busy = simulate(turn, 2000, users=500, pages=40, untidy=False)
        engine.observe_many(event._replace(time=START + turn, user=f"{turn}{event.user}") for event in busy)
        if turn == 10:
            engine.observe_many(Event(START + turn, page, user) for user in "abc" for page in ("/new", "/newer"))
        for table in range(len(TABLES)):
            messages = share.take_changed(table, 32_000)
            assert sum(map(len, messages)) <= 32_000
            for rows in messages:
                view.replace(0, table, rows)
    assert untrained(view).predict(page="/new")[0].page == "/newer"
