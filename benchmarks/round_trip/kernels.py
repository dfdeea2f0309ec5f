"""Writes the kernels. Each lies between an op before it and one after it, which a reduction must cut away."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

LINALG, SOURCE, CONFIGURED = "linalg", "source dispatch", "configured dispatch"


@dataclass(frozen=True)
class Kernel:
    name: str
    form: str
    target: str
    #: The op that the test script asks for.
    op: str
    #: Spellings of one function. A release takes the first that it parses.
    texts: Sequence[str]


def _tensor(shape: str) -> str:
    return f"tensor<{shape}>"


def _elementwise(result: str, operand: str, shape: str, op: str) -> str:
    *sizes, element = shape.split("x")
    loops, type = ", ".join(f"d{axis}" for axis in range(len(sizes))), _tensor(shape)
    map, kinds = f"affine_map<({loops}) -> ({loops})>", ", ".join(['"parallel"'] * len(sizes))
    return f"""
  {result} = linalg.generic {{indexing_maps = [{map}, {map}], iterator_types = [{kinds}]}}
      ins({operand} : {type}) outs({operand} : {type}) {{
  ^bb0(%in: {element}, %out: {element}):
    %value = {op} %in, %in : {element}
    linalg.yield %value : {element}
  }} -> {type}"""


def _function(arguments: Sequence[str], result: str, body: str) -> str:
    """The body reads %x, which is made of the first argument, and %arg1 and so on. It defines %y."""
    signature = ", ".join(f"%arg{index}: {_tensor(shape)}" for index, shape in enumerate(arguments))
    first, last = ("arith.addf" if "f" in shape.split("x")[-1] else "arith.addi" for shape in (arguments[0], result))
    return f"""func.func @main({signature}) -> {_tensor(result)} {{{_elementwise("%x", "%arg0", arguments[0], first)}
{body}{_elementwise("%z", "%y", result, last)}
  return %z : {_tensor(result)}
}}
"""


def _zeros(shape: str) -> str:
    element = shape.split("x")[-1]
    return f"""  %zero = arith.constant {"0.0" if "f" in element else "0"} : {element}
  %empty = tensor.empty() : {_tensor(shape)}
  %init = linalg.fill ins(%zero : {element}) outs(%empty : {_tensor(shape)}) -> {_tensor(shape)}
"""


def _named(op: str, left: str, right: str, result: str) -> list[str]:
    operands = f"ins(%x, %arg1 : {_tensor(left)}, {_tensor(right)}) outs(%init : {_tensor(result)})"
    return [_function([left, right], result, f"{_zeros(result)}  %y = {op} {operands} -> {_tensor(result)}")]


def _in_both_spellings(text: Callable[[str, str], str]) -> list[str]:
    """Newer releases write an op's own attributes in angle brackets."""
    return [text("<", ">"), text("{", "}")]


def matmul() -> list[str]:
    return _named("linalg.matmul", "64x128xf16", "128x256xf16", "64x256xf32")


def batch_matmul() -> list[str]:
    return _named("linalg.batch_matmul", "4x32x64xi8", "4x64x48xi8", "4x32x48xi32")


def convolution() -> list[str]:
    op = "linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
    return _named(op, "2x33x33x16xf32", "3x3x16x32xf32", "2x16x16x32xf32")


def attention() -> list[str]:
    shape, type = "2x64x32xf16", _tensor("2x64x32xf16")
    results = ("b, m, c", "b, t, c", "b, t, n", "", "b, m, n")
    maps = ", ".join(f"affine_map<(b, m, n, c, t) -> ({one})>" for one in results)
    return _in_both_spellings(
        lambda start, end: _function(
            [shape] * 3,
            shape,
            f"""  %scale = arith.constant 0.125 : f16
  %empty = tensor.empty() : {type}
  %y = iree_linalg_ext.attention {start}indexing_maps = [{maps}]{end}
      ins(%x, %arg1, %arg2, %scale : {type}, {type}, {type}, f16) outs(%empty : {type}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> {type}""",
        )
    )


def scaled_matmul() -> list[str]:
    bytes, values, scales, result = "64x8x16xi8", "64x8x32xf4E2M1FN", "64x8xf8E8M0FNU", "64x64xf32"
    maps = ", ".join(f"affine_map<(m, n, g, k) -> ({one})>" for one in ("m, g, k", "n, g, k", "m, g", "n, g", "m, n"))
    types = ", ".join(map(_tensor, (values, values, scales, scales)))
    body = f"""{_zeros(result)}  %a = iree_tensor_ext.bitcast %x : {_tensor(bytes)} -> {_tensor(values)}
  %b = iree_tensor_ext.bitcast %arg1 : {_tensor(bytes)} -> {_tensor(values)}
  %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction", "reduction"]}}
      ins(%a, %b, %arg2, %arg3 : {types}) outs(%init : {_tensor(result)}) {{
  ^bb0(%l: f4E2M1FN, %r: f4E2M1FN, %ls: f8E8M0FNU, %rs: f8E8M0FNU, %sum: f32):
    %0 = arith.scaling_extf %l, %ls : f4E2M1FN, f8E8M0FNU to f32
    %1 = arith.scaling_extf %r, %rs : f4E2M1FN, f8E8M0FNU to f32
    %2 = arith.mulf %0, %1 : f32
    %3 = arith.addf %sum, %2 : f32
    linalg.yield %3 : f32
  }} -> {_tensor(result)}"""
    return [_function([bytes, bytes, scales, scales], result, body)]


def sort() -> list[str]:
    type = _tensor("8x32xf32")
    body = """  %empty = tensor.empty() : {type}
  %y = iree_linalg_ext.sort dimension(1) {operands} {{
  ^bb0(%l: f32, %r: f32):
    %is_less = arith.cmpf olt, %l, %r : f32
    iree_linalg_ext.yield %is_less : i1
  }} -> {type}"""
    # An older release sorts in place.
    forms = (f"outs(%x : {type})", f"ins(%x : {type}) outs(%empty : {type})")
    return [_function(["8x32xf32"], "8x32xf32", body.format(operands=operands, type=type)) for operands in forms]


def scan() -> list[str]:
    type, carried = _tensor("8x32xf32"), _tensor("8xf32")
    body = """{zeros}  %sums = tensor.empty() : {type}
  %y, %last = iree_linalg_ext.scan {head} ins(%x : {type}) outs(%sums, %init : {type}, {carried}) {{
  ^bb0(%l: f32, %r: f32):
    %sum = arith.addf %l, %r : f32
    iree_linalg_ext.yield %sum : f32
  }} -> {type}, {carried}"""
    heads = ("<dimension = 1, inclusive = true>", "dimension(1) inclusive(true)")
    bodies = (body.format(zeros=_zeros("8xf32"), head=head, type=type, carried=carried) for head in heads)
    return [_function(["8x32xf32"], "8x32xf32", one) for one in bodies]


def scatter() -> list[str]:
    updates, indices, table = "6x16xf32", "6x1xi32", "20x16xf32"
    body = """  %y = iree_linalg_ext.scatter {head} ins(%x, %arg1 : {updates}, {indices}) outs(%arg2 : {table}) {{
  ^bb0(%new: f32, %old: f32):
    %sum = arith.addf %new, %old : f32
    iree_linalg_ext.yield %sum : f32
  }} -> {table}"""
    types = {"updates": _tensor(updates), "indices": _tensor(indices), "table": _tensor(table)}
    heads = ("<dimension_map = [0], unique_indices = false>", "dimension_map = [0] unique_indices(false)")
    return [_function([updates, indices, table], table, body.format(head=head, **types)) for head in heads]


def _forms(name: str, op: str, texts: Sequence[str], targets: Sequence[str | None]) -> list[Kernel]:
    forms = zip((LINALG, SOURCE, CONFIGURED), targets)
    return [Kernel(name, form, target, op, texts) for form, target in forms if target]


#: A dispatch spells a matmul or a convolution as the release likes, but keeps its payload.
KERNELS = [
    *_forms("attention", "iree_linalg_ext.[a-z_]*attention", attention(), ("cpu", "gfx942", "gfx942")),
    *_forms("scaled matmul", "arith.scaling_extf", scaled_matmul(), ("gfx950", "gfx950", "gfx950")),
    *_forms("matmul", r"linalg.matmul\|linalg.mmt4d\|arith.mulf", matmul(), ("cpu", "cpu", "gfx942")),
    *_forms("int8 batch matmul", r"linalg.batch_m\|arith.muli", batch_matmul(), (None, None, "cpu")),
    *_forms("convolution", r"linalg.conv_2d\|arith.mulf", convolution(), ("cpu", "gfx942", "cpu")),
    *_forms("sort", "iree_linalg_ext.sort", sort(), ("cpu", None, "gfx942")),
    *_forms("scan", "iree_linalg_ext.scan", scan(), ("cpu", "cpu", None)),
    *_forms("scatter", "iree_linalg_ext.scatter", scatter(), ("cpu", "gfx942", "cpu")),
]
