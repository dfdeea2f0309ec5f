"""Evaluates whole cases."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reducer.ir.case import Case
from reducer.ir.graph import Op
from reducer.languages.linalg import dispatches
from reducer.languages.linalg.evaluator import arithmetic, control_flow, linalg_ext, structured, tensors  # noqa: F401
from reducer.languages.linalg.evaluator.machine import Machine, OutOfTime
from reducer.languages.linalg.evaluator.values import CannotEvaluate, Cause, Tensor
from reducer.languages.op_model import UndefinedBehaviour
from reducer.runtime.attempt import Attempt


class Evaluation(NamedTuple):
    """The results of a case, and what has happened on the way that allows a crash, by the id of a top-level op."""

    results: list[Tensor]
    faults: dict[Cause, int]


def evaluate(case: Case, attempt: Attempt) -> Evaluation:
    """Evaluates a case. Raises `CannotEvaluate` or `OutOfTime`."""
    module = dispatches.inlined(case.module)
    machine = Machine(module, attempt)
    try:
        with np.errstate(all="ignore"):
            return Evaluation(machine.run(module.body, [Tensor(data.array) for data in case.inputs]), machine.faults)
    except (ValueError, IndexError, RecursionError) as error:
        # NumPy has found sizes that do not fit, which the verifier cannot see where they are dynamic.
        raise CannotEvaluate(str(error)) from error


def undefined_behaviour(case: Case, attempt: Attempt) -> Iterator[tuple[Op, UndefinedBehaviour]]:
    """Yields what allows a crash, and the undefined elements of each result, for a case without dispatches."""
    try:
        results, faults = evaluate(case, attempt)
    except (CannotEvaluate, OutOfTime):
        return
    ops = {op.id: op for op in case.module.body.ops}
    for cause, id in faults.items():
        if id in ops:
            yield ops[id], UndefinedBehaviour(cause.words, (), may_crash=True, is_traced=True)
    for value, result in zip(case.module.body.returns, results):
        for code in np.unique(result.causes) if result.poison is not None else ():
            if code:
                op = case.module.producers[value.id]
                yield (
                    op,
                    UndefinedBehaviour(
                        Cause(code).words, (op.results.index(value),), result.causes == code, is_traced=True
                    ),
                )
