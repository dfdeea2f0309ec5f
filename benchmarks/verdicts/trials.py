"""One seeded trial of each sort: a healthy program, an injected fault, and the reduction of one."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from benchmarks.verdicts import effects, models, programs, rewrites, stand_in
from benchmarks.verdicts.front_ends import WRITERS
from benchmarks.verdicts.programs import Program
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.ir import Module
from reducer.ir.case import Case
from reducer.ir.printer import printed
from reducer.ir.types import DTYPES, is_float
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.oracle.comparison import Comparison, ulp
from reducer.oracle.pieces import calls_external_code
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request
from reducer.shapes.retyping import with_elements_mapped_if_valid
from reducer.targets import registry
from reducer.targets.base import Settings

_PLAIN_TO_SEE, _F64_ROUNDING = 0.02, 1e-10
_HONEST, _FAULTS = rewrites.HONEST | effects.HONEST, rewrites.FAULTS | effects.FAULTS
HONEST_LABELS, FAULT_LABELS = list(_HONEST), list(_FAULTS)
#: The models and the types to draw from, for what would change few of the others.
_SHOWS_IN = {
    "f16 denormals flushed": ([models.wide_range, models.classifier], ["f16"]),
    "offset of 1e-6": ([models.small_gradients], ["f64", "f32", "bf16"]),
    "small values zeroed": ([models.wide_range, models.classifier],),
    "small values doubled": ([models.wide_range, models.classifier],),
    "one-pass variance": ([models.layer_norms, models.transformer_block],),
}
#: How often a front end is drawn from in vain, before any other will do.
_PATIENCE = 8


@dataclass(frozen=True)
class Trial:
    """What was tried, and what came of it."""

    seed: int
    front_end: str
    family: str
    element: str
    #: The target or the honest variant, or the fault's label; and the rewrite.
    label: str
    rewrite: str | None
    #: The kind of failure, "passes" or "no verdict"; and the verdict in words.
    outcome: str
    said: str
    #: For a fault: the largest change of an output element, in units in its last place.
    ulps: float = 0

    @property
    def is_right(self) -> bool:
        return self.outcome == ("mismatch" if self.ulps else "passes")


@contextmanager
def _request(drawn: Program, target: str, rewrite: str | None) -> Iterator[Request]:
    families = [*registry.FAMILIES, registry.Family(stand_in.StandIn, (stand_in.NAME,))]
    options = Options(target=target, chip=rewrite, explain=False, jobs=1)
    with mock.patch.object(registry, "FAMILIES", families):
        yield Request(drawn.text.encode(), options, None if drawn.hides_inputs else drawn.inputs)


def _checked(seed: int, drawn: Program, label: str, rewrite: str | None, warm: Workspace, ulps: float = 0) -> Trial:
    with _request(drawn, stand_in.NAME if rewrite else label, rewrite) as request:
        try:
            found = check(request, Events(), warm)
            outcome, said = found.kind or "passes", found.summary
        except ReducerError as error:
            outcome, said = "no verdict", str(error)
    return Trial(seed, drawn.front_end, drawn.family, drawn.element, label, rewrite, outcome, said, ulps)


def healthy(seed: int, warm: Workspace) -> Trial:
    """Checks a healthy program: a tenth on XLA, three tenths on IREE, and the others on an honest variant."""
    if seed % 10 < 4:
        return on_a_real_target("cpu" if seed % 10 else "xla-cpu", seed, warm)
    label = HONEST_LABELS[seed % len(HONEST_LABELS)]
    drawn, rewrite, _ = _drawn(label, _HONEST[label], np.random.default_rng([seed, 1]), warm, needs_effect=False)
    return _checked(seed, drawn, label, rewrite, warm)


def on_a_real_target(target: str, seed: int, warm: Workspace) -> Trial:
    """Checks a healthy program in a front end that the target takes."""
    random, is_xla = np.random.default_rng([seed, 0]), target.startswith("xla-")
    front_end = str(random.choice(["jax", "stablehlo"] if is_xla else ["jax", *WRITERS]))
    if front_end == "jax":
        drawn = programs.jax_program(random, target.removeprefix("xla-") if is_xla else "iree")
    else:
        drawn = programs.program(random, front_end)
    # IREE has no lowering of ONNX's Cast to f8, so there would be no values to judge.
    while front_end == "onnx" and "f8E" in drawn.text:
        drawn = programs.program(random, front_end)
    return _checked(seed, drawn, target, None, warm)


def _drawn(
    label: str, spellings: list[str], random: np.random.Generator, warm: Workspace, needs_effect: bool = True
) -> tuple[Program, str, float]:
    """Draws programs until a rewrite applies to one and, with `needs_effect`, changes an output."""
    for tries in itertools.count():
        if tries % _PATIENCE == 0:
            front_end = str(random.choice(list(WRITERS)))
        if label in ("odd tail", "long axis"):
            drawn = programs.dynamic_program(random)
        elif effects.is_known(spellings[0]):
            drawn = programs.program(random, front_end, *_SHOWS_IN.get(label, ()))
        else:
            drawn = programs.jax_program(random, has_rare_branch=label == "in a rare branch")
        with Workspace(warm) as workspace:
            (path := workspace.path(".mlir")).write_text(drawn.text)
            case = stand_in.read_case(path, list(drawn.inputs), workspace)
            for rewrite in map(str, random.permutation(spellings)):
                if _applies(rewrite, case.inlined.module):
                    target = stand_in.StandIn(Settings(stand_in.NAME, rewrite), workspace)
                    if (ulps := _effect(target, case) if needs_effect else 0) or not needs_effect:
                        return drawn, rewrite, ulps
    raise AssertionError


def _applies(rewrite: str, module: Module) -> bool:
    if effects.is_known(rewrite):
        return any(effects.applies_to(rewrite, module, op) for op in module.body.ops)
    return printed(rewrites.rewritten(module, rewrite)).digest != printed(module).digest


def _effect(target: stand_in.StandIn, case: Case) -> float:
    share, ulps = _change(target, case)
    # Two negations can cancel, and leave only other rounding. In f64 that vanishes.
    may_cancel = target.rewrite.endswith((":-1", ":0.5", ":2", ":1.05")) and target.rewrite.startswith(
        ("scale", "times", "fused")
    )
    if may_cancel and 0 < share < _PLAIN_TO_SEE and not calls_external_code(case.module):
        in_f64 = with_elements_mapped_if_valid(case, dict.fromkeys(filter(is_float, DTYPES), "f64"))
        return 0 if _change(target, in_f64)[0] < _F64_ROUNDING else ulps
    return ulps


def _change(target: stand_in.StandIn, case: Case) -> tuple[float, float]:
    """The largest change of an output: as a share of its largest value, and in units in the last place."""
    right, wrong = target.without_the_fault(case, Attempt(60)), target.execute(case, Attempt(60))
    if not (isinstance(right, Ran) and isinstance(wrong, Ran)):
        return 0, 0
    share = ulps = 0.0
    for expected, actual in zip(right.results, wrong.results):
        comparison = Comparison(expected, actual, np.zeros(expected.shape))
        share = max(share, comparison.largest_distance[1])
        ulps = max(ulps, comparison.worst_ratio(ulp(expected) if is_float(expected.element) else np.full((), 0.5)))
        if expected.element != actual.element and target.rewrite.startswith("retyped"):
            ulps = np.inf
    return share, ulps


def _fault(seed: int, warm: Workspace) -> tuple[Program, str, str, float]:
    label = FAULT_LABELS[seed % len(FAULT_LABELS)]
    drawn, rewrite, ulps = _drawn(label, _FAULTS[label], np.random.default_rng([seed, 2]), warm)
    return drawn, label, rewrite, ulps


def faulty(seed: int, warm: Workspace) -> Trial:
    """Checks a program on a stand-in with an injected fault."""
    drawn, label, rewrite, ulps = _fault(seed, warm)
    return _checked(seed, drawn, label, rewrite, warm, ulps)


def reduced(seed: int, warm: Workspace) -> Trial:
    """Reduces the fault that `faulty` injects. It counts as caught if the faulty op is left, and at most one other."""
    drawn, label, rewrite, ulps = _fault(seed, warm)
    trial = Trial(seed, drawn.front_end, drawn.family, drawn.element, label, rewrite, "no verdict", "", ulps)
    with _request(drawn, stand_in.NAME, rewrite) as request, Workspace(warm) as workspace:
        try:
            module = reduce(request, workspace.path(".reduced"), Events(), warm).case.module
        except ReducerError as problem:
            return replace(trial, said=str(problem))
    in_scalar_regions = {
        inner
        for op in module.walk()
        if not (op.name.startswith("sdy.") or module.model(op).is_control_flow)
        for region in op.regions
        for inner in region.ops
    }
    counted = (op for op in module.walk() if not op.is_constant and op not in in_scalar_regions)
    names = [op.name for op in counted if op.name != "tensor.empty"]
    # A fault in fusing needs a producer and a user.
    is_minimal = _applies(rewrite, module) and len(names) <= (3 if rewrite.startswith("fused") else 2)
    return replace(trial, outcome="mismatch" if is_minimal else "too large", said=" ".join(names))
