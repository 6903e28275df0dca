import json

import pytest

from foretrail import records
from foretrail.identity import Identity
from foretrail.records import Kind
from foretrail_collector.posted import PostedEvents

NOW = 1_700_000_000


def cleaned(*events):
    body = json.dumps([{"user": "u", "page": "/a"} | event for event in events]).encode()
    return PostedEvents(Identity()).decode(body, now=NOW)


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"cache_control": "public, max-age=60"}, 0),
        ({"cache_control": "max-age=0, Private"}, records.PRIVATE),
        ({"cache_control": "no-store"}, records.PRIVATE | records.NO_STORE),
        ({"vary": "Accept-Encoding, cookie"}, records.VARIES_BY_COOKIE),
        ({"sets_cookie": True, "tier": "deep"}, records.SETS_COOKIE | records.DEEP),
        ({"name": "add-sensor", "method": "POST", "status": 302}, records.NAMED),
    ],
)
def test_a_views_flags_follow_its_response(fields, flags):
    [record] = cleaned(fields).records
    assert (record["kind"], record["flags"]) == (Kind.VIEW, flags)


@pytest.mark.parametrize(
    ("fields", "reason", "kinds"),
    [
        ({"status": 301}, "redirect", [Kind.RESPONSE]),
        ({"status": 500}, "error", [Kind.RESPONSE]),
        ({"purpose": "prefetch;prerender"}, "prefetch", [Kind.PREFETCH]),
        ({"method": "HEAD"}, "not_get", []),
        ({"page": "/logo.PNG?v=2"}, "asset", []),
        ({"page": "/blog/feed/"}, "background", []),
        ({"user_agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"}, "bot", []),
    ],
)
def test_what_is_no_view_has_a_reason(fields, reason, kinds):
    batch = cleaned(fields)
    assert (batch.skipped, batch.records["kind"].tolist()) == ({reason: 1}, kinds)


def test_the_visitor_is_the_user_else_the_session_else_the_address_and_agent():
    firefox, safari = ({"user": None, "ip": "192.0.2.1", "user_agent": name} for name in ("Firefox/128", "Safari/605"))
    batch = cleaned({"session": "s"}, {"ip": "192.0.2.1"}, firefox | {"session": "s"}, firefox, safari, firefox)
    visitors = batch.records["visitor"].tolist()
    assert [visitors.index(visitor) for visitor in visitors] == [0, 0, 2, 3, 4, 3]


def test_a_time_a_little_ahead_is_clamped():
    assert cleaned({"time": NOW + 299}).records["time"].tolist() == [NOW]
