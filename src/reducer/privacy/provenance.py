"""Which of a case's values are the user's own. That depends on where they came from, and not on how they look."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from reducer.bug.wording import number
from reducer.ir import Case, Data, Module, Op, Type, attributes, dense, edits
from reducer.ir.data import wide
from reducer.ir.types import DTYPES, is_inexact
from reducer.reduction.order import READABLE_ELEMENTS, static_values
from reducer.reduction.passes.values import MadeUp

_CONSTANT = "the constant"
#: A scalar constant's value. One of type `index` is a size or a position.
_SCALAR = re.compile(r"([-\w.+]+) : (\w+)")


class Held(NamedTuple):
    """Data in a case."""

    #: The id of the argument or the constant. None for data in an attribute, which cannot be replaced.
    id: int | None
    what: str
    data: Data

    def __str__(self) -> str:
        type = "x".join([*map(str, self.data.shape), self.data.element])
        if self.what != _CONSTANT:
            return f"{self.what} ({type})"
        # A constant has no number, and is told from the others by its first value.
        return f"{self.what} {number(self.data.array.flat[0])}{'' if self.data.is_splat else ', ...'} ({type})"


class Provenance:
    """Tells the user's values, and those computed from them, from the values that we have made."""

    def __init__(
        self, original: Module, is_given_data: bool, generated: Mapping[int, Data], is_resumed: bool = False
    ) -> None:
        """Takes whether the user gave inputs or parameters, and our `generated` inputs by id."""
        self._generated = generated
        #: Whether the search has started from an earlier run's case, whose ops need not be as the user had them.
        self.is_resumed = is_resumed
        self._has_private = is_given_data or any(not _is_trivial(held.data) for held in _constants(original))

    def private(self, case: Case) -> list[Held]:
        """Lists the arguments and the constants that may be the user's own, or computed from those."""
        if not self._has_private:
            return []
        arguments = (Held(id, f"argument {n}", data) for n, (id, data) in enumerate(case.bound.items()))
        return [held for held in (*arguments, *_constants(case.module)) if not self._is_ours(held)]

    def _is_ours(self, held: Held) -> bool:
        data, drawn = held.data, self._generated.get(held.id) if held.id is not None else None
        if isinstance(data, MadeUp) or data is drawn or _is_trivial(data):
            return True
        # A slice of a generated input.
        is_small = drawn is not None and max(data.array.size, drawn.array.size // 16) <= READABLE_ELEMENTS
        return drawn is not None and is_small and bool(np.isin(wide(data.array), wide(drawn.array)).all())


def with_data(case: Case, changes: Mapping[int, Data]) -> Case:
    """Gives other values to arguments and constants, scalar constants too."""

    def changed(op: Op) -> list[Op]:
        if not op.is_constant or op.data is not None or not op.results or op.result.id not in changes:
            return [op]
        data = changes[op.result.id]
        value = float(data.array) if is_inexact(data.element) else int(data.array)
        return [op.with_attrs(value=_MadeUpScalar(f"{value} : {data.element}"))]

    if changes.keys() - case.known.keys():
        case = Case(edits.rewrite_ops(case.module, changed), case.inputs, case.flags)
    return case.with_data({id: data for id, data in changes.items() if id in case.known})


class _MadeUpScalar(attributes.Raw):
    """The value of a scalar constant, which owes nothing to the user's."""


def _is_trivial(data: Data) -> bool:
    """Says whether it is all 0, 1, -1, infinity or NaN, which is what we would put in its place."""
    if not data.is_splat:
        return data.array.size == 0
    value = complex(data.array.flat[0])
    return value in (0, 1, -1) or not np.isfinite(value)


def _constants(module: Module) -> Iterator[Held]:
    """Yields the data in a module, less the whole numbers that are sizes and axes."""
    static = static_values(module)
    for op in (*module.declarations, *module.walk()):
        if data := op.data or _scalar(op):
            if is_inexact(data.element) or not data.shape or op.result.id not in static:
                yield Held(op.result.id, _CONSTANT, data)
            continue
        for value in op.attrs.values():
            if isinstance(value, Data) and (is_inexact(value.element) or not op.results):
                yield Held(None, _CONSTANT, value)


def _scalar(op: Op) -> Data | None:
    value = op.get("value")
    if not op.is_constant or not isinstance(value, attributes.Raw | int) or isinstance(value, _MadeUpScalar):
        return None
    match = _SCALAR.fullmatch(attributes.encode(value))
    if match is None or match[2] not in DTYPES or op.result.type.element != match[2]:
        return None
    return dense.from_text(f"dense<{match[1]}>", Type((), match[2]))
