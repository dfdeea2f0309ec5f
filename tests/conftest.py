import os

import pytest

from reducer.runtime.workspace import Workspace
from reducer.strictness import VARIABLE

# For a user, an invalid candidate or a slip in a rule costs one try. Here it fails the test.
os.environ[VARIABLE] = "1"


@pytest.fixture(scope="session")
def warm():
    """Keeps the references' workers between tests."""
    with Workspace() as workspace:
        yield workspace


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
