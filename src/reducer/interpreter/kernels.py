"""Makes a case of each dispatch of a module at the flow phase."""

from dataclasses import replace

from reducer.interpreter.machine import OutOfTime
from reducer.interpreter.program import last_values
from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Block, Case, Data, Function
from reducer.languages.linalg import scalars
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
