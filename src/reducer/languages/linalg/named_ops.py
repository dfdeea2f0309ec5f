"""The indexing maps of structured ops, from nothing but their generic form, which every release prints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reducer.ir import Form, Op, Type, Value, affine
from reducer.ir.affine import AffineMap

#: Where the verifier leaves the maps that an op's name, strides and dilations imply.
MEMOIZED_MAPS = "linalg.memoized_indexing_maps"
#: Of a `linalg.map` whose payload has no argument for its output, as in older releases.
_LACKS_INIT_ARGUMENT = "$lacks_init_argument"
#: The ops of any rank, whose operands have the shape of the result or are scalars. Most are of older releases.
_ELEMENTWISE_OPS = """
    map fill copy elemwise_unary elemwise_binary abs add ceil div div_unsigned erf exp floor log max min mul negf powf
    reciprocal round rsqrt select sqrt square sub tanh
""".split()


def indexing_maps(op: Op, operation: Any) -> tuple[AffineMap, ...] | None:
    """Gives the map of each operand, or None for an op that does not show them."""
    for name in ("indexing_maps", MEMOIZED_MAPS):
        if name in operation.attributes:
            return affine.maps_in(str(operation.attributes[name]))
    ranks = [getattr(value.type, "rank", 0) for value in operation.operands]
    loops = list(range(max(ranks)))
    kept = [loop for loop in loops if loop not in op.get("dimensions", ())]
    match op.name:
        case name if name.removeprefix("linalg.") in _ELEMENTWISE_OPS:
            axes = [loops if rank else [] for rank in ranks]
        case "linalg.transpose":
            axes = [[op["permutation"].index(axis) for axis in loops], loops]
        case "linalg.broadcast":
            axes = [kept, loops]
        case "linalg.reduce":
            axes = [loops] * (len(ranks) // 2) + [kept] * (len(ranks) // 2)
        case _:
            return None
    return tuple(AffineMap(len(loops), tuple(f"d{loop}" for loop in one)) for one in axes)


def with_init_argument(op: Op, ids: Iterator[int]) -> Op:
    """Gives the payload of an older release's `linalg.map` the argument that every other payload has."""
    payload = op.regions[0]
    if op.name != "linalg.map" or len(payload.arguments) == len(op.operands):
        return op
    init = Value(next(ids), Type((), payload.returns[0].type.element, Form.OPAQUE))
    payload = replace(payload, arguments=(*payload.arguments, init))
    return replace(op, regions=(payload,)).with_attrs(**{_LACKS_INIT_ARGUMENT: True})


def as_its_release_has_it(op: Op) -> Op:
    """Undoes `with_init_argument`."""
    if _LACKS_INIT_ARGUMENT not in op.attrs:
        return op
    return replace(op, regions=(replace(op.regions[0], arguments=op.regions[0].arguments[:-1]),))
