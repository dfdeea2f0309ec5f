"""The configuration with which a dispatch tells code generation how to tile it, and its near alternatives."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from reducer.ir import Module, edits
from reducer.ir.attributes import Raw
from reducer.ir.graph import Attributes

#: Of ops, and the last of a function. An attention op configures its two matmuls in `decomposition_config`.
_ATTRIBUTES = ("lowering_config", "compilation_info", "decomposition_config", "translation_info")
_TUNED = re.compile(r"lowering_config|translation_info|compilation_info")
#: A list of sizes. Those of older releases are the levels of `tile_sizes`, and have no names of their own.
_SIZES = re.compile(r"(?:(\w+) = )?\[(\d+(?:, \d+)*)\]")
#: The lists whose entries are positions, or counts that must fit each other.
_NOT_SIZES = re.compile(r"promote_operands = \[.*?\]|\w+_basis = \[\[.*?\]\]|\w*interchange = \[.*?\]")
_FACTORS = (2, 4)


def untuned(module: Module) -> Module:
    """Leaves the configuration to the compiler. Gives the same object if the module has none."""
    return _rewritten(module, lambda text: None) if any(_configurations(module)) else module


def retunings(module: Module) -> Iterator[tuple[str, Callable[[Module], Module]]]:
    """Yields changes of one tile size, nearest first. Each is the new list, and the edit that writes it."""
    for old, new in _near_lists(_configurations(module)):
        yield new, partial(_with_list, old, new)


def retunings_of_text(text: str) -> Iterator[tuple[str, Callable[[str], str]]]:
    """Does the same for the configurations in the text of a transform script."""
    for old, new in _near_lists(re.findall(r"lowering_config<.*?(?=translation_info|->|\Z)", text, re.DOTALL)):
        yield new, partial(re.sub, rf"(?<!\w){re.escape(old)}", new)


def _near_lists(configurations: Iterable[str]) -> Iterator[tuple[str, str]]:
    texts = (_NOT_SIZES.sub("", text) for text in configurations)
    lists = {match[0]: match for text in texts for match in _SIZES.finditer(text)}
    for factor in _FACTORS:
        for old, match in lists.items():
            for sizes in _scaled([int(size) for size in match[2].split(",")], factor):
                yield old, f"{match[1]} = {sizes}" if match[1] else str(sizes)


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
    for attrs in (*(op.attrs for op in module.walk()), *(function.attrs for function in module.functions)):
        yield from _configuration(attrs).values()


def _rewritten(module: Module, rewrite: Callable[[str], Raw | None]) -> Module:
    """Rewrites each attribute of the configuration. None takes it out."""

    def rewritten(attrs: Attributes) -> Attributes:
        changed = {**attrs, **{name: rewrite(text) for name, text in _configuration(attrs).items()}}
        return {name: value for name, value in changed.items() if value is not None}

    module = edits.rewrite_ops(module, lambda op: [replace(op, attrs=rewritten(op.attrs))])
    entry, *helpers = (replace(function, attrs=rewritten(function.attrs)) for function in module.functions)
    return replace(module, entry=entry, helpers=tuple(helpers))
