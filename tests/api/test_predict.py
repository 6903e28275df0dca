import random

import pytest

from foretrail.pages import MAX_URL_LENGTH
from foretrail.settings import MAX_TRAIL
from tests.services.running import BROWSER


@pytest.mark.parametrize("model", ["ranker", "updm"])
def test_a_page_alone_gets_its_usual_successor(site, model):
    answer = site.get("/v1/predict", page="/shoes", k=1, model=model)
    assert [each["page"] for each in answer["predictions"]] == ["/basket"]
    assert 0 < answer["predictions"][0]["probability"] <= 1
    assert answer["personalised"] is False


def test_a_trail_is_oldest_first_and_the_page_joins_it_once(site):
    expected = site.get("/v1/predict", trail=["/", "/shoes"])
    assert expected["predictions"][0]["page"] == "/basket"
    assert site.get("/v1/predict", trail="/", page="/shoes") == expected
    assert site.get("/v1/predict", trail=["/", "/shoes"], page="/shoes") == expected


def test_a_page_is_cleaned_as_events_are(site):
    assert site.get("/v1/predict", page="https://shop.example/shoes?utm_source=a") == site.get(
        "/v1/predict", page="/shoes"
    )


@pytest.mark.parametrize("visitor", [{"user": "é 1+&"}, {"session": "s1"}, {"ip": "192.0.2.1", "user_agent": BROWSER}])
def test_a_prediction_reflects_the_event_just_acknowledged(site, visitor):
    for step, (page, expected) in enumerate([("/", "/shoes"), ("/shoes", "/basket")]):
        site.post([{**visitor, "page": page, "time": 1_700_000_200 + step}]).raise_for_status()
        assert site.predict(**visitor)[0] == expected


def test_strangers_and_unknown_pages_get_a_fallback_and_nothing_is_learned(site):
    before = site.get("/v1/stats")
    assert site.predict(user="stranger")
    assert site.predict(user="stranger", page="/never-seen")
    assert site.get("/v1/stats") == before


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({}, "a visitor"),
        ({"page": "/", "k": "many"}, "k must"),
        ({"page": "/", "k": 0}, "k must"),
        ({"page": "/", "k": 10**30}, "k must"),
        ({"page": "/", "model": "oracle"}, "model"),
        ({"page": "/" + "a" * MAX_URL_LENGTH}, str(MAX_URL_LENGTH)),
        ({"trail": [f"/{n}" for n in range(MAX_TRAIL + 2)]}, str(MAX_TRAIL)),
        ({"trail": ["/"] * 2000}, "parameters"),
    ],
)
def test_a_bad_question_is_told_the_cause(site, question, cause):
    response = site.http.get("/v1/predict", params=question)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_no_query_causes_a_server_error(site):
    chance = random.Random(1)
    names = ["user", "page", "trail", "k", "model", "ip", "at", "after", "length", ""]
    pieces = ["%", "%00", "%ff", "%ed%a0%80", "/", "//", "http://[", "?", "=", "+", "-1", "3", "nan", "1e999", "%0a"]
    for _ in range(300):
        query = "&".join(
            f"{chance.choice(names)}={''.join(chance.choices(pieces, k=chance.randint(0, 3)))}" for _ in range(3)
        )
        route = chance.choice(["predict", "sequences"])
        assert site.http.get(f"/v1/{route}?{query}").status_code in (200, 422), query


def test_other_methods_are_refused(site):
    assert site.http.post("/v1/predict?page=/").status_code == 405
