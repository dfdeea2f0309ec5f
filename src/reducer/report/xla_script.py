"""repro.py: the very code that judged the module, with a few lines to run it alone."""

import ast
from pathlib import Path

import numpy as np

from reducer.backends import machine
from reducer.backends.workspace import WORKERS
from reducer.backends.xla import Xla
from reducer.ir.data import Data, storable
from reducer.ir.types import Array
from reducer.report.report import Report

COMPARE = Path(__file__).parent / "templates/compare.py"
_ONLY_FOR_THE_REDUCER = ("describe", "hardware", "parse_error", "artifact_to_text", "text_to_artifact", "read_results")
_INLINE_ELEMENTS = 256


def environment(target: Xla, flags: tuple[str, ...]) -> dict[str, str]:
    env = machine.portable(target.settings.env)
    for name, words in target.flag_variables(flags).items():
        env[name] = f"{env.get(name, '')} {words}".strip()
    return env


def repro_py(report: Report, target: Xla) -> str:
    is_mismatch = report.failure.kind == "mismatch"
    dtypes = [data.array.dtype.name for data in report.case.inputs]
    libraries = [WORKERS / "xla_engine.py", *[COMPARE] * is_mismatch]
    imports, definitions = zip(*map(_parts, libraries))
    ending = ["results = engine.run(program, inputs)"] * (report.failure.signature.phase == "run")
    if is_mismatch:
        ending += [
            "wrong = is_wrong(results)",
            "print(f\"The results are {['right', 'wrong'][wrong]}.\")",
            "sys.exit(wrong)",
        ]
    return f'''"""Compiles and runs repro.mlir with XLA. Needs only jax and NumPy."""

from __future__ import annotations

import os
import sys

os.environ.update({environment(target, report.case.flags)!r})

{chr(10).join(dict.fromkeys(line for lines in imports for line in lines))}


{(chr(10) * 3).join(text for texts in definitions for text in texts)}


if __name__ == "__main__":
    folder = Path(__file__).parent
    stored = np.load(folder / "inputs.npz")
    inputs = [stored[f"arg{{i}}"].view(np.dtype(name)) for i, name in enumerate({dtypes!r})]
    engine = Engine({target.platform!r}, int(os.environ.get("REPRO_DEVICE", 0)), {report.case.module.partitions})
    print("Compiling.", flush=True)
    program = engine.compile(str(folder / "repro.mlir"), inputs)
    print("Compiled.", flush=True)
{"".join(f"    {line}{chr(10)}" for line in ending)}'''


def _parts(path: Path) -> tuple[list[str], list[str]]:
    """The imports of a file, and its definitions less those that a reproducer has no use for."""
    imports, definitions = [], []
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            node.body = [member for member in node.body if getattr(member, "name", "") not in _ONLY_FOR_THE_REDUCER]
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.append(ast.unparse(node))
        elif (
            isinstance(node, ast.ClassDef | ast.FunctionDef | ast.Assign)
            and getattr(node, "name", "") not in _ONLY_FOR_THE_REDUCER
        ):
            definitions.append(ast.unparse(node))
    return [
        line for line in imports if line not in ("import os", "import sys") and "__future__" not in line
    ], definitions


def pasteable(report: Report, target: Xla) -> str:
    """A command that shows the failure with nothing but repro.mlir, where the inputs are small."""
    arrays = [data.array for data in report.case.inputs]
    is_small = (
        sum(array.size for data, array in zip(report.case.inputs, arrays) if not data.is_splat) <= _INLINE_ELEMENTS
    )
    values = (
        _literal(array) if is_small else f'np.load("inputs.npz")["arg{i}"].view({array.dtype.name!r})'
        for i, array in enumerate(arrays)
    )
    module, runs = report.case.module, report.failure.signature.phase == "run"
    lines = [
        "import os",
        *(
            [f"os.environ.update({environment(target, report.case.flags)!r})"]
            if environment(target, report.case.flags)
            else []
        ),
    ]
    inputs = f"inputs = [{', '.join(values)}]"
    if module.partitions > 1 or module.declarations or any(value.type.dynamic for value in module.values()):
        imports, definitions = _parts(WORKERS / "xla_engine.py")
        engine = f"Engine({target.platform!r}, 0, {module.partitions})"
        lines += [
            *imports,
            *definitions,
            inputs,
            f"engine = {engine}",
            "program = engine.compile('repro.mlir', inputs)",
        ]
        lines += ["print(engine.run(program, inputs))"] * runs
    else:
        lines += [
            "import jax, numpy as np",
            "from jax._src.lib import xla_client as xc",
            "jax.config.update('jax_enable_x64', True)",
            f"device = jax.devices({target.platform.replace('metal', 'METAL')!r})[0]",
            "options = xc.CompileOptions()",
            "options.device_assignment = xc.DeviceAssignment.create(np.array([[device.id]]))",
            "client, text = device.client, open('repro.mlir').read()",
            "if hasattr(client, 'compile_and_load'):",
            "    program = client.compile_and_load(text, xc.DeviceList((device,)), options)",
            "else:",
            "    program = client.compile(text, options)",
            *[inputs, "print(program.execute([jax.device_put(a, device) for a in inputs]))"] * runs,
        ]
    return "\n".join(["python3 - <<'EOF'", *lines, "EOF"])


def _literal(array: Array) -> str:
    is_splat, bits = Data(array).is_splat, storable(array)
    values = repr((bits.flat[0] if is_splat else bits).tolist())
    if "nan" in values or "inf" in values:
        bits = np.ascontiguousarray(array).reshape(-1).view("u1")
        return f"np.array({bits.tolist()}, 'u1').view({array.dtype.name!r}).reshape({array.shape})"
    text = (
        f"np.full({array.shape}, {values}, {bits.dtype.name!r})"
        if is_splat
        else f"np.array({values}, {bits.dtype.name!r})"
    )
    text += f".reshape({array.shape})" * (array.size == 0)
    return text + f".view({array.dtype.name!r})" * (bits.dtype != array.dtype)
