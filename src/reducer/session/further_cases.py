"""Generated inputs beyond the first draws: other sizes for each `?`, and values that take the other branches."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reducer.ir import Case, Data, Op, Shape, edits
from reducer.ir.shape_relations import Dim, dims
from reducer.ir.verifier import stays_valid
from reducer.loading import draws
from reducer.oracle.references import Answer
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.order import size
from reducer.runtime.attempt import Attempt
from reducer.session.initial_cases import case_with, initial_cases
from reducer.session.session import Session
from reducer.shapes.constraints import ShapeConstraints

#: No two share a factor, and none is a multiple of a vector's width.
_ODD_SIZES = (3, 5, 7, 11, 13, 17, 19, 23)
#: Past the usual tiles and workgroups, and odd. A module of more than `_FEW_OPS` gets the second, to stay quick.
_LONG_SIZES, _FEW_OPS = (1031, 131), 64
_MOST_LONG_AXES, _MOST_ELEMENTS = 6, 1 << 22
#: For the reference's runs that look for a way into each branch.
_BRANCH_SECONDS = 20


class FurtherCases:
    """Yields cases by the names of their draws, and notes what none of them reaches."""

    def __init__(self, session: Session, drawn: Sequence[Case]) -> None:
        self.session, self.drawn = session, list(drawn)
        self.not_reached: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, Case]]:
        if self.session.inputs is None and self.session.arguments and self.drawn:
            for name, case in itertools.chain(self._of_other_sizes(), self._for_other_branches()):
                self.drawn.append(case)
                yield name, case

    def _results(self, case: Case, timeout: float) -> tuple[Data, ...] | None:
        answer = self.session.oracle.references.answer(case, Attempt(timeout))
        return answer.results if isinstance(answer, Answer) else None

    def _of_other_sizes(self) -> Iterator[tuple[str, Case]]:
        session = self.session
        if not any(value.type.dynamic for value in session.arguments):
            return
        flat = self.drawn[0].inlined
        flat = flat.with_run_time_sizes(session.oracle.recorder.values(flat, Attempt(session.timeout)))
        classes, arguments = ShapeConstraints(flat.module).size_class, flat.module.body.arguments
        axes = [dims(v)[axis] for v in arguments[: len(session.arguments)] for axis in sorted(v.type.dynamic)]

        def first_that_runs(sizes: Sequence[dict[Dim, int]]) -> Case | None:
            for chosen in sizes:
                shapes = [tuple(chosen.get(dim, dim.size) for dim in dims(value)) for value in arguments]
                if case := self._sized(shapes[: len(session.arguments)]):
                    return case
            return None

        # A model may tie its sizes in ways that no op says, so ever more of them are taken to be equal.
        groupings = [
            _groups(axes, [classes[dim] for dim in axes]),
            _groups(axes, [dim.axis for dim in axes]),
            _groups(axes, [dim.size for dim in axes]),
            [axes],
        ]
        odd = [{dim: n for group, n in zip(g, itertools.cycle(_ODD_SIZES)) for dim in group} for g in groupings]
        if case := first_that_runs(odd):
            yield "odd-sized", case
        else:
            self.not_reached.append("odd sizes for `?`, which the reference refuses")
        long = _LONG_SIZES[size(flat).ops > _FEW_OPS]
        lengthened: list[Dim] = []
        for dim in axes[:_MOST_LONG_AXES]:
            if dim not in lengthened:
                groups = [group for grouping in groupings for group in grouping if dim in group]
                # A multiple suits a model that splits or strides the axis.
                lengths = (long, dim.size * (long // dim.size + 1))
                if case := first_that_runs([dict.fromkeys(group, n) for n in lengths for group in groups]):
                    given = zip(arguments, case.inputs)
                    lengthened += (d for value, data in given for d, n in zip(dims(value), data.shape) if n != d.size)
                    yield "long", case
        if not lengthened:
            self.not_reached.append("long sizes for `?`, which the reference refuses")

    def _sized(self, shapes: Sequence[Shape]) -> Case | None:
        """Draws inputs of these shapes, if they are not too large and the reference takes them."""
        if draws.elements_in(shapes) > _MOST_ELEMENTS:
            return None
        _, case = next(initial_cases(self.session, shapes))
        return case if self._results(case, self.session.timeout) is not None else None

    def _for_other_branches(self) -> Iterator[tuple[str, Case]]:
        """Finds the arms that the draws have missed, by whether the reference notices a change to them."""
        session, flat = self.session, self.drawn[0].inlined
        branches = [op for op in flat.module.walk() if flat.module.model(op).is_branch and len(op.regions) > 1]
        mutants = {
            _arm_name(branches, op, arm): mutant
            for op in branches
            for arm in range(len(op.regions))
            if (mutant := _with_arm_negated(flat, op, arm))
        }
        deadline = time.monotonic() + _BRANCH_SECONDS
        shapes = [data.shape for data in self.drawn[0].inputs[: len(session.arguments)]]
        others = (
            (name, case_with(session, data))
            for name, data in draws.extreme_draws(session.source.module, session.arguments, shapes)
        )
        for name, case in itertools.chain([("", case) for case in self.drawn], others):
            if not mutants or time.monotonic() > deadline:
                break
            if (results := self._results(case, _BRANCH_SECONDS)) is None:
                continue
            reached = [
                arm
                for arm, mutant in mutants.items()
                if self._results(replace(mutant, inputs=case.inputs), _BRANCH_SECONDS) not in (None, results)
            ]
            mutants = {arm: mutant for arm, mutant in mutants.items() if arm not in reached}
            if reached and name:
                yield name, case
        self.not_reached += mutants


def _groups(axes: Sequence[Dim], keys: Sequence[object]) -> list[list[Dim]]:
    return [[dim for dim, other in zip(axes, keys) if other == key] for key in dict.fromkeys(keys)]


def _arm_name(branches: Sequence[Op], op: Op, arm: int) -> str:
    alike = [other.id for other in branches if other.name == op.name]
    return f"region {arm} of {op.name}" + (f" number {alike.index(op.id) + 1}" if len(alike) > 1 else "")


def _with_arm_negated(case: Case, op: Op, arm: int) -> Case | None:
    """Negates what one arm of a branch gives, but for what decides the end of a loop."""
    module, region, ids = case.module, op.regions[arm], case.module.fresh_ids()
    build, loop_control = module.language.build, loop_control_values(module)
    negations = {
        value: build.cheap_op(value, ids)
        for value, result in zip(region.returns, op.results)
        if value.type.is_tensor and build.has_cheap_op(value) and result.id not in loop_control
    }
    if not negations:
        return None
    returns = tuple(negations[value].result if value in negations else value for value in region.returns)
    changed = replace(region, ops=(*region.ops, *negations.values()), returns=returns)
    mutant = edits.replace_op(module, op, replace(op, regions=(*op.regions[:arm], changed, *op.regions[arm + 1 :])))
    return replace(case, module=mutant) if stays_valid(mutant, module) else None
