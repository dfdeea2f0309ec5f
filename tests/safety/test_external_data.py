"""An ONNX model reads data only from its own folder and below."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper
from support.command_line import run

from reducer.errors import BadInput
from reducer.languages.onnx.external_data import read_model

DATA = np.float32([1, 2, 3, 4]).tobytes()


def external(location, **entries):
    listed = [{"key": key, "value": str(value)} for key, value in {"location": location, **entries}.items()]
    return onnx.TensorProto(name="w", data_type=1, dims=[4], data_location=1, external_data=listed)


def graph(nodes=(), **fields):
    return helper.make_graph(nodes, "main", [], [], **fields)


def node(**attributes):
    return helper.make_node("Constant", [], ["y"], **attributes)


def sparse(tensor):
    return onnx.SparseTensorProto(values=tensor, dims=[8])


PLACES = {
    "initializer": lambda t: {"graph": graph(initializer=[t])},
    "attribute": lambda t: {"graph": graph([node(value=t)])},
    "list": lambda t: {"graph": graph([node(values=[t])])},
    "nested graph": lambda t: {"graph": graph([node(body=graph([node(bodies=[graph(initializer=[t])])]))])},
    "sparse initializer": lambda t: {"graph": graph(sparse_initializer=[sparse(t)])},
    "sparse attribute": lambda t: {"graph": graph([node(sparse_value=sparse(t))])},
    "function": lambda t: {"functions": [onnx.FunctionProto(node=[node(value=t)])]},
    "default": lambda t: {"functions": [onnx.FunctionProto(attribute_proto=[helper.make_attribute("a", t)])]},
    "training": lambda t: {"training_info": [onnx.TrainingInfoProto(algorithm=graph(initializer=[t]))]},
}


def written(path, tensor, place="initializer"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(onnx.ModelProto(ir_version=10, **PLACES[place](tensor)).SerializeToString())
    return path


@pytest.mark.parametrize("place", PLACES)
def test_a_tensor_anywhere_is_read_from_the_folder_and_not_from_outside(place, here):
    (here / "model/data").mkdir(parents=True)
    (here / "model/data/w.bin").write_bytes(DATA)
    (here / "private").write_bytes(DATA)
    (here / "model/link").symlink_to(here / "private")
    (here / "model/up").symlink_to(here)
    model, _ = read_model(written(here / "model/m.onnx", external("data/w.bin"), place), "m.onnx")
    assert DATA in model.SerializeToString()
    assert b"w.bin" not in model.SerializeToString()
    for location in ("../private", here / "private", "link", "up/private", "data/../../private"):
        with pytest.raises(BadInput, match="leads outside its folder"):
            read_model(written(here / "model/m.onnx", external(location), place), "m.onnx")


def test_the_command_says_what_to_do(here):
    written(here / "model/m.onnx", external("../private"))
    said = " ".join(run("check", "model/m.onnx", "--target", "cpu", status=2).stderr.split())
    assert "keeps data in '../private', which leads outside its folder" in said
    assert "copy it into the model's folder" in said


def test_the_hugging_face_cache_works_but_leads_no_further(here):
    (snapshot := here / "snapshots/abc/onnx").mkdir(parents=True)
    written(here / "blobs/1", external("model.onnx_data"))
    (here / "blobs/2").write_bytes(DATA)
    (here / "token").write_bytes(DATA)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2")
    assert read_model(snapshot / "model.onnx", "model.onnx")[0].graph.initializer[0].raw_data == DATA
    (snapshot / "model.onnx_data").unlink()
    (snapshot / "model.onnx_data").symlink_to("../../../token")
    with pytest.raises(BadInput, match="leads outside its folder"):
        read_model(snapshot / "model.onnx", "model.onnx")


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (external("missing"), "no such file"),
        (external("pipe"), "no such file"),
        (external("w.bin", offset=4), "takes bytes 4 to 20 of w.bin, which has 16"),
        (external("w.bin", offset=-16), "takes bytes -16 to 0"),
        (external("w.bin", length=8), "do not fit its shape"),
        (external("w.bin", offset="x"), "not a number"),
    ],
)
def test_data_that_is_not_there_gets_a_message(tensor, message, here):
    (here / "w.bin").write_bytes(DATA)
    os.mkfifo(here / "pipe")
    with pytest.raises(BadInput, match=message):
        read_model(written(here / "m.onnx", tensor), "m.onnx")
