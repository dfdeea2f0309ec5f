"""An immutable graph, read and verified by MLIR."""

from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Block, Function, Module, Op, Value
from reducer.ir.printer import printed
from reducer.ir.types import Array, Arrays, Form, Shape, Type

__all__ = [
    "Array",
    "Arrays",
    "Block",
    "Case",
    "Data",
    "Form",
    "Function",
    "Module",
    "Op",
    "Shape",
    "Type",
    "Value",
    "printed",
]
