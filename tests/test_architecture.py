"""Languages and targets are plug-ins: nothing else names them, and new ones need no change to the source."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT
from support.command_line import shell

import reducer
from reducer.ir.data import Data
from reducer.languages import registry as languages
from reducer.languages.base import Language
from reducer.languages.builders import Builders
from reducer.languages.functions import FunctionReader
from reducer.languages.op_model import Exact, ModelTable
from reducer.runtime.outcome import Compiled, Ran
from reducer.targets import registry as targets
from reducer.targets.base import Target
from reducer.targets.reproducer import Reproducer

SOURCE = ROOT / "src/reducer"
AN_OP = re.compile(
    r"(?<![\w!#./-])(arith|chlo|func|linalg|mhlo|onnx|sdy|stablehlo|tensor|torch|torch_c|util|vhlo)\\?\.[A-Za-z]"
)
#: The name of a file, and a pass manager's anchor.
NO_OP = re.compile(r"onnx\\?\.data|func\.func\(")


def strings_outside(folder):
    """Each string in the code, docstrings apart, with its file."""
    for path in SOURCE.rglob("*.py"):
        if not path.is_relative_to(SOURCE / folder):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            yield from (
                (str(path.relative_to(SOURCE)), node.value) for node in constants if isinstance(node.value, str)
            )


def test_outside_the_languages_no_file_names_an_op():
    assert AN_OP.search('op.name == "stablehlo.while"')
    assert [found for found in strings_outside("languages") if AN_OP.search(NO_OP.sub("", found[1]))] == []


def test_outside_the_targets_no_file_names_a_target():
    """The import contracts in pyproject.toml keep their classes out of reach too."""
    names = {*targets.target_names(), *targets.reference_names()}
    # The processor and the makers' kernel modules, in a report's account of the machine.
    allowed = {("workflows/reporting.py", "cpu"), ("runtime/machine.py", "cuda"), ("runtime/machine.py", "rocm")}
    # The framework that knows the torch language's ops, and its own name for a device.
    allowed |= {("languages/torch/pytorch.py", "pytorch"), ("languages/torch/engine.py", "cpu")}
    found = {
        item for item in strings_outside("targets") if item[1] in names or re.search("xla-|iree-(compile|run)", item[1])
    }
    assert found == allowed


TOY_MODELS = ModelTable()


@TOY_MODELS.register("arith", "negf mulf constant")
@TOY_MODELS.register("math", "*")
class Pointwise(Exact):
    def constrain(self, op, s):
        s.same_shape(*op.results, *op.operands)


class ToyReader(FunctionReader):
    constant_ops = ("arith.constant",)


class ToyBuilders(Builders):
    constant_op, negate_op, multiply_op = "arith.constant", "arith.negf", "arith.mulf"
    logical_not_op = bitwise_not_op = ""


class Toy(Language):
    """Pointwise maths on tensors."""

    name, reader, build, models = "toy", ToyReader, ToyBuilders(), TOY_MODELS

    def recognises(self, code):
        return "math." in code


class ToyReference(Target):
    languages = ("toy",)
    functions = {
        "math.absf": np.abs,
        "math.floor": np.floor,
        "math.ceil": np.ceil,
        "arith.negf": np.negative,
        "arith.mulf": np.multiply,
    }

    def execute_once(self, case, attempt):
        values = {id: data.array for id, data in case.known.items()}
        for op in (op for op in case.module.body.ops if not op.is_constant):
            values[op.result.id] = self.functions[op.name](*(values[value.id] for value in op.operands))
        return Compiled() if attempt.compile_only else Ran(tuple(Data(values[v.id]) for v in case.module.body.returns))


class ToyTarget(ToyReference):
    """Its INJECTED fault: floor rounds toward zero."""

    functions = {**ToyReference.functions, "math.floor": np.trunc}

    def reproducer(self, case, kind, phase):
        program = "import sys, numpy as np; np.save(sys.argv[1], np.trunc(np.load('inputs.npz')['arg0']))"
        return Reproducer([], '"$python" run.py "$work/0.npy"', results='"$work/0.npy"', files={"run.py": program})


TOY_MODULE = """func.func @main(%x: tensor<6x5xf32>) -> tensor<6x5xf32> {
  %0 = math.absf %x : tensor<6x5xf32>
  %1 = arith.negf %0 : tensor<6x5xf32>
  %2 = math.floor %1 : tensor<6x5xf32>
  %3 = arith.mulf %2, %x : tensor<6x5xf32>
  return %3 : tensor<6x5xf32>
}"""


@pytest.fixture
def toys(monkeypatch):
    monkeypatch.setattr(languages, "LANGUAGES", list(languages.LANGUAGES))
    monkeypatch.setattr(targets, "FAMILIES", list(targets.FAMILIES))
    monkeypatch.setattr(targets, "REFERENCES", dict(targets.REFERENCES))
    languages.register(Toy())
    targets.register(targets.Family(ToyTarget, ("toy",)))
    targets.register(targets.Family(ToyReference, ("toy-reference",), is_only_a_reference=True), reference_for=("toy",))


def test_a_toy_language_and_a_toy_target_reduce_a_failure(toys, here):
    result = reducer.reduce(TOY_MODULE, target="toy", explain=False)
    assert (result.kind, result.before, result.after) == ("mismatch", (4, 60), (1, 2))
    assert "math.floor %arg0 : tensor<f32>" in result.module
    assert "toy-reference" in Path("module.reduced/issue.md").read_text()
    assert shell("sh repro.sh", "module.reduced").returncode == 1
