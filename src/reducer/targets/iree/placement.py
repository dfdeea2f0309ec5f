"""Chooses the device that an IREE target runs on, and the chip that it compiles for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reducer.events import Notice
from reducer.ir import printed
from reducer.languages import registry as languages
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.targets.base import Settings
from reducer.targets.iree import devices
from reducer.targets.iree.devices import Device
from reducer.targets.iree.platforms import Platform
from reducer.targets.iree.toolchain import Toolchain


@dataclass(frozen=True)
class Placement:
    """Where a module will run, and what it is compiled for."""

    #: What `--device` is given on this machine, and on any other.
    device: str
    portable_device: str
    #: The device as a report names it, with no UUID.
    label: str
    chip: str | None
    chip_flag: str | None
    #: The GPU, if it is here; and all those of its model, unless the user has chosen one.
    gpu: Device | None = None
    interchangeable: Sequence[Device] = ()
    why_it_cannot_run: str | None = None
    notices: Sequence[Notice] = ()


def place(platform: Platform, settings: Settings, toolchain: Toolchain) -> Placement:
    """Lists the devices, and asks the compiler which chips it knows."""
    by_flags = filter(None, map(devices.device_chosen_by, settings.run_flags))
    asked = next(by_flags, None) or settings.device or platform.driver
    device = f"{platform.driver}://{asked}" if asked.isdigit() else asked
    why = None if toolchain.runner else "the toolchain has no iree-run-module"
    if not platform.is_gpu:
        chip = settings.chip or platform.default_chip
        return Placement(device, device, device, chip, chip_flag(platform, toolchain, chip), why_it_cannot_run=why)
    listed = toolchain.devices(platform.driver, devices.driver_flags(settings.run_flags))
    is_default = asked in (platform.driver, f"{platform.driver}://")
    fitting = (d for d in listed if is_default or device in (d.uri, f"{d.driver}://{d.number}"))
    gpu = next(fitting, None)
    chip, notices = (settings.chip, []) if settings.chip else _chip_of(gpu, platform, toolchain)
    flag = chip_flag(platform, toolchain, chip)
    if gpu and is_default:
        alike = [other for other in listed if other.name == gpu.name]
        return Placement(device, platform.driver, platform.driver, chip, flag, gpu, alike, why, notices)
    if gpu:
        return Placement(gpu.uri, platform.driver, f"{gpu.driver}://{gpu.number}", chip, flag, gpu, (), why, notices)
    if not listed:
        why = why or f"there is no {platform.driver} device here; it needs {platform.needs}"
    # Another driver, or a URI with options, is the tool's to resolve.
    elif re.fullmatch(rf"{platform.driver}://[\w-]+", device):
        why = f"there is no device {asked}; there are {', '.join(f'{d.number} ({d.name})' for d in listed)}"
    return Placement(device, platform.driver, platform.driver, chip, flag, None, (), why, notices)


def _chip_of(gpu: Device | None, platform: Platform, toolchain: Toolchain) -> tuple[str | None, list[Notice]]:
    default = platform.default_chip
    if gpu is None or gpu.chip is None:
        return default, [Notice(f"no device names a chip, so compiling for {default}; see --chip")] if default else []
    if default and not gpu.older_chips:
        return gpu.chip, []
    chips = (gpu.chip, *gpu.older_chips)
    known = next((c for c in chips if compile_trivial(platform, toolchain, c, "executable-targets").status == 0), None)
    # With no chip to fall back to, the control quotes the compiler's reason.
    if known == gpu.chip or (known is None and default):
        return gpu.chip, []
    other = f"{known}, which the device also runs" if known else "its default"
    return known, [Notice(f"iree-compile does not know the device's chip, {gpu.chip}, so compiling for {other}")]


def chip_flag(platform: Platform, toolchain: Toolchain, chip: str | None) -> str | None:
    """Spells the flag for a chip as this release takes it."""
    if chip is None:
        return None
    spellings = platform.chip_flags
    known = spellings if len(spellings) == 1 else [name for name in spellings if name in toolchain.flag_names()]
    return f"--{(known or spellings)[0]}={chip}"


def compile_trivial(platform: Platform, toolchain: Toolchain, chip: str, phase: str) -> process.Finished:
    """Compiles a trivial module for a chip, up to a phase. The output is that phase's IR."""
    with toolchain.workspace.subfolder() as folder:
        printed(languages.DEFAULT.control_case().module).write(source := folder / "trivial.mlir")
        flags = [f"--iree-hal-target-backends={platform.backend}", chip_flag(platform, toolchain, chip)]
        command = [toolchain.compiler, source, *flags, f"--compile-to={phase}"]
        return process.run(toolchain.workspace, command, Attempt(120), toolchain.env, Path.cwd())
