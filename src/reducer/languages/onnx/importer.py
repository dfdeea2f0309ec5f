"""An .onnx file through IREE's importer: the target toolchain's, where it has one."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir import Module, edits, weights
from reducer.languages.base import Loader
from reducer.runtime import installation, process
from reducer.runtime.attempt import Attempt

_IMPORTER = "iree.compiler.tools.import_onnx"
_SECONDS = 3600


def is_model(path: Path, head: bytes) -> bool:
    """Says whether a file is an ONNX model. Its proto starts with the IR version and then a known field."""
    return (
        path.suffix.lower() == ".onnx" or re.match(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", head) is not None
    )


def import_model(model: Path, loader: Loader) -> Module:
    """Imports a model as torch-onnx, and reads that. The importer sees neither large weights nor any path."""
    from reducer.languages.onnx.external_data import read_model

    proto, held = read_model(model, loader.name)
    (copy := loader.workspace.path(".onnx")).write_bytes(proto.SerializeToString())
    output, options = loader.workspace.path(".mlir"), loader.options
    arguments: list[object] = ["-m", _IMPORTER, copy, "-o", output]
    if options.opset_version:
        arguments += ["--opset-version", options.opset_version]

    def run(python: Path) -> process.Finished:
        return process.run(loader.workspace, [python, *arguments], Attempt(_SECONDS))

    theirs = options.toolchain and options.toolchain.absolute() / "bin/python"
    if not theirs and (users := installation.users_environment()) and users.iree:
        theirs = Path(users.python)
    if not (theirs and theirs.exists() and run(theirs).status == 0):
        if theirs:
            loader.notices.append("the toolchain has no ONNX importer that takes this model, so ours was used")
        if (done := run(Path(sys.executable))).status != 0:
            causes = [line for line in done.output.splitlines() if "Error" in line] or done.output.strip().splitlines()
            raise BadInput(
                f"iree-import-onnx cannot import {model.name}: {causes[-1][:600] if causes else 'it crashed'}"
            )
    copy.unlink()
    graph = proto.graph
    initialised = {weight.name for weight in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in initialised]
    loader.input_names = tuple(inputs[: len(inputs) - len(held)])
    loader.output_names = tuple(value.name for value in graph.output)
    loader.name = f"the import of {loader.name}"
    module = loader.from_file(output)
    if held:
        module = weights.with_arguments_as_constants(module, dict(enumerate(held, len(loader.input_names))))
        loader.own_bytes = None
    return _with_node_names(module, [(node.op_type, node.name) for node in graph.node])


def _with_node_names(module: Module, nodes: Sequence[tuple[str, str]]) -> Module:
    """Names the ops after the nodes, which the importer keeps in order. Another opset adds a few."""
    nodes = [node for node in nodes if node[0] != "Constant"]
    ops = [op for op in module.body.ops if not op.is_constant]
    theirs, ours = [kind for kind, _ in nodes], [module.language.short_name(op) for op in ops]
    runs = [(0, 0, len(ops))] if theirs == ours else SequenceMatcher(None, theirs, ours, False).get_matching_blocks()
    names = {ops[op + step].id: nodes[node + step][1] for node, op, count in runs for step in range(count)}
    return edits.rewrite_ops(module, lambda op: [replace(op, location=names.get(op.id) or op.location)])
