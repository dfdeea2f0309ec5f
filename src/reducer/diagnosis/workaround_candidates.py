"""The candidates for a workaround: changes that leave alone what a module computes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from reducer.diagnosis.blame import Blame
from reducer.ir import Case, Module, Op, Value, edits
from reducer.ir.language import Respelling
from reducer.ir.types import bit_width, is_float, is_integer
from reducer.ir.verifier import stays_valid
from reducer.reduction.passes import shapes
from reducer.reduction.passes.base import PassContext
from reducer.targets.pipeline import Pipeline


@dataclass(frozen=True)
class Change:
    """One change, which can be made to the reproducer and to the whole module alike."""

    #: What a person would be told to do.
    advice: str
    #: Gives None for a case that it does not fit.
    apply: Callable[[Case], Case | None]
    only_sets_flags: bool = False


def changes(case: Case, blame: Blame, pipeline: Pipeline) -> Iterator[Change]:
    """Yields the changes for a reproducer's bug, those that leave the module alone first."""
    for names in blame.cures:
        yield Change(f"disable {' and '.join(names)}", partial(pipeline.without_passes, names=names))
    for flag in case.flags:
        yield Change(f"leave out {flag}", partial(_without_flag, flag))
    for flag in pipeline.flags_around(case, blame.phase):
        yield Change(f"add {flag}", partial(_with_flag, flag), only_sets_flags=True)
    if any(value.type.dynamic for value in case.module.values()):
        yield Change("make the sizes static, which holds for inputs of these sizes only", _static)
    language = case.module.language
    present = list(_tensor_level(case.module))
    ops = [op for op in present if op.name not in (*language.bystanders, *language.build.cheap_ops)] or present
    respellings: dict[str, Respelling] = {
        **language.respellings(),
        "put optimisation barriers around it": partial(_between_barriers, case.module),
        "compute it in a wider type": partial(_widened, case.module),
    }
    ids = case.module.fresh_ids()
    for advice, respell in respellings.items():
        if changed := dict.fromkeys(op.name for op in ops if respell(op, ids)):
            where = " and ".join(f"each {name}" for name in changed)
            yield Change(f"for {where}, {advice}", partial(_respelled, frozenset(changed), respell))


def _with_flag(flag: str, case: Case) -> Case:
    name = flag.partition("=")[0]
    return replace(case, flags=(*(other for other in case.flags if other.partition("=")[0] != name), flag))


def _without_flag(flag: str, case: Case) -> Case:
    return replace(case, flags=tuple(other for other in case.flags if other != flag))


def _static(case: Case) -> Case | None:
    return next((found for edit in list(shapes.static(PassContext(case)))[:1] for found in edit.candidates()), None)


def _tensor_level(module: Module) -> Iterator[Op]:
    """Yields the ops that compute on tensors: not loops, and not those in the scalar regions of others."""
    pending = [op for function in module.functions for op in function.body.ops]
    for op in pending:
        if module.model(op).is_control_flow:
            pending += (inner for region in op.regions for inner in region.ops)
        elif not op.is_constant and op.results and all(value.type.is_tensor for value in op.results):
            yield op


def _respelled(names: frozenset[str], respell: Respelling, case: Case) -> Case | None:
    ids = case.module.fresh_ids()
    new = {op.id: ops for op in _tensor_level(case.module) if op.name in names and (ops := respell(op, ids))}
    module = edits.map_bodies(edits.rewrite_ops(case.module, lambda op: new.get(op.id, [op])), edits.without_dead_ops)
    return replace(case, module=module) if new and stays_valid(module, case.module) else None


def _wrapped(
    op: Op, wrap: Callable[[Value], Op | None], unwrap: Callable[[Value, Value], Op | None]
) -> list[Op] | None:
    """Gives the op with another before each operand that `wrap` takes, and one after each result that it takes."""
    before = {value: found for value in op.operands if value.type.is_tensor and (found := wrap(value))}
    inner = {value: found.result for value in op.results if (found := wrap(value))}
    after = [replace(found, results=(value,)) for value, raw in inner.items() if (found := unwrap(raw, value))]
    operands = tuple(before[value].result if value in before else value for value in op.operands)
    changed = replace(op, operands=operands, results=tuple(inner.get(value, value) for value in op.results))
    return [*before.values(), changed, *after] if before or after else None


def _between_barriers(module: Module, op: Op, ids: Iterator[int]) -> list[Op] | None:
    build = module.language.build
    return _wrapped(op, lambda value: build.barrier(value, ids), lambda raw, _: build.barrier(raw, ids))


def _widened(module: Module, op: Op, ids: Iterator[int]) -> list[Op] | None:
    build = module.language.build

    def widen(value: Value) -> Op | None:
        element = value.type.element
        is_narrow = (is_float(element) or is_integer(element)) and bit_width(element) < 32
        return build.convert(value, "f32" if is_float(element) else "i32", ids) if is_narrow else None

    return None if op.regions else _wrapped(op, widen, lambda raw, value: build.convert(raw, value.type.element, ids))
