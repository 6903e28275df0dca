"""A site on Kafka and an embedded twin, which get the same simulated events and so must give the same answers."""

import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import polars as pl
import pytest
from aiokafka import AIOKafkaProducer

from foretrail.errors import ForetrailError
from foretrail_stream.archive import read_archive
from tests.kafka.cluster import start_all
from tests.services.running import wait_for

START = 1_700_000_000
PAGES = [f"/p{number}" for number in range(12)]
USERS = [f"u{number}" for number in range(60)]
TOTALS = ("views", "sessions", "steps", "reloads", "late", "visitors", "pages", "skipped", "as_of", "lag")


def eventually(check, seconds=90):
    """Repeats a function's assertions until they hold."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, httpx.HTTPError, ForetrailError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def produce(address, topic, messages, partition=0):
    """Writes (key, value) pairs straight to a topic."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=address) as producer:
            for key, value in messages:
                await producer.send_and_wait(topic, value, key, partition)

    asyncio.run(send())


class Traffic:
    """Each event has a size of its own, so an archive shows any loss or repeat."""

    def __init__(self, seed=1):
        self._chance, self._places, self._count, self.now = random.Random(seed), {}, 0, START

    def take(self, size=50):
        return [self._event() for _ in range(size)]

    def _event(self):
        chance = self._chance
        self._count += 1
        self.now += 2400 if self._count % 1013 == 0 else chance.choice([0.25, 1, 3])
        user = chance.choice(USERS)
        self._places[user] = place = (self._places.get(user, 0) + chance.choice([0, 1, 1, 1, 2, 5])) % len(PAGES)
        event = {"user": user, "page": PAGES[place], "time": self.now, "bytes": self._count}
        return event | chance.choice([{}] * 18 + [{"status": 404}, {"user_agent": "Googlebot/2.1"}])


def totals(node):
    stats = node.get("/v1/stats")
    return {name: stats[name] for name in TOTALS}


def chances(node, **question):
    answer = node.get("/v1/predict", k=len(PAGES), model="updm", **question)
    assert not answer["degraded"]
    return answer["personalised"], {each["page"]: each["probability"] for each in answer["predictions"]}


def archive_of(service):
    batches = list(read_archive(service.data))
    tables = [
        pl.DataFrame({name: batch.records[name].copy() for name in ("bytes", "time", "visitor", "kind")}).with_columns(
            page=pl.Series(batch.texts).gather(batch.records["page"].copy())
        )
        for batch in batches
        if len(batch)
    ]
    return pl.concat(tables).sort("bytes").rows() if tables else [], [b.skipped for b in batches if b.skipped]


class Twins:
    """A collector, workers and an API node, beside `foretrail serve`."""

    def __init__(self, cluster, workers=2):
        self.cluster, self.traffic, self._keys = cluster, Traffic(), 0
        self.collector, self.api, self.embedded = cluster.collector(), cluster.api(), cluster.embedded()
        self.workers = [cluster.worker() for _ in range(workers)]

    @property
    def running_workers(self):
        return [worker for worker in self.workers if worker.process.poll() is None]

    def start(self):
        """Starts whatever is not running."""
        everything = [self.collector, self.api, self.embedded, *self.workers]
        start_all(*(each for each in everything if not each.process or each.process.poll() is not None))
        self.wait_until_shared_out()
        return self

    def wait_until_shared_out(self):
        def check():
            owned = [worker.metric("owned_partitions") for worker in self.running_workers]
            assert sum(owned) == self.cluster.settings["partitions"]
            assert all(owned)

        eventually(check)

    def send(self, events=None):
        """Tries again under one key until the collector acknowledges, as a careful sender does."""
        events, self._keys = events or self.traffic.take(), self._keys + 1

        def acknowledged():
            try:
                return self.collector.post(events, headers={"Idempotency-Key": f"twins-{self._keys}"}).is_success
            except httpx.TransportError:
                return False

        wait_for(acknowledged)
        self.embedded.post(events).raise_for_status()

    @contextmanager
    def under_load(self):
        """Sends events and asks the API node meanwhile. Every answer must have predictions. Yields the answers."""
        answers, enough = [], threading.Event()

        def send():
            while not enough.wait(0.1):
                self.send()

        def ask():
            while not enough.wait(0.05):
                user, model = USERS[len(answers) // 2 % len(USERS)], ("ranker", "updm")[len(answers) % 2]
                answers.append(self.api.get("/v1/predict", user=user, page=PAGES[0], model=model))
                assert answers[-1]["predictions"] or model == "updm"

        with ThreadPoolExecutor(2) as pool:
            running = [pool.submit(send), pool.submit(ask)]
            try:
                self.wait_for_traffic()
                yield answers
                self.wait_for_traffic()
            finally:
                enough.set()
        for each in running:
            each.result()

    def wait_for_traffic(self, batches=3):
        enough = self._keys + batches
        wait_for(lambda: self._keys > enough)

    def assert_same_totals(self):
        def check():
            assert self.collector.metric("spool_batches") == 0
            for node in (self.api, *self.running_workers):
                assert totals(node) == totals(self.embedded)

        self.wait_until_shared_out()
        eventually(check)

    def assert_same_updm(self, node, questions):
        def check():
            for question in questions:
                known, expected = chances(self.embedded, **question)
                assert chances(node, **question) == (known, pytest.approx(expected, abs=1e-6)), question

        eventually(check, 30)

    def assert_same(self):
        def same_archive():
            assert archive_of(self.workers[0]) == archive_of(self.embedded)
            assert sum(kind == 0 for _, _, _, kind, _ in archive_of(self.embedded)[0]) == totals(self.api)["views"]

        self.assert_same_totals()
        self.assert_same_updm(self.api, [{"page": page} for page in PAGES] + [{"user": user} for user in USERS[:12]])
        eventually(same_archive, 30)
