"""Finds IREE's tools, and learns from them which flags this release takes and which devices are here."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from reducer.backends import process
from reducer.backends.base import Attempt
from reducer.backends.iree_devices import Device, parse_dump
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput


@dataclass(frozen=True)
class Platform:
    backend: str
    driver: str
    #: The flag that names the chip, in each of its spellings, newest first.
    chip_flags: tuple[str, ...] = ()
    #: What is compiled for when no device is present.
    default_chip: str | None = None
    needs: str = ""

    @property
    def is_gpu(self) -> bool:
        return not self.driver.startswith("local")


PLATFORMS = {
    "cpu": Platform("llvm-cpu", "local-task", ("iree-llvmcpu-target-cpu",), "host"),
    "vmvx": Platform("vmvx", "local-task"),
    "vulkan": Platform(
        "vulkan-spirv", "vulkan", ("iree-vulkan-target", "iree-vulkan-target-triple"),
        needs="a Vulkan driver (without a GPU: Debian's mesa-vulkan-drivers and libvulkan1)",
    ),
    "cuda": Platform(
        "cuda", "cuda", ("iree-cuda-target", "iree-hal-cuda-llvm-target-arch"), "sm_80", "an NVIDIA GPU and its driver"
    ),
    "rocm": Platform(
        "rocm", "hip", ("iree-rocm-target", "iree-hip-target", "iree-rocm-target-chip"), "gfx942", "an AMD GPU and ROCm"
    ),
    "metal": Platform("metal-spirv", "metal", needs="macOS"),
}  # fmt: skip

#: Where a tool lies in a virtual environment, an install folder and a build folder. The native executable comes
#: first: the launcher in a virtual environment's bin/ is slow, and turns death by signal into an exit status.
_IN_WHEELS = ("compiler/_mlir_libs", "_runtime_libs", "runtime")
_IN_FOLDERS = ("tools", "bin", ".")


class Toolchain:
    def __init__(self, folder: Path | None, workspace: Workspace, env: Mapping[str, str]) -> None:
        if folder and not folder.is_dir():
            raise BadInput(f"the toolchain {folder} is not a folder")
        self.folder, self.workspace, self.env = folder and folder.absolute(), workspace, env
        if (compiler := self.find("iree-compile")) is None:
            raise BadInput(f"the toolchain {folder or sys.prefix} has no iree-compile in bin/, tools/ or its packages")
        self.compiler = compiler
        self.runner = self.find("iree-run-module")
        self.ask = cache(self._ask)

    def find(self, tool: str) -> Path | None:
        if self.folder:
            packages = sorted(self.folder.glob("lib*/python*/site-packages/iree"))
        else:
            spec = importlib.util.find_spec("iree")
            packages = list(map(Path, spec.submodule_search_locations or ())) if spec else []
        places = [package / part for package in packages for part in _IN_WHEELS]
        places += [(self.folder or Path(sys.prefix)) / part for part in _IN_FOLDERS]
        return next((place / tool for place in places if os.access(place / tool, os.X_OK)), None)

    def _ask(self, tool: Path, *arguments: str) -> str:
        return process.run(
            self.workspace, [tool, *arguments], Attempt(60), self.env, Path.cwd(), kept_bytes=1 << 24
        ).output

    @cached_property
    def version(self) -> str:
        match = re.search(r"IREE compiler version (\S+)", self.ask(self.compiler, "--version"))
        return match[1] if match else "unknown"

    @cached_property
    def flags(self) -> set[str]:
        return set(re.findall(r"^\s+--([\w-]+)", self.ask(self.compiler, "--help-hidden"), re.MULTILINE))

    def rival_on_path(self) -> str | None:
        """Another iree-compile that the user's shell would find first."""
        found = shutil.which("iree-compile")
        home = (self.folder or Path(sys.prefix)).resolve()
        return found if found and not Path(found).resolve().is_relative_to(home) else None

    def devices(self, driver: str, driver_flags: tuple[str, ...]) -> list[Device]:
        # The tool acts on each flag as it parses it, so those that locate the driver come first.
        return parse_dump(self.ask(self.runner, *driver_flags, f"--dump_devices={driver}")) if self.runner else []
