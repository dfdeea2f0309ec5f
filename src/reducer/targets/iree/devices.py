"""IREE's devices, as `iree-run-module --dump_devices` describes them, and the chips to compile for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

#: NVIDIA's compute capabilities, newest first. IREE emits PTX, which any later GPU compiles when it loads it.
_COMPUTE_CAPABILITIES = (121, 120, 110, 103, 100, 90, 89, 87, 86, 80, 75, 72, 70, 62, 61, 60)
#: The Vulkan driver prints no architecture, but these parts of a device's name are targets to the compiler.
_VULKAN_CHIP = re.compile(r"gfx[0-9a-f]+|rtx ?\d{4}( ?ti)?|\ba100|mali-g\d+|adreno")
_DRIVER_FLAG = re.compile(r"--(hip|cuda|vulkan|metal)_\w+(=|$)")
_LIBRARY_FLAG = re.compile(r"--(?:hip_dylib_path|vulkan_libvulkan_search_path)=(?:file:)?(.*)")
_DEFAULT_INDEX_FLAG = re.compile(r"--(?:hip|cuda)_default_index=(\d+)")


@dataclass(frozen=True)
class Device:
    """One device of a HAL driver."""

    #: It holds the device's UUID, so it is never published.
    uri: str
    number: int
    name: str
    properties: Mapping[str, str]

    @property
    def driver(self) -> str:
        """The HAL driver's name."""
        return self.uri.partition("://")[0]

    @property
    def chip(self) -> str | None:
        """The chip, as the compiler's flag spells it."""
        if self.driver == "hip":
            # HIP also prints a compute capability, which is no NVIDIA one, and appends features: gfx942:sramecc+.
            return self.properties.get("gpu-arch-name", "").partition(":")[0] or None
        if self.driver == "cuda" and (capability := self.properties.get("gpu-compute-capability")):
            return f"sm_{capability.replace('.', '')}"
        if self.driver == "vulkan" and (match := _VULKAN_CHIP.search(self.name.lower())):
            return match[0].replace(" ", "")
        return None

    @property
    def older_chips(self) -> list[str]:
        """The older chips whose code it runs, nearest first. An AMD GPU runs only its own."""
        if self.driver != "cuda" or self.chip is None:
            return []
        return [f"sm_{older}" for older in _COMPUTE_CAPABILITIES if older < int(self.chip.removeprefix("sm_"))]

    def rejects(self, chip: str) -> bool:
        """Says whether code for `chip` is known not to run here. Of a product name such as mi300x nothing is known."""
        is_architecture = {"hip": r"gfx\w+", "cuda": r"sm_\d+"}.get(self.driver)
        if self.chip is None or is_architecture is None or not re.fullmatch(is_architecture, chip):
            return False
        return chip not in (self.chip, *self.older_chips)

    @property
    def driver_version(self) -> str | None:
        """The version of the vendor's user-space driver."""
        if version := self.properties.get("driver-max-cuda-version"):
            return f"CUDA {version}"
        if library := self.properties.get("amdhip64_dylib_path"):
            # The library's real name ends in HIP's version.
            return Path(library).resolve().name
        return self.properties.get("driver_info") or self.properties.get("gpu-family")


def parse_dump(dump: str) -> list[Device]:
    """Reads the output of `--dump_devices`."""
    devices = []
    for number, section in enumerate(dump.split("# --device=")[1:]):
        uri, name, *lines = section.splitlines()
        properties = dict(re.findall(r"^(?:- )?([\w-]+): (.*)", "\n".join(lines), re.MULTILINE))
        devices.append(Device(uri.strip(), number, name.lstrip("# "), properties))
    return devices


def portable(uri: str) -> str:
    """Takes a card's identifier out of a URI. A number and parameters stay."""
    return re.sub(r"://(?!\d+(?:\?|$))[^?]*", "://", uri).removesuffix("://")


def driver_flags(run_flags: Iterable[str]) -> tuple[str, ...]:
    """Picks the flags that locate or configure a HAL driver."""
    return tuple(flag for flag in run_flags if _DRIVER_FLAG.match(flag))


def library_path(flag: str) -> str | None:
    """Gives the path in a flag that says where a vendor's library lies on this machine."""
    match = _LIBRARY_FLAG.fullmatch(flag)
    return match[1] if match else None


def device_chosen_by(flag: str) -> str | None:
    """Gives the URI or the number in a flag that chooses a device."""
    if match := _DEFAULT_INDEX_FLAG.fullmatch(flag):
        return match[1]
    return flag.removeprefix("--device=") if flag.startswith("--device=") else None
