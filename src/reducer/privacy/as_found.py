"""The form as found: the extracted subgraph with smaller sizes, and with our names and values."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from reducer.bug.search import BugSearch
from reducer.ir import Case
from reducer.ir.file_flag import FileFlag, file_flags, with_texts
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.privacy.anonymisation import Anonymiser, without_unread_inputs
from reducer.privacy.provenance import Provenance
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import size
from reducer.reduction.passes import AS_FOUND_PASSES
from reducer.reduction.race import OutOfTime
from reducer.reduction.search import SearchOptions, search
from reducer.reduction.trail import Trail
from reducer.runtime.attempt import Cancellation

#: For shrinking it: this share of the time so far, and at least these seconds.
_SHARE, _LEAST_SECONDS = 0.15, 5
#: With more elements than this, it is left out of the bundle.
_MOST_ELEMENTS = 1 << 20


def as_found(
    reduced: BugSearch, provenance: Provenance, needed_names: Collection[str], is_heavy: Callable[[Case], bool]
) -> Finding[Failure]:
    """Shrinks a search's extracted subgraph, and changes none of its attributes, types or ranks."""
    session, subgraph = reduced.session, reduced.trail.extracted_subgraph
    if subgraph is reduced.trail.best or provenance.is_resumed:
        return reduced.trail.best
    if with_texts(file_flags(subgraph.case.flags)) != with_texts(file_flags(reduced.trail.best.case.flags)):
        # The rest of the user's spec is not published.
        if (with_reduced_specs := _with_the_results_files(subgraph, reduced)) is None:
            return reduced.trail.best
        subgraph = with_reduced_specs
    if reduced.bug.kind.is_runaway or session.options.keep_signature:
        return without_unread_inputs(subgraph, session.target)
    deadline = time.monotonic() + max(_LEAST_SECONDS, _SHARE * (time.monotonic() - session.started))
    # The first accepted step then shows that the names can go too, with no compile of its own.
    renamed = replace(subgraph.case, module=names.anonymised(subgraph.case.module, needed_names))
    trail = Trail(start := Finding(renamed, subgraph.failure))
    with suppress(OutOfTime):
        search(trail, reduced.test, AS_FOUND_PASSES, SearchOptions(session.jobs, deadline))
    anonymiser = Anonymiser(subgraph if trail.best is start else trail.best, reduced.test, session.target, provenance)
    if trail.best is start:
        anonymiser.accepts(renamed)
    if not is_heavy(anonymiser.best.case):
        anonymiser.replace_arguments()
        anonymiser.replace_constants()
    return anonymiser.best


def _with_the_results_files(found: Finding[Failure], reduced: BugSearch) -> Finding[Failure] | None:
    """Gives a finding with the flags' files as the result has them, if it fails so too."""
    others = (flag for flag in found.case.flags if not isinstance(flag, FileFlag))
    case = replace(found.case, flags=(*others, *file_flags(reduced.trail.best.case.flags)))
    again = reduced.test(case, found, True, Cancellation())
    return again if isinstance(again, Finding) else None


def may_be_published(
    found: Finding[Failure], reduced: BugSearch, provenance: Provenance, needed_names: Collection[str]
) -> bool:
    """Says whether a form as found is known, is small, and holds no name or value that the result lacks."""
    if provenance.is_resumed:
        return False
    result = reduced.trail.best.case

    def values(case: Case) -> set[object]:
        return {(data.element, data.first) if data.is_splat else data for _, _, data in provenance.private(case)}

    # What is left of a hang's names is replaced without a try, which would take the whole time limit.
    is_untried = found.failure.kind.is_runaway or reduced.session.options.keep_signature
    is_renamed = set(names.names_in(found.case.module)) <= set(needed_names)
    is_small = size(found.case).elements <= max(_MOST_ELEMENTS, size(result).elements)
    return is_small and (is_renamed or is_untried) and values(found.case) <= values(result)
