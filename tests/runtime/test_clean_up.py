"""The janitor, and the cache of environments."""

import io
import signal
import subprocess
from pathlib import Path

import pytest

from reducer.runtime.cache import cached
from reducer.runtime.workers import janitor


def test_the_janitor_kills_moves_and_removes_what_it_was_told_to(here, monkeypatch):
    watched, forgotten = (subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in range(2))
    for folder in ("scratch", "bundle/staged"):
        Path(folder).mkdir(parents=True)
        Path(folder, "file").touch()
    orders = [("watch", watched.pid), ("watch", forgotten.pid), ("forget", forgotten.pid)]
    orders += [("move", "bundle/staged"), ("remove", "scratch")]
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{a} {str(b).encode().hex()}\n" for a, b in orders)))
    janitor.main()
    assert (watched.wait(5), forgotten.poll()) == (-signal.SIGKILL, None)
    forgotten.kill()
    forgotten.wait()
    assert sorted(map(str, Path().rglob("*"))) == ["bundle", "bundle/file"]


def test_an_environment_is_made_once_and_a_failed_one_leaves_nothing(here, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here))
    made = []

    def create(folder):
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/python").touch()
        made.append(folder)
        if len(made) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("releases", "a==1", create)
    assert not made[0].exists()
    assert cached("releases", "a==1", create) == cached("releases", "a==1", create) == made[0]
    assert len(made) == 2
