"""IREE's targets: what each is called by the compiler and by the runtime."""

import platform
import re
from dataclasses import dataclass

TRIPLE_FLAG, FEATURES_FLAG = "iree-llvmcpu-target-triple", "iree-llvmcpu-target-cpu-features"
#: The other names that triples and kernels have for an architecture.
_ARCHITECTURES = {"arm64e?": "aarch64", "amd64|x86_64h": "x86_64", "i[3-6]86": "x86", "(arm|thumb)(v\\w+)?": "arm"}


@dataclass(frozen=True)
class Platform:
    """One of IREE's targets."""

    backend: str
    driver: str
    #: The flag that names the chip, in each of its spellings, newest first.
    chip_flags: tuple[str, ...] = ()
    #: What is compiled for when no device is present.
    default_chip: str | None = None
    needs: str = ""
    can_be_simulated: bool = False

    @property
    def is_gpu(self) -> bool:
        """Whether it runs on something other than the CPU."""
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
        "rocm", "hip", ("iree-rocm-target", "iree-hip-target", "iree-rocm-target-chip"), "gfx942",
        "an AMD GPU and ROCm, or --simulate", can_be_simulated=True,
    ),
    "metal": Platform("metal-spirv", "metal", needs="macOS"),
}  # fmt: skip


def is_foreign(triple: str) -> bool:
    """Says whether a triple is of another architecture than this machine. Embedded code takes no notice of the OS."""
    return triple not in ("", "host") and _architecture(triple.partition("-")[0]) != _architecture(platform.machine())


def _architecture(name: str) -> str:
    return next((own for other, own in _ARCHITECTURES.items() if re.fullmatch(other, name.lower())), name.lower())
