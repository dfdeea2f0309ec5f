"""Implements the spirv dialect, mostly as the ops of LLVM's that mean the same."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from reducer.interpreter.arithmetic import element_of
from reducer.interpreter.simt import gpu, llvm, memory, resources
from reducer.interpreter.simt.attributes import integer, integers, keyword, symbols, text_of
from reducer.interpreter.simt.functions import Call
from reducer.interpreter.simt.llvm_arithmetic import FLOAT_PREDICATES, INTEGER_PREDICATES, apply_math
from reducer.interpreter.simt.llvm_types import llvm_type
from reducer.interpreter.simt.machine import ThreadMachine, implementation, implementation_named, implementation_of_all
from reducer.interpreter.simt.memory import Space
from reducer.interpreter.simt.reductions import folded
from reducer.interpreter.simt.values import Pointer, for_as_many_threads, with_rank
from reducer.interpreter.values import CannotEvaluate, signed, stored
from reducer.ir import Array, Op
from reducer.ir.attributes import Raw

_SAME_AS = """
    Constant:mlir.constant Undef:mlir.undef Select:select Bitcast:bitcast Load:load VectorShuffle:shufflevector
    VectorExtractDynamic:extractelement VectorInsertDynamic:insertelement IAdd:add ISub:sub IMul:mul SDiv:sdiv
    UDiv:udiv UMod:urem SRem:srem BitwiseAnd:and BitwiseOr:or BitwiseXor:xor LogicalAnd:and LogicalOr:or
    LogicalNotEqual:xor ShiftLeftLogical:shl ShiftRightLogical:lshr ShiftRightArithmetic:ashr FAdd:fadd FSub:fsub
    FMul:fmul FDiv:fdiv FRem:frem FNegate:fneg FConvert:fpext SConvert:sext UConvert:zext ConvertSToF:sitofp
    ConvertUToF:uitofp ConvertFToS:fptosi ConvertFToU:fptoui BitCount:intr.ctpop GL.SAbs:intr.abs GL.SMin:intr.smin
    GL.SMax:intr.smax GL.UMin:intr.umin GL.UMax:intr.umax GL.FMin:intr.minnum GL.FMax:intr.maxnum GL.NMin:intr.minnum
    GL.NMax:intr.maxnum
"""
_ORDERS = {
    "Equal": "eq", "NotEqual": "ne", "LessThan": "lt", "LessThanEqual": "le", "GreaterThan": "gt",
    "GreaterThanEqual": "ge",
}  # fmt: skip
_FUNCTIONS: dict[str, Any] = {
    "SNegate": np.negative, "Not": np.invert, "LogicalNot": np.logical_not, "LogicalEqual": np.equal,
    "IsNan": np.isnan, "IsInf": np.isinf, "VectorTimesScalar": lambda vector, scalar: vector * scalar[:, None],
}  # fmt: skip
_REGISTERS = {"LocalInvocationId": "thread_id", "WorkgroupId": "block_id", "NumWorkgroups": "grid_dim"}
#: The kinds of the vector dialect, and of `llvm.atomicrmw`, by the ends of the ops' names.
_REDUCTIONS = {
    "IAdd": "add", "FAdd": "add", "IMul": "mul", "FMul": "mul", "SMin": "minsi", "UMin": "minui", "FMin": "minnumf",
    "SMax": "maxsi", "UMax": "maxui", "FMax": "maxnumf", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
}  # fmt: skip
_ATOMICS = {"IAdd": 1, "And": 3, "Or": 5, "Xor": 6}


def _as(name: str, machine: ThreadMachine, op: Op, operands: Sequence[Any], /, **attrs: Any) -> Any:
    mask = {"mask": op["components"]} if "components" in op.attrs else {}
    return implementation_named(name)(machine, replace(op, name=name, attrs={**op.attrs, **mask, **attrs}), operands)


for _own, _other in (pair.split(":") for pair in _SAME_AS.split()):
    implementation("spirv", _own)(partial(_as, f"llvm.{_other}"))
for _own, _order in _ORDERS.items():
    for _prefix, _sign in (("I", ""),) if _order in ("eq", "ne") else (("S", "s"), ("U", "u")):
        implementation("spirv", _prefix + _own)(
            partial(_as, "llvm.icmp", predicate=INTEGER_PREDICATES.index(_sign + _order))
        )
    for _prefix, _sign in (("FOrd", "o"), ("FUnord", "u")):
        implementation("spirv", _prefix + _own)(
            partial(_as, "llvm.fcmp", predicate=FLOAT_PREDICATES.index(_sign + _order))
        )
for _own, _kind in _ATOMICS.items():
    implementation("spirv", f"Atomic{_own}")(partial(_as, "llvm.atomicrmw", bin_op=_kind))


@implementation("spirv", " ".join(_FUNCTIONS))
def _function(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    return _FUNCTIONS[op.name.removeprefix("spirv.")](*operands)


@implementation_of_all(r"spirv\.GL\.\w+")
def _math(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return apply_math(op.name.removeprefix("spirv.GL.").replace("InverseSqrt", "rsqrt").lower(), op, operands)


@implementation("spirv", "Dot")
def _dot(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return folded("add", operands[0].astype(np.float64) * operands[1], [1], element_of(op.result))


@implementation("spirv", "CompositeExtract CompositeInsert")
def _part(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    name = "vector.extract" if op.name.endswith("Extract") else "vector.insert"
    return _as(name, machine, op, operands, static_position=integers(op, "indices"))


@implementation("spirv", "CompositeConstruct")
def _construct(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return np.concatenate([with_rank(part, 2) for part in for_as_many_threads(*operands)], axis=1)


@implementation("spirv", "mlir.loop mlir.selection")
def _structured(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    return Call(machine, op).run((), captured=machine.values)


@implementation("spirv", "ControlBarrier MemoryBarrier")
def _barrier(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    if machine.watch:
        raise CannotEvaluate("it runs SPIR-V's waves only in lockstep")
    return []


@implementation("spirv", " ".join(f"GroupNonUniform{name}" for name in _REDUCTIONS))
def _reduce(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Any:
    if keyword(op, "group_operation") != "Reduce" or keyword(op, "execution_scope") != "Subgroup":
        raise CannotEvaluate(f"it has {op.name} only for a whole subgroup")
    return _as("gpu.subgroup_reduce", machine, op, operands, op=Raw(_REDUCTIONS[op.name.rpartition("Uniform")[2]]))


@implementation("spirv", "GroupNonUniformShuffle GroupNonUniformShuffleXor")
def _shuffle(machine: ThreadMachine, op: Op, operands: Sequence[Array]) -> Array:
    return machine.grid.from_lane(operands[0], operands[1] ^ (machine.grid.lane if op.name.endswith("Xor") else 0))


@cache
def _member(type: str) -> tuple[str, int, int]:
    """Gives the type inside a struct of one member, an array or a vector, with its stride and its count."""
    if struct := re.fullmatch(r"!spirv\.struct<\((.*?)(?: \[0\])?\)(?:, \w+)?>", type):
        return struct[1], _size(struct[1]), 1
    if array := re.fullmatch(r"(?:!spirv\.(?:rt)?array|vector)<(?:(\d+) ?x ?)?(.*?)(?:, stride=(\d+))?>", type):
        return array[2], int(array[3] or _size(array[2])), int(array[1] or 0)
    raise CannotEvaluate(f"it has no values of type {type[:80]}")


def _size(type: str) -> int:
    return _member(type)[1] * _member(type)[2] if type.startswith("!") else llvm_type(type).size


def _pointee(pointer_type: str) -> tuple[str, str]:
    """Gives the type that is pointed at, and its storage class."""
    type, _, storage = pointer_type.removeprefix("!spirv.ptr<").removesuffix(">").rpartition(", ")
    return type, storage


@implementation("spirv", "AccessChain")
def _access_chain(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Any:
    pointer, (type, _) = operands[0], _pointee(op.operands[0].type.element)
    for index in operands[1:]:
        type, stride, _ = _member(type)
        pointer = pointer.plus(signed(index) * stride)
    return pointer


@implementation("spirv", "Store")
def _store(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> list[Any]:
    llvm.store_value(machine, operands[0], operands[1], llvm_type(op.operands[1].type.element))
    return []


@implementation("spirv", "Variable")
def _variable(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    pointer = machine.allocation(op.id, "private memory", _size(_pointee(op.result.type.element)[0]), Space.PRIVATE)
    for value, initial in zip(op.operands, operands):
        llvm.store_value(machine, pointer, initial, llvm_type(value.type.element))
    return pointer


@implementation("spirv", "mlir.addressof")
def _address_of(machine: ThreadMachine, op: Op, operands: Sequence[Any]) -> Pointer:
    declaration, (type, storage) = machine.symbols[name := symbols(op, "variable")[0]], _pointee(op.result.type.element)
    if storage == "StorageBuffer":
        return machine.interface.bindings[integer(declaration, "binding")]
    if storage == "PushConstant":
        return resources.holding(np.array(machine.interface.constants, np.int32).ravel().view(np.uint8), name)
    if storage == "Workgroup":
        return machine.allocation(name, name, _size(type), Space.SHARED)
    if (register := _REGISTERS.get(text_of(declaration, "built_in"))) is None:
        raise CannotEvaluate(f"it has no {name}")
    pointer = machine.allocation(name, name, _size(type), Space.PRIVATE)
    for axis in range(3):
        memory.store(machine, pointer.plus(4 * axis), stored(gpu.launch_register(machine, register, axis), "i32"))
    return pointer
