"""Affine maps, held as MLIR prints them. With three words replaced, an affine expression is one of Python's."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

_OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.MatMult: lambda left, right: left // right + (left % right != 0),
}
_MAP = re.compile(r"\(([d\d, ]*)\)(?:\[([s\d, ]*)\])? -> \((.*?)\)(?:>|$)")


@dataclass(frozen=True)
class AffineMap:
    """A map from the dimensions d0, d1, ... and the symbols s0, s1, ... to its results."""

    dimensions: int
    results: tuple[str, ...]
    symbols: int = 0

    def __call__(self, dimensions: Sequence[Any], symbols: Sequence[Any] = ()) -> list[Any]:
        """Evaluates the results, on numbers or on arrays."""
        return [evaluate(result, dimensions, symbols) for result in self.results]

    def __str__(self) -> str:
        dimensions = ", ".join(f"d{index}" for index in range(self.dimensions))
        symbols = f"[{', '.join(f's{index}' for index in range(self.symbols))}]" if self.symbols else ""
        return f"affine_map<({dimensions}){symbols} -> ({', '.join(self.results)})>"


@lru_cache(maxsize=4096)
def maps_in(text: str) -> tuple[AffineMap, ...]:
    """Reads every map in an attribute's text."""
    return tuple(
        AffineMap(dimensions.count("d"), tuple(filter(None, results.split(", "))), symbols.count("s"))
        for dimensions, symbols, results in _MAP.findall(text)
    )


def evaluate(
    expression: str, dimensions: Sequence[Any], symbols: Sequence[Any] = (), apply: Callable[..., Any] = operator.call
) -> Any:
    """Evaluates one expression. `apply` takes each operator with its two operands."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp):
            return apply(_OPERATORS[type(node.op)], value(node.left), value(node.right))
        if isinstance(node, ast.UnaryOp):
            return apply(operator.sub, 0, value(node.operand))
        if isinstance(node, ast.Name):
            return (dimensions if node.id.startswith("d") else symbols)[int(node.id[1:])]
        return ast.literal_eval(node)

    return value(_tree(expression))


@lru_cache(maxsize=4096)
def _tree(expression: str) -> ast.expr:
    return ast.parse(expression.replace("floordiv", "//").replace("ceildiv", "@").replace("mod", "%"), mode="eval").body


def used_in(expression: str, letter: str = "d") -> list[int]:
    """Lists the dimensions, or with "s" the symbols, that an expression reads."""
    return sorted({int(number) for number in re.findall(rf"\b{letter}(\d+)", expression)})


def without_dimensions(map: AffineMap, gone: Collection[int]) -> AffineMap:
    """Puts 0 in the place of some dimensions, and renumbers the others."""

    def renamed(match: re.Match[str]) -> str:
        number = int(match[1])
        return "0" if number in gone else f"d{number - sum(other < number for other in gone)}"

    count = map.dimensions - len(gone)
    results = (re.sub(r"\bd(\d+)", renamed, result) for result in map.results)
    return AffineMap(count, tuple(spelled(*form) if (form := linear(r, count)) else r for r in results), map.symbols)


def plain(expression: str) -> int | None:
    """Gives the number of the dimension or symbol, if the expression is nothing else."""
    return int(expression[1:]) if re.fullmatch(r"[ds]\d+", expression) else None


def linear(expression: str, count: int) -> tuple[tuple[int, ...], int] | None:
    """Gives the factor of each dimension and the constant, unless the expression divides."""
    if re.search("div|mod|s", expression):
        return None
    constant = evaluate(expression, [0] * count)
    units = ([int(other == index) for other in range(count)] for index in range(count))
    return tuple(evaluate(expression, unit) - constant for unit in units), constant


def spelled(factors: Sequence[int], constant: int = 0) -> str:
    """Writes what `linear` reads."""
    terms = [f"d{index}" if factor == 1 else f"d{index} * {factor}" for index, factor in enumerate(factors) if factor]
    return " + ".join([*terms, str(constant)] if constant or not terms else terms)
