"""What only a real NVIDIA GPU can show. Skipped without one.

It needs only jax with CUDA, and runs without pytest: PYTHONPATH=src python tests/toolchains/test_on_a_cuda_device.py -v
"""

import os
import shutil
import subprocess
import sys
import types
import unittest
import zipfile
from importlib.util import find_spec

import numpy as np

if not find_spec("psutil"):
    # A STAND-IN, with which the memory limit sees no process. Nothing here tests that limit.
    def _unseen(pid):
        raise LookupError(pid)

    _memory = types.SimpleNamespace(total=64 << 30, available=64 << 30)
    sys.modules["psutil"] = types.SimpleNamespace(Error=LookupError, Process=_unseen, virtual_memory=lambda: _memory)

from reducer.errors import CannotJudge
from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data, npz
from reducer.languages.registry import read
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Compiled, Ran
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings
from reducer.targets.reproducer import write_file

ATTEMPT = Attempt(200)
MODULE = """func.func @main(%a: tensor<256x512xf32>, %b: tensor<512x384xf32>) -> tensor<384x256xf32> {
  %0 = stablehlo.tanh %a : tensor<256x512xf32>
  %1 = stablehlo.dot %0, %b : (tensor<256x512xf32>, tensor<512x384xf32>) -> tensor<256x384xf32>
  %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<256x384xf32>) -> tensor<384x256xf32>
  return %2 : tensor<384x256xf32>
}"""
#: With this, a fusion that has no stored choice is an error, and is not tuned.
NO_TUNING = "--xla_gpu_require_complete_aot_autotune_results=true"


@unittest.skipUnless(shutil.which("nvidia-smi"), "needs an NVIDIA GPU")
class OnACudaDevice(unittest.TestCase):
    def setUp(self):
        self.workspace = self.enterContext(Workspace())
        self.target = registry.create(Settings("xla-cuda"), self.workspace)
        try:
            why = self.target.describe().why_it_cannot_run
        except CannotJudge as error:
            why = str(error)
        if why:
            self.skipTest(why)
        module, random = read(MODULE), np.random.default_rng(0)
        self.case = Case(module, tuple(Data(random.random(v.shape, np.float32)) for v in module.body.arguments))
        self.expected = (np.tanh(self.case.inputs[0].array) @ self.case.inputs[1].array).T

    def assert_right(self, outcome):
        self.assertIsInstance(outcome, Ran)
        np.testing.assert_allclose(outcome.results[0].array, self.expected, rtol=1e-2)

    def stored(self):
        files = (path for path in self.target.autotuning_cache(()).rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    def test_a_new_process_takes_the_choices_of_the_first(self):
        self.assert_right(first := self.target.execute(self.case, ATTEMPT))
        self.assertTrue(before := self.stored())
        self.target.reset()
        self.assertEqual(self.target.execute(self.case, ATTEMPT), first)
        self.assertEqual(self.stored(), before)

    def test_the_script_replays_the_choices(self):
        self.assert_right(self.target.execute(self.case, ATTEMPT))
        self.target.reset()
        with self.workspace.subfolder() as folder:
            for name, content in self.target.reproducer.commands(self.case, FailureKind.RUN_CRASH, "run").files.items():
                write_file(folder / name, content)
            self.target.write(self.case.module, folder / "repro.mlir")
            npz.save(folder / "inputs.npz", "arg", self.case.inputs)

            def script():
                variables = {**os.environ, "XLA_FLAGS": NO_TUNING}
                return subprocess.run(
                    [sys.executable, folder / "repro.py"], env=variables, capture_output=True, text=True
                )

            self.assertEqual((done := script()).returncode, 0, done.stderr)
            zipfile.ZipFile(folder / "autotune.zip", "w").close()
            self.assertNotIn("Compiled.", script().stdout)

    def test_every_stage_that_can_be_evaluated_is_right(self):
        reference = registry.create(Settings("xla-cpu"), self.workspace, is_reference=True)
        stages = self.target.pipeline.stages(self.case, ATTEMPT)
        cases = (case for stage in stages for case in self.target.pipeline.cases_of(stage, self.case))
        ran = [outcome for case in cases if isinstance(outcome := reference.execute(case, ATTEMPT), Ran)]
        self.assertTrue(ran)
        for outcome in ran:
            self.assert_right(outcome)

    def test_another_chip_is_only_compiled_for(self):
        own = self.target.describe().chip
        self.assertRegex(own, r"^sm_\d+$")
        self.assertIsNone(registry.create(Settings("xla-cuda", own), self.workspace).describe().why_it_cannot_run)
        other = registry.create(Settings("xla-cuda", "sm_86" if own == "sm_80" else "sm_80"), self.workspace)
        self.assertEqual(other.execute(self.case, ATTEMPT), Compiled())


if __name__ == "__main__":
    unittest.main()
