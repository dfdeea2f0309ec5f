"""What a candidate must be before it costs a compile: smaller, valid and new."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from reducer.ir import Case, edits, packing, printed
from reducer.ir.verifier import WHOLE_MODULE, verifier_errors
from reducer.reduction.order import order


class InvalidCandidate(Exception):
    """A model or a pass has made a module that does not verify."""


class Gate:
    """Admits the candidates that are made from one best case."""

    def __init__(self, best: Case, is_rejected: Callable[[str], bool], keep_signature: bool) -> None:
        self.best, self.is_rejected, self.keep_signature = best, is_rejected, keep_signature
        self.order = order(best)
        self._claims: dict[str, int] = {}
        # Real models have ops that shape inference frowns on. Those are not the candidate's fault.
        self.known_errors = verifier_errors(best.module).keys()

    def claim(self, candidate: Case, number: int) -> bool:
        """Claims a candidate, unless an earlier try has come to it: to wait for that would idle a worker."""
        return self._claims.setdefault(candidate.digest, number) >= number

    def admit(self, candidate: Case) -> Case | None:
        """Gives the candidate in normal form, or None if it is not worth a compile."""
        if self.keep_signature:
            if (with_signature := _with_signature_of(self.best, candidate)) is None:
                return None
            candidate = with_signature
        if (refused := packing.impassable(candidate.module)) and not packing.impassable(self.best.module):
            # The recorded values of the best case go by id, so none of its ids may come back.
            first_id = max(next(case.module.fresh_ids()) for case in (self.best, candidate))
            candidate = packing.passing_bytes(candidate, refused, itertools.count(first_id))
            if packing.impassable(candidate.module):
                return None
        language = candidate.module.language
        module = language.normalised(language.whole_or_untuned(candidate.module, self.best.module))
        if module is not candidate.module:
            candidate = replace(candidate, module=module)
        if order(candidate) >= self.order or self.is_rejected(candidate.digest):
            return None
        found = verifier_errors(candidate.module)
        # Another release's verifier may ask for more than our op models know.
        if WHOLE_MODULE in found and language.models_are_complete and not language.opt_tool:
            raise InvalidCandidate(f"{found[WHOLE_MODULE]}\n{printed(candidate.module).generic[:5000]}")
        # Where an op has no model of its own, shape inference has the last word.
        return None if found.keys() - self.known_errors else candidate


def _with_signature_of(best: Case, candidate: Case) -> Case | None:
    """Gives the old arguments, used or not. What would be a new one becomes a constant."""
    old, body = best.module.body.arguments, candidate.module.body
    if candidate.module.entry.name != best.module.entry.name or any(
        value.id in best.bound and (value not in old or candidate.bound[value.id] != best.bound[value.id])
        for value in body.arguments
    ):
        return None
    if any(value.id in best.bound and value not in body.arguments for value in candidate.module.values()):
        return None
    ids = candidate.module.fresh_ids()
    new = [value for value in body.arguments if value.id not in best.bound]
    constants = [
        best.module.language.build.constant(next(ids) + max(best.bound, default=0), value, candidate.bound[value.id])
        for value in new
    ]
    module = edits.retype(
        candidate.module.with_body(replace(body, arguments=old, ops=(*constants, *body.ops))),
        {value.id: value.type.static() for value in new},
    )
    return Case(module, best.inputs, candidate.flags)
