"""Makes a case of one dispatch: at the flow phase, or as an executable on its way through code generation."""

from collections.abc import Sequence
from dataclasses import replace

from reducer.interpreter.machine import OutOfTime
from reducer.interpreter.program import last_values
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Block, Case, Data, Function, Module, Type, Value, packing
from reducer.ir.types import is_packed
from reducer.languages.linalg import dispatches, scalars, signature
from reducer.languages.linalg.executables import OUTLINE
from reducer.runtime.attempt import Attempt


def each_alone(case: Case, attempt: Attempt) -> dict[str, Case] | None:
    """Gives each dispatch with the values that it gets, by its name. In a loop, those of the last iteration."""
    try:
        values = last_values(case, attempt)
    except (CannotEvaluate, OutOfTime):
        return None
    found: dict[str, Case] = {}
    for op in (op for op in case.module.walk() if OUTLINE in op.attrs):
        operands = tuple(dict.fromkeys(op.operands))
        if any(
            value.id not in values or not (value.type.is_tensor or scalars.is_scalar(value.type)) for value in operands
        ):
            return None
        ids, tensors = case.module.fresh_ids(), tuple(value for value in operands if value.type.is_tensor)
        constants = [scalars.constant(values[v.id].array.item(), v, next(ids)) for v in operands if v not in tensors]
        entry = Function(case.module.entry.name, Block(tensors, (*constants, op), op.results))
        alone = Case(
            replace(case.module, entry=entry, helpers=()), tuple(Data(values[v.id].array) for v in tensors), case.flags
        )
        number = op[OUTLINE].name.rpartition("dispatch_")[2]
        # One executable may be dispatched from several places.
        name = f"dispatch {number}" if f"dispatch {number}" not in found else f"dispatch {number}, as call {len(found)}"
        found[name] = alone.with_run_time_sizes(alone.bound)
    return found


def with_same_bindings(kernel: Case, executable: Module) -> Case | None:
    """Gives an executable's function the inputs of the dispatch that it was made from, matched in order by type."""
    if (module := dispatches.lifted(executable)) is None or len(module.body.returns) != len(kernel.module.body.returns):
        return None
    if (module := _with_result_types(module, kernel.module.body.returns)) is None:
        return None
    left, inputs = list(kernel.inputs), []
    has_all = len(left) == len(module.body.arguments)
    for value in module.body.arguments:
        if has_all and _is_bitcast_of(value.type, Type(left[0].shape, left[0].element)):
            inputs.append(packing.bitcast(left.pop(0), value.shape, value.type.element))
            continue
        fitting = (
            i for i, data in enumerate(left) if data.element == value.type.element and value.type.admits(data.shape)
        )
        if (position := next(fitting, None)) is None:
            return None
        inputs.append(left.pop(position))
    return Case(module, tuple(inputs), kernel.flags)


def _is_bitcast_of(type: Type, other: Type) -> bool:
    """Says whether a binding holds the same bytes as packed elements, or the reverse. IREE folds bitcasts so."""
    if type.dynamic or other.dynamic or is_packed(type.element) == is_packed(other.element):
        return False
    return packing.byte_count(type.shape, type.element) == packing.byte_count(other.shape, other.element)


def _with_result_types(module: Module, like: Sequence[Value]) -> Module | None:
    """Undoes the bitcasts that were folded into the bindings of results. Gives None where it cannot."""
    ids, ops, returns = module.fresh_ids(), list(module.body.ops), list(module.body.returns)
    for position, (value, wanted) in enumerate(zip(module.body.returns, like)):
        if _is_bitcast_of(value.type, wanted.type):
            returns[position] = Value(next(ids), wanted.type)
            ops += signature.bitcast(value, returns[position], ids)
        elif value.type.element != wanted.type.element and {value.type.element, wanted.type.element} != {"i1", "i8"}:
            return None
    return module.with_body(replace(module.body, ops=tuple(ops), returns=tuple(returns)))
