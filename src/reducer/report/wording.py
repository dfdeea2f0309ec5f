"""Sentences about a failure, shared by the terminal and the issue text."""

import re
from collections import Counter

import numpy as np

from reducer.ir.data import wide
from reducer.ir.graph import Module
from reducer.ir.types import Array
from reducer.oracle.flakiness import Rate
from reducer.oracle.signature import headline
from reducer.oracle.verdict import Failure, Opinion

#: Ops that seldom deserve the blame when there is another.
_BYSTANDERS = re.compile(
    r"constant|reshape|broadcast|convert|negate|\.Neg|transpose|\.slice|compare|\.add|\.multiply", re.I
)
_SYMPTOMS = {
    "compile-error": "fails to compile",
    "compile-crash": "crashes the compiler",
    "run-error": "fails at run time",
    "run-crash": "crashes at run time",
    "test": "fails the test",
}


def account(failure: Failure, target: str, rate: Rate) -> str:
    """The failure in one line."""
    what = "the test accepts it" if failure.kind == "test" else f"{failure.kind} on {target}: {_detail(failure)}"
    return what + f" (in {rate})" * rate.is_flaky


def _detail(failure: Failure) -> str:
    if failure.kind.endswith("error"):
        return headline(failure.diagnostics)[:240]
    if failure.kind != "mismatch":
        return str(failure.signature)
    position, index = next(iter(failure.wrong.items()))
    comparison = failure.comparisons[position]
    agreeing = f" and {failure.second_reference} give" if failure.opinion is Opinion.AGREES else " gives"
    if comparison.has_wrong_shape:
        actual, expected = list(comparison.actual.shape), list(comparison.expected.shape)
        return f"result {position} has the shape {actual}, where {failure.reference}{agreeing} {expected}"
    wrong, total = sum(int(c.wrong.sum()) for c in failure.comparisons), sum(c.wrong.size for c in failure.comparisons)
    got, wanted = number(comparison.actual.array[index]), number(comparison.expected.array[index])
    place = f"result {position}{list(index) if index else ''}"
    return f"{place} is {got}, where {failure.reference}{agreeing} {wanted} ({wrong:,} of {total:,} elements wrong)"


def number(value: Array) -> str:
    plain = wide(np.asarray(value)).item()
    return str(plain) if isinstance(plain, int) else f"{plain:.7g}"


def title(module: Module, failure: Failure, target: str) -> str:
    names = Counter(op.name for op in module.body.ops if not op.is_constant)
    culprits = [name for name in names if not _BYSTANDERS.search(name)] or list(names) or ["a constant"]
    subject = " + ".join(culprits[:3]) + " and others" * (len(culprits) > 3)
    if failure.kind == "mismatch":
        symptoms = failure.signature.symptoms
        symptom = (
            "gives the wrong shape"
            if "shape" in symptoms
            else "gives wrong values"
            if "value" in symptoms
            else "gives NaN or inf wrongly"
        )
    else:
        symptom = (
            _SYMPTOMS.get(failure.kind) or f"hangs the {'compiler' if failure.signature.phase == 'compile' else 'run'}"
        )
    cause = f": {failure.signature}" if failure.signature.message or failure.signature.signal else ""
    return f"[{target}] {subject} {symptom}{cause}"[:200]
