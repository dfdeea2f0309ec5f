"""Weighs the results that the user says are right against the reference."""

from collections.abc import Sequence

from reducer.errors import BadInput
from reducer.ir import Case, Data
from reducer.oracle.references import Answer
from reducer.oracle.verdict import Failure, Passed
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Outcome, Ran
from reducer.session.session import Session
from reducer.targets.expected import ExpectedResults


def choose_reference(session: Session, case: Case, outcome: Outcome) -> None:
    """Keeps the reference if the expected results bear it out, and else puts those results in its place.

    Raises `BadInput` if the target and the reference agree with each other, and not with them.
    """
    if session.expected is None or not isinstance(outcome, Ran):
        return
    oracle, attempt, name = session.oracle, Attempt(session.timeout), session.target.name
    answer = oracle.references.answer(oracle.references.as_computed(case), attempt)
    if isinstance(answer, Answer):
        expected = Ran(_completed(session.expected, answer.results))
        if not isinstance(oracle.verdict_on(case, expected, attempt, 0, answer), Failure):
            session.notices.add(f"the expected results bear out {answer.by.name}, which then judges smaller cases")
            return
        if isinstance(oracle.verdict_on(case, outcome, attempt, 0, answer), Passed):
            raise BadInput(
                f"the expected results look wrong: {name} and {answer.by.name} agree with each other, and not with them"
            )
        why = f"{answer.by.name} does not give the expected results"
    else:
        why = "no reference can run the module"
    results = _completed(session.expected, outcome.results)
    oracle.references.chosen = ExpectedResults(oracle.references.as_computed(case), results, session.workspace)
    session.notices.add(f"{why}, so only results and dead code can be dropped")


def _completed(expected: Sequence[Data | None], others: Sequence[Data]) -> tuple[Data, ...]:
    """Fills in the ignored results with those that they will be compared with."""
    return tuple(other if given is None else given for given, other in zip(expected, others))
