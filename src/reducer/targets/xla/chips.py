"""The NVIDIA GPUs that XLA can compile for without one being there, and the target config that describes each."""

from typing import NamedTuple

from reducer.errors import BadInput

DEFAULT = "sm_90"


class Gpu(NamedTuple):
    """One card that stands for its chip. Shared memory and the L2 cache are in KiB."""

    name: str
    cores: int
    fpus_per_core: int
    threads_per_core: int
    shared_memory_per_core: int
    shared_memory_per_block: int
    l2_cache: int
    memory_gib: int
    gigabytes_per_second: int
    clock_ghz: float
    #: Whether XLA compiles for the chip's own instructions, as `sm_90a`.
    has_own_features: bool = False


#: From XLA's xla/backends/gpu/target_config/specs. That lacks the T4 and the L40S, which have their nominal figures.
GPUS = {
    "sm_70": Gpu("V100", 80, 64, 2048, 96, 96, 6144, 16, 898, 1.53),
    "sm_75": Gpu("T4", 40, 64, 1024, 64, 64, 4096, 16, 320, 1.59),
    "sm_80": Gpu("A100", 108, 64, 2048, 164, 163, 40960, 80, 2039, 1.41),
    "sm_86": Gpu("RTX A6000", 84, 128, 1536, 100, 99, 6144, 48, 768, 1.8),
    "sm_89": Gpu("L40S", 142, 128, 1536, 100, 99, 98304, 48, 864, 2.52),
    "sm_90": Gpu("H100", 132, 128, 2048, 228, 227, 51200, 80, 3352, 1.98, True),
    "sm_100": Gpu("B200", 148, 128, 2048, 228, 227, 129536, 178, 7672, 1.965, True),
    "sm_103": Gpu("B300", 148, 128, 2048, 228, 227, 129536, 268, 7672, 2.032, True),
    "sm_120": Gpu("RTX PRO 6000", 188, 128, 1536, 128, 99, 131072, 96, 1792, 2.6),
}


def canonical(chip: str) -> str:
    """Drops the suffix of `sm_90a`, since XLA chooses that itself."""
    return chip.removesuffix("a")


def target_config(chip: str) -> str:
    """Spells a GpuTargetConfigProto. Raises `BadInput` for a chip that is not in the table."""
    if (gpu := GPUS.get(chip)) is None:
        raise BadInput(f"without a GPU of the chip {chip}, xla-cuda compiles only for {', '.join(GPUS)}")
    major, minor = divmod(int(chip.removeprefix("sm_")), 10)
    features = " feature_extension: ACCELERATED_FEATURES" if gpu.has_own_features else ""
    return f"""\
gpu_device_info {{
  cuda_compute_capability {{ major: {major} minor: {minor}{features} }}
  core_count: {gpu.cores} fpus_per_core: {gpu.fpus_per_core} clock_rate_ghz: {gpu.clock_ghz}
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {gpu.threads_per_core}
  block_dim_limit_x: {2**31 - 1} block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_core: {gpu.shared_memory_per_core << 10} shared_memory_per_block: {48 << 10}
  shared_memory_per_block_optin: {gpu.shared_memory_per_block << 10} l2_cache_size: {gpu.l2_cache << 10}
  device_memory_size: {gpu.memory_gib << 30} memory_bandwidth: {gpu.gigabytes_per_second * 10**9}
}}
platform_name: "CUDA"
device_description_str: "NVIDIA {gpu.name}"
dnn_version_info {{ major: 9 minor: 10 }}
"""
