"""Whether two reduced cases are one bug."""

import hashlib

from reducer.ir.case import Case


def canonical_form(case: Case) -> str:
    """Digests the ops, with what they have beyond their defaults. Two reductions of one bug may end at other sizes."""
    module = case.module
    ops = sorted((op.name, sorted(module.model(op).features(op))) for op in module.walk() if not op.is_constant)
    telling = [op for op in ops if op[0] not in module.language.build.cheap_ops] or ops
    elements = sorted({value.type.element for value in module.values()})
    circumstances = (any(value.type.dynamic for value in module.values()), module.partitions > 1, case.flags)
    return hashlib.sha256(repr((telling, elements, circumstances)).encode()).hexdigest()[:16]
