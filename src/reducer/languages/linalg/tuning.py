"""The configuration with which a dispatch tells code generation how to tile it, and its near alternatives."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from reducer.ir import Module, Op, edits
from reducer.ir.attributes import Raw
from reducer.ir.axes import renumbered, without
from reducer.ir.graph import Attributes

#: Of ops, and the last of a function. An attention op configures its two matmuls in `decomposition_config`.
_ATTRIBUTES = ("lowering_config", "compilation_info", "decomposition_config", "translation_info")
_TUNED = re.compile(r"lowering_config|translation_info|compilation_info")
#: A list of sizes. Those of older releases are the levels of `tile_sizes`, and have no names of their own.
_SIZES = re.compile(r"(?:(\w+) = )?\[(\d+(?:, \d+)*)\]")
#: The lists whose entries are positions, or counts that must fit each other.
_NOT_SIZES = re.compile(r"promote_operands = \[.*?\]|\w+_basis = \[\[.*?\]\]|\w*interchange = \[.*?\]")
#: A named list of numbers, or of lists of them.
_LIST = re.compile(r"(\w+) = (\[(?:[\d, ]|\[(?:[\d, ]|\[\d+\])*\])*\])")
#: The tiling levels of iree_gpu, iree_cpu and iree_codegen, with one entry for each loop; and the lists that have none.
_BY_LOOP = """
    workgroup reduction partial_reduction serial thread subgroup lane padding padding_conv tile_sizes distribution
    cache_parallel cache_reduction vector_common_parallel vector_reduction vector_inner_parallel
""".split()
_NOT_BY_LOOP = ("promote_operands", "workgroup_size")
_FACTORS = (2, 4)


def untuned(module: Module) -> Module:
    """Leaves the configuration to the compiler. Gives the same object if the module has none."""
    return _rewritten(module, lambda text: None) if any(_configurations(module)) else module


def whole_or_untuned(edited: Module, before: Module) -> Module:
    """Takes out the rest of a configuration of which an edit has taken a part. No part compiles without the others."""
    left = _parts(edited)
    return untuned(edited) if left and left != _parts(before) else edited


def _parts(module: Module) -> set[str]:
    names = {name for attrs in _dictionaries(module) for name in _configuration(attrs)}
    both = {"lowering_config", "translation_info"} if "compilation_info" in names else set()
    return (names | both) - {"compilation_info"}


def is_tuned(op: Op) -> bool:
    """Says whether an op has a configuration."""
    return bool(_configuration(op.attrs))


def without_loops(op: Op, gone: frozenset[int], count: int) -> Op | None:
    """Takes some of an op's `count` loops out of its configuration. Gives None if that tiles or distributes one."""
    try:
        changes = {
            name: Raw(_LIST.sub(partial(_list_without, gone, count), text))
            for name, text in _configuration(op.attrs).items()
        }
    except _NeededLoop:
        return None
    return op.with_attrs(**changes)


class _NeededLoop(Exception):
    """A configuration cannot do without a loop, or is in a form that we do not know."""


def _list_without(gone: frozenset[int], count: int, match: re.Match[str]) -> str:
    name, entries = match[1], json.loads(match[2])
    if name in _NOT_BY_LOOP:
        return match[0]
    if name.endswith("_basis") and len(entries) == 2:
        counts, mapping = entries
        # The matmuls of an attention op map only their own loops, onto counts that go by the loops of the whole.
        positions = frozenset(mapping[loop] for loop in gone) if len(mapping) == count else gone
        if len(counts) != count:
            raise _NeededLoop
        entries = [_sizes_without(counts, positions), list(renumbered(mapping, positions))]
    elif name.endswith("interchange"):
        entries = _by_level(entries, lambda order: list(renumbered(order, gone)))
    elif name in _BY_LOOP:
        entries = _by_level(entries, partial(_sizes_without, gone=gone))
    else:
        raise _NeededLoop
    return f"{name} = {entries}"


def _by_level(entries: list[Any], rewrite: Callable[[list[Any]], list[Any]]) -> list[Any]:
    has_levels = all(isinstance(entry, list) for entry in entries)
    return [rewrite(level) for level in entries] if has_levels else rewrite(entries)


def _sizes_without(sizes: list[Any], gone: frozenset[int]) -> list[Any]:
    if any(size not in (0, 1) for loop, size in enumerate(sizes) if loop in gone):
        raise _NeededLoop
    return list(without(sizes, gone))


def retunings(module: Module) -> Iterator[tuple[str, Callable[[Module], Module]]]:
    """Yields changes of one tile size, nearest first. Each is the new list, and the edit that writes it."""
    texts = (_NOT_SIZES.sub("", text) for text in _configurations(module))
    lists = {match[0]: match for text in texts for match in _SIZES.finditer(text)}
    for factor in _FACTORS:
        for old, match in lists.items():
            for sizes in _scaled([int(size) for size in match[2].split(",")], factor):
                new = f"{match[1]} = {sizes}" if match[1] else str(sizes)
                yield new, partial(_with_list, old, new)


def _scaled(sizes: list[int], factor: int) -> Iterator[list[int]]:
    """Yields the list with one entry divided, or multiplied. A zero means that the loop is not tiled."""
    for position, size in enumerate(sizes):
        for other in (size // factor, size * factor):
            if other:
                yield [*sizes[:position], other, *sizes[position + 1 :]]


def _with_list(old: str, new: str, module: Module) -> Module:
    return _rewritten(module, lambda text: Raw(re.sub(rf"(?<!\w){re.escape(old)}", new, text)))


def _configuration(attrs: Attributes) -> dict[str, str]:
    texts = {name: attrs[name].text for name in _ATTRIBUTES if isinstance(attrs.get(name), Raw)}
    # A `decomposition_config` may only choose the arithmetic.
    return {name: text for name, text in texts.items() if _TUNED.search(f"{name} {text}")}


def _configurations(module: Module) -> Iterator[str]:
    for attrs in _dictionaries(module):
        yield from _configuration(attrs).values()


def _dictionaries(module: Module) -> Iterator[Attributes]:
    yield from (op.attrs for op in module.walk())
    yield from (function.attrs for function in module.functions)


def _rewritten(module: Module, rewrite: Callable[[str], Raw | None]) -> Module:
    """Rewrites each attribute of the configuration. None takes it out."""

    def rewritten(attrs: Attributes) -> Attributes:
        changed = {**attrs, **{name: rewrite(text) for name, text in _configuration(attrs).items()}}
        return {name: value for name, value in changed.items() if value is not None}

    module = edits.rewrite_ops(module, lambda op: [replace(op, attrs=rewritten(op.attrs))])
    entry, *helpers = (replace(function, attrs=rewritten(function.attrs)) for function in module.functions)
    return replace(module, entry=entry, helpers=tuple(helpers))
