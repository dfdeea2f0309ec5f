"""What a report says of this machine, and which settings hold on this machine only."""

import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

#: CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, TPU_VISIBLE_CHIPS, NEURON_RT_VISIBLE_CORES and their like.
_SELECTS_DEVICES = re.compile(r"\w+_VISIBLE_(DEVICES|CHIPS|CORES)|GPU_DEVICE_ORDINAL")
#: These hold nothing but compiler flags, which are published.
_CARRY_FLAGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS", "NEURON_CC_FLAGS")
_KERNEL_MODULES = {"cuda": "nvidia", "rocm": "amdgpu", "neuron": "neuron"}


def unpublished(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables that no script holds, because they choose among the devices here."""
    return {name: value for name, value in env.items() if _SELECTS_DEVICES.fullmatch(name)}


def portable(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables whose values are published."""
    return {name: value for name, value in env.items() if name in _CARRY_FLAGS}


def private(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables whose values only the local bundle holds: all the others."""
    return {name: value for name, value in env.items() if name not in {**unpublished(env), **portable(env)}}


@cache
def cpu_model() -> str:
    """Names the processor as its maker does."""
    if sys.platform == "darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def kernel_driver(accelerator: str) -> str | None:
    """Names the accelerator's Linux kernel module with its version, if it states one."""
    module = _KERNEL_MODULES.get(accelerator)
    path = Path(f"/sys/module/{module}/version")
    return f"{module} {path.read_text().strip()}" if module and path.exists() else None
