"""Rebuilds the ONNX model from a torch-onnx module."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from reducer.ir import Block, Data, Form, Module, Op, Value, edits
from reducer.ir.graph import NONE_TYPE, OMITTED
from reducer.languages.onnx.protos import NotOnnx, element_code, node_proto, tensor_proto, type_proto
from reducer.languages.onnx.schemas import schema_of
from reducer.languages.onnx.syntax import OPSET

__all__ = ["NotOnnx", "save", "save_if_onnx"]

#: Past this, weights go to a file beside the model: a protobuf holds 2 GB, and copies whatever it is given.
_EMBEDDED_BYTES = 64 << 20
_SMALL_BYTES = 4096
_FALLBACK_OPSET = 21


def save(module: Module, path: Path, typed: bool = True) -> None:
    """Writes a model. Without `typed`, only the inputs have shapes, so that a run shows the others'."""
    module = edits.inline_calls(module) if module.helpers else module
    attrs = {name: getattr(value, "text", "") for name, value in module.entry.attrs.items()}
    opsets = {"": int(attrs.get(OPSET, f"{_FALLBACK_OPSET}").split()[0])}
    opsets |= {name: int(n) for name, n in re.findall(r'"?([\w.]+)"? = (\d+)', attrs.get(f"{OPSET}s", ""))}
    exporter = _Exporter(module, path, typed, [domain for domain in opsets if domain])
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    # The lowest version that will do, since onnxruntime trails the onnx package.
    ir_version = max(onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True), 7)
    graph = exporter.graph(module.body, module.entry.name, len(module.body.arguments))
    model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    path.write_bytes(model.SerializeToString())


def save_if_onnx(module: Module, path: Path) -> None:
    """Saves the model, unless it has something that ONNX cannot say."""
    with suppress(NotOnnx):
        save(module, path)


class _Exporter:
    """Builds the protos of one model."""

    def __init__(self, module: Module, path: Path, typed: bool, domains: list[str]) -> None:
        self.typed, self.domains = typed, domains
        self.external = path.with_name(f"{path.name}.data")
        self.is_large = sum(op.data.array.nbytes for op in module.walk() if op.data) > _EMBEDDED_BYTES
        self.names = {value.id: f"arg{index}" for index, value in enumerate(module.body.arguments)} | {OMITTED.id: ""}
        returned = (value for block in module.body.blocks() for value in block.returns)
        self.used = {value.id for value in (*returned, *(value for op in module.walk() for value in op.operands))}
        self.count = 0

    def name(self, value: Value) -> str:
        if value.type == NONE_TYPE and value.id not in self.used:
            return ""
        if value.id not in self.names:
            self.names[value.id] = self.fresh()
        return self.names[value.id]

    def fresh(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def info(self, name: str, value: Value, with_shape: bool) -> Any:
        return onnx.helper.make_value_info(name, type_proto(value.type, with_shape))

    def graph(self, block: Block, title: str, known: int) -> Any:
        """Builds a graph. Of the first `known` arguments, one that is written as a scalar is one."""
        inputs = [
            self.info(self.name(value), value, position < known or self.typed or value.rank > 0)
            for position, value in enumerate(block.arguments)
        ]
        nodes, initializers = [], []
        for op in block.ops:
            if op.data is not None:
                initializers.append(self.tensor(op.data, self.name(op.result)))
                continue
            operands = [self.fresh() if v.type.form is Form.INLINE else self.name(v) for v in op.operands]
            inline = ((name, v) for name, v in zip(operands, op.operands) if v.type.form is Form.INLINE)
            initializers += (self.tensor(op[value.type.element], name) for name, value in inline)
            nodes.append(self.node(op, operands))
        computed = {value.id: value for op in block.ops if op.data is None for value in op.results}
        outputs = []
        for value in block.returns:
            name = self.name(value)
            # An output must come from a node of this graph, and have a name of its own.
            if computed.pop(value.id, None) is None:
                nodes.append(onnx.helper.make_node("Identity", [name], [name := self.fresh()]))
            outputs.append(self.info(name, value, self.typed))
        inner = [self.info(self.name(v), v, True) for v in computed.values() if v.type.is_tensor and self.typed]
        return onnx.helper.make_graph(nodes, title, inputs, outputs, initializers, value_info=inner)

    def node(self, op: Op, operands: list[str]) -> Any:
        if not op.name.startswith("onnx."):
            raise NotOnnx(f"{op.name} is no ONNX op; name another target as --reference")
        schema, kind = schema_of(op), op.name.removeprefix("onnx.")
        # The importer drops the domain. One that the onnx package does not know is a runtime's own.
        known = [domain for domain in self.domains if onnx.defs.has(kind, domain)]
        domain = "" if schema else next(iter(known or [d for d in self.domains if not d.startswith("ai.onnx")]), "")
        node = node_proto(op, operands, [self.name(value) for value in op.results], domain)
        declared = schema.attributes.values() if schema else ()
        subgraphs = sorted(a.name for a in declared if int(a.type) == onnx.AttributeProto.GRAPH)
        node.attribute.extend(
            onnx.helper.make_attribute(name, self.graph(region, name, 2 if kind == "Loop" else 0))
            for name, region in zip(subgraphs, op.regions)
        )
        return node

    def tensor(self, data: Data, name: str) -> Any:
        if not self.is_large or data.array.nbytes < _SMALL_BYTES or data.element in ("i4", "ui4"):
            return tensor_proto(data, name)
        proto = onnx.TensorProto(name=name, dims=data.shape, data_type=element_code(data.element))
        proto.data_location = onnx.TensorProto.EXTERNAL
        with self.external.open("ab") as file:
            for key, value in {
                "location": self.external.name,
                "offset": file.tell(),
                "length": data.array.nbytes,
            }.items():
                proto.external_data.add(key=key, value=str(value))
            file.writelines(data.chunks())
        return proto
