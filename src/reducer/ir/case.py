"""A case: a module, its input arrays and the target's flags, reduced together."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from reducer.ir import edits
from reducer.ir.data import Data
from reducer.ir.file_flag import with_texts
from reducer.ir.graph import Module, Op, Value
from reducer.ir.printer import printed
from reducer.ir.types import Form, Shape, Type
from reducer.lazy import cached_property

_WEIGHT_ELEMENTS = 1024
_HEAVY_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class Case:
    """A module with its inputs and flags. Cases are equal if their digests are."""

    module: Module
    inputs: tuple[Data, ...]
    #: A `FileFlag` among them brings its file along.
    flags: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        """Identifies the case. Resume journals store it."""
        parts = [printed(self.module).digest, *(data.digest for data in self.inputs), *with_texts(self.flags)]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def bound(self) -> Mapping[int, Data]:
        """The inputs, by the id of their argument."""
        return {argument.id: data for argument, data in zip(self.module.body.arguments, self.inputs)}

    @cached_property
    def known(self) -> Mapping[int, Data]:
        """The values that take no run to know: inputs and constants."""
        return {**{op.result.id: op.data for op in self.module.walk() if op.data is not None}, **self.bound}

    @property
    def inlined(self) -> "Case":
        """The case with its calls inlined, so that every op has recorded values."""
        return self._inlined if self.module.helpers else self

    @cached_property
    def _inlined(self) -> "Case":
        return replace(self, module=edits.in_program_order(edits.inline_calls(self.module)))

    def edited(self, module: Module, new_arguments: Mapping[Value, Data] | None = None) -> "Case":
        """Gives this case with another module, less what nothing uses.

        Dead arguments go in the edit that kills them, because IREE 3.1.0 and older crash on one.
        """
        data = {**self.bound, **{value.id: array for value, array in (new_arguments or {}).items()}}
        module = edits.map_bodies(module, edits.without_dead_ops)
        body = module.body
        used = {value.id for op in body.ops for value in op.operands_and_captures} | {
            value.id for value in body.returns
        }
        arguments = tuple(value for value in (*body.arguments, *(new_arguments or ())) if value.id in used)
        module = edits.without_dead_symbols(module.with_body(replace(body, arguments=arguments)))
        if types := dict(_types_that_data_dictates(module)):
            module = edits.retype(module, types)
        return Case(module, tuple(data[value.id] for value in arguments), self.flags)

    def with_constants_as_arguments(self, ops: Iterable[Op]) -> "Case":
        """Turns constants into arguments that hold their data."""
        results = {op.id: op.result for op in ops}
        module = edits.rewrite_ops(self.module, lambda op: [] if op.id in results else [op])
        return self.edited(module, {value: self.known[value.id] for value in results.values()})

    @property
    def heavy_constants(self) -> list[Op]:
        """A model's weights, if there are enough of them to slow a compile."""
        large = {op: op.data for op in self.module.body.ops if op.data and op.data.array.size > _WEIGHT_ELEMENTS}
        return list(large) if sum(d.array.nbytes for d in large.values() if not d.is_splat) > _HEAVY_BYTES else []

    @property
    def with_weights_promoted(self) -> "Case":
        """The case with its calls inlined, and its weights as arguments."""
        return self.inlined._without_weights if self.inlined.heavy_constants else self.inlined

    @cached_property
    def _without_weights(self) -> "Case":
        return self.with_constants_as_arguments(self.heavy_constants)

    def with_data(self, changes: Mapping[int, Data]) -> "Case":
        """Gives other values to some arguments and constants, by id."""
        module = self.module
        if changes.keys() - self.bound.keys():
            module = edits.rewrite_ops(
                module,
                lambda op: [op.with_attrs(value=changes.get(op.result.id, op.data)) if op.data is not None else op],
            )
        return Case(module, tuple(changes.get(id, data) for id, data in self.bound.items()), self.flags)

    def with_run_time_sizes(self, values: Mapping[int, Data]) -> "Case":
        """Notes in the types the sizes that their dynamic axes had. The text stays the same."""
        resized = (v for v in self.module.values() if v.id in values and values[v.id].shape != v.shape)
        types = {value.id: _sized(value.type, values[value.id].shape) for value in resized}
        return replace(self, module=edits.retype(self.module, types)) if types else self


def _types_that_data_dictates(module: Module) -> Iterator[tuple[int, Type]]:
    """Yields the types that must change: an argument needs a rank, and a constant a static shape."""
    for value in module.body.arguments:
        if value.type.form is Form.UNRANKED:
            yield value.id, value.type._replace(form=Form.DIALECT)
    for op in module.walk():
        if op.data is not None and op.result.type != op.result.type.static(op.data.shape):
            yield op.result.id, op.result.type.static(op.data.shape)


def _sized(type: Type, shape: Shape) -> Type:
    if type.form is Form.UNRANKED or (type.form is Form.DIALECT and type.rank == 0):
        return Type(shape, type.element, Form.UNRANKED, frozenset(range(len(shape))))
    return type._replace(shape=shape) if type.admits(shape) else type
