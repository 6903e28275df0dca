import shutil
import socket

import pytest

from tests.kafka.cluster import Cluster, start_all
from tests.kafka.test_refusals import refusals
from tests.services.running import log_line, wait_for, walks

START = 1_700_000_000


def add_lines(log, first, count):
    with log.open("a") as file:
        for number in range(first, first + count):
            status = 404 if number % 50 == 0 else 200
            file.write(log_line(f"192.0.2.{number % 200}", START + number, f"/page/{number % 7}", status))


def settled(node, views):
    wait_for(lambda: node.get("/v1/stats")["views"] >= views)
    return wait_for(lambda: (stats := node.get("/v1/stats"))["lag"] == 0 and stats)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A stopped service's folder, whose archive takes several batches, with its log and its totals."""
    folder = tmp_path_factory.mktemp("history")
    add_lines(log := folder / "access.log", 0, 350_000)
    cluster = Cluster(folder, "")
    try:
        old = cluster.embedded("--log", log, data="old").start()
        old.post(walks(["/", "/shoes"], 50, start=START + 350_000)).raise_for_status()
        stats = old.get("/v1/stats")
        old.stop()
    finally:
        cluster.close()
    return folder / "old", log, stats


def test_a_replay_that_is_killed_and_repeated_gives_the_old_totals_and_goes_on_in_the_log(cluster, history):
    original, log, before = history
    old = shutil.copytree(original, cluster.folder / "old")
    # With no broker behind its port, the small spool fills, so the kill is sure to come in the middle.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        first = cluster.collector("--replay", old, "--log", log, data="spool", spool_mb=8, kafka=address)
        first.start(ready=False)
        wait_for(lambda: "is full" in first.output)
        first.kill()
    collector, worker = start_all(cluster.collector("--replay", old, "--log", log, data="spool"), cluster.worker())
    after = settled(worker, before["views"])
    for total in ("views", "skipped", "steps", "sessions", "reloads", "late"):
        assert after[total] == before[total], total

    collector.kill()
    cluster.collector("--replay", old).start()  # a second collector that was given the flag by mistake
    shutil.rmtree(old)
    add_lines(log, 400_001, 10)
    cluster.collector("--replay", old, "--log", log, data="spool").start()
    assert settled(worker, before["views"] + 10)["views"] == before["views"] + 10


def test_a_folder_that_was_not_stopped_cleanly_is_refused_until_it_is(cluster):
    old = cluster.embedded(data="old", snapshot_seconds=3600).start()
    wait_for(lambda: list((cluster.folder / "old").glob("snapshots/*.snapshot")))
    old.post(walks(["/", "/shoes"], 10)).raise_for_status()
    collector = cluster.collector("--replay", "old")
    assert "in use by another process" in collector.refusal()
    old.kill()
    assert "did not stop cleanly" in collector.refusal()
    old.start().stop()
    _, worker = start_all(collector, cluster.worker(data="workers"))
    assert settled(worker, 20)["views"] == 20

    collector.stop()
    worker.stop()
    moved = {"site": f"{cluster.site}-2", "partitions": 2}
    _, worker = start_all(cluster.collector("--replay", "workers", **moved), cluster.worker(data="next", **moved))
    assert settled(worker, 20)["views"] == 20
    assert "another archive" in cluster.collector("--replay", "workers", data=collector.data).refusal()


def test_a_replay_that_would_lose_or_repeat_events_is_refused(cluster, history):
    original, log, _ = history
    damaged, sound, other = (shutil.copytree(original, cluster.folder / name) for name in ("damaged", "sound", "other"))
    max(damaged.glob("snapshots/*.snapshot")).write_bytes(b"cut off")
    cluster.collector("--log", log, data="has-read").start().stop()
    lines = refusals(
        cluster.collector("--replay", "nothing"),
        cluster.collector("--replay", damaged),
        cluster.collector("--replay", other, secret="another"),
        cluster.collector("--replay", sound, data="has-read"),
    )
    causes = ("is not the data folder", "is damaged", "must be the secret that", "has already read")
    for line, cause in zip(lines, causes, strict=True):
        assert cause in line
