"""Keeps a reduction on one bug, and keeps the few ops that show it in the form in which the user had them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from reducer.analysis.blame import UNKNOWN, Blamer
from reducer.ir.case import Case
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.reduction.driver import Search
from reducer.reduction.interestingness import Finding
from reducer.reduction.passes import AS_FOUND_PASSES
from reducer.reduction.race import OutOfTime
from reducer.strictness import survivable
from reducer.workflows.anonymising import Anonymiser, without_unread_inputs
from reducer.workflows.history import History

#: For shrinking the form as found: this share of the time so far, and at least these seconds.
_SHARE, _LEAST_SECONDS = 0.15, 5


def hold_the_bug(history: History, blamer: Blamer, search_again: Callable[[], None]) -> None:
    """Steps back and searches again, if the result has another cause than the first small cut had.

    A compile failure is held by its message. Wrong values all look alike. With `--no-explain`, causes are told apart
    only by the flags that they need.
    """
    first, test = history.first_cut, history.test
    if test.signature.phase == "compile" or test.signature.kind.is_runaway or first is history.best:
        return
    explains, dropped = history.session.options.explain, set(first.case.flags) - set(history.best.case.flags)
    if not explains and not (dropped and blamer.needs(first.case, *dropped)):
        return
    locate = blamer.locate if explains else blamer.by_flags
    start, held, now = time.monotonic(), UNKNOWN, UNKNOWN
    with survivable("the search for the guilty pass"), ThreadPoolExecutor(history.session.jobs) as executor:
        held, now = executor.map(locate, (first, history.best))
    history.seconds_holding = time.monotonic() - start
    if not held.rules_out(now):
        return
    same, other = history.findings.index(first), len(history.findings) - 1
    while other - same > 1:
        middle = (same + other) // 2
        same, other = (same, middle) if held.rules_out(locate(history.findings[middle])) else (middle, other)
    test.other_failures["another cause"] = history.best
    del history.findings[same + 1 :]
    history.session.notices.add(
        "a smaller case had another cause, so the search went back; it is among the other failures", is_local=True
    )
    test.has_another_cause = lambda found: held.rules_out(locate(found))
    search_again()


def as_found(history: History) -> Finding[Failure]:
    """Gives the first small cut with smaller sizes and with our names and values, and with nothing else changed."""
    session, first, test = history.session, history.first_cut, history.test.detached()
    if first is history.best:
        return first
    if test.signature.kind.is_runaway or session.options.keep_signature:
        return without_unread_inputs(first, test)
    deadline = time.monotonic() + max(_LEAST_SECONDS, _SHARE * (time.monotonic() - session.started))
    # The first gain then shows that the names can go too, with no compile of its own.
    module = names.anonymised(first.case.module, history.publisher.needed_names)
    start = Finding(replace(first.case, module=module), first.failure)
    search = Search(start, test, AS_FOUND_PASSES, session.jobs, deadline)
    with suppress(OutOfTime):
        search.run()
    anonymiser = Anonymiser(first if search.best is start else search.best, test, history.provenance)
    if search.best is start:
        anonymiser.accepts(start.case)
    if not history.publisher.is_heavy(anonymiser.best.case):
        anonymiser.replace_inputs()
        anonymiser.replace_loop_bounds()
        anonymiser.replace_constants()
    return anonymiser.best


def tells_no_more(history: History, found: Finding[Failure]) -> bool:
    """Says whether a finding holds no name and no value of the user's that the result does not hold too."""

    def values(case: Case) -> set[object]:
        private = history.provenance.private(case)
        return {(data.element, data.first) if data.is_splat else data for _, _, data in private}

    # What is left of a hang's names is replaced without a try, which would take the whole time limit.
    is_renamed = set(names.names_in(found.case.module)) <= set(history.publisher.needed_names)
    is_untried = found.failure.kind.is_runaway or history.session.options.keep_signature
    return (is_renamed or is_untried) and values(found.case) <= values(history.best.case)
