import pytest

from tests.services.running import Service


@pytest.fixture
def service(tmp_path):
    """Makes services that share one data folder, and ends them after the test."""
    made = []

    def make(*arguments, **settings):
        made.append(Service(tmp_path, *arguments, **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()
