"""Reads an .onnx file without its weights, and finds those in the user's files. No other code opens external data."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import Message  # type: ignore[import-untyped]

from reducer.confinement import is_inside
from reducer.errors import BadInput
from reducer.ir import Array, Data, limits, weights
from reducer.ir.data import mapped
from reducer.ir.types import DTYPES
from reducer.languages.onnx import wire

_TENSOR = onnx.TensorProto
#: A smaller file is read. A mapping keeps its file open, and some models have a file for each of their tensors.
_SMALL_FILE_BYTES = 1 << 16
#: The types that take whole bytes. ONNX packs the narrower ones.
_ELEMENT_OF = {
    _TENSOR.DataType.Value(name): element
    for name, element in {
        **{f"INT{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
        **{f"UINT{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
        **{f"FLOAT8{kind}": f"f8{kind}" for kind in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")},
        **{"BOOL": "i1", "BFLOAT16": "bf16", "FLOAT16": "f16", "FLOAT": "f32", "DOUBLE": "f64"},
        **{"COMPLEX64": "complex<f32>", "COMPLEX128": "complex<f64>"},
    }.items()
}


def read_model(path: Path, name: str) -> tuple[Any, list[Data]]:
    """Gives a model that names no file, and the weights that have become its last inputs. Raises `BadInput`."""
    files = _Files(path, name)
    model = wire.parsed(files.own, name)
    main = model.graph
    # A nested graph's names need not be unique in the model.
    definitions = {d.name if d.graph is main else f"{d.name}/nested_{i}": d for i, d in enumerate(_definitions(main))}
    chosen = weights.left_in_file({key: files.data(found.tensor) for key, found in definitions.items()})
    # Backwards, so that no removal moves another definition.
    for key in reversed(chosen):
        _remove(definitions[key], key)
    for key, data in chosen.items():
        main.input.append(onnx.helper.make_tensor_value_info(key, _type_of(data), data.shape))
    others = [(t, files.raw_data(t)) for t in _tensors(model) if t.data_location == _TENSOR.EXTERNAL]
    if model.ByteSize() + sum(raw.size for _, raw in others) > onnx.checker.MAXIMUM_PROTOBUF:
        raise BadInput(f"{name} has over 2 GiB of tensors that cannot stay in their files, such as packed 4-bit ones")
    for tensor, raw in others:
        tensor.raw_data = raw.tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model, list(chosen.values())


def _type_of(data: Data) -> int:
    return int(next(code for code, element in _ELEMENT_OF.items() if element == data.element))


class _Files:
    """The files that hold a model's tensors."""

    def __init__(self, model: Path, name: str) -> None:
        self.model, self.name, self.own = model, name, mapped(model)
        self._mapped = {wire.OWN_FILE: self.own}

    def data(self, tensor: Any) -> Data:
        """Gives an external tensor of whole bytes as a view of its file."""
        return Data(self.raw_data(tensor).view(DTYPES[_ELEMENT_OF[tensor.data_type]]).reshape(tensor.dims))

    def raw_data(self, tensor: Any) -> Array:
        """Gives an external tensor's bytes as a view of its file."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, subject = entries.get("location", ""), f"the tensor {tensor.name!r} of {self.name}"
        if location not in self._mapped:
            self._mapped[location] = self._map(location)
        raw = self._mapped[location]
        element = _ELEMENT_OF.get(tensor.data_type)
        needed = math.prod(tensor.dims) * DTYPES[element].itemsize if element else None
        try:
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", raw.size - offset if needed is None else needed))
        except ValueError:
            raise BadInput(f"the offset or the length of {subject} is not a number") from None
        if needed not in (None, length) or min(tensor.dims, default=0) < 0:
            raise BadInput(f"{subject} has {length:,} bytes of data, which do not fit its shape {list(tensor.dims)}")
        limits.check_tensor_bytes(length, subject)
        if not 0 <= offset <= offset + length <= raw.size:
            raise BadInput(
                f"{subject} takes bytes {offset:,} to {offset + length:,} of {location}, which has {raw.size:,}"
            )
        return raw[offset : offset + length]

    def _map(self, location: str) -> Array:
        path = self.model.parent / location
        if not (is_inside(path, self.model.parent) or self._is_in_same_cache(location)):
            raise BadInput(
                f"{self.name} keeps data in {location!r}, which leads outside its folder and is not read. If that file "
                "belongs to the model, copy it into the model's folder, in place of any link or path that leads to it"
            )
        try:
            if not path.is_file():
                raise BadInput(f"{self.name} keeps data in {location!r}, but there is no such file in its folder")
            return mapped(path) if path.stat().st_size > _SMALL_FILE_BYTES else np.fromfile(path, np.uint8)
        except OSError as error:
            raise BadInput(f"cannot read {location!r}, where {self.name} keeps data: {error.strerror}") from None

    def _is_in_same_cache(self, location: str) -> bool:
        """Says whether a model and its data are links into one repository's `blobs` in the Hugging Face cache."""
        store, relative = self.model.resolve().parent, PurePosixPath(location)
        is_plain = not relative.is_absolute() and ".." not in relative.parts
        return store.name == "blobs" and is_plain and is_inside(self.model.parent / location, store)


def _tensors(message: Any) -> Iterator[Any]:
    """Yields every tensor: those of nested graphs, functions, attributes and sparse tensors too."""
    if isinstance(message, _TENSOR):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                yield from _tensors(item)


class _Definition(NamedTuple):
    """An initializer or a Constant node."""

    graph: Any
    #: The graph's initializers or its nodes, and the position among them.
    siblings: Any
    position: int
    name: str
    tensor: Any


def _subgraphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _subgraphs(attribute.g)


def _definitions(main: Any) -> Iterator[_Definition]:
    """Yields the external tensors that an input of the main graph can stand for."""
    for graph in _subgraphs(main):
        found = [_Definition(graph, graph.initializer, i, t.name, t) for i, t in enumerate(graph.initializer)]
        found += [
            _Definition(graph, graph.node, i, node.output[0], attribute.t)
            for i, node in enumerate(graph.node)
            for attribute in node.attribute
            if (node.op_type, node.domain, attribute.name, len(node.output)) == ("Constant", "", "value", 1)
        ]
        outputs = {value.name for nested in _subgraphs(graph) for value in nested.output}
        for definition in found:
            is_external = definition.tensor.data_location == _TENSOR.EXTERNAL
            if is_external and definition.tensor.data_type in _ELEMENT_OF and definition.name not in outputs:
                yield definition


def _remove(definition: _Definition, replacement: str) -> None:
    """Takes a definition out of its graph, and has its users take another value."""
    graph = definition.graph
    del definition.siblings[definition.position]
    # Older exporters list each initializer among the inputs too.
    for value in [value for value in graph.input if value.name == definition.name]:
        graph.input.remove(value)
    if replacement != definition.name:
        _rename_uses(graph, definition.name, replacement)


def _rename_uses(graph: Any, old: str, new: str) -> None:
    for node in graph.node:
        if old in node.input:
            node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            nested = attribute.g
            if attribute.HasField("g") and all(value.name != old for value in (*nested.input, *nested.initializer)):
                _rename_uses(nested, old, new)
