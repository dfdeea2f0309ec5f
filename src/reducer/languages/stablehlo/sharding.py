"""Shardings, in Shardy's spelling and in `mhlo.sharding`'s, and the number of partitions."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reducer.ir import Module, Op, Value, edits
from reducer.ir.attributes import Int32, Raw
from reducer.ir.axes import Gone, without
from reducer.ir.graph import Attributes
from reducer.ir.shape_relations import Relation, Required, dims

PARTITIONS = "mhlo.num_partitions"
NAMES = ("mhlo.sharding", "sdy.sharding", "sharding")
#: In Shardy's spelling, one list for each value, of one `{...}` for each axis.
_AXES = re.compile(r"(?<=, \[)(?:\{[^{}]*\}(?:p\d+)?(?:, )?)*(?=\])")
_AXIS = re.compile(r"\{[^{}]*\}(?:p\d+)?")
_MESH_AXIS = re.compile(r'("[^"]+")=(\d+)')
_TILES = re.compile(r"^\{devices=\[([\d,]+)\]")

#: Gives a sharding's new text, or None to remove it.
Edit = Callable[[Value, str], str | None]


def is_constraint(op: Op) -> bool:
    """Says whether the op only says how its operand is sharded."""
    return op.name in ("sdy.sharding_constraint", "sdy.reshard") or op.get("call_target_name") == "Sharding"


def _text(attribute: Any) -> str:
    return attribute.text if isinstance(attribute, Raw) else str(attribute)


def shardings(module: Module) -> Iterator[tuple[Value, str]]:
    """Yields each sharded value with its sharding."""
    found: list[tuple[Value, str]] = []

    def note(value: Value, text: str) -> str:
        found.append((value, text))
        return text

    if module.partitions > 1 or module.declarations:
        edited(module, note)
    return iter(found)


def edited(module: Module, edit: Edit) -> Module:
    """Passes the shardings of arguments, results and ops of one result through `edit`."""

    def of(value: Value, attrs: Attributes) -> Attributes:
        changed = dict(attrs)
        for name in attrs.keys() & NAMES:
            if (text := edit(value, _text(attrs[name]))) is None:
                del changed[name]
            else:
                changed[name] = Raw(text) if isinstance(attrs[name], Raw) else text
        return changed

    def table(values: tuple[Value, ...], attrs: Mapping[int, Attributes]) -> dict[int, Attributes]:
        return {value.id: of(value, attrs[value.id]) for value in values if value.id in attrs}

    def of_op(op: Op) -> list[Op]:
        sharded = len(op.results) == 1 and op.attrs.keys() & NAMES
        return [replace(op, attrs=of(op.result, op.attrs)) if sharded else op]

    module = edits.rewrite_ops(module, of_op)
    entry, *helpers = (
        replace(
            function,
            argument_attrs=table(function.body.arguments, function.argument_attrs),
            result_attrs=table(function.body.returns, function.result_attrs),
        )
        for function in module.functions
    )
    return replace(module, entry=entry, helpers=tuple(helpers))


def mesh_sizes(module: Module) -> dict[str, int]:
    """Gives the size of each mesh axis, by its quoted name."""
    meshes = (_text(op["mesh"]) for op in module.declarations if op.name == "sdy.mesh")
    return {name: int(size) for mesh in meshes for name, size in _MESH_AXIS.findall(mesh)}


def with_partitions_of_its_mesh(module: Module) -> Module:
    """Raises the number of partitions to the size of the largest mesh. JAX leaves it at 1 for an abstract mesh."""
    counts = (math.prod(mesh_sizes(replace(module, declarations=(op,))).values()) for op in module.declarations)
    count = max(counts, default=1)
    return replace(module, attrs={**module.attrs, PARTITIONS: Int32(count)}) if count > module.partitions else module


def tiles(text: str, meshes: Mapping[str, int]) -> list[int]:
    """Counts the pieces into which each axis is cut."""
    if match := _TILES.match(text):
        return [int(count) for count in match[1].split(",")]
    axes = _AXIS.findall(match[0]) if (match := _AXES.search(text)) else []
    return [math.prod(meshes.get(name, 1) for name in re.findall(r'"[^"]+"', axis)) for axis in axes]


def axes_per_value(text: str) -> list[list[list[str]]]:
    """Reads a `sharding_per_value`: for each value and each of its dims, the quoted names of the mesh axes."""
    return [[re.findall(r'"[^"]+"', axis) for axis in _AXIS.findall(axes)] for axes in _AXES.findall(text)]


def divisibility(module: Module) -> Iterator[Relation]:
    """Yields the constraints that keep sharded sizes divisible."""
    meshes = mesh_sizes(module)
    for value, text in shardings(module):
        for dim, count in zip(dims(value), tiles(text, meshes)):
            if count > 1 and dim.size % count == 0:
                yield Required((dim,), _multiple_of(count))


def _multiple_of(count: int) -> Callable[[int], bool]:
    return lambda size: size % count == 0


def without_axes(module: Module, gone: Gone) -> Module:
    """Takes dropped axes out of the shardings."""

    def edit(value: Value, text: str) -> str:
        if match := _TILES.match(text):
            counts = without(match[1].split(","), gone(value))
            whole = all(match[1].split(",")[axis] == "1" for axis in gone(value)) and counts
            return f"{{devices=[{','.join(counts)}]{text[match.end() :]}" if whole else "{replicated}"
        return _AXES.sub(lambda axes: ", ".join(without(_AXIS.findall(axes[0]), gone(value))), text)

    return edited(module, edit)


def with_axis_whole(text: str, axis: int) -> str:
    """Gives the sharding with one axis no longer cut. `mhlo.sharding` is replicated altogether."""
    if _TILES.match(text):
        return "{replicated}"
    return _AXES.sub(lambda m: ", ".join("{}" if i == axis else a for i, a in enumerate(_AXIS.findall(m[0]))), text)


def without_shardings(module: Module) -> Module:
    """Removes shardings and partitions from a module that has no per-device code."""
    if module.partitions == 1 and not module.declarations and not any(op.attrs.keys() & NAMES for op in module.walk()):
        tables = (table for f in module.functions for table in (f.argument_attrs, f.result_attrs))
        if not any(attrs.keys() & NAMES for table in tables for attrs in table.values()):
            return module
    constraints = {op.result.id: op.operands[0] for op in module.walk() if is_constraint(op)}
    module = edits.rewrite_ops(module, lambda op: [] if is_constraint(op) else [op])
    module = edits.rewrite_ops(module, lambda op: [op.with_attrs(**dict.fromkeys(NAMES[:2]))])
    module = edited(edits.substitute(module, constraints), lambda value, text: None)
    attrs = {name: value for name, value in module.attrs.items() if name != PARTITIONS}
    return edits.without_dead_symbols(replace(module, attrs=attrs))


def gathering_its_arguments(module: Module, count: int) -> Module:
    """Splits a module's vector arguments over `count` devices, which must then talk to give whole results."""
    split = {"mhlo.sharding": f"{{devices=[{count}]{','.join(map(str, range(count)))}}}"}
    entry = replace(
        module.entry,
        argument_attrs={value.id: split for value in module.body.arguments},
        result_attrs={value.id: {"mhlo.sharding": "{replicated}"} for value in module.body.returns},
    )
    return replace(module, entry=entry, attrs={PARTITIONS: Int32(count)})


def on_fewer_partitions(module: Module) -> Iterator[Module]:
    """Yields smaller meshes: one axis at a time goes to 1, to 2 and to its half."""
    total = module.partitions
    cut = {count for _, text in shardings(module) if _TILES.match(text) for count in tiles(text, {})}
    for name, size in (mesh_sizes(module) or {str(count): count for count in sorted(cut) or [total]}).items():
        for smaller in dict.fromkeys((1, 2, size // 2)):
            if 0 < smaller < size and size % smaller == 0 and total * smaller > size:
                yield _with_mesh_axis(module, name, size, smaller)


def _with_mesh_axis(module: Module, name: str, size: int, smaller: int) -> Module:
    total = module.partitions * smaller // size

    def edit(value: Value, text: str) -> str:
        if not _TILES.match(text):
            return text
        counts = tiles(text, {})
        if size not in counts:
            return "{replicated}"
        counts[counts.index(size)] = smaller
        replicated = " last_tile_dim_replicate" if len(counts) > value.rank else ""
        return f"{{devices=[{','.join(map(str, counts))}]{','.join(map(str, range(total)))}{replicated}}}"

    def mesh(op: Op) -> Op:
        if op.name != "sdy.mesh":
            return op
        axes = [f"{axis}={smaller if axis == name else count}" for axis, count in _MESH_AXIS.findall(_text(op["mesh"]))]
        return replace(op, attrs={"sym_name": op["sym_name"], "mesh": Raw(f"#sdy.mesh<[{', '.join(axes)}]>")})

    attrs = {**module.attrs, PARTITIONS: Int32(total)}
    return replace(edited(module, edit), attrs=attrs, declarations=tuple(map(mesh, module.declarations)))


def cost(module: Module) -> int:
    """Counts the partitions and the axes that are cut."""
    meshes = mesh_sizes(module)
    return module.partitions + sum(count > 1 for _, text in shardings(module) for count in tiles(text, meshes))
