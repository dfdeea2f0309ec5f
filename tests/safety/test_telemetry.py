"""Nothing that we start reports to anybody. Only variables are looked at; no host is contacted."""

import os
import subprocess
import sys
from pathlib import Path

from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.runtime.pool import pool_of
from reducer.runtime.workspace import Workspace

#: A STAND-IN for an engine, which notes what onnxruntime would find when it is imported.
ENGINE = """import os
AT_IMPORT = os.environ.get("ORT_DISABLE_TELEMETRY")
class Engine:
    def at_import(self):
        return AT_IMPORT
"""


def test_commands_and_workers_start_with_telemetry_and_symbol_servers_off(here, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setenv("DEBUGINFOD_URLS", "file:///nowhere")
    Path("engine.py").write_text(ENGINE)
    with Workspace() as workspace:
        command = ["sh", "-c", 'echo "$ORT_DISABLE_TELEMETRY,$DEBUGINFOD_URLS"']
        assert process.run(workspace, command, Attempt(60)).output == "1,\n"
        assert pool_of(workspace, here / "engine.py").call({"env": {}, "options": {}}, "at_import") == "1"


def test_a_process_that_loads_a_task_as_a_dask_worker_does_has_telemetry_off():
    code = """if True:
        import os, sys, reducer
        assert "onnxruntime" not in sys.modules
        from reducer.jobs.triage.cluster import _remotely
        os.system("echo $ORT_DISABLE_TELEMETRY")"""
    variables = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True).stdout == b"1\n"
