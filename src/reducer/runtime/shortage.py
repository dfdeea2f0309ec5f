"""Tells a machine or a device that has run out of memory or disk from a compiler's own error.

The texts come from the tools' sources: the status tables of IREE's HAL drivers, XLA's allocators, and XLA's list of
TPU error codes. RESOURCE_EXHAUSTED alone decides nothing: both projects also use it for a kernel that needs too
many registers or too much shared memory, which is the compiler's doing.
"""

import re

_SHORTAGE = re.compile(
    "|".join(
        [
            # The C and C++ libraries, and Python.
            r"std::bad_alloc|\bMemoryError\b|ArrayMemoryError|Cannot allocate memory|Too many open files",
            r"No space left on device|Disk quota exceeded|File too large",
            # The vendors' libraries, as IREE and XLA quote them.
            r"\b(CUDA|HIP|VK)_ERROR_OUT_OF_(HOST_|DEVICE_)?MEMORY|hipError(OutOfMemory|MemoryAllocation)",
            r"\b(CUBLAS|CUDNN)_STATUS_ALLOC_FAILED",
            # IREE on Metal.
            r"RESOURCE_EXHAUSTED; (unable|failed) to allocate",
            # XLA on a TPU.
            r"Attempting to (allocate|reserve) .* That was not possible|Failed to allocate request for",
            # LLVM, and XLA everywhere. A TPU's scratch memories, unlike its HBM, are laid out by the compiler.
            r"\b[Oo]ut of (host )?memory\b(?! in memory space (?!hbm))",
        ]
    )
)
#: The two forms of XLA's log lines, with the severity.
_LOG_LINE = re.compile(r"([IWE])\d{4} |\S+ \S+: ([IWE]) ")
_WARNING = re.compile(r"^warning|: \w*warning:", re.IGNORECASE)
_ERROR = re.compile(r"error|exception|failed", re.IGNORECASE)


def log_severity(line: str) -> str | None:
    """Gives "I", "W" or "E" for a line that a tool logs on its way, and None for any other."""
    if match := _LOG_LINE.match(line):
        return match[1] or match[2]
    return "W" if _WARNING.search(line) else None


def shortage_in(output: str) -> str | None:
    """Finds the line that says that the tool failed for lack of memory or disk.

    An allocator logs each attempt that fails, and then makes do with less. So a warning never counts, and a logged
    error counts only if the tool reports no error of its own.
    """
    lines = output.splitlines()
    counted = [line for line in lines if log_severity(line) is None]
    if not any(_ERROR.search(line) for line in counted):
        counted += [line for line in lines if log_severity(line) == "E"]
    return next((line.strip() for line in counted if _SHORTAGE.search(line)), None)
