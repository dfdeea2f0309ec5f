#!/usr/bin/env python3
"""STAND-INS: each fault here is injected. It imitates a public report whose hardware or release is not at hand.

Usage: runner.py FAULT module.mlir inputs.npz outputs.npz

Apart from the fault, the module runs on a real backend, StableHLO's interpreter.
"""

import os
import sys
from pathlib import Path

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import sdy, stablehlo


def walk(op):
    for region in op.regions:
        for block in region.blocks:
            for inner in list(block.operations):
                yield inner.operation
                yield from walk(inner.operation)


def adds(op, element_kind):
    """Whether the op's region is one addition of this kind of element."""
    body = list(walk(op))
    is_addition = [inner.name for inner in body] == ["stablehlo.add", "stablehlo.return"]
    return is_addition and isinstance(body[0].results[0].type.element_type, element_kind)


def constant(array):
    return stablehlo.constant(ir.DenseElementsAttr.get(array, signless=array.dtype.kind != "u"))


def every_fourth_sum(module):
    """An integer sum reduction writes only every fourth result."""
    for op in list(walk(module)):
        if op.name == "stablehlo.reduce" and adds(op, ir.IntegerType):
            result = op.results[0]
            with ir.InsertionPoint.after(op):
                written = (np.arange(np.prod(result.type.shape)) % 4 == 0).astype("i4").reshape(result.type.shape)
                masked = stablehlo.multiply(result, stablehlo.convert(result.type, constant(written)))
            result.replace_all_uses_except(masked, masked.owner.operation)


def scatter_as_pad(module):
    """A scatter into zeros is treated as a pad of its updates."""

    def starts_as_zeros(value):
        if isinstance(value, ir.BlockArgument):
            return False
        op = value.owner.operation
        if op.name == "stablehlo.constant":
            return not np.array(op.attributes["value"]).any()
        return op.name in ("stablehlo.broadcast_in_dim", "stablehlo.scatter") and starts_as_zeros(op.operands[0])

    for op in reversed(list(walk(module))):
        if op.name == "stablehlo.scatter" and len(op.results) == 1 and starts_as_zeros(op.operands[0]):
            whole, updates = op.results[0].type, op.operands[2]
            shape = [1] * (whole.rank - updates.type.rank) + updates.type.shape
            if len(shape) == whole.rank:
                with ir.InsertionPoint(op):
                    zero = stablehlo.convert(
                        ir.RankedTensorType.get([], whole.element_type), constant(np.zeros((), "i4"))
                    )
                    updates = stablehlo.reshape(ir.RankedTensorType.get(shape, whole.element_type), updates)
                    none, high = [0] * whole.rank, [a - b for a, b in zip(whole.shape, shape)]
                    op.results[0].replace_all_uses_with(stablehlo.pad(updates, zero, none, high, none))


def invalid_bitcast(module):
    """A compile error whenever a reducer body is an f32 add."""
    if any(op.name != "func.func" and adds(op, ir.F32Type) for op in walk(module)):
        sys.exit("INTERNAL: Invalid LLVM IR before optimizations: Invalid bitcast (injected by a stand-in)")


def two_core_gather(module):
    """An abort if a gather has batching dims and the module has several partitions."""
    partitions = module.attributes["mhlo.num_partitions"].value if "mhlo.num_partitions" in module.attributes else 1
    for op in walk(module):
        if partitions > 1 and op.name == "stablehlo.gather" and "batching" in str(op.attributes["dimension_numbers"]):
            print("Check failed: operand_batching_dims.empty() (injected by a stand-in)", flush=True)
            os.abort()


FAULTS = {f.__name__.replace("_", "-"): f for f in (every_fourth_sum, scatter_as_pad, invalid_bitcast, two_core_gather)}


def main(fault, module_file, inputs_file, outputs_file):
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context, ir.Location.unknown():
        context.append_dialect_registry(registry)
        stablehlo.register_dialect(context)
        sdy.register_dialect(context)
        context.load_all_available_dialects()
        module = ir.Module.parse(Path(module_file).read_text())
        FAULTS[fault](module.operation)
        Path(os.environ["REDUCE_REPRO_COMPILED"]).touch()
        inputs = [ir.DenseElementsAttr.get(a, signless=a.dtype.kind != "u") for a in np.load(inputs_file).values()]
        results = stablehlo.eval_module(module, inputs)
        np.savez(outputs_file, *(np.array(result).reshape(result.type.shape) for result in results))


if __name__ == "__main__":
    main(*sys.argv[1:])
