"""`kill -9` at seeded moments. Every event has a size of its own, so the archive shows any loss or repeat."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import numpy as np

from foretrail_stream.archive import read_archive
from tests.services.running import log_line, wait_for

START = 1_700_000_000


def archived(service, column):
    return np.sort(np.concatenate([batch.records[column] for batch in read_archive(service.data)]))


def test_every_acknowledged_event_counts_once(service):
    chance, size = random.Random(1), 200
    running = service(snapshot_seconds=0.05).start()
    numbers, enough = count(), threading.Event()

    def send_until_enough():
        with httpx.Client(trust_env=False, verify=False) as client:
            while not enough.is_set():
                number = next(numbers)
                events = [
                    {"user": f"u{n % 97}", "page": f"/p{n % 13}", "time": START + number, "bytes": n}
                    for n in range(number * size, (number + 1) * size)
                ]

                def acknowledged(events=events, number=number):
                    try:
                        url = f"{running.url}/v1/events"
                        return client.post(url, json=events, headers={"Idempotency-Key": str(number)}).is_success
                    except httpx.TransportError:
                        return False

                wait_for(acknowledged, 60)

    with ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(send_until_enough) for _ in range(3)]
        try:
            for _ in range(5):
                time.sleep(chance.uniform(0.1, 0.7))
                running.kill()
                running.start(ready=False)
        finally:
            enough.set()
        for sender in senders:
            sender.result()
    sent = next(numbers) * size
    running.kill()
    assert running.start().get("/v1/stats")["views"] == sent
    running.stop()
    assert np.array_equal(archived(running, "bytes"), np.arange(sent))


def test_every_line_of_a_log_counts_once(service, tmp_path):
    chance, log, written = random.Random(2), tmp_path / "access.log", 0
    running = service("--log", log, snapshot_seconds=0.05)
    for _ in range(5):
        with log.open("a") as file:
            for n in range(written, written := written + 60_000):
                file.write(log_line(f"192.0.2.{n % 251}", START + n, f"/p{n % 13}"))
        running.start(ready=False)
        time.sleep(chance.uniform(0, 0.4))
        running.kill()
    stats = running.start().get("/v1/stats")
    assert (stats["views"], stats["lag"]) == (written, 0)
    running.stop()
    assert np.array_equal(archived(running, "time"), START + np.arange(written))
