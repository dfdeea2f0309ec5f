"""What ops mean: one rule per op, one file per family of ops."""

import importlib
from functools import cache

from reducer.dialects.rule import RULES, Rule
from reducer.ir.graph import Op


def rule_for(op: Op) -> Rule:
    """An op with no rule gets its dialect's, or else one that pins its own types and nothing more."""
    return _rule_named(op.name)


@cache
def _rule_named(name: str) -> Rule:
    # onnx is slow to import, so each dialect's rules are loaded at its first op.
    dialect = "onnx" if name.startswith("onnx.") else "stablehlo"
    importlib.import_module(f"reducer.dialects.{dialect}.rules")
    return RULES.get(name) or RULES.get(f"{dialect}.*") or Rule()
