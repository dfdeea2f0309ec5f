"""Builds an exported program from the parts of a .pt2 file, and writes its module.

It runs as `python pt2_import.py FOLDER` in any environment that has PyTorch and IREE's compiler. The folder has
graph.json, tensors.json and tensors.bin, and gets module.mlir and arguments.json.

`torch.export.load` is not safe, even apart from pickle: it hands size expressions to `eval`, resolves any attribute of
`torch` as an op, imports what pytree specs name, and writes names and guards into source that it executes. So each
string of the graph is checked or replaced before PyTorch's deserializer sees it.
"""

import ast
import dataclasses
import importlib.util
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch._export.serde.union import _Union
from torch.utils import _pytree
from torch.utils._sympy import functions

_OP_NAMESPACES = ("aten", "prims", "quantized_decomposed")
_HIGHER_ORDER_OPS = """associative_scan auto_functionalized auto_functionalized_v2 cond flex_attention hints_wrapper
    invoke_quant invoke_subgraph map_impl out_dtype scan strict_mode while_loop with_effects wrap wrap_with_autocast
    wrap_with_set_grad_enabled"""
_OPERATORS = "add and_ eq floordiv ge getitem gt le lshift lt mod mul ne neg or_ pos pow rshift sub truediv"
_SYMBOLIC_OPS = "_sym_sqrt sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum"
#: What `torch.vmap` and forward-mode differentiation leave in a graph.
_TRANSFORM_OPS = """_add_batch_dim _enter_dual_level _exit_dual_level _jvp_decrement_nesting _jvp_increment_nesting
    _make_dual _remove_batch_dim _unpack_dual _unwrap_for_grad _vmap_decrement_nesting _vmap_increment_nesting
    lazy_load_decompositions"""
_OTHER_TARGETS = {
    "math.trunc",
    *(f"torch.ops.higher_order.{name}" for name in _HIGHER_ORDER_OPS.split()),
    *(f"_operator.{name}" for name in _OPERATORS.split()),
    *(f"torch.{name}" for name in _SYMBOLIC_OPS.split()),
    *(f"torch._functorch.predispatch.{name}" for name in _TRANSFORM_OPS.split()),
}
_SYMPY_FUNCTIONS = """Abs Add And Eq Equality ExprCondPair Float Ge GreaterThan Gt Integer Le LessThan Lt Max Min Mod
    Mul Ne Not Or Piecewise Pow Rational StrictGreaterThan StrictLessThan Symbol Unequality ceiling floor"""
_FUNCTIONS = {*_SYMPY_FUNCTIONS.split(), *functions.__all__, "CeilToInt", "FloorToInt", "PythonMod", "Where"}
_SYMBOL = r"[a-z]{1,2}\d+"
_EXPRESSION_NAME = rf"{_SYMBOL}|(OpaqueUnaryFn|BitwiseFn)_[a-z_\d]+|true|false|oo|int_oo"
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.operator, ast.unaryop, ast.cmpop, ast.Load)


class RefusedError(Exception):
    """The graph holds something that is not known to be harmless."""


def _identifier(text: str) -> str:
    if text and not text.isidentifier():
        raise RefusedError(f"{text[:100]!r} is not a name that torch.export writes")
    return text


def _target(text: str) -> str:
    if text in _OTHER_TARGETS:
        return text
    match = re.fullmatch(r"torch\.ops\.(\w+)\.(\w+)\.(\w+)", text)
    if match and match[1] in _OP_NAMESPACES:
        op = getattr(getattr(getattr(torch.ops, match[1]), match[2], None), match[3], None)
        # Only the dispatcher's ops are traced. TorchScript's, such as aten.save, would really run.
        is_traced = isinstance(op, torch._ops.OpOverload) and torch._C._dispatch_has_kernel(op.name())
        if op is not None and is_traced and all(argument.name != "filename" for argument in op._schema.arguments):
            return text
    raise RefusedError(f"the graph calls {text[:100]!r}, which is not one of PyTorch's own tensor ops")


def _expression(text: str) -> str:
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError:
        tree = None
    if tree is None or not _is_arithmetic(tree):
        raise RefusedError(f"the size {text[:100]!r} is not plain arithmetic")
    return ast.unparse(tree)


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("Symbol" | "Float" as function), [ast.Constant(str(text))], keywords):
            pattern = _SYMBOL if function == "Symbol" else r"[-+.\de]+"
            return bool(re.fullmatch(pattern, text)) and all(map(_is_arithmetic, keywords))
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.Name(name):
            return name in _FUNCTIONS or bool(re.fullmatch(_EXPRESSION_NAME, name))
        case ast.Call(ast.Name()) | ast.keyword(str()):
            return all(map(_is_arithmetic, ast.iter_child_nodes(node)))
    return isinstance(node, _ARITHMETIC) and all(map(_is_arithmetic, ast.iter_child_nodes(node)))


def _leaf_count(spec: dict[str, Any]) -> int:
    return 1 if spec["type"] is None else sum(map(_leaf_count, spec["children_spec"]))


def _dumped(tree: Any) -> str:
    return str(_pytree.treespec_dumps(_pytree.tree_structure(tree)))


def _checked(value: Any, rules: dict[str, Callable[[Any], Any]], field: str = "") -> Any:
    """Applies to each field its rule. A string in a field that has none must be an identifier."""
    if field in rules:
        return rules[field](value)
    if isinstance(value, _Union):
        return type(value).create(**{str(value.type): _checked(value.value, rules, str(value.type))})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (member.name for member in dataclasses.fields(value))
        return type(value)(**{name: _checked(getattr(value, name), rules, name) for name in names})
    if isinstance(value, list):
        return [_checked(item, rules) for item in value]
    if isinstance(value, dict):
        # The keys are only looked up.
        return {key: _checked(item, rules) for key, item in value.items()}
    return _identifier(value) if isinstance(value, str) else value


def _safe_graph(text: bytes, keys: dict[str, str]) -> Any:
    """Gives the serialised program with flat arguments and results, and with `keys` for the names of its tensors."""

    def key(name: str) -> str:
        if name not in keys:
            raise RefusedError(f"the file does not hold the tensor {name[:100]!r}")
        return keys[name]

    program = serialize._dict_to_dataclass(schema.ExportedProgram, json.loads(text))
    graph, specs = program.graph_module.graph, program.graph_module.signature.input_specs
    # Export has put their values into the graph. Without its guard, a whole number would be traced as a symbol.
    graph.inputs = [value for value, spec in zip(graph.inputs, specs, strict=True) if spec.type != "constant_input"]
    specs[:] = [spec for spec in specs if spec.type != "constant_input"]
    # The others describe submodules, for `torch.export.unflatten`.
    del program.graph_module.module_call_graph[1:]
    rules: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("target", "as_operator"), _target),
        **dict.fromkeys(("parameter_name", "buffer_name", "tensor_constant_name"), key),
        # An op's arguments are printed with `repr`.
        **dict.fromkeys(("as_string", "as_strings", "torch_version"), lambda value: value),
        "expr_str": _expression,
        "in_spec": lambda _: _dumped((tuple(0 for spec in specs if spec.type == "user_input"), {})),
        "out_spec": lambda spec: _dumped((0,) * _leaf_count(json.loads(spec)[1])),
        "metadata": lambda entries: {k: v for k, v in entries.items() if k in ("stack_trace", "nn_module_stack")},
        "forward_arg_names": lambda _: None,
        "guards_code": lambda _: [],
        "treespec_namedtuple_fields": lambda _: {},
    }
    return _checked(program, rules)


def _tensor(entry: dict[str, Any], raw: bytearray, meta: Any) -> Any:
    """Gives a tensor its data. One that is left in the user's file takes address space, but is never touched."""
    dtype, device = getattr(torch, entry["dtype"]), serialize.deserialize_device(meta.device)
    tensor = torch.empty_strided(entry["shape"], entry["strides"], dtype=dtype, device=device)
    if entry["offset"] is not None and tensor.numel():
        stored = raw[entry["offset"] : entry["offset"] + tensor.numel() * tensor.itemsize]
        values = torch.frombuffer(stored, dtype=torch.uint8).view(dtype).reshape(entry["shape"])
        # Elements may share their place, as in an expanded tensor, and then `copy_` refuses.
        tensor = values.to(device) if 0 in entry["strides"] else tensor.copy_(values)
    return tensor


def _program(folder: Path) -> tuple[Any, dict[str, str]]:
    """Gives the program, and by their keys the names of the tensors that have no data."""
    entries = json.loads((folder / "tensors.json").read_text())
    raw = bytearray((folder / "tensors.bin").read_bytes())
    names = {f"weight_{index}": name for index, name in enumerate(entries)}
    graph = _safe_graph((folder / "graph.json").read_bytes(), {name: key for key, name in names.items()})
    state, constants = {}, {}
    for spec in graph.graph_module.signature.input_specs:
        if spec.type in ("parameter", "buffer", "tensor_constant"):
            key, meta = (
                getattr(spec.value, f"{spec.type}_name"),
                graph.graph_module.graph.tensor_values[spec.value.arg.name],
            )
            tensor = _tensor(entries[names[key]], raw, meta)
            if spec.type == "parameter":
                state[key] = torch.nn.Parameter(tensor, meta.requires_grad)
            elif spec.type == "buffer" and spec.value.persistent:
                state[key] = tensor
            else:
                constants[key] = tensor
    program = serialize.ExportedProgramDeserializer().deserialize(graph, state, constants, None)
    return program, {key: names[key] for key in (*state, *constants) if entries[names[key]]["offset"] is None}


def _fx_import() -> Any:
    """Loads the importer by its path, since this environment need not have reduce-repro."""
    spec = importlib.util.spec_from_file_location("fx_import", Path(__file__).with_name("fx_import.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def main(folder: Path) -> None:
    """Writes the module, and for each of its arguments the name of the tensor that it stands for, or null."""
    program, left_out = _program(folder)
    arguments = _fx_import().write_module(program, folder / "module.mlir", left_out)
    (folder / "arguments.json").write_text(json.dumps([left_out.get(key) for key in arguments]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
