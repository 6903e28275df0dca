import pytest

from tests.services.running import Service, walks


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """One running service for all the routes' tests. It has seen 40 visitors go from / to /shoes to /basket."""
    service = Service(tmp_path_factory.mktemp("site"))
    try:
        service.start().post(walks(["/", "/shoes", "/basket"], 40)).raise_for_status()
        yield service
    finally:
        service.close()
