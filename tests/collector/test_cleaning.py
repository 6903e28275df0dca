import json

import pytest

from foretrail import Engine, records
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


@pytest.mark.parametrize("field", ["page", "referrer", "name", "template"])
@pytest.mark.parametrize("text", ["/search?q=" + "語" * 1400, "/" + "|" * 4050, "/?" + "ip=1&" * 810, "😀" * 4000])
def test_a_text_that_grows_too_long_when_encoded_costs_no_other_event(field, text):
    engine, batch = Engine(), cleaned({}, {field: text})
    engine.learn(batch)
    assert engine.stats().views + batch.skipped.get("url_too_long", 0) == 2


def test_a_bare_not_modified_keeps_a_page_private():
    visits = [{"page": "/"}, {"cache_control": "private"}, {"page": "/"}, {"status": 304}]
    engine = Engine()
    engine.learn(cleaned(*(event | {"user": user} for user in "abc" for event in visits)))
    assert engine.predict(page="/") == []


@pytest.mark.parametrize("agent", ["GoogleHC/1.0", "Envoy/HC", "Consul Health Check", "gobuster/3.6"])
def test_health_checks_and_scanners_are_known_by_name(agent):
    assert cleaned({"user_agent": agent}).skipped == {"bot": 1}


@pytest.mark.parametrize("app", ["MetaIAB Facebook", "SogouMobileBrowser/5.28", "[FB_IAB/FB4A;FBAV/440.0.0.31;]"])
def test_an_apps_web_view_is_a_person(app):
    browser = "Mozilla/5.0 (Linux; Android 14; wv) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Mobile"
    assert cleaned({"user_agent": f"{browser} {app}"}).views == 1


def test_a_probe_is_no_page_even_when_the_site_answers_it():
    assert cleaned({"page": "/.env"}, {"page": "/app/.git/config"}).skipped == {"scanner": 2}


@pytest.mark.parametrize(
    "query", ["user[pass]=x", "new_pwd=x", "otp_code=4930", "client_ip=1.2.3.4", "cc=4111111111111111"]
)
def test_more_secrets_are_masked(query):
    assert cleaned({"page": f"/a?{query}"}).texts[0].endswith("=~masked~")
