"""One site goes through each fault in turn, and must end as its embedded twin does."""

import signal
import time

import msgspec
import pytest

from foretrail.records import Batch, blank_records
from foretrail_stream.kafka.board import Rows, Weights
from foretrail_stream.snapshots import list_snapshots
from tests.kafka.cluster import Cluster, KafkaBroker, start_all
from tests.kafka.twins import PAGES, Twins, produce
from tests.services.running import wait_for

STOP_SECONDS = 20  # containers are given 30


@pytest.fixture(scope="module")
def broker(kafka_programs, tmp_path_factory):
    made = KafkaBroker(tmp_path_factory.mktemp("broker"))
    yield made.launch()
    made.kill()


@pytest.fixture(scope="module")
def twins(broker, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("site"), broker.address, snapshot_seconds=1.5)
    try:
        twins = Twins(cluster).start()
        twins.send(twins.traffic.take(1000))
        wait_for(lambda: twins.api.predict(page=PAGES[0]))
        yield twins
    finally:
        cluster.close()


@pytest.fixture
def site(twins, broker):
    if broker.process.poll() is not None:
        broker.start()
    return twins.start()


def stop_quickly(*services):
    for service in services:
        service.process.terminate()
    for service in services:
        assert service.process.wait(STOP_SECONDS) == 0, service.output
        assert "Traceback" not in service.output, service.output


def test_a_killed_worker_is_replaced(site):
    with site.under_load() as answers:
        site.workers[0].kill()
        wait_for(lambda: any(answer["degraded"] for answer in answers))
        assert site.api.get("/v1/sequences")["degraded"]
        site.wait_until_shared_out()
    site.assert_same()


def test_workers_join_and_leave_under_load(site):
    with site.under_load():
        stop_quickly(site.workers[1])
        site.wait_until_shared_out()
        site.start()
        stop_quickly(site.workers[0])
    site.assert_same()


def test_a_frozen_worker_wakes_after_losing_its_partitions(site):
    frozen, other = site.workers
    with site.under_load() as answers:
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: other.metric("owned_partitions") == 4)
            site.wait_for_traffic()
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        site.wait_until_shared_out()
    assert any(answer["degraded"] for answer in answers)
    assert site.running_workers == site.workers
    site.assert_same()


def test_a_killed_collector_loses_and_repeats_nothing(site):
    with site.under_load():
        for _ in range(2):
            site.collector.kill()
            site.collector.start()
            site.wait_for_traffic()
    site.assert_same()


def test_the_site_rides_out_a_killed_broker(site, broker):
    with site.under_load():
        broker.kill()
        wait_for(lambda: site.api.metric("kafka_connected") == 0)
        assert site.collector.metric("spool_batches") > 0
        assert site.api.get("/v1/stats")["lag"] is None
        wait_for(lambda: site.api.get("/v1/predict", user="u1")["personalised"])
        broker.start()
    site.assert_same()
    assert site.running_workers == site.workers


def test_processes_stop_and_start_while_the_broker_is_down(site, broker):
    broker.process.send_signal(signal.SIGSTOP)  # it takes connections and never answers
    try:
        site.send()
        stop_quickly(site.workers[0])
    finally:
        broker.kill()
    stop_quickly(site.collector, site.workers[1])
    start_all(site.collector, *site.workers, ready=False)
    site.send()
    worker = site.workers[0]
    assert worker.http.get("/readyz").status_code == worker.http.get("/v1/stats").status_code == 503
    assert worker.get("/v1/predict", user="u1")["degraded"]
    assert site.api.predict(user="u1", page=PAGES[0])
    broker.start()
    site.assert_same()


def test_a_retry_that_reaches_a_second_collector_counts_once(site):
    second = site.cluster.collector().start()
    before = site.api.metric("repeated_batches_total")
    for size in (50, 20_000):  # the larger is cut into several messages for each partition
        events = site.traffic.take(size)
        for collector in (site.collector, second, site.embedded):
            collector.post(events, headers={"Idempotency-Key": f"retry-{size}"}).raise_for_status()
    stop_quickly(second)
    site.assert_same()
    assert site.api.metric("repeated_batches_total") >= before + 8


def test_malformed_events_are_counted_and_passed(site, broker):
    out_of_bounds = Batch(blank_records(1), []).encode()
    rubbish = [b"\xc1", b"", b'{"page": "/"}', out_of_bounds, out_of_bounds[:-3]]
    produce(broker.address, f"{site.cluster.site}.events", [(b"key", None), *((None, each) for each in rubbish)])
    site.send()
    site.assert_same()
    assert site.api.metric("malformed_batches_total") == 6


def test_malformed_shares_are_passed(site, broker):
    epoch = 10**9  # if this were believed, the partition's owner would stand down
    wrong = [Rows(99, 1, 0, b""), Rows(0, epoch, 99, b""), Rows(0, epoch, 0, b"rubbish!" * 3), Weights(b"rubbish")]
    rubbish = [b"\xc1", None, *map(msgspec.msgpack.encode, wrong)]
    produce(broker.address, f"{site.cluster.site}.shares", [(b"key", each) for each in rubbish])
    site.send()
    site.assert_same()
    assert site.api.output.count("Passing over a message") == len(rubbish)
    assert site.running_workers == site.workers


def test_a_damaged_snapshot_gives_way_to_the_one_before(site):
    site.send()
    stop_quickly(*site.workers)
    data = site.workers[0].data
    newest = [list_snapshots(data, partition)[0] for partition in (0, 1)]
    content = bytearray(newest[0].read_bytes())
    content[len(content) // 2] ^= 1
    newest[0].write_bytes(content)
    newest[1].write_bytes(newest[1].read_bytes()[:100])
    site.start().send()
    site.assert_same()
    assert sorted(path.name for path in (data / "damaged").iterdir()) == [path.name for path in newest]
    assert 0 < time.time() - site.api.metric("snapshot_timestamp_seconds") < 120
