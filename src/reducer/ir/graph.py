"""The graph: frozen modules, functions, blocks and ops.

Ids are unique in a module and survive edits, so passes and recordings can name a value across candidates.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from reducer.ir.data import Data
from reducer.ir.types import Form, Type

Attributes = Mapping[str, Any]

CONSTANTS = frozenset({"stablehlo.constant", "onnx.Constant", "torch.vtensor.literal"})


class Value(NamedTuple):
    id: int
    type: Type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)


NONE_TYPE = Type((), "!torch.none", Form.OPAQUE)
#: An optional operand that is left out.
OMITTED = Value(-1, NONE_TYPE)


def inline_operand(attribute: str) -> Value:
    """An operand whose constant value the op holds under `attribute`."""
    return Value(-1, Type((), attribute, Form.INLINE))


@dataclass(frozen=True, eq=False)
class Op:
    id: int
    name: str
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    attrs: Attributes = field(default_factory=dict)
    regions: tuple["Block", ...] = ()
    #: Where the op came from in the user's source, if the module said.
    location: str = ""
    #: For ONNX, the version of the operator set that says what the op means.
    opset: int = 0

    def __getitem__(self, name: str) -> Any:
        return self.attrs[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.attrs.get(name, default)

    def with_attrs(self, **changes: Any) -> "Op":
        """A copy with these attributes set. None removes one."""
        return replace(self, attrs={k: v for k, v in {**self.attrs, **changes}.items() if v is not None})

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def is_constant(self) -> bool:
        return self.name in CONSTANTS

    @property
    def data(self) -> Data | None:
        """The value of a constant."""
        value = self.attrs.get("value") if self.is_constant else None
        return value if isinstance(value, Data) else None

    @cached_property
    def uses(self) -> tuple[Value, ...]:
        """The operands, and what the regions capture from outside."""
        captured = (value for region in self.regions for value in region.captured)
        return tuple(value for value in (*self.operands, *captured) if value.id >= 0)


@dataclass(frozen=True, eq=False)
class Block:
    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    returns: tuple[Value, ...]
    terminator: str = "func.return"

    def walk(self) -> Iterator[Op]:
        """Every op, nested ones too."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def blocks(self) -> Iterator["Block"]:
        yield self
        for op in self.walk():
            yield from op.regions

    def defined(self) -> Iterator[Value]:
        """The values of this block alone, in order."""
        yield from self.arguments
        for op in self.ops:
            yield from op.results

    @cached_property
    def captured(self) -> tuple[Value, ...]:
        own = {value.id for value in self.defined()}
        used = itertools.chain((value for op in self.ops for value in op.uses), self.returns)
        return tuple(dict.fromkeys(value for value in used if value.id not in own and value.id >= 0))


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    body: Block
    attrs: Attributes = field(default_factory=dict)
    #: By the id of the argument, and by the id of the returned value.
    argument_attrs: Mapping[int, Attributes] = field(default_factory=dict)
    result_attrs: Mapping[int, Attributes] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Module:
    entry: Function
    helpers: tuple[Function, ...] = ()
    #: Top-level ops other than functions with a body: meshes, globals, external functions.
    declarations: tuple[Op, ...] = ()
    attrs: Attributes = field(default_factory=dict)

    @property
    def body(self) -> Block:
        return self.entry.body

    @property
    def functions(self) -> tuple[Function, ...]:
        return (self.entry, *self.helpers)

    @property
    def partitions(self) -> int:
        return int(self.attrs.get("mhlo.num_partitions", 1))

    def with_body(self, body: Block) -> "Module":
        return replace(self, entry=replace(self.entry, body=body))

    def with_arguments(self, arguments: tuple[Value, ...]) -> "Module":
        return self.with_body(replace(self.body, arguments=arguments))

    def walk(self) -> Iterator[Op]:
        for function in self.functions:
            yield from function.body.walk()

    def values(self) -> Iterator[Value]:
        for function in self.functions:
            for block in function.body.blocks():
                yield from block.defined()

    def fresh_ids(self) -> Iterator[int]:
        """Unused ids. They depend on the module alone, which keeps the search deterministic."""
        return itertools.count(self._highest_id + 1)

    @cached_property
    def _highest_id(self) -> int:
        named: Iterator[Op | Value] = itertools.chain(self.walk(), self.values(), self.declarations)
        return max((item.id for item in named), default=0)

    @cached_property
    def producers(self) -> Mapping[int, Op]:
        return {result.id: op for op in self.walk() for result in op.results}

    @cached_property
    def is_torch(self) -> bool:
        return any(value.type.form in (Form.TORCH, Form.UNRANKED) for value in self.values())
