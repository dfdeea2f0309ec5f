"""Large weights stay slices of the user's file. The tests lower the size at which a model counts as large."""

import io

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from support.modules import case_of, spelled_out

import reducer
from reducer.errors import BadInput
from reducer.ir import weights
from reducer.ir.data import Data
from reducer.ir.printer import printed
from reducer.languages.bindings import fresh_bindings
from reducer.languages.torch import importer, pt2_import
from reducer.loading.inputs import fitted
from reducer.loading.source import load
from reducer.options import Options

RANDOM = np.random.default_rng(0)


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(weights, "LARGE_MODEL_BYTES", 0)


def constants(module):
    return [op.data for op in module.walk() if op.data is not None and op.data.array.size > 1024]


def lies_in(data, path):
    found = data.file_slice
    return found.path == path and path.read_bytes()[found.offset :][: data.array.nbytes] == data.array.tobytes()


def onnx_model():
    """Has a weight as an initializer that is an input too, in bf16, as a Constant node, and in each branch."""
    arrays = [RANDOM.random((160, 160), np.float32) for _ in range(5)]
    arrays[1] = arrays[1].astype(ml_dtypes.bfloat16)

    def value(name):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [160, 160])

    def branch(array, result):
        nodes = [helper.make_node("Mul", ["c", "inner"], [result])]
        return helper.make_graph(nodes, result, [], [value(result)], [numpy_helper.from_array(array, "inner")])

    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "/first"),
        helper.make_node("Cast", ["half"], ["b"], "/cast", to=onnx.TensorProto.FLOAT),
        helper.make_node("Constant", [], ["k"], value=numpy_helper.from_array(arrays[2], "k")),
        helper.make_node("Sum", ["a", "b", "k", "w"], ["c"], "/sum"),
        helper.make_node(
            "If", ["p"], ["y"], "/if", then_branch=branch(arrays[3], "t"), else_branch=branch(arrays[4], "e")
        ),
    ]
    inputs = [value("w"), value("x"), helper.make_tensor_value_info("p", onnx.TensorProto.BOOL, [])]
    initializers = [numpy_helper.from_array(array, name) for array, name in zip(arrays, ("w", "half"))]
    graph = helper.make_graph(nodes, "main", inputs, [value("y")], initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), arrays


@pytest.mark.parametrize(("holder", "opset"), [("model.onnx", 17), ("weights.bin", 21)])
def test_onnx_weights_stay_in_their_file(holder, opset, here, warm, all_are_large):
    model, arrays = onnx_model()
    # Every offset is then odd.
    (here / "weights.bin").write_bytes(b"\0")
    for tensor in onnx.external_data_helper._get_all_tensors(model) if holder == "weights.bin" else ():
        with (here / holder).open("ab") as file:
            onnx.external_data_helper.set_external_data(tensor, holder, file.tell(), file.write(tensor.raw_data))
        tensor.ClearField("raw_data")
    (path := here / "model.onnx").write_bytes(model.SerializeToString())
    source = load(path, path.name, Options(opset_version=opset), warm)
    assert set(constants(source.module)) == set(map(Data, arrays))
    assert all(lies_in(data, here / holder) for data in constants(source.module))
    assert (source.own_bytes, source.input_names, len(source.module.body.arguments)) == (None, ("x", "p"), 2)
    assert [op.location for op in source.module.body.ops if not op.is_constant] == ["/first", "/cast", "/sum", "/if"]
    assert {op.opset for op in source.module.walk()} == {opset}
    x = RANDOM.random((160, 160), np.float32)
    expected = (x @ arrays[0] + arrays[1].astype(np.float32) + arrays[2] + arrays[0]) * arrays[4]
    assert not reducer.check(path, target="cpu", inputs=[x, np.array(False)], expected=[expected]).failed


def test_a_small_onnx_model_keeps_its_weights_in_the_importers_text(here, warm):
    model, arrays = onnx_model()
    onnx.save(model, path := here / "model.onnx")
    assert arrays[0].tobytes().hex().upper() in load(path, path.name, Options(), warm).own_bytes.read_text()
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(BadInput, match="not a whole ONNX model"):
        load(path, path.name, Options(), warm)


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.ones(64, 64))
        self.first, self.second = (torch.nn.Linear(64, 64, dtype=torch.bfloat16) for _ in range(2))
        self.second.weight = self.first.weight
        self.transposed = torch.randn(64, 64).t()
        self.register_buffer("window", torch.randn(80, 64)[8:72], persistent=False)

    def forward(self, x):
        return self.second(self.first(x)).float() @ self.transposed + self.window


def test_pt2_weights_stay_in_the_archive(here, warm, all_are_large, monkeypatch):
    # This process has PyTorch already.
    monkeypatch.setattr(importer, "_run_importer", lambda folder, _: pt2_import.main(folder))
    model, x = Tied(), torch.randn(64, 64).bfloat16()
    torch.export.save(torch.export.export(model, (x,)), path := here / "model.pt2")
    source = load(path, path.name, Options(), warm)
    found = constants(source.module)
    tensors = (model.first.weight, model.transposed, model.window)
    assert [data.array.astype(np.float32).tolist() for data in found] == [t.float().tolist() for t in tensors]
    assert lies_in(found[0], path) and lies_in(found[2], path)
    assert np.shares_memory(found[1].array, found[1]._mapping)
    assert source.own_bytes is None
    paths = [op.location.partition(" in ")[2] for op in source.module.walk() if "linear" in op.name]
    assert paths == ["first", "second"]
    (given,) = fitted(source.example_inputs, source.module.body.arguments, pytest.fail)
    assert given.array.astype(np.float32).tolist() == x.float().tolist()
    assert printed(source.module).text.count("torch.vtensor.literal") == 5


@pytest.mark.parametrize("iree", [True, False])
def test_bytecode_resources_stay_in_their_file(iree, here, warm):
    arrays = {"w": RANDOM.random(2000, np.float32), '"odd \\22\\C3\\A9"': RANDOM.random(2000, np.float32)}
    ops = "".join(f"%{i} = @@constant dense_resource<{key}> : <2000xf32>\n" for i, key in enumerate(arrays))
    blobs = ", ".join(f'{key}: "0x40000000{array.tobytes().hex()}"' for key, array in arrays.items())
    text = spelled_out(
        f"func.func @main() -> <2000xf32> {{ {ops} %2 = @@add %0, %1 : <2000xf32> return %2 : <2000xf32> }}"
    )
    module = fresh_bindings(iree=iree).parse(f"{text} {{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}")
    module.operation.write_bytecode(buffer := io.BytesIO())
    (path := here / "model.mlirbc").write_bytes(buffer.getvalue())
    source = load(path, path.name, Options(), warm)
    assert (constants(source.module), source.notices) == (list(map(Data, arrays.values())), [])
    assert all(lies_in(data, path) for data in constants(source.module))
    (path := here / "short.mlirbc").write_bytes(buffer.getvalue()[:9000])
    with pytest.raises(BadInput, match="cut short"):
        load(path, path.name, Options(), warm)


def arguments(*types):
    listed = ", ".join(f"%a{i}: <{type}>" for i, type in enumerate(types))
    text = spelled_out(f"func.func @main({listed}) -> <{types[0]}> {{ return %a0 : <{types[0]}> }}")
    return case_of(text).module.body.arguments


def test_large_inputs_stay_in_their_files(here):
    plain = RANDOM.random((600, 500), np.float32)
    half = plain.astype(ml_dtypes.bfloat16)
    np.savez(archive := here / "in.npz", plain, half.view(np.uint16), np.asfortranarray(plain), plain.astype(">f4"))
    values = arguments("600x500xf32", "600x500xbf16", "600x500xf32", "600x500xf32")
    found = fitted(archive, values, pytest.fail)
    assert found == (Data(plain), Data(half), Data(plain), Data(plain))
    assert lies_in(found[0], archive) and lies_in(found[1], archive)

    with (here / "two.npy").open("wb") as file:
        np.save(file, plain)
        np.save(file, half.view(np.uint16))
    plain.tofile(here / "a.bin")
    np.savez_compressed(here / "packed.npz", plain)
    spelled = fitted(["@two.npy", "600x500xf32=@a.bin", "@packed.npz"], values, pytest.fail)
    assert spelled == found
    assert all(lies_in(data, here / name) for data, name in zip(spelled, ("two.npy", "two.npy", "a.bin")))

    (damaged := bytearray(archive.read_bytes()))[5000] ^= 1
    (here / "damaged.npz").write_bytes(damaged)
    (here / "short.npy").write_bytes((here / "two.npy").read_bytes()[:1_100_000])
    for name, message in (("damaged.npz", "Bad CRC"), ("short.npy", "not a whole .npy array")):
        with pytest.raises(BadInput, match=message):
            fitted(here / name, values, pytest.fail)
