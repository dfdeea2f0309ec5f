"""Evaluates what IREE's input conversion has made of a module, at a tenth of the cost of compiling it."""

from collections.abc import Sequence
from contextlib import suppress

from reducer.errors import BadInput
from reducer.ir import edits
from reducer.ir.case import Case
from reducer.ir.data import Data, as_element
from reducer.ir.graph import Module
from reducer.ir.mlir import InvalidModule
from reducer.ir.types import Type
from reducer.languages.base import Language
from reducer.languages.linalg.language import Linalg
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Ran
from reducer.targets.inspector import with_inputs_of

PHASE = "input"
LINALG = Linalg()
UNKNOWN = Inconclusive("the lowered module cannot be evaluated")
#: As after a read out of range. The lowering may well be at fault, but only a run can say what comes of that.
UNDEFINED = Inconclusive("the lowered module has undefined results")


def read(text: str, entry: str | None, language: Language = LINALG) -> Module | None:
    """Reads a module that the compiler has printed. Gives None if the language cannot read it."""
    with suppress(InvalidModule, BadInput):
        return edits.map_bodies(language.normalised(language.read(text, entry)), edits.without_dead_ops)
    return None


def evaluated(lowered: Module, case: Case, types: Sequence[Type], attempt: Attempt) -> Ran | Inconclusive:
    """Gives the results on the case's inputs, in these types."""
    # The evaluator takes a quarter of a second to import.
    from reducer.languages.linalg.evaluator.machine import OutOfTime
    from reducer.languages.linalg.evaluator.program import evaluate
    from reducer.languages.linalg.evaluator.values import CannotEvaluate

    if (runnable := with_inputs_of(case, lowered)) is None:
        return UNKNOWN
    try:
        results = evaluate(runnable, attempt)
    except (CannotEvaluate, OutOfTime, MemoryError):
        return UNKNOWN
    if any(result.causes.any() for result in results):
        return UNDEFINED
    return Ran(tuple(as_element(Data(result.array), type.element) for result, type in zip(results, types)))
