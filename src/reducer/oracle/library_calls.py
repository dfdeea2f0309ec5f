"""Cuts a case around the calls of library code that no reference has, so that the rest can be judged."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from reducer.ir import Block, Case, Data, Op, Value, edits
from reducer.ir.data import as_element, cast
from reducer.ir.types import is_inexact
from reducer.ir.verifier import stays_valid
from reducer.oracle.judge import Oracle
from reducer.oracle.references import Answer
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Inconclusive, Ran


class LibraryCalls:
    """The calls in one case that no reference can run."""

    def __init__(self, case: Case, oracle: Oracle, attempt: Attempt, seed: int) -> None:
        self.case, self.oracle, self.attempt = case.inlined, oracle, attempt
        self._random = np.random.default_rng(seed)
        module = self.case.module
        calls = {
            op: module.model(op).callee_name(op) for op in module.walk() if module.model(op).calls_external_code(op)
        }
        one_of_each = {name: op for op, name in calls.items()}
        #: What they call, in the order of the module.
        self.names = [name for name, op in one_of_each.items() if self._is_lacking(op)]
        self._removed = _with_unpacking(self.case, {op.id for op, name in calls.items() if name in self.names})

    @property
    def not_judged(self) -> str:
        """Says what the parts leave out. The operands of a call in a region cannot be returned from there."""
        is_nested = self._removed - {op.id for op in self.case.module.body.ops}
        return ", ".join([*self.names, *(["and what only feeds such a call in a region"] if is_nested else [])])

    def parts(self, has_given_inputs: bool) -> Iterator[Case]:
        """Yields the module with data in the place of the calls' results; then with their operands as its results.

        The data is the target's own where it shows that. Else, or if NaN comes of it, it is generated.
        """
        module = self.case.module
        kept = [op for op in module.walk() if op.id not in self._removed]
        read = {value for op in kept for value in (*op.operands, *(v for r in op.regions for v in r.returns))}
        results = [v for op in module.walk() if op.id in self._removed for v in op.results]
        fed = [value for value in results if value in read or value in module.body.returns]
        if not self.names or not all(value.type.is_tensor for value in fed):
            return
        own = self._on_target([value for value in fed if module.producers[value.id] in module.body.ops])
        if any(value.type.dynamic and value not in own for value in fed):
            return
        generated = {value: self._generated(value, own.get(value)) for value in fed}
        real = list(self._fed_with({**generated, **own}))
        # A solver that has failed gives NaN, which would hide an error in any op after it.
        is_finite = not own or all(map(self._has_finite_results, real))
        if is_finite or has_given_inputs:
            yield from real
        if not is_finite:
            yield from self._fed_with(generated)

    def _is_lacking(self, call: Op) -> bool:
        operands = tuple(dict.fromkeys(call.operands))
        if not all(value.type.is_tensor for value in (*operands, *call.results)):
            return True
        module = self.case.module.with_body(Block(operands, (call,), call.results))
        module = replace(module, entry=replace(module.entry, argument_attrs={}, result_attrs={}))
        answer = self.oracle.answer(Case(module, tuple(map(self._generated, operands))), self.attempt)
        return isinstance(answer, Inconclusive) and not (answer.is_transient or answer.timed_out)

    def _on_target(self, values: list[Value]) -> dict[Value, Data]:
        """Asks the target for top-level values. Gives none if it does not run with those as its results."""
        if not values:
            return {}
        probe = replace(self.case, module=edits.returning(self.case.module, values))
        if not isinstance(outcome := self.oracle.target.execute(probe, self.attempt), Ran):
            return {}
        shown = zip(values, outcome.results)
        return {value: as_element(data, value.type.element) for value, data in shown if value.type.admits(data.shape)}

    def _generated(self, value: Value, like: Data | None = None) -> Data:
        shape, element = like.shape if like else value.shape, value.type.element
        # Zero is a valid index into anything, and the status of a call that has succeeded.
        return Data(cast(self._random.uniform(0.5, 1.5, shape) if is_inexact(element) else np.zeros(shape), element))

    def _fed_with(self, data: Mapping[Value, Data]) -> Iterator[Case]:
        module, ids = self.case.module, self.case.module.fresh_ids()
        top_level = [op for op in module.body.ops if op.id in self._removed]
        arguments = {value: data[value] for op in top_level for value in op.results if value in data}

        def without_call(op: Op) -> list[Op]:
            if op.id not in self._removed:
                return [op]
            # A region may be isolated from the function's arguments.
            inner = (value for value in op.results if value in data and value not in arguments)
            return [module.language.build.constant(next(ids), value, data[value]) for value in inner]

        rest = edits.rewrite_ops(module, without_call)
        computed = {value for op in rest.body.ops if not op.is_constant for value in op.results if value.type.is_tensor}
        operands = dict.fromkeys(value for op in top_level for value in op.operands)
        for wanted in (module.body.returns, operands):
            if returns := [value for value in wanted if value in computed]:
                part = self.case.edited(edits.returning(rest, returns), arguments)
                if stays_valid(part.module, module):
                    yield part.with_run_time_sizes(part.bound)

    def _has_finite_results(self, case: Case) -> bool:
        answer = self.oracle.answer(case, self.attempt)
        return isinstance(answer, Answer) and all(
            np.isfinite(data.array).all() for data in answer.results if is_inexact(data.element)
        )


def _with_unpacking(case: Case, calls: set[int]) -> set[int]:
    """Adds to the ids of calls those of the ops that only take their tuples apart."""
    removed, packed = set(calls), set[Value]()
    for op in case.module.walk():
        if op.id in calls or (op.operands and not op.regions and packed.issuperset(op.operands)):
            removed.add(op.id)
            packed.update(value for value in op.results if not value.type.is_tensor)
    return removed
