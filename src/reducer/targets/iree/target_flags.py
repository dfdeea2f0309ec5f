"""Reads the target and the chip from iree-compile's own flags, with its own defaults."""

import re
from collections.abc import Sequence
from typing import Any

from reducer.options import COMPILERS_CHIP
from reducer.targets.iree.flags import flag_name, value_of
from reducer.targets.iree.platforms import FEATURES_FLAG, PLATFORMS, TRIPLE_FLAG, is_foreign

BY_BACKEND = {platform.backend: name for name, platform in PLATFORMS.items()}
_BY_DEVICE = {**BY_BACKEND, "hip": "rocm", "amdgpu": "rocm", "vulkan": "vulkan", "metal": "metal"}
_DEVICE, _BACKENDS, _LOCAL_BACKENDS = (
    "iree-hal-target-device",
    "iree-hal-target-backends",
    "iree-hal-local-target-device-backends",
)


def chooses_device(flag: str) -> bool:
    """Says whether a flag says which devices are compiled for."""
    return flag_name(flag) in (_DEVICE, _BACKENDS, _LOCAL_BACKENDS, "iree-hal-default-device")


def options_of(flags: Sequence[str]) -> dict[str, Any]:
    """Gives the options that a compile's flags stand for. What `--target` and `--chip` cannot say stays a flag."""
    devices, backends, local = (
        [flag.partition("=")[2] for flag in flags if flag_name(flag) == name]
        for name in (_DEVICE, _BACKENDS, _LOCAL_BACKENDS)
    )
    on_host = [BY_BACKEND.get(name) for value in local for name in value.split(",")] or ["cpu"]
    named = [BY_BACKEND.get(name) for value in backends for name in value.split(",")]
    for name in (word for value in devices for word in re.findall(r"[\w-]+(?![\w-]*=)", value)):
        named += on_host if name == "local" else [_BY_DEVICE.get(name)]
    targets = list(filter(None, named)) or list(filter(None, on_host if local else ()))
    if not targets:
        return {"flags": tuple(flags)}
    # A GPU decides whether it can run here at all.
    target = next((name for name in targets if PLATFORMS[name].is_gpu), targets[0])
    platform, given = PLATFORMS[target], [*devices, *backends]
    is_plain = len(targets) == 1 and all(name in (*_BY_DEVICE, "local") and name != "amdgpu" for name in given)
    chips = [flag for flag in flags if flag_name(flag) in platform.chip_flags]
    kept = [flag for flag in flags if flag not in chips and not (is_plain and chooses_device(flag))]
    chip = chips[-1].partition("=")[2] if chips else _default_chip(target, flags)
    return {"target": target, "flags": tuple(kept), **({"chip": chip} if chip else {})}


def _default_chip(target: str, flags: Sequence[str]) -> str | None:
    """Names what the tool compiles for where we would take the device's chip. For rocm it has no default."""
    if target == "cpu":
        is_chosen = value_of(FEATURES_FLAG, flags) or is_foreign(value_of(TRIPLE_FLAG, flags))
        return COMPILERS_CHIP if is_chosen else "generic"
    return COMPILERS_CHIP if target in ("cuda", "vulkan") else None
