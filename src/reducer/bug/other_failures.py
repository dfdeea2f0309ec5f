"""The other failures that a search meets. They are finds."""

from reducer.ir import Case
from reducer.oracle.signature import Signature
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.reduction.order import order, size
from reducer.reduction.trail import Trail


class OtherFailures:
    """Keeps the smallest case of each."""

    def __init__(self) -> None:
        self.smallest: dict[str, Finding[Failure]] = {}
        #: The first case of each message that only lacks some ops, with the digest of the case that it came from.
        self._in_parts: dict[Signature, tuple[str, Finding[Failure]]] = {}
        #: The digests of the cases of which a part has NaN or infinity beside its wrong values.
        self._with_hidden_non_finites: set[str] = set()

    def add(self, found: Finding[Failure], name: str = "", part_of: str | None = None) -> None:
        """Takes note of one, by default under its signature."""
        signature = found.failure.signature
        known = self.smallest.setdefault(name := name or f"{signature.kind}: {signature}", found)
        if known is not found and order(found.case) < order(known.case):
            self.smallest[name] = found
        if part_of and signature.message:
            self._in_parts.setdefault(signature, (part_of, found))

    def note_symptoms(self, found: Finding[Failure], made_from: Case) -> None:
        """Takes note of how a candidate is wrong, if it lacks some ops of the case that it was made from."""
        has_both = found.failure.signature.symptoms == {"value", "non-finite"}
        if has_both and size(found.case).ops < size(made_from).ops:
            self._with_hidden_non_finites.add(made_from.digest)

    def hides_non_finites(self, case: Case) -> bool:
        """Says whether some of a case's wrong values are NaN or infinite before its last ops, as before a maximum."""
        return case.digest in self._with_hidden_non_finites

    def in_the_users_ops(self, trail: Trail[Failure]) -> list[Finding[Failure]]:
        """Lists those with a message of their own that showed in a part of the user's module, as it was."""
        subgraphs = {step.finding.case.with_weights_promoted.digest for step in trail.steps[:1]}
        subgraphs |= {step.finding.case.digest for step in trail.steps if step.is_subgraph}
        return [found for digest, found in list(self._in_parts.values()) if digest in subgraphs]
