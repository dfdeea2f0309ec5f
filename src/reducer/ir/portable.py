"""StableHLO across releases and encodings: bytecode, portable artifacts and MHLO."""

from reducer.errors import CannotJudge
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.mlir import InvalidModule, fresh_bindings
from reducer.ir.reader import read

BYTECODE_MAGIC = b"ML\xefR"


class NotPortable(CannotJudge):
    """The other release has no way to say this."""


def shared_version(theirs: str) -> str:
    from jaxlib.mlir.dialects import stablehlo

    major, minor, _ = str(stablehlo.get_smaller_version(theirs, stablehlo.get_current_version())).split(".")
    return f"{major}.{minor}.0"


def serialised(text: str, their_version: str) -> bytes:
    from jaxlib import _jax

    try:
        return bytes(_jax.mlir.serialize_portable_artifact(text, shared_version(their_version)))
    except Exception as error:
        raise NotPortable(f"StableHLO {their_version} cannot express the module: {error}") from None


def text_of_bytecode(bytecode: bytes | str) -> str:
    """Also takes VHLO as text. Raises `InvalidModule`."""
    from jaxlib.mlir.dialects import stablehlo

    if isinstance(bytecode, str) or b"vhlo" in bytecode[:4096]:
        try:
            bytecode = stablehlo.deserialize_portable_artifact_str(bytecode)
        except ValueError as error:
            raise InvalidModule(f"the portable artifact is damaged, or newer than our jaxlib ({error})") from None
    assert isinstance(bytecode, bytes)
    module = fresh_bindings(iree=b"torch" in bytecode[:4096] or b"util\0" in bytecode[:4096]).parse(bytecode)
    return str(module.operation.get_asm(enable_debug_info=True))


def mhlo_as_stablehlo(text: str) -> str:
    from jaxlib import _jax

    fresh_bindings(iree=False).parse(text)
    return text_of_bytecode(bytes(_jax.mlir.mhlo_to_stablehlo(text)))


def trivial_case() -> Case:
    """What any working compiler compiles."""
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.add %x, %x : tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    return Case(read(text), (Data.filled((4,), "f32", 1),))
