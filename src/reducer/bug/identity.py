"""Whether two reduced cases are one bug."""

import hashlib

from reducer.ir import Case
from reducer.oracle.signature import Signature


def identity(case: Case, signature: Signature, guilty_pass: str | None) -> str:
    """Gives what is alike in two reproducers of one bug: the message, or else the ops, with the guilty pass."""
    if signature.message:
        return f"{signature.kind}: {signature}"
    if guilty_pass:
        # One pass that gets one op wrong does so whatever the types and the flags.
        return f"{signature.kind} in {guilty_pass}: {_digest(_telling_ops(case))}"
    return f"{signature.kind}: {canonical_form(case)}"


def canonical_form(case: Case) -> str:
    """Digests the ops, with what they have beyond their defaults. Two reductions of one bug may end at other sizes."""
    module = case.module
    elements = sorted({value.type.element for value in module.values()})
    circumstances = (any(value.type.dynamic for value in module.values()), module.partitions > 1, case.flags)
    return _digest((_telling_ops(case), elements, circumstances))


def _telling_ops(case: Case) -> list[tuple[str, list[str]]]:
    module = case.module
    ops = sorted((op.name, sorted(module.model(op).features(op))) for op in module.walk() if not op.is_constant)
    return [op for op in ops if op[0] not in module.language.build.cheap_ops] or ops


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
