from tests.kafka.cluster import free_port, start_all
from tests.kafka.twins import START, Traffic, eventually
from tests.services.running import log_line, wait_for


def test_a_full_spool_refuses_more_and_delivers_all_that_it_took(cluster):
    collector = cluster.collector(data="spool", kafka=f"127.0.0.1:{free_port()}", spool_mb=1).start()
    traffic, views, batches = Traffic(), 0, 0
    while (response := collector.post(traffic.take(4000))).is_success:
        views, batches = views + response.json()["views"], batches + 1
        assert batches < 20
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert "is full" in response.json()["detail"]
    assert (collector.metric("spool_batches"), collector.metric("kafka_connected")) == (batches, 0)
    assert 0.5 < collector.metric("spool_bytes") / 2**20 <= 1
    collector.kill()

    collector, worker = start_all(cluster.collector(data="spool", spool_mb=1), cluster.worker())
    wait_for(lambda: collector.metric("spool_bytes") == 0)
    views += collector.post(traffic.take(4000)).raise_for_status().json()["views"]

    def check():
        assert collector.metric("spool_batches") == 0
        stats = worker.get("/v1/stats")
        assert (stats["views"], stats["lag"]) == (views, 0)

    eventually(check)


def test_the_collector_loads_neither_numba_nor_faust(cluster, tmp_path):
    log = tmp_path / "access.log"
    log.write_text(log_line("192.0.2.1", START, "/"))
    collector = cluster.collector("--log", log)
    collector.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    collector.start().post(Traffic().take()).raise_for_status()
    collector.stop()
    loaded = {line.split("|")[-1].strip() for line in collector.output.splitlines() if line.startswith("import time")}
    assert "aiokafka" in loaded
    assert not loaded & {"numba", "llvmlite", "faust"}
