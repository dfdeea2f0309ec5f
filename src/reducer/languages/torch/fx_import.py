"""An exported PyTorch program as torch.aten text, through the FX importer in IREE's compiler wheel.

It runs in the caller's process or in that of pt2_import.py, so it imports nothing of ours.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras.fx_importer import FxImporter
from torch.export.graph_signature import InputKind
from torch.utils import _pytree


def exported(model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], dynamic_shapes: Any) -> Any:
    """Exports a module or a plain function."""
    if isinstance(model, torch.export.ExportedProgram):
        return model

    class Function(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *given: Any, **named: Any) -> Any:
            return model(*given, **named)

    if isinstance(model, torch.nn.Module):
        return torch.export.export(model, arguments, keywords, dynamic_shapes=dynamic_shapes)
    return torch.export.export(Function(), arguments, keywords, dynamic_shapes=dynamic_shapes and (dynamic_shapes,))


def write_module(program: Any, path: Path, as_arguments: Collection[str] = ()) -> list[str | None]:
    """Writes a program's module, with its weights as literals, but for those named in `as_arguments`.

    Gives for each of the module's arguments the name of its weight, or None.
    """
    # The torch dialect has values, so in-place ops must go. An empty table decomposes nothing else.
    program = program.run_decompositions({})
    # The importer looks for every buffer in the state, where those that are not persistent are missing.
    program.state_dict.update({k: v for k, v in program.constants.items() if isinstance(v, torch.Tensor)})
    names = {spec.arg.name: spec.target for spec in program.graph_signature.input_specs}
    if lost := set(as_arguments) - set(names.values()):
        raise RuntimeError(f"PyTorch has renamed {len(lost)} weights")
    # It keeps the argument of a weight that is None.
    for weights in (program.state_dict, program.constants):
        weights.update({name: None for name in as_arguments if name in weights})
    _keep_only_tensors(program.graph)
    importer = FxImporter(context=(context := ir.Context()))
    importer._cc = _with_module_paths(importer._cc, context)
    importer.import_frozen_program(program, import_symbolic_shape_expressions=True)
    with path.open("wb") as file:
        importer.module_op.print(file=file, binary=True, enable_debug_info=True)
    return [names.get(node.name) for node in program.graph.nodes if node.op == "placeholder"]


def _keep_only_tensors(graph: Any) -> None:
    """Drops other arguments, whose values export has put into the graph, and constant results."""
    for node in list(graph.nodes):
        if node.op == "placeholder" and not isinstance(node.meta.get("val"), torch.Tensor) and not node.users:
            graph.erase_node(node)
        elif node.op == "output":
            node.args = (tuple(item for item in node.args[0] if isinstance(item, torch.fx.Node)),)


def _with_module_paths(cache: Any, context: Any) -> Any:
    """Has each op's location name the model's own line and submodule."""

    class Cache(type(cache)):  # type: ignore[misc]
        __slots__ = ()

        def get_node_location(self, node: Any) -> Any:
            frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
            own = [frame for frame in frames if "/torch/" not in frame[0] and frame[0] != __file__]
            place = ir.Location.unknown(context)
            if own:
                place = ir.Location.file(own[-1][0], int(own[-1][1]), 0, context=context)
            paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path]
            return ir.Location.name(paths[-1], place, context=context) if paths else place

    cache.__class__ = Cache
    return cache


def arrays_of(program: Any, given: Any) -> list[Any]:
    """Gives the tensors among a program's arguments, as an .npz file holds them."""
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]
    leaves: Iterable[Any] = (leaf for leaf, _ in zip(_pytree.tree_leaves(given), specs))
    return [_bits(leaf.detach().cpu().contiguous()) for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _bits(tensor: Any) -> Any:
    if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
        tensor = tensor.view(torch.uint16 if tensor.itemsize == 2 else torch.uint8)
    return tensor.resolve_conj().numpy()
