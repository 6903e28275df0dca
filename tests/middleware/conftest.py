from contextlib import closing

import pytest

from tests.middleware.collecting import Collector


@pytest.fixture
def absent_collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def collector(absent_collector):
    return absent_collector.listen()
