"""The languages, and the choice of one for a module's text."""

from reducer.ir import Module
from reducer.ir.reader import Resources, no_resources
from reducer.languages.base import FrontEnd, code_of
from reducer.languages.linalg.language import Linalg
from reducer.languages.onnx.language import Onnx
from reducer.languages.stablehlo.language import StableHlo
from reducer.languages.torch.language import Torch
from reducer.reduction.passes import pipeline
from reducer.reduction.passes.base import Pass

#: For a module that no language claims, such as one with no ops.
DEFAULT = StableHlo()
#: They are asked in this order.
LANGUAGES: list[FrontEnd] = [Onnx(), Torch(), DEFAULT, Linalg()]


def register(language: FrontEnd) -> None:
    """Adds a language, ahead of those that are built in."""
    LANGUAGES.insert(0, language)


def language_of(text: str) -> FrontEnd:
    """Chooses the language of MLIR text."""
    code = code_of(text)
    return next((language for language in LANGUAGES if language.recognises(code)), DEFAULT)


def read(text: str, function: str | None = None, resources: Resources = no_resources) -> Module:
    """Reads MLIR text in whichever language it is. Raises `InvalidModule`."""
    return language_of(text).read(text, function, resources)


def front_end(module: Module) -> FrontEnd:
    """Gives the module's language, which one of the front ends has read."""
    assert isinstance(module.language, FrontEnd)
    return module.language


def passes_for(module: Module) -> list[Pass]:
    """Lists the common passes with those of the module's language."""
    return pipeline(front_end(module).passes)


def all_passes() -> list[Pass]:
    """Lists the common passes with those of every language."""
    return pipeline(own for language in LANGUAGES for own in language.passes)
