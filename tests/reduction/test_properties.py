import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.modules import case_of
from support.programs import programs

from reducer.ir.verifier import verifier_errors
from reducer.languages.registry import passes_for
from reducer.reduction.gate import Gate
from reducer.reduction.order import order
from reducer.reduction.passes.base import PassContext

#: These offer only what is smaller. The others may also offer what the gate then drops, such as a cut that leaves
#: as many ops, or a simpler attribute that makes the result larger.
ALWAYS_SMALLER = ("inline", "branches", "flags", "clamp-dims", "ranks")
EDITS_PER_PASS = 6


@settings(max_examples=4, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(programs(), st.randoms(use_true_random=False))
def test_every_candidate_verifies_and_only_smaller_ones_reach_the_oracle(text, random):
    case = case_of(text)
    for step in range(4):
        gate, admitted = Gate(case, lambda digest: False, keep_signature=False), []
        for name, edits in ((step.name, step.edits) for step in passes_for(case.module)):
            offered = list(itertools.islice(edits(PassContext(case, runs=step % 2 == 0, compares=True)), 200))
            for edit in offered[:: len(offered) // EDITS_PER_PASS + 1]:
                for candidate in itertools.islice(edit.candidates(), 2):
                    assert verifier_errors(candidate.module) == {}, name
                    arguments = candidate.module.body.arguments
                    assert [data.shape for data in candidate.inputs] == [value.shape for value in arguments], name
                    assert name not in ALWAYS_SMALLER or candidate == case or order(candidate) < order(case), name
                    if passed := gate.admit(candidate):
                        assert order(passed) < order(case), name
                        admitted.append(passed)
        assert admitted or step
        if not admitted:
            break
        # Inlining first lets the later steps reach inside; the largest candidates keep the most to work on.
        case = case.inlined if case.module.helpers else random.choice(sorted(admitted, key=order)[len(admitted) // 2 :])
