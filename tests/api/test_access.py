import pytest

from foretrail_api.access import is_loopback
from tests.services.running import Service

EVENT = {"user": "guest", "page": "/guarded", "time": 1_600_000_000}
TOKEN = "a-token-for-this-test"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8480"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_without_a_token_web_pages_can_neither_read_nor_post(site, headers):
    assert site.post([EVENT], headers=headers).status_code == 403
    for path in ("/v1/predict?page=/", "/v1/stats", "/metrics"):
        assert site.http.get(path, headers=headers).status_code == 403


def test_without_a_token_the_docs_page_and_followed_links_work(site):
    assert site.post([EVENT], headers={"Origin": site.url, "Sec-Fetch-Site": "same-origin"}).is_success
    assert site.http.get("/v1/stats", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).is_success
    for host in ("localhost:8480", "LOCALHOST", "[::1]:8480"):
        assert site.http.get("/v1/stats", headers={"Host": host}).is_success


def test_with_a_token_only_health_and_docs_are_open(tmp_path):
    service = Service(tmp_path, token=TOKEN)
    try:
        http = service.start().http
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
            assert service.post([EVENT], headers=headers).status_code == 401
            for path in ("/v1/predict?page=/", "/v1/stats", "/v1/sequences", "/metrics"):
                assert http.get(path, headers=headers).status_code == 401
        for path in ("/healthz", "/readyz", "/docs", "/docs/assets/swagger-ui.css"):
            assert http.get(path).is_success
        assert service.get("/openapi.json")["security"] == [{"token": []}]
        assert service.post(
            [EVENT], headers={"Authorization": f"bearer {TOKEN}", "Host": "foretrail.example"}
        ).is_success
        assert TOKEN not in service.output
    finally:
        service.close()


def test_only_loopback_counts_as_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.8.8", "::1", "localhost", "app.localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "192.0.2.1", "127.0.0.1.example", "notlocalhost"]))
