"""Takes out of a textual pass pipeline whatever is not known to be harmless."""

import re

from reducer.targets.harmless import mlir_passes
from reducer.targets.harmless.flags import PLAIN, has_effect, is_tuning

FLAGS = ("pass-pipeline", "p", "iree-preprocessing-pass-pipeline")
PASSES, _OPTIONS = frozenset(mlir_passes.PASSES), frozenset(mlir_passes.OPTIONS)
_NESTING_OPTIONS = ("pipeline", "default-pipeline", "op-pipelines")
#: An unlisted pass that is named so, as a newer release has, rewrites the IR. It gets only the listed options.
_FAMILIES = re.compile(
    r"(iree-(codegen|convert|dispatch-creation|flow|global-opt|gpu|linalg-ext|llvmcpu|llvmgpu|preprocessing|rocdl"
    r"|spirv|stablehlo|stream|vector-ext|vm)|affine|arith|convert|linalg|scf|stablehlo|torch|tosa|vector)-[a-z\d-]+"
)
#: These have their own options for their files, which are left out, and would fail without them.
_NEEDS_A_FILE = re.compile(r"interpreter|pdl")
#: Some options list the names of ops.
_LIST = rf"{PLAIN}|[a-z_]+\.[\w.,]+"
_VALUE = re.compile(rf"{_LIST}|\{{(?:{_LIST})\}}", re.ASCII)
_DEEPEST = 32
_MALFORMED = "a malformed pass"


def objections(pipeline: str) -> list[str]:
    """Names what keeps a pipeline from being harmless as it is written."""
    # MLIR takes no notice of quotes when it splits a pipeline, so it may find other passes than we do.
    left_out = ["a pass with quoted options"] if re.search("[\"']", pipeline) else []
    filtered(pipeline, left_out)
    return left_out


def filtered(pipeline: str, left_out: list[str], depth: int = 0) -> str:
    """Prints the harmless part of a pipeline anew, and adds the names of the rest to `left_out`."""
    kept = []
    for element in _split(pipeline, ","):
        nested = re.fullmatch(r"([\w.]+)\s*\((.*)\)", element, re.ASCII | re.DOTALL)
        single = re.fullmatch(r"([\w-]+)\s*(?:\{(.*)\})?", element, re.ASCII | re.DOTALL)
        if depth < _DEEPEST and nested:
            kept.append(f"{nested[1]}({filtered(nested[2], left_out, depth + 1)})")
        elif depth < _DEEPEST and single and _is_harmless_pass(single[1]):
            options = filtered_options(single[1], single[2] or "", left_out, depth)
            kept.append(f"{single[1]}{{{options}}}" if options else single[1])
        else:
            left_out.append(single[1] if single else _MALFORMED)
    return ",".join(kept)


def filtered_options(owner: str, options: str, left_out: list[str], depth: int = 0) -> str:
    """Gives the harmless options of the pass `owner`, and adds the names of the others to `left_out`."""
    kept = []
    for option in _split(options, " "):
        name, equals, value = option.partition("=")
        value = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
        if name in _NESTING_OPTIONS:
            inner = value[1:-1] if value.startswith("{") and value.endswith("}") else value
            kept.append(f"{name}={filtered(inner, left_out, depth + 1)}")
        elif (name in _OPTIONS and _VALUE.fullmatch(value)) or is_tuning(name, value if equals else None):
            kept.append(f"{name}{equals}{value}")
        elif not equals or value not in ("", "{}"):
            # A crash reproducer spells out the empty ones too, and nothing is lost with those.
            left_out.append(f"{owner}{{{name}}}" if re.fullmatch(r"[\w-]+", name) else _MALFORMED)
    return " ".join(kept)


def _is_harmless_pass(name: str) -> bool:
    return name in PASSES or bool(_FAMILIES.fullmatch(name) and not has_effect(name) and not _NEEDS_A_FILE.search(name))


def _split(text: str, separators: str) -> list[str]:
    """Splits outside brackets and quotes."""
    pieces, depth = [""], 0
    for token in re.findall(r""""[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (token in "({") - (token in ")}")
        if depth == 0 and token in separators:
            pieces.append("")
        else:
            pieces[-1] += token
    return [stripped for piece in pieces if (stripped := piece.strip(" \t\n"))]
