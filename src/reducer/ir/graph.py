"""The graph: frozen modules, functions, blocks and ops.

Ids are unique in a module and survive edits, so passes and recordings can name a value across candidates.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from reducer.ir.data import Data
from reducer.ir.types import Form, Type
from reducer.lazy import cached_property

if TYPE_CHECKING:
    from reducer.ir.language import Language
    from reducer.ir.op_model import OpModel

Attributes = Mapping[str, Any]


class Value(NamedTuple):
    """An SSA value: an argument or a result."""

    id: int
    type: Type

    @property
    def shape(self) -> tuple[int, ...]:
        """Its sizes at run time."""
        return self.type.shape

    @property
    def rank(self) -> int:
        """Its number of axes."""
        return len(self.type.shape)


NONE_TYPE = Type((), "omitted", Form.OPAQUE)
#: An optional operand that is left out.
OMITTED = Value(-1, NONE_TYPE)


#: In the place of a terminator's name, for a block that has none.
NO_TERMINATOR = "-"


def inline_operand(attribute: str) -> Value:
    """Gives an operand whose constant value the op holds under `attribute`."""
    return Value(-1, Type((), attribute, Form.INLINE))


@dataclass(frozen=True, eq=False)
class Op:
    """An operation. Indexing it reads an attribute."""

    id: int
    name: str
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    attrs: Attributes = field(default_factory=dict)
    regions: tuple["Block", ...] = ()
    #: Where the op came from in the user's source, if the module said.
    location: str = ""
    #: Where a language has them, the version of the operator set that says what the op means.
    opset: int = 0
    is_constant: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.attrs[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Reads an attribute that may be absent."""
        return self.attrs.get(name, default)

    def with_attrs(self, /, **changes: Any) -> "Op":
        """Gives a copy with these attributes set. None removes one."""
        return replace(self, attrs={k: v for k, v in {**self.attrs, **changes}.items() if v is not None})

    @property
    def result(self) -> Value:
        """The first result."""
        return self.results[0]

    @property
    def data(self) -> Data | None:
        """The value of a constant."""
        value = self.attrs.get("value") if self.is_constant else None
        return value if isinstance(value, Data) else None

    @cached_property
    def operands_and_captures(self) -> tuple[Value, ...]:
        """The operands, and what the regions capture from outside."""
        captured = (value for region in self.regions for value in region.captured)
        return tuple(value for value in (*self.operands, *captured) if value.id >= 0)


@dataclass(frozen=True, eq=False)
class Block:
    """The one block of a region, with the values that its terminator returns."""

    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    returns: tuple[Value, ...]
    #: The name of the last op. It is empty in a function's body, and None in a region that has no block.
    terminator: str | None = ""

    def walk(self) -> Iterator[Op]:
        """Yields every op, nested ones too."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def blocks(self) -> Iterator["Block"]:
        """Yields this block and every nested one."""
        yield self
        for op in self.walk():
            yield from op.regions

    def defined(self) -> Iterator[Value]:
        """Yields the values of this block alone, in order."""
        yield from self.arguments
        for op in self.ops:
            yield from op.results

    @cached_property
    def captured(self) -> tuple[Value, ...]:
        """The values that it uses and does not define."""
        own = {value.id for value in self.defined()}
        used = itertools.chain((value for op in self.ops for value in op.operands_and_captures), self.returns)
        return tuple(dict.fromkeys(value for value in used if value.id not in own and value.id >= 0))


@dataclass(frozen=True, eq=False)
class Function:
    """A function with a body."""

    name: str
    body: Block
    attrs: Attributes = field(default_factory=dict)
    #: By the id of the argument, and by the id of the returned value.
    argument_attrs: Mapping[int, Attributes] = field(default_factory=dict)
    result_attrs: Mapping[int, Attributes] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Module:
    """An entry function, with the functions and declarations beside it."""

    entry: Function
    helpers: tuple[Function, ...] = ()
    #: Top-level ops other than functions with a body: meshes, globals, external functions.
    declarations: tuple[Op, ...] = ()
    attrs: Attributes = field(default_factory=dict)
    language: "Language" = field(kw_only=True)

    def model(self, op: Op) -> "OpModel":
        """Gives what the module's language knows of an op."""
        return self.language.model(op)

    @property
    def body(self) -> Block:
        """The entry function's body."""
        return self.entry.body

    @property
    def functions(self) -> tuple[Function, ...]:
        """All functions, the entry first."""
        return (self.entry, *self.helpers)

    @property
    def partitions(self) -> int:
        """The number of devices that it runs on."""
        return self.language.partitions(self)

    def with_body(self, body: Block) -> "Module":
        """Replaces the entry function's body."""
        return replace(self, entry=replace(self.entry, body=body))

    def with_arguments(self, arguments: tuple[Value, ...]) -> "Module":
        """Replaces the entry function's arguments."""
        return self.with_body(replace(self.body, arguments=arguments))

    def walk(self) -> Iterator[Op]:
        """Yields every op of every function."""
        for function in self.functions:
            yield from function.body.walk()

    def values(self) -> Iterator[Value]:
        """Yields every value of every function."""
        for function in self.functions:
            for block in function.body.blocks():
                yield from block.defined()

    def fresh_ids(self) -> Iterator[int]:
        """Yields unused ids. They depend on the module alone, which keeps the search deterministic."""
        return itertools.count(self._highest_id + 1)

    @cached_property
    def _highest_id(self) -> int:
        named: Iterator[Op | Value] = itertools.chain(self.walk(), self.values(), self.declarations)
        return max((item.id for item in named), default=0)

    @cached_property
    def producers(self) -> Mapping[int, Op]:
        """The op that defines each result, by the result's id."""
        return {result.id: op for op in self.walk() for result in op.results}
