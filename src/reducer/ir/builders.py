"""The few ops that we write ourselves."""

from collections.abc import Iterator, Sequence
from typing import Any

from reducer.ir.data import Data
from reducer.ir.graph import Op, Value
from reducer.ir.types import is_unsigned


class Builders:
    """Builds ops of one language. For most languages it is enough to name them."""

    constant_op: str
    negate_op: str
    logical_not_op: str
    bitwise_not_op: str
    multiply_op: str
    #: Empty where the language has none.
    barrier_op = ""
    convert_op = ""

    @property
    def cheap_ops(self) -> tuple[str, ...]:
        """The names of the ops that `cheap_op` builds."""
        return self.negate_op, self.logical_not_op, self.bitwise_not_op

    def constant(self, id: int, value: Value, data: Data) -> Op:
        """Builds the constant that defines `value`."""
        return Op(id, self.constant_op, (), (value,), {"value": data}, is_constant=True)

    def has_cheap_op(self, value: Value) -> bool:
        """Says whether `cheap_op` takes this tensor."""
        return True

    def cheap_op(self, value: Value, ids: Iterator[int]) -> Op:
        """Builds an op that is its own inverse: a negation, or a `not` where there is no sign."""
        if value.type.element == "i1":
            return self.elementwise(self.logical_not_op, [value], ids)
        return self.elementwise(
            self.bitwise_not_op if is_unsigned(value.type.element) else self.negate_op, [value], ids
        )

    def can_multiply(self, value: Value, in_region: bool) -> bool:
        """Says whether `multiply` takes this tensor of floats. In a region, a dynamic size may vary."""
        return True

    def multiply(self, value: Value, factor: Value, ids: Iterator[int]) -> Op:
        """Builds an elementwise product."""
        return self.elementwise(self.multiply_op, [value, factor], ids)

    def scale(self, scalar: Value, factor: Value, ids: Iterator[int]) -> list[Op]:
        """Builds a scalar's product with a tensor of rank 0. Only models that give `rounded_inside` need it."""
        raise NotImplementedError

    def reverse(self, value: Value, axes: Sequence[int], ids: Iterator[int]) -> Op:
        """Builds a reversal. Only a language whose models give `unordered_axes` needs it."""
        raise NotImplementedError

    def barrier(self, value: Value, ids: Iterator[int]) -> Op | None:
        """Builds an op that hands a tensor on, and that no compiler looks through."""
        return self.elementwise(self.barrier_op, [value], ids) if self.barrier_op else None

    def convert(self, value: Value, element: str, ids: Iterator[int]) -> Op | None:
        """Builds a conversion to another element type."""
        result = Value(next(ids), value.type._replace(element=element))
        return Op(next(ids), self.convert_op, (value,), (result,)) if self.convert_op else None

    def elementwise(self, name: str, operands: Sequence[Value], ids: Iterator[int], **attrs: Any) -> Op:
        """Builds an op whose result has the type of its first operand."""
        return Op(next(ids), name, tuple(operands), (Value(next(ids), operands[0].type),), attrs)
