"""A .pt2 file from a stranger runs nothing. Each planted payload would only create a file in the test's folder."""

import collections
import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.command_line import run

from reducer.errors import BadInput
from reducer.languages.torch import fx_import, importer, pt2_archive, pt2_import

GRAPH, INPUTS = "base/models/model.json", "base/data/sample_inputs/model.pt"
WEIGHTS, CONSTANTS = "base/data/weights/model_weights_config.json", "base/data/constants/model_constants_config.json"
PAYLOAD = "open('MARKER', 'w')"
Pair = collections.namedtuple("Pair", "first second")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleDict({"odd-name": torch.nn.Linear(3, 3)})
        self.shift = torch.arange(9.0).reshape(3, 3).t()

    def forward(self, x, scale, *, name):
        return {"y": (self.layers["odd-name"](x) @ self.shift + name[0] * scale).reshape(-1)}


class Marker:
    def __reduce__(self):
        return open, ("MARKER", "w")


def saved(value, **options):
    torch.save(value, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "base.pt2"
    sizes = {"x": {0: torch.export.Dim("rows")}, "scale": None, "name": [None]}
    program = torch.export.export(Model(), (torch.randn(4, 3), 3), {"name": [torch.randn(3)]}, dynamic_shapes=sizes)
    torch.export.save(program, path)
    fx_import.write_module(torch.export.load(path), text := path.with_suffix(".mlir"))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return SimpleNamespace(members=members, program=program, text=text.read_text())


def packed(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def imported(here, warm):
    """Imports in this process, which has PyTorch already."""

    def read(members, compression=zipfile.ZIP_STORED):
        loader = SimpleNamespace(name="m.pt2", workspace=warm, notices=[])
        program = pt2_archive.read(packed(warm.path(".pt2"), members, compression), loader)
        (folder := warm.path()).mkdir()
        importer._write_parts(program, (), folder)
        pt2_import.main(folder)
        text = (folder / "module.mlir").read_text()
        return SimpleNamespace(text=text, inputs=program.example_inputs, notices=loader.notices)

    yield read
    assert not (here / "MARKER").exists()


def edited(base, member, edit):
    edit(content := json.loads(base.members[member]))
    return {**base.members, member: json.dumps(content)}


def test_an_archive_under_a_modules_name_is_checked_without_its_pickled_inputs(base, here):
    packed(here / "model.mlir", {**base.members, INPUTS: saved(Marker())})
    done = run("check", "model.mlir", "--target", "cpu")
    assert "example inputs in model.mlir are not used: they hold a call of io.open" in " ".join(done.stderr.split())
    assert not (here / "MARKER").exists()


def older_layouts(base):
    state, constants = saved(base.program.state_dict), saved(base.program.constants)
    flat = {
        "serialized_exported_program.json": base.members[GRAPH],
        "serialized_state_dict.pt": state,
        "serialized_constants.pt": constants,
        "serialized_example_inputs.pt": base.members[INPUTS],
    }
    kept = {name: content for name, content in base.members.items() if name in (GRAPH, INPUTS)}
    return {
        "2.7": flat,
        "2.8": {**kept, "base/data/weights/model.pt": state, "base/data/constants/model.pt": constants},
    }


@pytest.mark.parametrize("layout", ["2.13", "compressed", "2.8", "2.7"])
def test_a_plain_archive_gives_what_pytorchs_own_loader_does(layout, base, imported):
    members = older_layouts(base).get(layout, base.members)
    found = imported(members, zipfile.ZIP_DEFLATED if layout == "compressed" else zipfile.ZIP_STORED)
    assert found.text == base.text
    assert "layers.odd-name" in found.text
    (x, _), keywords = base.program.example_inputs
    assert [data.array.tolist() for data in found.inputs] == [x.tolist(), keywords["name"][0].tolist()]


@pytest.mark.parametrize("protocol", [2, 4])
def test_example_inputs_keep_their_order_types_and_strides(protocol, base, imported):
    whole = torch.arange(12).reshape(3, 4)
    tensors = [whole.t()[1:], whole.bfloat16(), whole > 4, whole.to(torch.float8_e5m2), whole[:0], torch.tensor(1.5)]
    arguments = (Pair(tensors[0], 7), [tensors[1], None, "text"]), {"z": tensors[2], "a": tuple(tensors[3:])}
    inputs = imported({**base.members, INPUTS: saved(arguments, pickle_protocol=protocol)}).inputs
    assert [data.element for data in inputs] == ["i64", "bf16", "i1", "f8E5M2", "i64", "f32"]
    assert [data.array.astype(np.float32).tolist() for data in inputs] == [t.float().tolist() for t in tensors]


def endless():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    "inputs",
    [saved(((torch.ones(2), Marker()), {})), saved(torch.ones(2, dtype=torch.cfloat).conj()), saved(endless()), b"PK"],
    ids=["call", "conjugated", "endless", "damaged"],
)
def test_other_example_inputs_are_left_out_with_a_notice(inputs, base, imported):
    found = imported({**base.members, INPUTS: inputs})
    assert found.inputs is None
    assert found.notices[0].startswith("the example inputs in m.pt2 are not used")


def test_weights_that_need_pickle_are_refused_with_the_cause(base, imported):
    subclass = edited(base, WEIGHTS, lambda c: c["config"]["layers.odd-name.bias"].update(use_pickle=True))
    entry = {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True, "tensor_meta": None}
    custom = edited(base, CONSTANTS, lambda c: c["config"].update(queue=entry))
    older = older_layouts(base)
    for members, cause in [
        (subclass, "'layers.odd-name.bias' as a tensor subclass"),
        (custom, "'queue' as a custom object"),
        ({**older["2.7"], "serialized_state_dict.pt": saved({"w": Marker()})}, "a call of io.open"),
        ({**older["2.8"], "base/data/constants/model.pt": saved({"w": Marker()})}, "a call of io.open"),
    ]:
        with pytest.raises(BadInput, match=f"it holds {cause}, which only pickle can read"):
            imported(members)


def test_a_damaged_or_compiled_archive_is_refused(base, imported):
    past = edited(base, CONSTANTS, lambda c: c["config"]["shift"]["tensor_meta"].update(storage_offset={"as_int": 1}))
    with pytest.raises(BadInput, match="past the end of its data"):
        imported(past)
    with pytest.raises(BadInput, match="only AOTInductor's compiled code"):
        imported({"base/archive_format": "pt2", "base/data/aotinductor/model/model.so": "text"})


def graph_of(program):
    return program["graph_module"]["graph"]


def with_size(text):
    return lambda p: graph_of(p)["tensor_values"]["x"]["sizes"][0]["as_expr"].update(expr_str=text)


def with_target(text):
    return lambda p: graph_of(p)["nodes"][-1].update(target=text)


def with_argument(argument):
    return lambda p: graph_of(p)["nodes"][-1]["inputs"].append(argument)


@pytest.mark.parametrize(
    "edit",
    [
        with_size(PAYLOAD),
        with_size(f"Max({PAYLOAD!r}, 1)"),
        with_size("Symbol('s1').func"),
        with_size(f"Symbol('s1', positive={PAYLOAD})"),
        with_target("torch.os.system"),
        with_target("torch.save"),
        with_target("torch.ops.load_library"),
        with_target("torch.ops.aten.save.default"),
        with_target("torch.ops.aten.from_file.default"),
        with_target("torch.ops.aten.add.overloads"),
        with_target("_operator.call"),
        with_argument({"name": "", "arg": {"as_operator": "torch.load"}}),
        with_argument({"name": f"a={PAYLOAD}, b", "arg": {"as_int": 1}}),
        lambda p: graph_of(p)["nodes"][-1].update(name=f"{PAYLOAD}; a"),
        lambda p: graph_of(p)["inputs"][-1]["as_tensor"].update(name=f"a={PAYLOAD}"),
    ],
)
def test_a_graph_that_names_code_is_refused(edit, base, imported):
    with pytest.raises(pt2_import.RefusedError):
        imported(edited(base, GRAPH, edit))


def test_guards_pytrees_and_the_names_of_weights_are_not_run(base, imported, here, monkeypatch):
    (here / "planted.py").write_text(PAYLOAD)
    monkeypatch.syspath_prepend(here)
    context = {"default_factory_module": "planted", "default_factory_name": "f", "dict_context": ["y"]}
    leaf = {"type": None, "context": None, "children_spec": []}
    spec = json.dumps([1, {"type": "collections.defaultdict", "context": context, "children_spec": [leaf]}])

    def edit(program):
        program["guards_code"] = [PAYLOAD]
        program["graph_module"]["module_call_graph"][0]["signature"].update(
            out_spec=spec, forward_arg_names=[f"x={PAYLOAD}", "name=1"]
        )

    members, name = edited(base, GRAPH, edit), json.dumps(f'a", {PAYLOAD}) or getattr(self, "b')
    members[GRAPH] = members[GRAPH].replace('"shift"', name)
    members[CONSTANTS] = members[CONSTANTS].replace(b'"shift"', name.encode())
    assert imported(members).text == base.text
