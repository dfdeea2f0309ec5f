"""Modules in the MX formats, which are packed elements with a scale for each block."""

from support.linalg import function, generic

F4, SCALE = "f4E2M1FN", "f8E8M0FNU"


def scaled_layer(rows, columns, blocks, element=F4, scales_as_bytes=True):
    """Quantises `tanh(x)` by blocks of 32, and multiplies it by weights that come as bytes."""
    x, scales, out = f"{rows}x{blocks}x32", f"{rows}x{blocks}", f"{rows}x{columns}xf32"
    w, w_scales = f"{columns}x{blocks}x32x{element}", f"{columns}x{blocks}x{'i8' if scales_as_bytes else SCALE}"
    cast, w_scale = (f"%u = arith.bitcast %p3 : i8 to {SCALE}", "%u") if scales_as_bytes else ("", "%p3")
    w_bytes = f"{columns}x{blocks}x{16 if element == F4 else 32}xi8"
    peak = generic(
        "m, g, k",
        ["m, g, k", "m, g"],
        [f"%t: {x}xf32", f"%lowest: {scales}xf32"],
        "%a = math.absf %p0 : f32\n%r = arith.maximumf %a, %p1 : f32\nlinalg.yield %r : f32",
        reduced="k",
    )
    scale = generic(
        "m, g",
        ["m, g"] * 2,
        [f"%peak: {scales}xf32", f"%e0: {scales}x{SCALE}"],
        f"%a = arith.divf %p0, %three : f32\n%r = arith.truncf %a : f32 to {SCALE}\nlinalg.yield %r : {SCALE}",
    )
    quantised = generic(
        "m, g, k",
        ["m, g, k", "m, g", "m, g, k"],
        [f"%t: {x}xf32", f"%s: {scales}x{SCALE}", f"%e1: {x}x{element}"],
        f"%r = arith.scaling_truncf %p0, %p1 : f32, {SCALE} to {element}\nlinalg.yield %r : {element}",
    )
    product = generic(
        "m, n, g, k",
        ["m, g, k", "n, g, k", "m, g", "n, g", "m, n"],
        [f"%q: {x}x{element}", f"%v: {w}", f"%s: {scales}x{SCALE}", f"%ws: {w_scales}", f"%start: {out}"],
        f"""{cast}
        %a = arith.scaling_extf %p0, %p2 : {element}, {SCALE} to f32
        %b = arith.scaling_extf %p1, {w_scale} : {element}, {SCALE} to f32
        %c = arith.mulf %a, %b : f32
        %r = arith.addf %p4, %c : f32
        linalg.yield %r : f32""",
        reduced="gk",
    )
    body = f"""%three = arith.constant 3.0 : f32
    %zero = arith.constant 0.0 : f32
    %lowest = arith.constant dense<0.0> : <{scales}xf32>
    %e0 = tensor.empty() : <{scales}x{SCALE}>
    %e1 = tensor.empty() : <{x}x{element}>
    %e2 = tensor.empty() : <{out}>
    %t = math.tanh %x : <{x}xf32>
    %peak = {peak}
    %s = {scale}
    %q = {quantised}
    %v = iree_tensor_ext.bitcast %w : <{w_bytes}> -> <{w}>
    %start = linalg.fill ins(%zero : f32) outs(%e2 : <{out}>) -> <{out}>
    %0 = {product}
    return %0 : <{out}>"""
    return function(f"%x: <{x}xf32>, %w: <{w_bytes}>, %ws: <{w_scales}>", body)


def round_trip(size):
    """Quantises to f4 with a scale of 4, and widens again."""
    payload = f"""%s = arith.constant 4.0 : {SCALE}
    %q = arith.scaling_truncf %p0, %s : f32, {SCALE} to {F4}
    %r = arith.scaling_extf %q, %s : {F4}, {SCALE} to f32
    linalg.yield %r : f32"""
    op = generic("i", ["i", "i"], [f"%x: {size}xf32"] * 2, payload)
    return function(f"%x: <{size}xf32>", f"%0 = {op}\nreturn %0 : <{size}xf32>")
