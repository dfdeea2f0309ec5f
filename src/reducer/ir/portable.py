"""StableHLO across releases and encodings: bytecode, portable artifacts and MHLO."""

from dataclasses import replace

import numpy as np

from reducer.errors import CannotJudge
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Module
from reducer.ir.mlir import InvalidModule, fresh_bindings
from reducer.ir.reader import OPSET, read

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


_TRIVIAL = """module attributes {{{attributes}}} {{
  func.func @main(%x: {type}{split}, %y: {type}{split}) -> ({type}{whole}) {function} {{
    %0 = {product}
    return %0 : {type}
  }}
}}"""


def trivial_case(like: Module | None = None) -> Case:
    """Builds the product of two small vectors, which any working compiler gets right.

    It has the dialect, the entry name and the partitions of `like`. A partitioned one needs the devices to talk.
    """
    count = like.partitions if like else 1
    parts = dict.fromkeys(("attributes", "split", "whole", "function"), "")
    if like and like.is_torch:
        parts["type"] = type = f"!torch.vtensor<[{4 * count}],f32>"
        if any(op.name.startswith("onnx.") for op in like.walk()):
            parts["function"] = f"attributes {{torch.onnx_meta.ir_version = 8 : si64, {OPSET} = 17 : si64}}"
            parts["product"] = f'torch.operator "onnx.Mul"(%x, %y) : ({type}, {type}) -> {type}'
        else:
            parts["product"] = f"torch.aten.mul.Tensor %x, %y : {type}, {type} -> {type}"
    else:
        parts["type"] = type = f"tensor<{4 * count}xf32>"
        parts["product"] = f"stablehlo.multiply %x, %y : {type}"
    if count > 1:
        devices = ",".join(map(str, range(count)))
        parts["attributes"] = f"mhlo.num_partitions = {count} : i32"
        parts["split"] = f' {{mhlo.sharding = "{{devices=[{count}]{devices}}}"}}'
        parts["whole"] = ' {mhlo.sharding = "{replicated}"}'
    module = read(_TRIVIAL.format(**parts))
    if like:
        module = replace(module, entry=replace(module.entry, name=like.entry.name))
    # Small whole numbers are exact in every type that a flag may narrow them to.
    factors = (np.resize(np.array(numbers, np.float32), 4 * count) for numbers in ([1, 2, 3, 4], [5, -6, 7, 8]))
    return Case(module, tuple(map(Data, factors)))
