"""Small linalg modules, written with little ceremony."""

from support.modules import spelled_out


def function(arguments, body):
    """`<2xf32>` stands for a tensor type. The body's last line is its return."""
    results = body.rpartition("return")[2].partition(":")[2].strip()
    return spelled_out(f"func.func @main({arguments}) -> ({results}) {{\n{body}\n}}")


def generic(loops, maps, operands, payload, reduced=""):
    """`operands` are as "%a: 2xf32", and the last is the output. The payload calls their elements %p0, %p1, ..."""
    names, types = zip(*(operand.split(": ") for operand in operands))
    spelled = ", ".join(f"affine_map<({loops}) -> ({results})>" for results in maps)
    kinds = ", ".join('"reduction"' if loop in reduced else '"parallel"' for loop in loops.split(", "))
    inputs = f"ins({', '.join(names[:-1])} : {', '.join(f'<{type}>' for type in types[:-1])})" if names[:-1] else ""
    arguments = ", ".join(f"%p{i}: {type.lstrip('0123456789?x')}" for i, type in enumerate(types))
    return (
        f"linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{kinds}]}} {inputs} "
        f"outs({names[-1]} : <{types[-1]}>) {{\n^bb0({arguments}):\n{payload}\n}} -> <{types[-1]}>"
    )


#: A product with a dynamic size, as IREE's front ends write one.
MATMUL = function(
    "%a: <?x8xf32>, %b: <8x4xf32>",
    """%c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %rows = tensor.dim %a, %c0 : <?x8xf32>
    %empty = tensor.empty(%rows) : <?x4xf32>
    %start = linalg.fill ins(%zero : f32) outs(%empty : <?x4xf32>) -> <?x4xf32>
    %0 = linalg.matmul ins(%a, %b : <?x8xf32>, <8x4xf32>) outs(%start : <?x4xf32>) -> <?x4xf32>
    return %0 : <?x4xf32>""",
)
#: IREE 3.14 gives NaN for a negative base.
POWER = function(
    "%x: <3x5xf32>, %y: <3x5xf32>",
    """%0 = arith.negf %x : <3x5xf32>
    %1 = math.absf %y : <3x5xf32>
    %2 = math.ceil %1 : <3x5xf32>
    %3 = math.powf %0, %2 : <3x5xf32>
    return %3 : <3x5xf32>""",
)
