"""repro.py, which is the very engine that judged the module with a few lines to run it; and the issue's snippet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reducer.failure_kind import FailureKind
from reducer.ir import Case, Data
from reducer.languages.stablehlo import lax
from reducer.runtime import machine
from reducer.runtime.commands import Commands
from reducer.runtime.outcome import Phase
from reducer.targets.reproducer import Expected, Reproducer, path_with
from reducer.targets.xla import autotuning
from reducer.targets.xla.flags import VARIABLES

if TYPE_CHECKING:
    from reducer.targets.xla.target import Xla

_ENGINE = Path(__file__).with_name("engine.py")
_INLINE_ELEMENTS = 256
#: NumPy prints only the ends of a larger array, which need not hold a wrong element.
_PRINTED_ELEMENTS = 1000
_MAIN = """
if __name__ == "__main__":
    folder = Path(__file__).parent
    stored = np.load(folder / "inputs.npz")
    inputs = [stored[f"arg{{i}}"].view(np.dtype(name)) for i, name in enumerate({dtypes!r})]
{replaying}    engine = Engine({platform!r}, int(os.environ.get("REPRO_DEVICE", 0)), {partitions}{for_absent_gpu})
    print("Compiling.", flush=True)
    program = engine.compile(str(folder / "repro.mlir"), inputs)
    print("Compiled.", flush=True)
"""
_CHOICES = "autotune.zip"
_REPLAYING = f"""\
    # The autotuner's choices with which the failure was seen. XLA adds to the folder, so that is a copy.
    import shutil, tempfile

    choices = tempfile.TemporaryDirectory()
    shutil.unpack_archive(folder / "{_CHOICES}", choices.name)
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {autotuning.FLAG}" + choices.name
"""
_RETUNING = "# XLA autotunes anew here. repro.sh in the attachment replays the choices with which it failed.\n"
_RUN = "    results = engine.run(program, inputs)\n"
_COMPARE = "\n    import compare\n\n    raise SystemExit(compare.report(results))\n"
_PLAIN_SNIPPET = """\
import jax, numpy as np
from jax._src.lib import xla_client as xc
jax.config.update('jax_enable_x64', True)
device = jax.devices({platform!r})[0]
options = xc.CompileOptions()
options.device_assignment = xc.DeviceAssignment.create(np.array([[device.id]]))
client, text = device.client, open('repro.mlir').read()
if hasattr(client, 'compile_and_load'):
    program = client.compile_and_load(text, xc.DeviceList((device,)), options)
else:
    program = client.compile(text, options)"""

_DEVICELESS_SNIPPET = """\
import os; os.environ.update(JAX_PLATFORMS='cpu', JAX_SKIP_CUDA_CONSTRAINTS_CHECK='1')
import jax
from jax._src import compiler
from jax._src.interpreters.mlir import ir, make_ir_context
from jax._src.lib import xla_client as xc
from jax.experimental.topologies import get_topology_desc
device = get_topology_desc('', 'cuda', target_config=target_config, topology='1x1x1').devices[0]
options = compiler.get_compile_options(1, 1, [[device.id]])
with make_ir_context():
    device.client.compile(ir.Module.parse(open('repro.mlir').read()), xc.DeviceList((device,)), options)"""


@dataclass
class XlaReproducer(Reproducer):
    """Runs repro.py with the toolchain's Python."""

    target: "Xla"

    def commands(self, case: Case, kind: FailureKind, phase: Phase, expected: Sequence[Expected] = ()) -> Commands:
        return _commands(case, kind, phase, self.target)

    def variables(self) -> dict[str, str]:
        return {
            "PATH": path_with([self.target.python]),
            "REPRO_DEVICE": self.target.settings.device or "0",
            **dict.fromkeys(VARIABLES, ""),
            **machine.unpublished(self.target.settings.env),
        }

    def system_info(self) -> str:
        """Gives what `jax.print_environment_info` prints, without the machine's name and the shell's variables."""
        printed = self.target.pool.call(self.target.setup(), "environment")
        lines = printed.partition("$ nvidia-smi")[0].strip().splitlines()
        return "\n".join(re.sub(r" ?node='[^']*',", "", line) for line in lines if not re.match(r"[A-Z_]+=", line))


def _commands(case: Case, kind: FailureKind, phase: Phase, target: "Xla") -> Commands:
    """Spells the script's command, repro.py and the snippet."""
    env, cache = target.portable_environment(case), target.autotuning_cache(case.flags)
    choices = autotuning.packed(cache) if cache else None
    # Before jax is imported, since it reads some variables then.
    setting = f"import os\n\n{setting_of(env)}\n\n" if env else ""
    dtypes = [data.array.dtype.name for data in case.inputs]
    program = f"{setting}{_ENGINE.read_text('utf-8')}\n"
    if target.target_config:
        program += f"\n{_config_of(target)}\n"
    program += _MAIN.format(
        dtypes=dtypes,
        platform=target.platform,
        partitions=case.module.partitions,
        replaying=_REPLAYING if choices else "",
        for_absent_gpu=", target_config" if target.target_config else "",
    )
    if phase == "run":
        program += _RUN
    if kind is FailureKind.MISMATCH:
        program += _COMPARE
    is_small = sum(data.array.size for data in case.inputs if not data.is_splat) <= _INLINE_ELEMENTS
    is_elided = kind is FailureKind.MISMATCH and any(
        value.type.size > _PRINTED_ELEMENTS for value in case.module.body.returns
    )
    snippet = (
        f"python3 - <<'EOF'\n{_RETUNING if choices else ''}{setting}{_snippet(case, phase, target, is_small)}\nEOF"
    )
    files: dict[str, str | Data] = {"repro.py": program}
    if choices:
        files[_CHOICES] = Data(np.frombuffer(choices, np.uint8))
    needed = "its CUDA plug-in" if target.target_config else "its device"
    return Commands(
        before=["need python3"],
        command="python3 repro.py",
        after=[f"said 'Compiling.' || unknown 'jax, or {needed}, is not here'"],
        is_in_phase="said 'Compiled.'" if phase == "run" else "! said 'Compiled.'",
        pasteable="python3 repro.py" if is_elided else snippet,
        needs_attachment=is_elided or not is_small,
        files=files,
    )


def setting_of(env: Mapping[str, str]) -> str:
    """Spells the statement that sets variables."""
    return f"os.environ.update({dict(env)!r})"


def _config_of(target: "Xla") -> str:
    comment = f"# The GPU that is compiled for, {target.describe().chip}. It need not be here."
    return f'{comment}\ntarget_config = """\\\n{target.target_config}"""'


def _snippet(case: Case, phase: Phase, target: "Xla", is_small: bool) -> str:
    platform, config = target.platform, [_config_of(target)] if target.target_config else []
    arrays = (
        lax.literal(data) if is_small else f'np.load("inputs.npz")["arg{i}"].view({data.array.dtype.name!r})'
        for i, data in enumerate(case.inputs)
    )
    inputs, module = f"inputs = [{', '.join(arrays)}]", case.module
    has_custom_calls = any(module.model(op).calls_external_code(op) for op in module.walk())
    is_dynamic = any(value.type.dynamic for value in module.values())
    if has_custom_calls or module.partitions > 1 or module.declarations or is_dynamic:
        lines = [_ENGINE.read_text("utf-8"), inputs, *config]
        lines.append(f"engine = Engine({platform!r}, 0, {module.partitions}{', target_config' if config else ''})")
        lines.append("program = engine.compile('repro.mlir', inputs)")
        running = ["print(engine.run(program, inputs))"]
    elif config:
        lines, running = [*config, _DEVICELESS_SNIPPET], []
    else:
        lines = [_PLAIN_SNIPPET.format(platform=platform.replace("metal", "METAL"))]
        running = [inputs, "print(program.execute([jax.device_put(a, device) for a in inputs]))"]
    return "\n".join([*lines, *running] if phase == "run" else lines)
