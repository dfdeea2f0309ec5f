"""The nearest neighbours of a reduced case: each differs from it in one thing that has a name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from reducer.dialects import rule_for, sharding
from reducer.dialects.relations import Dim, dims, numbers
from reducer.dialects.resize import resized
from reducer.dialects.retyping import with_elements_mapped
from reducer.dialects.rule import without
from reducer.dialects.solver import Solver
from reducer.dialects.steering import steering_values
from reducer.dialects.ties import Ties
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import OMITTED, Module, Op
from reducer.passes import cut, shapes
from reducer.passes.base import Situation

#: Ops that take the same operands, and so can stand in for each other.
_FAMILIES = [
    [f"{dialect}.{name}" for name in names.split()]
    for dialect, names in (
        ("stablehlo", "add maximum multiply minimum subtract divide power"),
        ("stablehlo", "exponential tanh sine cosine log sqrt rsqrt logistic"),
        ("stablehlo", "floor ceil round_nearest_even round_nearest_afz"),
        ("stablehlo", "and or xor"),
        ("stablehlo", "shift_left shift_right_logical shift_right_arithmetic"),
        ("onnx", "Add Mul Sub Div"),
        ("onnx", "Relu Tanh Sigmoid Exp Erf"),
        ("onnx", "MaxPool AveragePool"),
        ("onnx", "ArgMax ArgMin"),
        ("onnx", "Softmax LogSoftmax"),
        ("onnx", "ReduceMax ReduceMin ReduceMean ReduceProd ReduceSum"),
    )
]
_SIBLINGS = 2
#: Of a larger case, the neighbours would be too many to try or to read.
_EXPLAINED_OPS = 10


@dataclass(frozen=True)
class Neighbour:
    group: Literal["change", "sibling"]
    change: str
    need: str
    case: Case | None


def of(s: Situation) -> Iterator[Neighbour]:
    # A change to what counts a loop's trips may make it endless.
    steering = steering_values(s.module)
    ops = [op for op in s.module.walk() if not op.is_constant and not any(v.id in steering for v in op.results)]
    if len(ops) <= _EXPLAINED_OPS:
        yield from _attributes(s.case, ops)
        yield from _sizes(s.case)
        yield from _ops(s)
        yield from _siblings(s.case, ops)
    yield from _circumstances(s)


def short(op: Op) -> str:
    return op.name.rpartition(".")[2]


def _attributes(case: Case, ops: list[Op]) -> Iterator[Neighbour]:
    for op in ops:
        rule, seen = rule_for(op), set()
        for simpler in rule.simpler(op):
            changed = [name for name in op.attrs if simpler.get(name) != op[name]]
            lost = [
                i
                for i, value in enumerate(op.operands)
                if value.id >= 0 and (simpler.operands[i:] or [OMITTED])[0] != value
            ]
            if changed:
                name = min(changed, key=lambda name: "batching" not in name)
                need = f"{name} = {_spelled(op, name)}"
                change = (
                    f"with {name} = {_spelled(simpler, name)}" if name in simpler.attrs else f"with the default {name}"
                )
            elif lost and len(simpler.uses) == len(op.uses) - 1:
                need = f"the {rule.operand_name(op, lost[0])}"
                change = f"without {need}"
            else:
                continue
            if need not in seen:
                seen.add(need)
                ties = Ties(edits.replace_op(case.module, op, simpler), edited=op.id)
                solution = Solver(ties).mend()
                new = None if solution is None else resized(case, ties, solution)
                yield Neighbour(
                    "change", change, f"{need}{f' on {short(op)}' * (len(ops) > 1)}", new and new.edited(new.module)
                )


def _spelled(op: Op, name: str) -> str:
    entries = [getattr(entry, "text", entry) for entry in numbers(op, name)]
    is_list = isinstance(op[name], tuple) or len(entries) != 1
    return (
        str(entries if is_list else entries[0])
        .replace("(", "[")
        .replace(")", "]")
        .replace("True", "true")
        .replace("False", "false")
    )


def _sizes(case: Case) -> Iterator[Neighbour]:
    ties = Ties(case.module)
    names: dict[Dim, str] = {}
    for op in case.module.walk():
        for value, labels in rule_for(op).axis_names(op).items():
            for dim, label in zip(dims(value), labels):
                names.setdefault(ties.size_class[dim], label)
    for index, value in enumerate(case.module.body.arguments):
        for dim in dims(value):
            names.setdefault(ties.size_class[dim], f"along axis {dim.axis} of arg{index}")
    seen = []
    for root in (root for root in names if root in ties.free()):
        size = ties.sizes[root]
        smaller = size - 1 if size <= 16 else size // 2
        if (solution := Solver(ties).solve({root: smaller})) is not None and solution not in seen:
            seen.append(solution)
            # Of a larger size only the one neighbour is known: failure is not monotone.
            need = f"{'at least ' * (size == 2)}{size} {names[root]}"
            yield Neighbour("change", f"with {smaller}", need, resized(case, ties, solution))


def _ops(s: Situation) -> Iterator[Neighbour]:
    ops = [op for op in s.module.body.ops if not op.is_constant]
    for op in ops if len(ops) > 1 else ():
        yield Neighbour(
            "change", "without it", f"the {short(op)}", cut.keeping(s, {other.id for other in ops} - {op.id})
        )


def _siblings(case: Case, ops: list[Op]) -> Iterator[Neighbour]:
    for op in ops if len(ops) <= 4 else ():
        family = next((family for family in _FAMILIES if op.name in family), [])
        for name in [name for name in family if name != op.name][:_SIBLINGS]:
            sibling = replace(op, name=name)
            module = edits.replace_op(case.module, op, sibling)
            yield Neighbour(
                "sibling",
                f"{short(sibling)} for {short(op)}",
                "",
                _with_identity(replace(case, module=module), sibling),
            )


def _with_identity(case: Case, combiner: Op) -> Case:
    """A reduction by another op starts from another value."""
    for op in case.module.body.ops:
        if combiner.name == "stablehlo.multiply" and any(
            inner.id == combiner.id for r in op.regions for inner in r.ops
        ):
            starts = (value for value in rule_for(op).static_operands(op) if value.id in case.known)
            return case.with_data({value.id: Data.filled(value.shape, value.type.element, 1) for value in starts})
    return case


def _circumstances(s: Situation) -> Iterator[Neighbour]:
    case = s.case
    elements = {value.type.element for value in case.module.body.arguments if value.type.is_tensor}
    for element in sorted(elements):
        other = {"f32": "f16", "i32": None, "i1": None, "i64": None}.get(element, "f32" if "f" in element else "i32")
        if other:
            yield Neighbour(
                "change",
                f"with {other}",
                element,
                with_elements_mapped(case, {element: other}),
            )
    for edit in shapes.static(s):
        yield Neighbour("change", "with static sizes", "a dynamic size", next(iter(edit.candidates()), None))
        break
    if case.module.partitions > 1:
        single = case.edited(sharding.unpartitioned(case.module))
        yield Neighbour("change", "with one partition", f"{case.module.partitions} partitions", single)
    for position, flag in enumerate(case.flags):
        yield Neighbour("change", "without it", flag, replace(case, flags=without(case.flags, [position])))


def removed(original: Module, case: Case) -> Iterator[str]:
    """What ops of the surviving kinds had in the original, and have no more."""
    for name in dict.fromkeys(op.name for op in case.module.walk() if not op.is_constant):
        before, after = ([op for op in ops if op.name == name] for ops in (original.walk(), case.module.walk()))
        had, has = ({feature for op in ops for feature in features(op)} for ops in (before, after))
        yield from (f"{feature} on {short(after[0])}" for feature in sorted(had - has))


def features(op: Op) -> Iterator[str]:
    """What the op has beyond its plainest form."""
    rule = rule_for(op)
    yield from (name for name in rule.defaults(op) if name in op.attrs and not rule.is_idle(op, name))
    yield from (name for name, plain in rule.toward.items() if any(entry != plain for entry in numbers(op, name)))
    yield from (name for name in op.attrs if "batching" in name and op[name])
    yield from (name for name in ("feature_group_count", "batch_group_count") if op.get(name, 1) != 1)
    if op.name.startswith("onnx."):
        yield from (f"the {rule.operand_name(op, i)}" for i, value in enumerate(op.operands) if value.id >= 0)
