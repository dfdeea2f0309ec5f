"""Moves element types toward f32 and i32."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from reducer.ir import Case, Module, Value, edits
from reducer.ir.shape_relations import Dim
from reducer.ir.types import DTYPES, is_complex, is_float
from reducer.ir.verifier import stays_valid
from reducer.reduction.order import type_cost
from reducer.reduction.passes.base import Edit, PassContext, edit
from reducer.shapes.constraints import Classes
from reducer.shapes.retyping import with_elements


def element_types(context: PassContext) -> Iterator[Edit]:
    """Change element types to f32 and i32, all at once and then each connected group."""
    module = context.module
    fixed = {value for op in module.walk() for value in module.model(op).fixed_elements(op)}
    groups = [group for group in _connected(module) if type_cost(group[0].type.element) and fixed.isdisjoint(group)]
    everything = [value for group in groups for value in group]
    for values in [everything, *groups] if len(groups) > 1 else groups:
        for keep_complex in (False, True) if any(is_complex(value.type.element) for value in values) else (False,):
            elements = {value.id: _plainest(value.type.element, keep_complex) for value in values}
            yield edit((frozenset(elements), keep_complex), _if_valid, context.case, elements)


def _plainest(element: str, keep_complex: bool) -> str:
    if is_complex(element):
        return "complex<f32>" if keep_complex else "f32"
    return "f32" if is_float(element) else "i32"


def _connected(module: Module) -> list[list[Value]]:
    """Gives values of one element type that meet in an op."""
    classes = Classes()
    for op in module.walk():
        callee = edits.callee(module, op)
        blocks = [callee.body] if callee else op.regions
        by_element = defaultdict(list)
        for value in (*op.operands, *op.results, *(v for block in blocks for v in block.arguments + block.returns)):
            by_element[value.type.element].append(Dim(value.id, 0, 0))
        for group in by_element.values():
            classes.join(group)
    groups = defaultdict(list)
    for value in module.values():
        if value.type.element in DTYPES:
            groups[classes[Dim(value.id, 0, 0)]].append(value)
    return list(groups.values())


def _if_valid(case: Case, elements: Mapping[int, str]) -> Case | None:
    """Keeps a case if it verifies. Which op takes which type is the verifier's to say."""
    changed = with_elements(case, elements)
    return changed if stays_valid(changed.module, case.module) else None
