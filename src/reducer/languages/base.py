"""What a language tells the rest of the program. Each method has the default that suits a plain MLIR dialect."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from reducer.errors import BadInput
from reducer.ir.axes import Gone
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.graph import Block, Function, Module, Op, Value
from reducer.ir.mlir import InvalidModule, bindings, fresh_bindings
from reducer.ir.printer import Printer
from reducer.ir.reader import Reader, Resources, no_resources
from reducer.ir.types import Form, Type
from reducer.languages.builders import Builders
from reducer.languages.functions import CALL_OP, Call, FunctionPrinter
from reducer.languages.op_model import ModelTable, OpModel, UndefinedBehaviour
from reducer.options import Options
from reducer.reduction.passes.base import Pass
from reducer.runtime.attempt import Attempt
from reducer.runtime.workspace import Workspace
from reducer.shapes.relations import Relation

_CALL = Call()
#: Gives the ops that stand for one, the last of which has its results; or None for an op that it does not fit.
Respelling = Callable[[Op, Iterator[int]], Sequence[Op] | None]


class Loader(Protocol):
    """What an importer may use of the job that reads the user's file."""

    #: What messages call the file.
    name: str
    options: Options
    workspace: Workspace
    notices: list[str]
    #: The file to hand to the target as it is, unless the module has been changed.
    own_bytes: Path | None
    #: Inputs that came with the module.
    example_inputs: Path | None
    #: What the model itself calls its inputs and its outputs.
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]

    def from_file(self, path: Path) -> Module:
        """Reads a file that the importer has made."""

    def from_mlir(self, raw: bytes) -> Module:
        """Reads MLIR text that the importer has made."""

    def cleaned(self, raw: bytes) -> str:
        """Decodes the user's text, and takes off what an editor or a web page has added."""

    def parse_error(self, error: InvalidModule, cleaned: str) -> BadInput:
        """Turns MLIR's message into one that names the place in the user's file."""


class Language:
    """One input language. It is chosen once, on loading, and held by the module."""

    name: str
    reader: type[Reader]
    printer: type[Printer] = FunctionPrinter
    build: Builders
    models: ModelTable
    #: The passes that only this language has.
    passes: Sequence[Pass] = ()
    #: Which kind of tensor type its values have.
    tensor_form = Form.TENSOR
    #: Whether its types may understate a rank, so that only a run shows the real shapes.
    hides_ranks = False
    #: Whether its op models know all that MLIR's verifier asks, so that an invalid candidate is a bug of ours.
    models_are_complete = True
    #: Ops that take the same operands, and so can stand in for each other.
    families: Sequence[Sequence[str]] = ()
    #: Ops that seldom deserve the blame when there is another.
    bystanders: Collection[str] = ()

    def recognises(self, code: str) -> bool:
        """Says whether MLIR text, without its comments and locations, is in this language."""
        raise NotImplementedError

    def needs_iree_bindings(self, text: str) -> bool:
        """Says whether IREE's MLIR bindings must parse this text, rather than jaxlib's."""
        return True

    def import_file(self, path: Path, head: bytes, loader: Loader) -> Module | None:
        """Reads a binary file of the language's own, which starts with `head`. Gives None for any other file."""
        return None

    def import_text(self, head: bytes, whole: Any, loader: Loader) -> Module | None:
        """Reads text that must be converted before MLIR sees it. `whole[:]` gives all its bytes."""
        return None

    def export(self, module: Module, folder: Path) -> None:
        """Writes the reproducer in the language's other formats, beside repro.mlir."""

    def parse(self, text: str) -> Any:
        """Parses and verifies text that we have printed. Raises `InvalidModule`."""
        return bindings(iree=self.needs_iree_bindings(text)).parse(text)

    def read(self, text: str, function: str | None = None, resources: Resources = no_resources) -> Module:
        """Reads text into our graph. Raises `InvalidModule`."""
        mlir = fresh_bindings(iree=self.needs_iree_bindings(text))
        parsed = mlir.parse(text)
        with mlir.context:
            return self.reader(self, mlir.ir, resources).module(parsed.operation, function)

    def prepared(self, module: Module, loader: Loader) -> Module:
        """Does what must be done once for a module that the user has given."""
        return module

    def normalised(self, module: Module) -> Module:
        """Brings a module into the form that the op models expect. Gives the same object if it has that form."""
        return module

    def model(self, op: Op) -> OpModel:
        """Gives the op's model."""
        return _CALL if op.name == CALL_OP else self.models.named(op.name)

    def short_name(self, op: Op) -> str:
        """Gives an op's name without its dialect."""
        return op.name.rpartition(".")[2]

    def adapted(self, module: Module, can_partition: bool, seed: int) -> tuple[Module, list[str]]:
        """Takes out what a target cannot run through no fault of its own, and gives a notice for each change."""
        return module, []

    def control_case(self, like: Module | None = None) -> Case:
        """Builds the product of two small vectors, which any working compiler gets right.

        It has the entry name and the partitions of `like`.
        """
        size = 4 * (like.partitions if like else 1)
        arguments = tuple(Value(id, Type((size,), "f32", self.tensor_form)) for id in (0, 1))
        product = self.build.multiply(arguments[0], arguments[1], iter((2, 3)))
        entry = Function(like.entry.name if like else "main", Block(arguments, (product,), product.results))
        # Small whole numbers are exact in every type that a flag may narrow them to.
        factors = (np.resize(np.array(numbers, np.float32), size) for numbers in ([1, 2, 3, 4], [5, -6, 7, 8]))
        return Case(Module(entry, language=self), tuple(map(Data, factors)))

    def needed_attributes(self, module: Module) -> Collection[str]:
        """Names the attributes of the module and its functions that are no mere metadata."""
        return ()

    def metadata_cost(self, module: Module) -> int:
        """Counts what the language's own passes can take out of a module, beyond its ops and attributes."""
        return 0

    def partitions(self, module: Module) -> int:
        """Counts the devices that the module runs on."""
        return 1

    def has_per_device_code(self, module: Module) -> bool:
        """Says whether some ops are written for each device's own part of the data."""
        return False

    def unpartitioned(self, module: Module) -> Module:
        """Gives the same computation on one device."""
        return module

    def spelled_out(self, module: Module) -> Module:
        """Gives the same computation with the values of every op in sight, for a module that has no calls."""
        return self.unpartitioned(module) if self.has_per_device_code(module) else module

    def callable_form(self, module: Module) -> Module:
        """Gives a function of tensors for a module that a compiler takes, but that nothing can call."""
        return module

    def traced_undefined_behaviour(self, case: Case, attempt: Attempt) -> Iterable[tuple[Op, UndefinedBehaviour]]:
        """Finds undefined behaviour that no op's recorded values show, and charges it to top-level ops."""
        return ()

    def respellings(self) -> Mapping[str, Respelling]:
        """Gives other ways to write an op that mean the same, by what a person would be told to do."""
        return {}

    def other_imports(self, module: Module) -> Iterable[Mapping[str, Any]]:
        """Lists options with which the user's file would be imported as other ops."""
        return ()

    def module_constraints(self, module: Module) -> Iterable[Relation]:
        """Lists the shape constraints that belong to no op."""
        return ()

    def without_axes(self, module: Module, gone: Gone) -> Module:
        """Takes dropped axes out of the annotations that no op model sees."""
        return module


def code_of(text: str) -> str:
    """Strips MLIR text of its comments and locations, whose words say nothing of its language."""
    return re.sub(r'\bloc\(.*|//[^"\n]*$|^\s*//.*', "", text, flags=re.MULTILINE)
