"""One seeded trial of each sort: a healthy program, an injected fault, and the reduction of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np

from benchmarks.verdicts import rewrites, stand_in
from benchmarks.verdicts.programs import ELEMENTS, Program, program
from reducer.errors import ReducerError
from reducer.events import Events
from reducer.ir.case import Case
from reducer.ir.data import wide
from reducer.ir.printer import printed
from reducer.jobs.check import check
from reducer.jobs.reduce import reduce
from reducer.options import Options
from reducer.oracle.pieces import calls_external_code
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran
from reducer.runtime.workspace import Workspace
from reducer.session.request import Request
from reducer.shapes.retyping import with_elements_mapped_if_valid
from reducer.targets import registry
from reducer.targets.base import Settings

#: Faults draw other programs than the healthy trials do.
_FAULTY_SEEDS = 1_000_000
_PLAIN_TO_SEE, _F64_ROUNDING = 0.02, 1e-10


@dataclass(frozen=True)
class Trial:
    """What was tried, and what came of it."""

    seed: int
    family: str
    element: str
    #: The target or the honest variant, or the fault's label; and the rewrite.
    label: str
    rewrite: str | None
    is_right: bool
    said: str
    #: For a fault: the largest change of an output, as a share of that output's largest value.
    error: float = 0


@contextmanager
def _request(drawn: Program, target: str, rewrite: str | None) -> Iterator[Request]:
    families = [*registry.FAMILIES, registry.Family(stand_in.StandIn, (stand_in.NAME,))]
    with mock.patch.object(registry, "FAMILIES", families):
        yield Request(drawn.text.encode(), Options(target=target, chip=rewrite, explain=False, jobs=1), drawn.inputs)


def _verdict(drawn: Program, target: str, rewrite: str | None, warm: Workspace) -> tuple[str | None, str]:
    """The kind of failure, if any, and the verdict in words."""
    with _request(drawn, target, rewrite) as request:
        try:
            found = check(request, Events(), warm)
        except ReducerError as error:
            return "no verdict", str(error)
    return found.kind, found.summary


def healthy(seed: int, warm: Workspace) -> Trial:
    """Checks a healthy program: a quarter each on XLA and on IREE, and half on an honest variant."""
    target = ("xla-cpu", "cpu", stand_in.NAME, stand_in.NAME)[seed % 4]
    drawn, rewrite = program(seed, "iree" if target == "cpu" else "cpu"), None
    if target == stand_in.NAME:
        variants = [variant for variant in rewrites.HONEST if f"stablehlo.{variant.split(':')[1]}" in drawn.text]
        rewrite = str(np.random.default_rng([seed, 1]).choice(variants))
    kind, said = _verdict(drawn, target, rewrite, warm)
    return Trial(seed, drawn.family, drawn.element, (rewrite or target).split(":")[0], rewrite, kind is None, said)


def _fault(seed: int, warm: Workspace) -> tuple[Program, str, str, float]:
    """Draws programs until the seed's kind of fault changes a bit of an output."""
    label = list(rewrites.FAULTS)[seed % len(rewrites.FAULTS)]
    random = np.random.default_rng([seed, 2])
    while True:
        drawn, rewrite = (
            program(int(random.integers(_FAULTY_SEEDS, 2 * _FAULTY_SEEDS))),
            str(random.choice(rewrites.FAULTS[label])),
        )
        if f"stablehlo.{rewrite.split(':')[1]}" in drawn.text and (error := _effect(drawn, rewrite, warm)):
            return drawn, label, rewrite, error


def _effect(drawn: Program, rewrite: str, warm: Workspace) -> float:
    with Workspace(warm) as workspace:
        (path := workspace.path(".mlir")).write_text(drawn.text)
        case = stand_in.read_case(path, list(drawn.inputs), workspace)
        if printed(rewrites.rewritten(case.module, rewrite)).digest == printed(case.module).digest:
            return 0
        target = stand_in.StandIn(Settings(stand_in.NAME, rewrite), workspace)
        error = _change(target, case)
        # Two negations can cancel, and leave only other rounding. In f64 that vanishes.
        in_f64 = with_elements_mapped_if_valid(case, dict.fromkeys(ELEMENTS, "f64"))
        is_doubtful = 0 < error < _PLAIN_TO_SEE and not calls_external_code(case.module)
        return 0 if is_doubtful and _change(target, in_f64) < _F64_ROUNDING else error


def _change(target: stand_in.StandIn, case: Case) -> float:
    right, wrong = target.xla.execute(case, Attempt(60)), target.execute(case, Attempt(60))
    assert isinstance(right, Ran) and isinstance(wrong, Ran), (right, wrong)
    pairs = [(wide(a.array), wide(b.array)) for a, b in zip(right.results, wrong.results)]
    return max(float(np.nan_to_num(np.abs(a - b).max() / np.abs(a).max(), nan=1, posinf=1)) for a, b in pairs)


def faulty(seed: int, warm: Workspace) -> Trial:
    """Checks a program on a stand-in with an injected fault."""
    drawn, label, rewrite, error = _fault(seed, warm)
    kind, said = _verdict(drawn, stand_in.NAME, rewrite, warm)
    return Trial(seed, drawn.family, drawn.element, label, rewrite, kind == "mismatch", said, error)


def reduced(seed: int, warm: Workspace) -> Trial:
    """Reduces the fault that `faulty` injects. It is right if the faulty op is left, and at most one other."""
    drawn, label, rewrite, error = _fault(seed, warm)
    with _request(drawn, stand_in.NAME, rewrite) as request, Workspace(warm) as workspace:
        try:
            module = reduce(request, workspace.path(".reduced"), Events(), warm).case.module
        except ReducerError as problem:
            return Trial(seed, drawn.family, drawn.element, label, rewrite, False, str(problem), error)
    in_scalar_regions = {
        inner
        for op in module.walk()
        if op.name.startswith("stablehlo.") and not module.model(op).is_control_flow
        for region in op.regions
        for inner in region.ops
    }
    names = [op.name for op in module.walk() if not op.is_constant and op not in in_scalar_regions]
    is_right = f"stablehlo.{rewrite.split(':')[1]}" in names and len(names) <= 2
    return Trial(seed, drawn.family, drawn.element, label, rewrite, is_right, " ".join(names), error)
