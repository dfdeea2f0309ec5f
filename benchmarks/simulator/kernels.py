"""Draws healthy linalg kernels with their inputs, in aligned, odd and dynamic sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reducer.ir import Array
from reducer.ir.types import DTYPES, is_float

CHIPS = ("gfx942", "gfx950", "gfx1100")
RELEASES = ("3.14.0", "3.9.0")
_FLOAT8 = {"gfx942": ("f8E4M3FNUZ", "f8E5M2FNUZ"), "gfx950": ("f8E4M3FN", "f8E5M2"), "gfx1100": ()}


@dataclass(frozen=True)
class Kernel:
    family: str
    chip: str
    release: str
    text: str
    inputs: Sequence[Array]


class Writer:
    """Writes one function. A tensor is named by its axes' letters and its element type, as in `mk:f16`."""

    def __init__(self, random: np.random.Generator, chip: str, release: str) -> None:
        self.random, self.chip, self.release = random, chip, release
        self.style = self.choice("aligned", "aligned", "odd", "dynamic")
        self.sizes: dict[str, int] = {}
        self.dynamic: set[str] = set()
        self.arguments: list[str] = []
        self.inputs: list[Array] = []
        self.lines: list[str] = []
        self.types: dict[str, str] = {}

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def axis(self, letter: str, *aligned: int, may_be_dynamic: bool = True) -> None:
        size = self.choice(*aligned)
        if self.style != "aligned" and self.random.random() < 0.7:
            size = int(self.random.integers(2, size + 2)) | 1
        self.sizes[letter] = size
        if self.style == "dynamic" and may_be_dynamic and (not self.dynamic or self.random.random() < 0.4):
            self.dynamic.add(letter)

    def spelled(self, tensor: str) -> str:
        axes, element = tensor.split(":")
        return f"tensor<{''.join('?x' if axis in self.dynamic else f'{self.sizes[axis]}x' for axis in axes)}{element}>"

    def typed(self, *values: str) -> str:
        return f"{', '.join(values)} : {', '.join(self.spelled(self.types[value]) for value in values)}"

    def argument(self, tensor: str, values: Array | None = None) -> str:
        axes, element = tensor.split(":")
        shape, name = [self.sizes[axis] for axis in axes], f"%arg{len(self.inputs)}"
        if values is None:
            values = self.random.normal(size=shape) if is_float(element) else self.random.integers(-100, 100, shape)
        self.inputs.append(np.reshape(values, shape).astype(DTYPES[element]))
        self.arguments.append(f"{name}: {self.spelled(tensor)}")
        self.types[name] = tensor
        return name

    def add(self, text: str, *tensors: str) -> str:
        """Adds an op, in whose text RESULTS stands for the types, and names its first result."""
        names = [f"%v{len(self.lines)}_{index}" for index in range(max(len(tensors), 1))]
        self.types |= dict(zip(names, tensors))
        self.lines.append(f"{', '.join(names)} = {text.replace('RESULTS', ', '.join(map(self.spelled, tensors)))}")
        return names[0]

    def size_of(self, axis: str) -> str:
        holder = next(name for name, tensor in self.types.items() if axis in tensor.split(":")[0])
        position = self.add(f"arith.constant {self.types[holder].index(axis)} : index")
        return self.add(f"tensor.dim {holder}, {position} : {self.spelled(self.types[holder])}")

    def empty(self, tensor: str) -> str:
        sizes = [self.size_of(axis) for axis in tensor.split(":")[0] if axis in self.dynamic]
        return self.add(f"tensor.empty({', '.join(sizes)}) : RESULTS", tensor)

    def filled(self, tensor: str, number: int = 0) -> str:
        element = tensor.split(":")[1]
        scalar = self.add(f"arith.constant {float(number) if is_float(element) else number} : {element}")
        return self.add(
            f"linalg.fill ins({scalar} : {element}) outs({self.typed(self.empty(tensor))}) -> RESULTS", tensor
        )

    def named(self, op: str, inputs: Sequence[str], output: str) -> str:
        return self.add(f"{op} ins({self.typed(*inputs)}) outs({self.typed(output)}) -> RESULTS", self.types[output])

    def generic(self, inputs: Sequence[str], outputs: Sequence[str], payload: str) -> str:
        """Adds a linalg.generic that reduces the axes which its outputs lack. Its payload reads %a, %b and so on."""
        axes, elements = zip(*(self.types[value].split(":") for value in (*inputs, *outputs)))
        loops = list(dict.fromkeys(axes[-1] + "".join(axes)))
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(one)})>" for one in axes)
        kinds = ", ".join('"parallel"' if loop in axes[-1] else '"reduction"' for loop in loops)
        arguments = ", ".join(f"%{letter}: {element}" for letter, element in zip("abcd", elements))
        text = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
    ins({self.typed(*inputs)}) outs({self.typed(*outputs)}) {{
  ^bb0({arguments}):
    {payload.replace("; ", chr(10) + "    ")}
  }} -> ({"RESULTS"})"""
        return self.add(text, *(self.types[value] for value in outputs))

    def function(self, result: str) -> str:
        body, type = "\n  ".join(self.lines), self.spelled(self.types[result])
        return f"func.func @main({', '.join(self.arguments)}) -> {type} {{\n  {body}\n  return {result} : {type}\n}}\n"


def product(source: str, total: str) -> str:
    kind, widen = ("f", "extf") if is_float(total) else ("i", "extsi")
    if source == total:
        product = f"%p = arith.mul{kind} %a, %b : {total}"
    else:
        casts = "; ".join(f"%w{name} = arith.{widen} %{name} : {source} to {total}" for name in "ab")
        product = f"{casts}; %p = arith.mul{kind} %wa, %wb : {total}"
    return f"{product}; %s = arith.add{kind} %c, %p : {total}; linalg.yield %s : {total}"


def matmul(w: Writer) -> str:
    narrow = [(element, "f32") for element in ("f16", "bf16", "f32", *_FLOAT8[w.chip])]
    source, total = w.choice(*narrow, ("f16", "f16"), ("f64", "f64"), ("i8", "i32"), ("i32", "i32"))
    w.axis("m", 1, 16, 64, 128)
    w.axis("n", 32, 64, 128)
    w.axis("k", 32, 64, 256)
    w.axis("z", 2, 3)
    batch = w.choice("", "", "z")
    left, right = (w.argument(f"{batch}{axes}:{source}") for axes in (w.choice("mk", "mk", "km"), w.choice("kn", "nk")))
    result = w.generic([left, right], [w.filled(f"{batch}mn:{total}")], product(source, total))
    if is_float(total) and w.choice(True, False):
        payload = f"%s = arith.addf %a, %b : {total}; %r = arith.maximumf %s, %b : {total}; linalg.yield %r : {total}"
        return w.generic([result, w.argument(f"n:{total}")], [w.empty(f"{batch}mn:{total}")], payload)
    return result


def convolution(w: Writer) -> str:
    source, total = w.choice(("f16", "f32"), ("f32", "f32"), ("bf16", "f32"), ("i8", "i32"))
    w.axis("n", 1, 2)
    for letter, sizes in {"y": (4, 8), "x": (8, 16), "c": (4, 16), "f": (16, 32)}.items():
        w.axis(letter, *sizes, may_be_dynamic=False)
    stride, w.sizes["r"], w.sizes["s"] = w.choice(1, 2), w.choice(1, 3), w.choice(2, 3)
    w.sizes |= {whole: (w.sizes[out] - 1) * stride + w.sizes[window] for whole, out, window in ("hyr", "wxs")}
    op, image, filter, result = w.choice(
        ("conv_2d_nhwc_hwcf", "nhwc", "rscf", "nyxf"),
        ("conv_2d_nhwc_fhwc", "nhwc", "frsc", "nyxf"),
        ("conv_2d_nchw_fchw", "nchw", "fcrs", "nfyx"),
        ("depthwise_conv_2d_nhwc_hwc", "nhwc", "rsc", "nyxc"),
    )
    operands = [w.argument(f"{axes}:{source}") for axes in (image, filter)]
    window = f"{{strides = dense<{stride}> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}}"
    return w.named(f"linalg.{op} {window}", operands, w.filled(f"{result}:{total}"))


def attention(w: Writer) -> str:
    element = w.choice("f16", "f16", "bf16", "f32")
    w.axis("b", 1, 2)
    w.axis("m", 16, 64)
    w.axis("t", 32, 64, 128)
    w.sizes["c"] = w.sizes["n"] = w.choice(32, 64)
    operands = [w.argument(f"{axes}:{element}") for axes in ("bmc", "btc", "btn")]
    scale, output = w.add(f"arith.constant 0.125 : {element}"), w.empty(f"bmn:{element}")
    maps = ", ".join(f"affine_map<(b, m, n, c, t) -> ({', '.join(one)})>" for one in ("bmc", "btc", "btn", "", "bmn"))
    names, types = w.typed(*operands).split(" : ")
    head = f"{{indexing_maps = [{maps}]}}" if w.release == "3.9.0" else f"<indexing_maps = [{maps}]>"
    text = f"""iree_linalg_ext.attention {head} ins({names}, {scale} : {types}, {element}) outs({w.typed(output)}) {{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }} -> RESULTS"""
    return w.add(text, w.types[output])


def reduction(w: Writer) -> str:
    element, op, start = w.choice(
        *((element, "addf", 0) for element in ("f32", "f16", "f64")),
        *((element, "maximumf", -1000) for element in ("f32", "bf16")),
        ("f32", "minnumf", 1000),
        ("i32", "addi", 0),
        ("i8", "maxsi", -128),
        ("i64", "xori", 0),
    )
    w.axis("m", 1, 4, 32)
    w.axis("k", 64, 256, 2048)
    source, result = w.argument(f"{w.choice('mk', 'mk', 'km')}:{element}"), w.choice("m", "m", "")
    payload = f"%s = arith.{op} %a, %b : {element}; linalg.yield %s : {element}"
    return w.generic([source], [w.filled(f"{result}:{element}", start)], payload)


def softmax(w: Writer) -> str:
    element = w.choice("f32", "f32", "f16", "bf16")
    w.axis("m", 2, 16)
    w.axis("k", 64, 128, 1024)
    return w.named("linalg.softmax dimension(1)", [w.argument(f"mk:{element}")], w.empty(f"mk:{element}"))


def elementwise(w: Writer) -> str:
    element, op = w.choice("f32", "f16", "bf16"), w.choice("exp", "tanh", "erf", "sin", "absf", "floor", "exp2", "atan")
    w.axis("m", 8, 64)
    w.axis("n", 32, 128)
    operands = [w.argument(f"{axes}:{element}") for axes in (w.choice("mn", "nm"), "n")]
    payload = f"%f = math.{op} %a : {element}; %r = arith.mulf %f, %b : {element}; linalg.yield %r : {element}"
    return w.generic(operands, [w.empty(f"mn:{element}")], payload)


def sort(w: Writer) -> str:
    element, comparison = w.choice(("f32", "cmpf olt"), ("i32", "cmpi sgt"), ("f16", "cmpf ogt"))
    w.axis("m", 1, 4, 32)
    w.axis("k", 8, 16)
    source = w.argument(f"mk:{element}")
    operands = f"outs({w.typed(source)})"
    if w.release != "3.9.0":
        operands = f"ins({w.typed(source)}) outs({w.typed(w.empty(w.types[source]))})"
    text = f"""iree_linalg_ext.sort dimension(1) {operands} {{
  ^bb0(%l: {element}, %r: {element}):
    %precedes = arith.{comparison}, %l, %r : {element}
    iree_linalg_ext.yield %precedes : i1
  }} -> RESULTS"""
    return w.add(text, w.types[source])


def scatter(w: Writer) -> str:
    element, op = w.choice(("f32", "addf"), ("i32", "addi"), ("f16", "maximumf"))
    w.axis("u", 4, 16)
    w.axis("n", 8, 64, may_be_dynamic=False)
    w.sizes |= {"i": 1, "t": 40}
    is_unique = w.choice(True, False)
    updates = w.argument(f"un:{element}")
    indices = w.argument("ui:i32", w.random.choice(40, w.sizes["u"], replace=not is_unique))
    table, unique = w.argument(f"tn:{element}"), str(is_unique).lower()
    head = f"dimension_map = [0] unique_indices({unique})"
    text = f"""iree_linalg_ext.scatter {head} ins({w.typed(updates, indices)}) outs({w.typed(table)}) {{
  ^bb0(%new: {element}, %old: {element}):
    %sum = arith.{op} %new, %old : {element}
    iree_linalg_ext.yield %sum : {element}
  }} -> RESULTS"""
    return w.add(text, w.types[table])


FAMILIES: Sequence[Callable[[Writer], str]] = (
    *(matmul, convolution, attention, reduction, softmax, matmul),
    *(sort, scatter, matmul, reduction, elementwise),
)


def drawn(seed: int) -> Kernel:
    """Draws one kernel. Consecutive seeds go through all families, chips and releases."""
    family = FAMILIES[seed % len(FAMILIES)]
    writer = Writer(np.random.default_rng(seed), CHIPS[seed % len(CHIPS)], RELEASES[seed % len(RELEASES)])
    text = writer.function(family(writer))
    return Kernel(family.__name__, writer.chip, writer.release, text, writer.inputs)


def square_matmul(size: int) -> Kernel:
    """Writes a matmul of f16 into f32, for gfx942 and the current release."""
    w = Writer(np.random.default_rng(0), CHIPS[0], RELEASES[0])
    w.sizes = dict.fromkeys("mnk", size)
    result = w.named("linalg.matmul", [w.argument("mk:f16"), w.argument("kn:f16")], w.filled("mn:f32"))
    return Kernel("matmul", w.chip, w.release, w.function(result), w.inputs)
