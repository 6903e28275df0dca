import os
import shutil

import pytest


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("FORETRAIL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def program():
    """Finds a program on the PATH. Without it the test is skipped, except in CI."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
        return path

    return find
