"""A worker says what it cannot make good, and never goes on as if all were well."""

import asyncio
import sys

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from tests.kafka.cluster import start_all
from tests.kafka.twins import eventually
from tests.services.running import PATIENCE, wait_for, walks

# Runs the command with a method of Holdings that goes wrong while the file `break` exists.
BREAKABLE = """
import asyncio, pathlib
from foretrail_services.cli import main
from foretrail_stream.kafka.holdings import Holdings

def broken(*arguments, sound=Holdings.{method}):
    if pathlib.Path("break").exists():
        {fault}
    return sound(*arguments)

Holdings.{method} = broken
main()
"""


def delete_records(cluster, before):
    async def delete():
        admin = AIOKafkaAdminClient(bootstrap_servers=cluster.address)
        await admin.start()
        try:
            await admin.delete_records({TopicPartition(f"{cluster.site}.events", 0): RecordsToDelete(before)})
        finally:
            await admin.close()

    asyncio.run(delete())


def send(collector, batches):
    for _ in range(batches):
        collector.post(walks(["/a", "/b"], 5)).raise_for_status()
    wait_for(lambda: collector.metric("spool_batches") == 0)


def assert_caught_up(worker, views, lost):
    def check():
        stats = worker.get("/v1/stats")
        assert (stats["views"], stats["lag"], worker.metric("lost_batches_total")) == (views, 0, lost)

    eventually(check)


def test_batches_that_expired_since_the_snapshot_are_counted_and_passed(cluster):
    cluster.settings["partitions"] = 1
    collector, worker = start_all(cluster.collector(), cluster.worker())
    send(collector, 2)
    assert_caught_up(worker, views=20, lost=0)
    worker.stop()
    send(collector, 5)
    delete_records(cluster, before=5)
    assert_caught_up(worker.start(), views=40, lost=3)
    assert "lost 3 batches to the log's retention" in worker.output


def test_batches_that_expire_under_a_running_worker_are_counted_and_passed(cluster):
    cluster.settings["partitions"] = 1
    dropping = BREAKABLE.format(method="offer", fault="return asyncio.sleep(0)")
    collector, worker = start_all(cluster.collector(), cluster.worker(command=(sys.executable, "-c", dropping)))
    (cluster.folder / "break").touch()
    send(collector, 5)
    delete_records(cluster, before=3)
    assert worker.get("/v1/stats")["lag"] != 0
    (cluster.folder / "break").unlink()
    assert_caught_up(worker, views=20, lost=3)


def test_a_spare_worker_is_ready_and_takes_over(cluster):
    cluster.settings["partitions"] = 1
    collector, *workers = start_all(cluster.collector(), cluster.worker(), cluster.worker())
    send(collector, 2)
    for worker in workers:
        assert_caught_up(worker, views=20, lost=0)
    wait_for(lambda: sum(worker.metric("owned_partitions") for worker in workers) == 1)
    spare, owner = sorted(workers, key=lambda worker: worker.metric("owned_partitions"))
    owner.stop()
    send(collector, 1)
    assert_caught_up(spare, views=30, lost=0)


@pytest.mark.parametrize("method", ["offer", "take_rewinds"], ids=["in the agent", "in the consumer"])
def test_a_crash_ends_the_worker(cluster, method):
    breakable = (sys.executable, "-c", BREAKABLE.format(method=method, fault="raise RuntimeError('broken on purpose')"))
    collector, worker = start_all(cluster.collector(), cluster.worker(command=breakable))
    (cluster.folder / "break").touch()
    send(collector, 1)
    assert worker.process.wait(PATIENCE) == 1
    assert "the consumer has stopped: RuntimeError('broken on purpose')" in worker.output.splitlines()[-1]
