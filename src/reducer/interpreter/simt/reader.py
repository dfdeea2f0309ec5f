"""Reads a module in the generic form, of any release and at any stage, as it stands."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reducer.interpreter.values import CannotEvaluate
from reducer.ir import Block, Form, Op, Type, Value, opaque
from reducer.ir.graph import NO_TERMINATOR, Attributes
from reducer.ir.mlir import InvalidModule, builtin_bindings
from reducer.ir.reader import no_resources
from reducer.ir.types import type_named
from reducer.languages.linalg import renamed_ops
from reducer.languages.linalg.language import Linalg
from reducer.languages.linalg.reader import LinalgReader

#: Of a branch: the numbers of the blocks that it goes to.
SUCCESSORS = "$successors"
#: An op of these has each block of its body as a region, with the terminator as an op like any other.
_GRAPH_OPS = (
    "func.func",
    "util.func",
    "llvm.func",
    "util.initializer",
    "spirv.func",
    "spirv.mlir.loop",
    "spirv.mlir.selection",
)
_CONTAINER = re.compile(r"(builtin|spirv)\.module|(hal|stream)\.executable(\.variant)?|scf\.forall(\.in_parallel)?")


def members(container: Op) -> Iterator[Op]:
    """Yields the ops of a module or an executable, with those of the modules and variants inside it."""
    for op in (op for region in container.regions for op in region.ops):
        yield op
        if op.name in ("builtin.module", "spirv.module", "hal.executable.variant"):
            yield from members(op)


def symbols_of(container: Op) -> dict[str, Op]:
    """Gives a container's functions, globals and executables by their names."""
    return {op["sym_name"]: op for op in members(container) if "sym_name" in op.attrs and "export" not in op.name}


def read(generic: str) -> Op:
    """Parses a module's text, which has no aliases. Raises `CannotEvaluate`."""
    bindings = builtin_bindings()
    try:
        parsed = bindings.parse(opaque.readable(_parsable(renamed_ops.with_current_names(generic))))
    except InvalidModule as error:
        raise CannotEvaluate(f"it cannot read the module: {error}") from None
    with bindings.context:
        return _Reader(bindings.ir).op(parsed.operation)


def _parsable(generic: str) -> str:
    """Rewrites what is lost, or refused, where no dialect is registered."""
    text, _, resources = generic.partition("\n{-#")
    # A blob starts with four bytes that give its alignment.
    blobs = dict(re.findall(r'(?m)^ *"?(.+?)"?: "0x\w{8}(\w*)"', resources))
    text = re.sub(r'dense_resource<"?(.*?)"?>', lambda m: f'dense<"0x{blobs[m[1]]}">' if m[1] in blobs else m[0], text)
    # A composite constant is the one attribute that takes several lines.
    text = re.sub(r"(?<=[\[,])\n *", " ", text)
    # Older releases spell a vector of pointers so, and not as a builtin type.
    return re.sub(r"vector<(\d+)x!llvm\.(ptr(?:<\d+>)?)>", r"!llvm.vec<\1 x \2>", text)


class _Values(dict[Any, Value]):
    """Defines a value where it is first met, since a block may come before the one that dominates it."""

    def __init__(self, reader: "_Reader") -> None:
        self._reader, self._types = reader, dict[Any, Type]()

    def __missing__(self, value: Any) -> Value:
        if (type := self._types.get(value.type)) is None:
            text = self._reader.text(value.type)
            type = type_named(text) if text.startswith("tensor<") else Type((), text, Form.OPAQUE)
            self._types[value.type] = type
        self[value] = defined = Value(next(self._reader.ids), type)
        return defined


class _Reader(LinalgReader):
    def __init__(self, ir: Any) -> None:
        super().__init__(Linalg(), ir, no_resources)
        self.values = _Values(self)
        self._decoded: dict[tuple[str, Any], Attributes] = {}

    def define(self, value: Any) -> Value:
        return self.values[value]

    def decode(self, name: str, attribute: Any) -> Attributes:
        if (name, attribute) not in self._decoded:
            self._decoded[name, attribute] = super().decode(name, attribute)
        return self._decoded[name, attribute]

    def lacks_terminator(self, operation: Any) -> bool:
        return _CONTAINER.fullmatch(operation.name) is not None

    def op(self, operation: Any) -> Op:
        if (name := operation.name).startswith("linalg."):
            return super().op(operation)
        if name in _GRAPH_OPS:
            blocks = list(operation.regions[0].blocks)
            numbers = {block: number for number, block in enumerate(blocks)}
            regions = tuple(self._block(block, numbers) for block in blocks)
        else:
            regions = tuple(map(self._only_block, operation.regions))
        operands, results = (
            tuple(self.values[value] for value in side) for side in (operation.operands, operation.results)
        )
        return Op(next(self.ids), name, operands, results, self.attrs(operation.attributes), regions)

    def _only_block(self, region: Any) -> Block:
        if len(region.blocks) > 1:
            raise CannotEvaluate(f"it has no branches inside {region.owner.operation.name}")
        return self.region(region)

    def _block(self, block: Any, numbers: Mapping[Any, int]) -> Block:
        operations = [op.operation for op in block.operations]
        *ops, last = map(self.op, operations)
        successors = tuple(numbers[successor] for successor in operations[-1].successors)
        last = replace(last, attrs={**last.attrs, SUCCESSORS: successors})
        return Block(tuple(map(self.define, block.arguments)), (*ops, last), (), NO_TERMINATOR)
