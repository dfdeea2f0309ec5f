"""Replaces the user's names and values in a finding by ours, wherever the bug is seen to stay."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from reducer.ir import Array, Case, Data
from reducer.ir.data import cast
from reducer.ir.types import is_inexact
from reducer.ir.verifier import stays_valid
from reducer.languages import names
from reducer.oracle.verdict import Failure
from reducer.privacy.provenance import Held, Provenance, with_data
from reducer.reduction.interestingness import Finding, Test
from reducer.reduction.loop_control import loop_control_values
from reducer.reduction.passes.values import MadeUp
from reducer.runtime.attempt import Cancellation
from reducer.targets.base import Target

#: With more names or tensors than this, they are only tried all at once.
_TRIED_SINGLY = 8
#: Made-up values repeat after this many elements, so that a large tensor costs no more than its own memory.
_PERIOD = 9 * 7 * 11 * 13
#: Plainest first. Each is given the positions of the elements, which go on from one tensor to the next.
_PATTERNS: Sequence[Callable[[Array], Array]] = (
    lambda n: n % 9 + 1,
    lambda n: (n % 9 + 1) * (-1) ** (n + 1),
    lambda n: n % 9,
    lambda n: (n % 9 + 1) * (-1) ** n,
    lambda n: -(n % 9 + 1),
    lambda n: n % 2,
    lambda n: (n % 9 + 1.5) * (-1) ** n,
    lambda n: np.random.default_rng(n[0]).integers(-9, 10, n.size),
    lambda n: np.random.default_rng(n[0]).standard_normal(n.size),
    lambda n: np.random.default_rng(n[0]).random(n.size),
    lambda n: 100 * (n % 9 + 1),
)
#: How many of the patterns are tried, where each costs a compile.
_COMPILED_PATTERNS = 2
_TRIPS = (2, 3, 4)
_log = logging.getLogger(__name__)


def without_unread_inputs(found: Finding[Failure], target: Target, kept: Collection[str] = ()) -> Finding[Failure]:
    """Sets the inputs of a compile failure to one, but for the digests in `kept`. A compiler reads none of them."""
    if found.failure.signature.phase != "compile" or target.is_command:
        return found
    inputs = tuple(
        data if kept and data.digest in kept else Data.filled(data.shape, data.element, 1) for data in found.case.inputs
    )
    return replace(found, case=replace(found.case, inputs=inputs))


class Anonymiser:
    """Works on one finding, which is `best`."""

    def __init__(
        self,
        found: Finding[Failure],
        test: Test[Failure],
        target: Target,
        provenance: Provenance,
        is_hurried: bool = False,
    ) -> None:
        """Starts from a finding. With `is_hurried`, each kind of replacement gets one try."""
        self.best, self.test, self.provenance, self.is_hurried = found, test, provenance, is_hurried
        self.target, self._tried = target, set[str]()

    def replace_names(self) -> None:
        """Takes out all names, or else each one that can go."""
        present = names.names_in(self.best.case.module)
        if not present or self._keeps_names(()) or self.is_hurried or len(present) > _TRIED_SINGLY:
            return
        for name in present:
            self._keeps_names([other for other in present if other != name])

    def _keeps_names(self, kept: Sequence[str]) -> bool:
        return self.accepts(replace(self.best.case, module=names.anonymised(self.best.case.module, kept)))

    def replace_arguments(self) -> None:
        """Replaces the arguments' values, and the bounds of loops."""
        self.best = without_unread_inputs(self.best, self.target)
        arguments = [held for held in self._replaceable() if held.id in self.best.case.bound]
        is_cheap = self.target.caches_compiles and not self.best.failure.kind.is_runaway
        self._replace(arguments, _PATTERNS if is_cheap else _PATTERNS[:_COMPILED_PATTERNS])
        self._replace_loop_bounds()

    def replace_constants(self) -> None:
        """Replaces the constants' values."""
        constants = [held for held in self._replaceable() if held.id not in self.best.case.bound]
        are_splats = all(held.data.is_splat for held in constants)
        self._replace(constants, _PATTERNS[: 1 if are_splats else _COMPILED_PATTERNS])

    def _replace_loop_bounds(self) -> None:
        """Tries the fewest trips in the place of each whole number that ends a loop."""
        delicate = self._loop_control()
        private = [held for held in self.provenance.private(self.best.case) if held.id in delicate]
        for id, _, data in private if len(private) <= _TRIED_SINGLY and not self.is_hurried else ():
            if id is None or data.shape or is_inexact(data.element):
                continue
            for trips in (trips for trips in _TRIPS if trips <= int(data.array)):
                if self.accepts(with_data(self.best.case, {id: MadeUp(cast(trips, data.element))})):
                    break

    def _loop_control(self) -> set[int]:
        """Finds the values whose change may make a loop endless."""
        return loop_control_values(self.best.case.module) if self.best.failure.signature.phase == "run" else set()

    def _replaceable(self) -> list[Held]:
        delicate = self._loop_control()
        private = self.provenance.private(self.best.case)
        return [held for held in private if held.id is not None and held.id not in delicate]

    def _replace(self, private: list[Held], patterns: Sequence[Callable[[Array], Array]]) -> None:
        if not private or self._replaces_all(private, patterns[:1] if self.is_hurried else patterns):
            return
        if not self.is_hurried and 1 < len(private) <= _TRIED_SINGLY:
            for held in private:
                self._replaces_all([held], patterns)

    def _replaces_all(self, private: list[Held], patterns: Sequence[Callable[[Array], Array]]) -> bool:
        return any(self.accepts(with_data(self.best.case, dict(_made_up(private, pattern)))) for pattern in patterns)

    def accepts(self, case: Case) -> bool:
        """Makes a case the best one, if it shows the bug."""
        if case == self.best.case:
            # The values that we have made up happen to be those that it has.
            self.best = replace(self.best, case=case)
            return True
        if case.digest in self._tried or not stays_valid(case.module, self.best.case.module):
            return False
        self._tried.add(case.digest)
        answer = self.test(case, self.best, False, Cancellation())
        _log.debug("try our names or values: %s", "interesting" if isinstance(answer, Finding) else answer.why)
        if isinstance(answer, Finding):
            self.best = answer
        return isinstance(answer, Finding)


def _made_up(private: list[Held], pattern: Callable[[Array], Array]) -> Iterator[tuple[int, Data]]:
    start = 0
    for id, _, data in private:
        assert id is not None
        # A splat stays one, and avoids the first value, 1, which a compiler folds away.
        first, length = (start + 1, 1) if data.is_splat else (start, min(math.prod(data.shape), _PERIOD))
        numbers = pattern(np.arange(first, first + length))
        if not is_inexact(data.element):
            numbers = numbers.astype(np.int64) % 2 if data.element == "i1" else numbers.astype(np.int64)
        values = cast(numbers, data.element)
        array = np.broadcast_to(values[0], data.shape) if data.is_splat else np.resize(values, data.shape)
        yield id, MadeUp(array)
        start += length
