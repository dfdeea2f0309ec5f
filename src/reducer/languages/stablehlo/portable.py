"""StableHLO across releases and encodings: bytecode, portable artifacts and MHLO."""

import struct
from pathlib import Path

from reducer.errors import CannotJudge
from reducer.ir.mlir import BYTECODE_MAGIC, InvalidModule
from reducer.languages.bindings import fresh_bindings, text_of_bytecode


class NotPortable(CannotJudge):
    """The other release has no way to say this."""


def shared_version(theirs: str) -> str:
    """Gives the newest StableHLO version that both we and another release know."""
    from jaxlib.mlir.dialects import stablehlo

    major, minor, _ = str(stablehlo.get_smaller_version(theirs, stablehlo.get_current_version())).split(".")
    return f"{major}.{minor}.0"


def is_later(theirs: str) -> bool:
    """Says whether another release has a later StableHLO version than ours."""
    from jaxlib.mlir.dialects import stablehlo

    return bool(stablehlo.get_smaller_version(theirs, stablehlo.get_current_version()) != theirs)


def serialised(text: str, their_version: str) -> bytes:
    """Converts text to a portable artifact for another release. Raises `NotPortable`."""
    from jaxlib import _jax

    try:
        return bytes(_jax.mlir.serialize_portable_artifact(text, shared_version(their_version)))
    except Exception as error:
        raise NotPortable(f"StableHLO {their_version} cannot express the module: {error}") from None


def text_of_artifact(artifact: bytes | str) -> str:
    """Converts a portable artifact, or VHLO as text, to StableHLO text. Raises `InvalidModule`."""
    from jaxlib import _jax

    try:
        # StableHLO's own function lacks the sdy dialect, which JAX's artifacts may hold.
        with fresh_bindings(iree=False).context:
            module = _jax.mlir.deserialize_portable_artifact(
                artifact.encode() if isinstance(artifact, str) else artifact
            )
    except (ValueError, RuntimeError) as error:
        raise InvalidModule(f"the portable artifact is damaged, or newer than our jaxlib ({error})") from None
    return str(module.operation.get_asm(enable_debug_info=True))


def mhlo_as_stablehlo(text: str) -> str:
    """Converts MHLO text to StableHLO text. Raises `InvalidModule`."""
    from jaxlib import _jax

    fresh_bindings(iree=False).parse(text)
    converted = bytes(_jax.mlir.mhlo_to_stablehlo(text))
    return text_of_artifact(converted) if is_artifact(converted) else text_of_bytecode(converted, iree=False)


def is_artifact(head: bytes) -> bool:
    """Says whether bytecode is a portable artifact. The names of its dialects come first."""
    return head.startswith(BYTECODE_MAGIC) and b"vhlo" in head[:4096]


def artifact_of_export(path: Path, head: bytes) -> bytes | None:
    """Gives the portable artifact in a file that `Exported.serialize()` wrote, or None for any other file."""
    # A flatbuffer has no magic number. It starts with the offset of its root table, which is near.
    if not 0 < int.from_bytes(head[:4], "little") < 256:
        return None
    from jax._src.export.serialization_generated import Exported

    try:
        artifact = bytes(Exported.GetRootAs(path.read_bytes()).MlirModuleSerializedAsNumpy())
    except (struct.error, TypeError, ValueError):
        return None
    return artifact if is_artifact(artifact) else None
