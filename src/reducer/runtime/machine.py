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
_KERNEL_MODULES = {"cuda": "nvidia", "rocm": "amdgpu", "neuron": "neuron"}


def device_selection(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables that choose among this machine's devices."""
    return {name: value for name, value in env.items() if _SELECTS_DEVICES.fullmatch(name)}


def portable(env: Mapping[str, str]) -> dict[str, str]:
    """Picks the variables that mean the same on another machine."""
    return {name: value for name, value in env.items() if not _SELECTS_DEVICES.fullmatch(name)}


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
