"""Simulated visitors and programs, as the requests that a server would log."""

import json
import random
import time
from collections import Counter
from typing import NamedTuple

from foretrail.identity import Identity
from foretrail.records import Kind
from foretrail_collector.files import read_files
from foretrail_collector.rules import Rules
from tests.services.running import BROWSER

START = 1_700_000_000


class Request(NamedTuple):
    second: int
    ip: str
    page: str
    referrer: str = ""
    status: int = 200
    method: str = "GET"

    def line(self):
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START + self.second))
        referrer = f"https://shop.example{self.referrer}" if self.referrer else "-"
        return (
            f'{self.ip} - - [{stamp}] "{self.method} {self.page} HTTP/1.1" {self.status} 9 "{referrer}" "{BROWSER}"\n'
        )

    def event(self):
        referrer = self.referrer and f"https://shop.example{self.referrer}"
        fields = self._asdict() | {"page": f"https://shop.example{self.page}", "referrer": referrer}
        return fields | {"time": START + self.second, "user_agent": BROWSER}


def person(ip, second, pages, *, assets=True, pause=20, fetches=()):
    requests = []
    for step, page in enumerate(pages):
        at = second + pause * step
        requests.append(Request(at, ip, page, pages[step - 1] if step else ""))
        requests += [Request(at + 1, ip, url, page) for url in (*["/site.css"] * (assets and not step), *fetches)]
    return requests


def people(count=60, seed=0, **habits):
    """One every minute, each with one to four pages."""
    chance, pages = random.Random(seed), [f"/shop/{name}" for name in "abcdefgh"]
    return [
        request
        for n in range(count)
        for request in person(f"192.0.2.{n}", 60 * n, chance.sample(pages, 1 + n % 4), **habits)
    ]


def pages_of(requests):
    return Counter(request.page for request in requests if request.page.startswith("/shop/"))


def as_log(requests):
    return "".join(request.line() for request in sorted(requests, key=lambda request: request.second))


def as_body(requests, **fields):
    return json.dumps([request.event() | fields for request in sorted(requests, key=lambda each: each.second)]).encode()


def tally(batches):
    """The views of each page, and the skipped lines by reason."""
    views, skipped = Counter(), Counter()
    for batch in batches:
        views.update(batch.texts[page] for page in batch.records["page"][batch.records["kind"] == Kind.VIEW])
        skipped.update(batch.skipped)
    return views, skipped


def read_log(folder, text, **rules):
    (folder / "access.log").write_text(text)
    return list(read_files([str(folder / "access.log")], Identity(), now=time.time(), rules=Rules(**rules)))
