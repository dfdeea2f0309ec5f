"""Small modules, written with little ceremony."""

import re
from dataclasses import replace

import numpy as np

from reducer.ir.case import Case
from reducer.ir.data import Data, cast
from reducer.ir.printer import printed
from reducer.languages.registry import read
from reducer.loading.draws import draws


def stablehlo(arguments, body, attributes=""):
    """`<2xf32>` stands for a tensor type, and `@@` for `stablehlo.`. The body's last line is its return."""
    results = body.rpartition("return")[2].partition(":")[2].strip()
    text = f"module {attributes} {{\nfunc.func @main({arguments}) -> ({results}) {{\n{body}\n}}\n}}"
    return spelled_out(text)


def spelled_out(text):
    text = re.sub(r"(?<![\w>])<((?:[\d?]+x)*(?:complex<\w+>|b?f\d\w*|u?i\d+))>", r"tensor<\1>", text)
    return text.replace("@@", "stablehlo.")


def combining(op, element="f32"):
    """The region of a reduction or a scatter."""
    scalar = f"<{element}>"
    return f"{{ ^bb0(%p: {scalar}, %q: {scalar}): %r = @@{op} %p, %q : {scalar} \n @@return %r : {scalar} }}"


def case_of(text, *arrays, flags=()):
    """Without arrays, the inputs are the first seeded draw."""
    module = read(text)
    module = module.language.normalised(module)
    arguments = module.body.arguments
    if arrays:
        inputs = [Data(cast(array, value.type.element)) for array, value in zip(arrays, arguments, strict=True)]
    else:
        inputs = next(draws(module, arguments, [value.shape for value in arguments], 0))[1]
    case = Case(module, tuple(inputs), flags)
    return case.with_run_time_sizes(case.bound)


def names(case):
    return [op.name.rpartition(".")[2] for op in case.module.walk() if not op.is_constant]


def the_op(case, name):
    return next(op for op in case.module.walk() if op.name.rpartition(".")[2] == name)


def brief(value):
    sizes = ["?" if axis in value.type.dynamic else str(size) for axis, size in enumerate(value.shape)]
    return "x".join([*sizes, value.type.element])


def types_of(op):
    """As `2xf32, 2xf32 -> 2xi1`."""
    sides = ([value for value in side if value.type.is_tensor] for side in (op.operands, op.results))
    return " -> ".join(", ".join(map(brief, side)) for side in sides).strip()


def body_of(case):
    """The entry function's lines, without their types."""
    lines = printed(replace(case.module, helpers=())).text.splitlines() if not case.module.helpers else []
    start = next(index for index, line in enumerate(lines) if "func.func" in line)
    return [line.strip().partition(" : ")[0].replace("stablehlo.", "") for line in lines[start + 1 : -2]]


def values_of(case):
    return [np.asarray(data.array).tolist() for data in case.inputs]


#: Three ops, of which the fake commands in the tests dislike the middle one.
THREE_OPS = stablehlo(
    "%x: <4x3xf32>",
    """%0 = @@sine %x : <4x3xf32>
    %1 = @@tanh %0 : <4x3xf32>
    %2 = @@cosine %1 : <4x3xf32>
    return %2 : <4x3xf32>""",
)
