"""A function that calls a module on constants, in the dialects of IREE's check tests."""

from collections.abc import Sequence

from reducer.ir import Case, Data, Value, dense, printed
from reducer.ir.data import as_element
from reducer.ir.types import is_float
from reducer.languages.bindings import bindings


def with_test_function(case: Case, expected: Sequence[tuple[Data, float]], checks: bool) -> str:
    """Gives the module with a function `test`, which calls it on constants, and checks or returns the results."""
    body = case.module.body
    types = [", ".join(str(value.type) for value in side) for side in (body.arguments, body.returns)]
    names = [
        ", ".join(f"%{prefix}{i}" for i in range(len(side)))
        for prefix, side in (("input", body.arguments), ("result", body.returns))
    ]
    lines = [
        f"%input{i} = util.unfoldable_constant {_dense(*pair)}"
        for i, pair in enumerate(zip(case.inputs, body.arguments))
    ]
    lines.append(f"{names[1]} = func.call @main({names[0]}) : ({types[0]}) -> ({types[1]})")
    for index, (value, (data, tolerance)) in enumerate(zip(body.returns, expected) if checks else ()):
        name, margin = ("almost_eq", f", atol {tolerance:.1e}") if is_float(value.type.element) else ("eq", "")
        lines.append(f"check.expect_{name}_const(%result{index}, {_dense(data, value)}{margin}) : {value.type}")
    lines.append("return" if checks else f"return {names[1]} : {types[1]}")
    function = "\n    ".join([f"  func.func @test(){'' if checks else f' -> ({types[1]})'} {{", *lines])
    text = printed(case.module).text.replace("func.func public @main", "func.func @main")
    start, _, _ = text.replace("func.func @main", "func.func private @main").rpartition("}")
    whole = f"{start}{function}\n  }}\n}}\n"
    opt_tool = case.module.language.opt_tool
    return opt_tool.custom_form(whole) if opt_tool else str(bindings(iree=True).parse(whole))


def _dense(data: Data, value: Value) -> str:
    return f"{''.join(dense.literal_pieces(as_element(data, value.type.element)))} : {value.type}"
