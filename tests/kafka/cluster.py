"""Runs Apache Kafka, and a site's collectors, workers and API nodes, as real processes on loopback."""

import secrets
import socket
import subprocess
from pathlib import Path

from tests.services.running import Service, wait_for

SCRIPT = Path(__file__).parents[2] / "scripts" / "kafka"
SECRET = "a secret for tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class KafkaBroker:
    """`arguments` go to scripts/kafka. Each start has the same data and port."""

    def __init__(self, folder, *arguments, port=None):
        self.folder, self.port = folder, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._command = [SCRIPT, "--port", str(self.port), "--controller-port", str(free_port())]
        # After a kill, the controller waits this long before it lets the broker register again.
        self._command += ["--set", "broker.session.timeout.ms=4000", "--set", "broker.heartbeat.interval.ms=500"]
        self._command += ["--data", folder / "kafka", *arguments]
        self._output = folder / "kafka.txt"
        self.process = None

    @property
    def output(self):
        return self._output.read_text()

    def launch(self):
        with self._output.open("w") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=output)
        return self

    def wait(self):
        """Until the port takes connections. Clients then wait for the broker to answer."""

        def listens():
            assert self.process.poll() is None, self.output
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(listens)
        return self

    def start(self):
        return self.launch().wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        return self.start()


class Cluster:
    """One site with a fresh name. Its processes come back unstarted: call `start`, `launch` or `refusal`.

    Keywords become FORETRAIL_* variables. Workers share a data folder, and each collector has its own.
    """

    def __init__(self, folder, address, **settings):
        self.folder, self.address, self.site = folder, address, f"site-{secrets.token_hex(4)}"
        self.settings = {"kafka": address, "site": self.site, "secret": SECRET, "partitions": 4, "memory_mb": 256}
        self.settings |= settings
        self.services = []

    def collector(self, *arguments, **settings):
        return self._add("collect", arguments, {"data": f"collector-{len(self.services)}"} | settings)

    def worker(self, *arguments, **settings):
        return self._add("worker", arguments, settings)

    def api(self, *arguments, **settings):
        return self._add("api", arguments, settings)

    def embedded(self, *arguments, **settings):
        """`foretrail serve` with the same secret and model settings, to compare with."""
        return self._add("serve", arguments, {"data": f"embedded-{len(self.services)}", "kafka": ""} | settings)

    def close(self):
        for service in self.services:
            service.close()

    def _add(self, role, arguments, settings):
        settings = self.settings | settings
        service = Service(self.folder, *arguments, role=role, **settings)
        if token := settings.get("token"):
            service.http.headers["Authorization"] = f"Bearer {token}"
        self.services.append(service)
        return service


def start_all(*services, ready=True):
    """Starts them side by side."""
    for service in services:
        service.launch()
    return [service.wait(ready) for service in services]
