import os

import numpy as np
import pytest
from support import fake_compiler

from reducer.events import Events
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request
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


@pytest.fixture
def fake(monkeypatch, here, warm):
    """Reduces a chain of ops into `out`, on the fake compiler with some bugs planted."""
    fake_compiler.register(monkeypatch)

    def reduced(ops, *planted, size=8, tile=None, events=None, **options):
        fake_compiler.FakeCompiler.planted[:] = planted
        inputs = [np.linspace(-3.7, 4.6, size, dtype=np.float32)]
        options = Options(**{"target": "fake", "jobs": 1, "timeout": 60, **options})
        request = Request(fake_compiler.module(ops, size, tile).encode(), options, inputs)
        return reduce(request, here / "out", events or Events(), warm)

    return reduced
