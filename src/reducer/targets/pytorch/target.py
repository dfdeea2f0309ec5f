"""Eager PyTorch on the CPU."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Case, Data, npz, printed
from reducer.ir.data import storable, wide
from reducer.languages.torch import annotations, pytorch
from reducer.languages.torch.program import program_of
from reducer.languages.torch.snippet import snippet
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Outcome, Ran
from reducer.runtime.pool import EngineFailed
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Description, Settings, Target
from reducer.targets.reproducer import Reproducer, Snippet


class Eager(Target, Reproducer):
    """PyTorch from our own environment, or from the reference's toolchain."""

    languages = ("torch",)
    is_optional = True

    def __init__(self, settings: Settings, workspace: Workspace, is_reference: bool = True) -> None:
        super().__init__(settings, workspace, is_reference)
        if not pytorch.python_in(settings.toolchain).exists():
            raise BadInput(f"the toolchain {settings.toolchain} has no bin/python")
        self.pool = pytorch.pool(workspace, settings.toolchain)
        self.reproducer = self

    @classmethod
    def is_installed(cls) -> bool:
        return pytorch.is_installed()

    @classmethod
    def needs(cls, name: str) -> str | None:
        return pytorch.HOW_TO_INSTALL

    def describe_once(self) -> Description:
        return Description(self.pool.call(pytorch.SETUP, "versions"))

    def execute_once(self, case: Case, attempt: Attempt) -> Outcome:
        if not all(value.type.is_tensor for value in (*case.module.body.arguments, *case.module.body.returns)):
            return Inconclusive("only a function of tensors can be run")
        if why := annotations.broken_promise(case.module.entry):
            return Inconclusive(why)
        try:
            return self._run(case, printed(case.module).digest, *program_of(case), attempt)
        except EngineFailed as error:
            if "ModuleNotFoundError" in str(error):
                return Inconclusive(f"it needs {pytorch.HOW_TO_INSTALL}")
            raise

    def _run(self, case: Case, key: str, program: dict[str, Any], inputs: Sequence[Data], attempt: Attempt) -> Outcome:
        def write(path: Path) -> None:
            path.write_text(json.dumps(program), "utf-8")

        # The user's environment need not have ml_dtypes.
        bits = [data if storable(data.array) is data.array else Data(storable(data.array)) for data in inputs]
        with self.working():
            outcome, _ = self.pool.execute(pytorch.SETUP, key, write, bits, attempt)
        if not isinstance(outcome, Ran):
            return outcome
        results = zip(outcome.results, (value.type.dtype for value in case.module.body.returns))
        return Ran(
            tuple(Data(d.array.view(dtype)) if d.array.itemsize == dtype.itemsize else d for d, dtype in results)
        )

    def snippet(self, case: Case, attempt: Attempt) -> Snippet | None:
        if (source := snippet(case)) is None or not isinstance(expected := self.execute(case, attempt), Ran):
            return None
        with self.workspace.subfolder() as folder:
            npz.save(folder / "inputs.npz", "arg", case.inputs)
            found = self._run(case, str(folder), {"source": source, "folder": str(folder)}, (), attempt)
        is_same = isinstance(found, Ran) and all(
            a.shape == e.shape and np.allclose(wide(a.array), wide(e.array), 1e-5, 0, equal_nan=True)
            for a, e in zip(found.results, expected.results, strict=True)
        )
        return Snippet("PyTorch", source) if is_same else None
