import os

import pytest

from tests.kafka.cluster import Cluster, KafkaBroker


@pytest.fixture(scope="session")
def kafka_programs(program):
    program("java")
    program("mvn")


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """The address of a broker that tests share, and so must not stop."""
    if address := os.environ.get("KAFKA_TEST_BROKER"):
        yield address
        return
    request.getfixturevalue("kafka_programs")
    broker = KafkaBroker(tmp_path_factory.mktemp("broker"))
    try:
        yield broker.start().address
    finally:
        broker.kill()


@pytest.fixture
def cluster(kafka, tmp_path):
    made = Cluster(tmp_path, kafka)
    yield made
    made.close()
