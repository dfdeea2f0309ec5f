"""iree-compile's flags: their names, and what those that change element types do."""

from collections.abc import Mapping

from reducer.ir.types import bit_width

#: The compiler's flags that change element types, and whether each is on by default.
_TYPE_FLAGS = {
    "iree-input-demote-f64-to-f32": (True, {"f64": "f32", "complex<f64>": "complex<f32>"}),
    "iree-input-demote-i64-to-i32": (False, {"i64": "i32", "ui64": "ui32"}),
    "iree-input-demote-f32-to-f16": (False, {"f32": "f16"}),
    "iree-input-promote-f16-to-f32": (False, {"f16": "f32"}),
    "iree-input-promote-bf16-to-f32": (False, {"bf16": "f32"}),
}


def flag_name(flag: str) -> str:
    """Strips a flag of its dashes and its value."""
    return flag.lstrip("-").partition("=")[0]


def narrowing(flags: tuple[str, ...]) -> Mapping[str, str]:
    """Maps the element types that the compiler replaces under these flags."""
    given = {flag_name(flag): not flag.lower().endswith(("=false", "=0")) for flag in flags}
    tables = [table for name, (default, table) in _TYPE_FLAGS.items() if given.get(name, default)]
    merged = {old: new for table in tables for old, new in table.items()}
    return {old: merged.get(new, new) if bit_width(new) < bit_width(old) else new for old, new in merged.items()}
