"""How exactly each value of a module is specified, by the ops that compute it."""

from enum import IntEnum

from reducer.ir import Block, Module, Op, Value
from reducer.ir.op_model import Rounding
from reducer.ir.types import is_float, is_integer


class Exactness(IntEnum):
    """What lies between the inputs and a value. Each member also allows what those before it do."""

    #: Ops that move, pick or compare.
    EXACT = 0
    #: One conversion, which rounds to the nearest.
    CONVERTED = 1
    #: One sum or product of two numbers.
    CORRECTLY_ROUNDED = 2
    #: Arithmetic that a compiler may reorder, fuse or do in a wider type.
    ROUNDED = 3
    #: A function that libraries approximate, each in its own way.
    APPROXIMATED = 4

    @property
    def is_one_rounding(self) -> bool:
        """Whether the value is the nearest number to the truth."""
        return self in (Exactness.CONVERTED, Exactness.CORRECTLY_ROUNDED)


def of_values(module: Module) -> dict[int, Exactness]:
    """Classifies the results of the top-level ops of a module that has no calls, by id."""
    found: dict[int, Exactness] = {}
    for op in module.body.ops:
        own = of_op(module, op)
        for result in op.results:
            inherited = (
                _handed_on(module, op, value, result, found.get(value.id, Exactness.EXACT))
                for value in op.operands_and_captures
            )
            before = max(inherited, default=Exactness.EXACT)
            found[result.id] = max(own, before, Exactness.ROUNDED) if own and before else max(own, before)
    return found


def of_results(module: Module) -> list[Exactness]:
    """Classifies the results of a module that has no calls."""
    found = of_values(module)
    return [found.get(value.id, Exactness.EXACT) for value in module.body.returns]


def final_roundings(module: Module) -> set[int]:
    """Finds the ids of the ops whose one rounding goes into the module's results as it is, and nowhere else."""
    found = of_values(module)
    used_further: set[int] = set()
    for op in reversed(module.body.ops):
        if any(value.id in used_further or not found[value.id].is_one_rounding for value in op.results):
            used_further.update(value.id for value in op.operands_and_captures)
    return {
        op.id
        for op in module.body.ops
        if len(op.results) == 1 and found[op.result.id].is_one_rounding and op.result.id not in used_further
    }


def of_op(module: Module, op: Op) -> Exactness:
    """Classifies an op's results, given exact operands."""
    model = module.model(op)
    inside = (value for other in Block((), (op,), ()).walk() for value in (*other.operands, *other.results))
    if op.is_constant or all(is_integer(value.type.element) or value.type.element == "i1" for value in inside):
        return Exactness.EXACT
    rounding = model.rounding(op)
    if rounding is Rounding.NONE:
        inner = max((of_op(module, other) for region in op.regions for other in region.ops), default=Exactness.EXACT)
        return max(inner, Exactness.ROUNDED) if inner else inner
    if rounding is Rounding.APPROXIMATE or (rounding is Rounding.SUM and not is_plain_sum(module, op)):
        return Exactness.APPROXIMATED
    if rounding is Rounding.SUM or model.rounded_inside(op) or not is_float(op.result.type.element):
        return Exactness.ROUNDED
    return Exactness.CONVERTED if model.only_converts(op) else Exactness.CORRECTLY_ROUNDED


def is_plain_sum(module: Module, op: Op) -> bool:
    """Says whether a `Rounding.SUM` only multiplies and adds. Others may hold any function, as a softmax does."""
    inner = (other for region in op.regions for other in region.ops)
    return module.model(op).is_plain_sum and all(of_op(module, other) <= Exactness.ROUNDED for other in inner)


def _handed_on(module: Module, op: Op, operand: Value, result: Value, exactness: Exactness) -> Exactness:
    """A compiler may skip a rounding whose result it widens or compares again, and keep the excess precision."""
    model = module.model(op)
    only_picks = operand.type.element == result.type.element and not model.is_discontinuous(op) and not op.regions
    return Exactness.ROUNDED if exactness.is_one_rounding and not only_picks else exactness
