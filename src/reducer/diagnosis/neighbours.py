"""The nearest neighbours of a reduced case: each differs from it in one thing that has a name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from reducer.ir import Case, Data, Op, edits
from reducer.ir.axes import without
from reducer.ir.graph import OMITTED
from reducer.ir.shape_relations import Dim, dims
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes import cut, shapes
from reducer.reduction.passes.base import PassContext
from reducer.reduction.passes.windows import with_data_variants
from reducer.shapes.constraints import ShapeConstraints
from reducer.shapes.resize import resized
from reducer.shapes.retyping import with_elements_mapped
from reducer.shapes.solver import Solver

_SIBLINGS = 2
#: Of a larger case, the neighbours would be too many to try or to read.
_EXPLAINED_OPS = 10


@dataclass(frozen=True)
class Neighbour:
    """A case that differs from the result in one named thing. `need` is what its passing would show."""

    group: Literal["change", "sibling"]
    change: str
    need: str
    case: Case | None
    #: Whether it lacks something that a reader may suspect, rather than a size, an op or idle metadata.
    is_feature: bool = True
    #: For an attribute: the id of its op, and its name.
    attribute: tuple[int, str] | None = None


def of(context: PassContext) -> Iterator[Neighbour]:
    """Yields the neighbours of the context's case."""
    # A change to what counts a loop's trips may make it endless.
    loop_control = loop_control_values(context.module)
    ops = [
        op for op in context.module.walk() if not op.is_constant and not any(v.id in loop_control for v in op.results)
    ]
    if len(ops) <= _EXPLAINED_OPS:
        yield from _attributes(context.case, ops)
        yield from _sizes(context)
        yield from _ops(context)
        yield from _siblings(context.case, ops)
    yield from _circumstances(context)


def _name_among(case: Case, ops: list[Op], op: Op) -> str:
    """Names an op, with its number if there are several of that name."""
    short_name = case.module.language.short_name
    namesakes = [other.id for other in ops if short_name(other) == short_name(op)]
    return short_name(op) if len(namesakes) == 1 else f"{short_name(op)} no. {namesakes.index(op.id) + 1}"


def _attributes(case: Case, ops: list[Op]) -> Iterator[Neighbour]:
    for op in ops:
        model, seen = case.module.model(op), set()
        for simpler in model.simpler(op):
            changed = [name for name in op.attrs if simpler.get(name) != op[name]]
            kept = (*simpler.operands, *[OMITTED] * len(op.operands))
            lost = [i for i, value in enumerate(op.operands) if value.id >= 0 and kept[i] != value]
            if changed:
                name = model.leading_attribute(changed)
                label = name.lstrip("$")
                need = f"{label} = {model.spelled_attribute(op, name)}"
                is_kept = name in simpler.attrs
                change = f"with the default {label}"
                if is_kept:
                    change = f"with {label} = {model.spelled_attribute(simpler, name)}"
            elif lost and len(simpler.operands_and_captures) == len(op.operands_and_captures) - 1:
                need = f"the {model.operand_name(op, lost[0])}"
                change = f"without {need}"
            else:
                continue
            if need not in seen:
                seen.add(need)
                on_op = f" on {_name_among(case, ops, op)}" if len(ops) > 1 else ""
                is_feature = not changed or name not in model.defaults(op) or not model.is_idle(op, name)
                attribute = (op.id, name) if changed else None
                yield Neighbour("change", change, need + on_op, _refitted(case, op, simpler), is_feature, attribute)


def one_step_nearer(case: Case, id: int, name: str) -> Iterator[Neighbour]:
    """Takes one from each entry of an attribute that is over 1. Its plainest value may fail for a reason of its own."""
    op = next(op for op in case.module.walk() if op.id == id)
    model, entries = case.module.model(op), op[name] if isinstance(op[name], tuple) else ()
    is_amount = model.toward.get(name, model.optional.get(name)) in (0, 1)
    if not is_amount or not all(type(entry) is int for entry in entries) or max(entries, default=0) <= 2:
        return
    nearer = op.with_attrs(**{name: tuple(max(entry - 1, min(entry, 1)) for entry in entries)})
    need, change = (f"{name} = {model.spelled_attribute(side, name)}" for side in (op, nearer))
    for refitted in dict.fromkeys(_refitted(case, op, nearer, backward) for backward in (False, True)):
        yield Neighbour("change", f"with {change}", need, refitted, attribute=(id, name))


def _refitted(case: Case, op: Op, changed: Op, backward: bool = False) -> Case | None:
    constraints = ShapeConstraints(edits.replace_op(case.module, op, changed), edited=op.id)
    new = None if (solution := Solver(constraints, backward).repair()) is None else resized(case, constraints, solution)
    return new and new.edited(new.module)


def _sizes(context: PassContext) -> Iterator[Neighbour]:
    case, constraints = context.case, ShapeConstraints(context.module)
    names: dict[Dim, str] = {}
    for op in case.module.walk():
        for value, labels in case.module.model(op).axis_names(op).items():
            for dim, label in zip(dims(value), labels):
                names.setdefault(constraints.size_class[dim], label)
    for index, value in enumerate(case.module.body.arguments):
        for dim in dims(value):
            names.setdefault(constraints.size_class[dim], f"along axis {dim.axis} of arg{index}")
    seen = []
    for root in (root for root in names if root in constraints.free()):
        size = constraints.sizes[root]
        smaller = size - 1 if size <= 16 else size // 2
        if (solution := Solver(constraints).solve({root: smaller})) is not None and solution not in seen:
            seen.append(solution)
            # Cut around the wrong element: to lose the value that sets the bug off would say nothing of the size.
            shrunk = next(with_data_variants(context, constraints, solution))
            yield Neighbour("change", f"with {smaller}", f"{size} {names[root]}", shrunk, is_feature=False)


def _ops(context: PassContext) -> Iterator[Neighbour]:
    ops = [op for op in context.module.body.ops if not op.is_constant]
    for op in ops if len(ops) > 1 else ():
        name = _name_among(context.case, ops, op)
        others = cut.extract_subgraph(context, {other.id for other in ops} - {op.id})
        yield Neighbour("change", "without it", f"the {name}", others, is_feature=False)


def _siblings(case: Case, ops: list[Op]) -> Iterator[Neighbour]:
    for op in ops if len(ops) <= 4 else ():
        family = next((family for family in case.module.language.families if op.name in family), [])
        for name in [name for name in family if name != op.name][:_SIBLINGS]:
            sibling = replace(op, name=name)
            module = edits.replace_op(case.module, op, sibling)
            change = f"with {case.module.language.short_name(sibling)} in place of {_name_among(case, ops, op)}"
            yield Neighbour(
                "sibling", change, "", _with_identity(replace(case, module=module), sibling), is_feature=False
            )


def _with_identity(case: Case, combiner: Op) -> Case:
    """Gives a reduction the start value that fits its new combiner."""
    identity = case.module.model(combiner).identity
    for op in case.module.body.ops:
        if identity is not None and any(inner.id == combiner.id for region in op.regions for inner in region.ops):
            starts = (value for value in case.module.model(op).static_operands(op) if value.id in case.known)
            return case.with_data(
                {value.id: Data.filled(value.shape, value.type.element, identity) for value in starts}
            )
    return case


def _circumstances(context: PassContext) -> Iterator[Neighbour]:
    case = context.case
    elements = {value.type.element for value in case.module.body.arguments if value.type.is_tensor}
    fixed = {value.type.element for op in case.module.walk() for value in case.module.model(op).fixed_elements(op)}
    for element in sorted(elements - fixed):
        other = {"f32": "f16", "i32": None, "i1": None, "i64": None}.get(element, "f32" if "f" in element else "i32")
        if other:
            yield Neighbour("change", f"with {other}", element, with_elements_mapped(case, {element: other}))
    for edit in shapes.static(context):
        yield Neighbour("change", "with static sizes", "a dynamic size", next(iter(edit.candidates()), None))
        break
    if case.module.partitions > 1:
        single = case.edited(case.module.language.unpartitioned(case.module))
        yield Neighbour("change", "with one partition", f"{case.module.partitions} partitions", single)
    for position, flag in enumerate(case.flags):
        yield Neighbour("change", "without it", flag, replace(case, flags=without(case.flags, [position])))
