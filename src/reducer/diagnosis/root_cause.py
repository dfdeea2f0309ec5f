"""The root-cause check, which keeps a reduction on one bug; and the blame of its result."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from reducer.bug.bug import Cause
from reducer.bug.search import BugSearch
from reducer.diagnosis.blame import Blamer
from reducer.diagnosis.diagnosis import Diagnosis, Subject
from reducer.diagnosis.slips import SlipCheck
from reducer.ir import printed
from reducer.ir.file_flag import with_texts
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.strictness import survivable


def check_root_cause(search: BugSearch, blamer: Blamer) -> None:
    """Sends the search back, if its result has another cause than the original."""
    search.session.events.doing("checking the root cause")
    slips = SlipCheck(search)
    slips.run()
    _compare_guilty_passes(search, blamer)
    # That may have led to another result. For the same one this costs nothing.
    slips.run()


def _compare_guilty_passes(search: BugSearch, blamer: Blamer) -> None:
    """Holds a failure at run time, which has no message to tell it apart, to the extracted subgraph's passes."""
    subgraph, best = search.trail.extracted_subgraph, search.trail.best
    if search.bug.is_at_compile or search.bug.kind.is_runaway or subgraph is best or search.is_out_of_time:
        return
    causes: dict[object, Cause] = {}

    def cause_of(found: Finding[Failure]) -> Cause:
        # Other data for the same code has the same cause.
        if (code := (printed(found.case.module).digest, with_texts(found.case.flags))) not in causes:
            with survivable("the search for the guilty pass"):
                causes[code] = blamer.locate(found).cause
        return causes.get(code, Cause())

    with ThreadPoolExecutor(search.session.jobs) as executor:
        held, now = executor.map(cause_of, (subgraph, best))
    if held.rules_out(now):
        search.reject_as_another_bug(
            "it goes wrong in another pass", lambda found: None if held.rules_out(cause_of(found)) else found, held
        )


def with_blame(subject: Subject, diagnosis: Diagnosis) -> Diagnosis:
    """Adds the guilty pass, and the stages around it."""
    start, blame = time.monotonic(), subject.blamer.blame(subject.result)
    suffix, stages = subject.session.target.pipeline.suffix, {"before": blame.before, "after": blame.after}
    files = {f"blame/{name}{suffix}": text for name, text in stages.items() if text}
    return replace(
        diagnosis, blame=blame, seconds_for_blame=time.monotonic() - start, files={**diagnosis.files, **files}
    )
