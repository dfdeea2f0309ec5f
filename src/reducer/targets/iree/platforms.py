"""IREE's targets: what each is called by the compiler and by the runtime."""

from dataclasses import dataclass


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
        "rocm", "hip", ("iree-rocm-target", "iree-hip-target", "iree-rocm-target-chip"), "gfx942", "an AMD GPU and ROCm"
    ),
    "metal": Platform("metal-spirv", "metal", needs="macOS"),
}  # fmt: skip
