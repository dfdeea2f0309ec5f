"""StableHLO as a language."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reducer.ir.axes import Gone
from reducer.ir.case import Case
from reducer.ir.graph import Module, Op, Value
from reducer.languages.base import Language, Loader, code_of
from reducer.languages.builders import Builders
from reducer.languages.stablehlo import importer, partitions, sharding, tuples
from reducer.languages.stablehlo.syntax import StableHloPrinter, StableHloReader
from reducer.languages.stablehlo.table import MODELS
from reducer.reduction.passes.base import Pass
from reducer.shapes.relations import Relation

#: The dialects that may stand beside StableHLO, and that only IREE's bindings have.
_IREE_DIALECTS = ("util", "flow", "stream", "hal", "iree_linalg_ext")
_IREE_OP = re.compile(rf'\b(?:{"|".join(_IREE_DIALECTS)})\.[a-z_.]+"?[ (<]+[^= ]')


def _ops(names: str) -> list[str]:
    return [f"stablehlo.{name}" for name in names.split()]


class _Builders(Builders):
    """Builds StableHLO ops."""

    constant_op = "stablehlo.constant"
    negate_op = "stablehlo.negate"
    logical_not_op = bitwise_not_op = "stablehlo.not"
    multiply_op = "stablehlo.multiply"

    def can_multiply(self, value: Value, in_region: bool) -> bool:
        # It does not broadcast, so the factor must have the very shape.
        return not (in_region and value.type.dynamic)

    def reverse(self, value: Value, axes: Sequence[int], ids: Iterator[int]) -> Op:
        return self.elementwise("stablehlo.reverse", [value], ids, dimensions=tuple(axes))


class StableHlo(Language):
    """StableHLO and CHLO, also from MHLO, HLO and portable artifacts."""

    name = "stablehlo"
    reader = StableHloReader
    printer = StableHloPrinter
    build = _Builders()
    models = MODELS
    passes = (
        Pass("tuples", tuples.tuples, after="inline"),
        Pass("partitions", partitions.partitions, after="converts"),
    )
    families = (
        _ops("add maximum multiply minimum subtract divide power"),
        _ops("exponential tanh sine cosine log sqrt rsqrt logistic"),
        _ops("floor ceil round_nearest_even round_nearest_afz"),
        _ops("and or xor"),
        _ops("shift_left shift_right_logical shift_right_arithmetic"),
    )
    bystanders = _ops(
        """add bitcast_convert broadcast broadcast_in_dim compare convert dynamic_broadcast_in_dim dynamic_reshape
        multiply negate reshape slice transpose"""
    )

    def recognises(self, code: str) -> bool:
        return re.search(r'[ "](stablehlo|chlo)\.\w', code) is not None

    def needs_iree_bindings(self, text: str) -> bool:
        return any(f"{name}." in text for name in _IREE_DIALECTS) and _IREE_OP.search(code_of(text)) is not None

    def import_file(self, path: Path, head: bytes, loader: Loader) -> Module | None:
        return importer.import_file(path, head, loader)

    def import_text(self, head: bytes, whole: Any, loader: Loader) -> Module | None:
        return importer.import_text(head, whole, loader)

    def control_case(self, like: Module | None = None) -> Case:
        case = super().control_case(like)
        if like is None or like.partitions == 1:
            return case
        return replace(case, module=sharding.gathering_its_arguments(case.module, like.partitions))

    def needed_attributes(self, module: Module) -> Collection[str]:
        return (sharding.PARTITIONS, *sharding.NAMES) if module.partitions > 1 else ()

    def metadata_cost(self, module: Module) -> int:
        return sharding.cost(module)

    def partitions(self, module: Module) -> int:
        return int(module.attrs.get(sharding.PARTITIONS, 1))

    def unpartitioned(self, module: Module) -> Module:
        return sharding.unpartitioned(module)

    def module_constraints(self, module: Module) -> Iterable[Relation]:
        return sharding.divisibility(module)

    def without_axes(self, module: Module, gone: Gone) -> Module:
        return sharding.without_axes(module, gone)
