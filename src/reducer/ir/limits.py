"""Bounds on what is read, far above any real model. Past them, input is refused before anything is allocated."""

from reducer.errors import BadInput

FILE_BYTES = 64 << 30
TENSOR_BYTES = 16 << 30
#: Of brackets of any kind. MLIR's parser recurses on them, and overflows its stack some thousands deep.
NESTING = 200
#: Of calls. Inlining recurses on them.
CALL_DEPTH = 250


def check_tensor_bytes(count: int, name: str) -> None:
    """Raises `BadInput` for a tensor that is too large."""
    if count > TENSOR_BYTES:
        raise BadInput(
            f"{name} would take {count / 2**30:,.0f} GiB; the limit for one tensor is {TENSOR_BYTES >> 30} GiB"
        )
