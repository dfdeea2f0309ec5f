"""Each op's own error: the target's result against the reference's, both from the target's operands.

No error is inherited, so rounding does not drift through a deep model, and one pass ranks all its ops.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reducer.ir import Array, Block, Case, Data, Op, printed
from reducer.ir.data import as_element, wide
from reducer.ir.op_model import Rounding
from reducer.ir.types import epsilon, is_inexact
from reducer.oracle import exactness, pieces
from reducer.oracle.comparison import Comparison, Tolerance, allowance, usual_allowance
from reducer.oracle.isolation import Isolator

#: Ops that repeat, as a model's layers do, get a compile of their own if that spares the reference this many ops.
_WORTH_A_COMPILE = 64
_BATCH_OPS = 1000

#: Runs a case on the reference.
Run = Callable[[Case], tuple[Data, ...] | None]


@dataclass(frozen=True)
class OpError:
    """How far one op is from the reference."""

    op: Op
    #: Equal for ops that differ only in their operands' values.
    form: str
    #: How many ops this covers: more than one where the target has not shown the op's operands.
    ops: int
    #: The largest error, and that as a share of the largest value of the result.
    absolute: float = 0
    relative: float = 0
    #: The largest error as a multiple of an estimate of honest rounding. It ranks ops, and is no verdict.
    excess: float = 0
    #: How it is wrong by the plain tolerance, as `Comparison.symptoms` has it. Empty if it is within that.
    symptoms: frozenset[str] = frozenset()
    reads_nan: bool = False


@dataclass(frozen=True)
class OpErrors:
    """The errors of a case's ops, in program order."""

    #: It has the target's values.
    isolator: Isolator
    errors: Sequence[OpError]
    #: The ops that the reference could not run.
    unevaluated: Sequence[Op]

    def worst_first(self) -> list[OpError]:
        """Ranks the ops. One that reads a NaN may only pass on an earlier fault, and of equals the earliest leads."""
        return sorted(self.errors, key=lambda error: (error.reads_nan and error.excess > 0, -error.excess))

    def worst_of_each_form(self) -> list[OpError]:
        """Picks the worst op of each form, worst first."""
        found: dict[str, OpError] = {}
        for error in sorted(self.worst_first(), key=lambda error: not error.symptoms):
            found.setdefault(error.form, error)
        return list(found.values())


@dataclass(frozen=True)
class _Isolated:
    """One op as a case of its own."""

    op: Op
    case: Case
    form: str


def measure(
    isolator: Isolator,
    run: Run,
    tolerance: Tolerance | None,
    matmul_epsilon: float,
    on_progress: Callable[[int, int], None],
) -> OpErrors:
    """Evaluates each top-level op whose results the target has shown."""
    body = isolator.case.module.body
    shown = [op for op in body.ops if not op.is_constant and isolator.results(op)]
    isolated = [_isolated(isolator, op) for op in shown if isolator.can_isolate(op)]
    errors: dict[int, OpError] = {}
    for batch, results in _evaluated(isolator, isolated, run):
        remaining = iter(results)
        for item in batch:
            pairs = [(next(remaining), isolator.values[value.id]) for value in isolator.results(item.op)]
            errors[item.op.id] = _error(item, pairs, tolerance, matmul_epsilon)
        on_progress(len(errors), len(shown))
    unevaluated = [op for op in shown if op.id not in errors]
    return OpErrors(isolator, [errors[op.id] for op in shown if op.id in errors], unevaluated)


def _isolated(isolator: Isolator, op: Op) -> _Isolated:
    case = isolator.side_by_side([op], keeps_constants=False)
    return _Isolated(op, case, f"{printed(case.module).digest} {[data.shape for data in case.inputs]}")


def _evaluated(
    isolator: Isolator, isolated: Sequence[_Isolated], run: Run
) -> Iterator[tuple[Sequence[_Isolated], tuple[Data, ...]]]:
    """Yields batches of ops with the reference's results. A batch that it cannot run is halved."""
    pending = list(_batches(isolated))[::-1]
    while pending:
        rounds = pending.pop()
        compiled = isolator.side_by_side([item.op for item in rounds[0]], keeps_constants=False)
        failed = []
        for batch in rounds:
            results = run(replace(compiled, inputs=tuple(data for item in batch for data in item.case.inputs)))
            if results is None:
                failed.append(batch)
            else:
                yield batch, results
        if failed and (middle := len(rounds[0]) // 2):
            pending += [[batch[middle:] for batch in failed], [batch[:middle] for batch in failed]]


def _batches(isolated: Sequence[_Isolated]) -> Iterator[list[Sequence[_Isolated]]]:
    """Yields the work of one compile: batches that have the same forms in the same order."""
    by_form: dict[str, list[_Isolated]] = defaultdict(list)
    for item in isolated:
        by_form[item.form].append(item)
    by_count: dict[int, list[list[_Isolated]]] = defaultdict(list)
    for alike in by_form.values():
        by_count[len(alike)].append(alike)
    others: list[list[_Isolated]] = []
    repeated = []
    for count, forms in by_count.items():
        if (count - 1) * len(forms) >= _WORTH_A_COMPILE:
            repeated.append(forms)
        else:
            others += ([item] for alike in forms for item in alike)
    for forms in (*repeated, others):
        for part in pieces.split(forms, lambda alike: _bytes(alike[0].case), _BATCH_OPS):
            yield list(zip(*part))


def _bytes(case: Case) -> int:
    return sum(value.type.nbytes for value in (*case.module.body.arguments, *case.module.body.returns))


def _error(
    item: _Isolated, pairs: Sequence[tuple[Data, Data]], tolerance: Tolerance | None, matmul_epsilon: float
) -> OpError:
    error = OpError(item.op, item.form, sum(not op.is_constant for op in item.case.module.body.ops))
    for (expected, actual), exact in zip(pairs, exactness.of_results(item.case.module)):
        expected = as_element(expected, actual.element)
        if expected.shape == actual.shape and expected.array.tobytes() == actual.array.tobytes():
            continue
        comparison = Comparison(expected, actual, allowance(expected, exact, tolerance))
        estimate = 0 if tolerance else _honest_error(item.case, expected, matmul_epsilon)
        absolute, relative = comparison.largest_distance
        error = replace(
            error,
            absolute=max(error.absolute, absolute),
            relative=max(error.relative, relative),
            excess=max(error.excess, comparison.worst_ratio(comparison.allowed + estimate)),
            symptoms=error.symptoms | comparison.symptoms,
        )
    return replace(error, reads_nan=any(map(_has_nan, item.case.inputs))) if error.symptoms else error


def _honest_error(case: Case, expected: Data, matmul_epsilon: float) -> Array | float:
    """Estimates each element's error. Terms cancel only in a result that has both signs."""
    module = case.module
    inexact = [op for op in _tensor_ops(case) if module.model(op).rounding(op) is not Rounding.NONE]
    if not inexact or not is_inexact(expected.element) or not expected.array.size:
        return 0
    elements = {v.type.element for op in inexact for v in op.results if v.type.size and is_inexact(v.type.element)}
    precision = max(
        *(epsilon(element) for element in {expected.element, *elements}),
        *(module.model(op).operand_epsilon(op, matmul_epsilon) for op in inexact),
    )
    values = wide(expected.array)
    sizes = np.nan_to_num(np.abs(values), posinf=0)
    terms = sum(max(module.model(op).terms(op), 1) for op in inexact)
    estimate = precision * math.sqrt(terms) * np.maximum(sizes, sizes.mean() if (values.real < 0).any() else 0)
    return np.asarray(estimate + np.minimum(usual_allowance(expected), sizes))


def _tensor_ops(case: Case, block: Block | None = None) -> Iterator[Op]:
    for op in (block or case.module.body).ops:
        if case.module.model(op).is_control_flow:
            for region in op.regions:
                yield from _tensor_ops(case, region)
        elif not op.is_constant:
            yield op


def _has_nan(data: Data) -> bool:
    return is_inexact(data.element) and bool(np.isnan(data.array).any())
