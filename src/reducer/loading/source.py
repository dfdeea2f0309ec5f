"""Reads the user's module, whatever its encoding."""

import graphlib
import hashlib
import json
import mmap
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Data, Module, Type, dense, edits, limits
from reducer.ir.attributes import unquoted
from reducer.ir.data import cast, mapped
from reducer.ir.mlir import BYTECODE_MAGIC, InvalidModule
from reducer.ir.types import is_inexact, is_mx
from reducer.languages import parameters
from reducer.languages import registry as languages
from reducer.languages.bindings import write_text_of_bytecode
from reducer.loading import blobs, bytecode, text
from reducer.loading.draws import mx_values
from reducer.options import Options
from reducer.runtime.workspace import Workspace
from reducer.targets.base import Target
from reducer.targets.harmless import attributes

_BINARY = re.compile(rb"[\0-\x08\x0e-\x19]")
#: What MLIR says of an op or an attribute whose spelling has changed.
_OF_ANOTHER_RELEASE = re.compile(
    r"failed to satisfy constraint|invalid kind of attribute|expected attribute value|failed to parse|is unknown"
    r"|unknown (type|attribute)"
)


@dataclass
class Source:
    """The user's module, as loaded."""

    module: Module
    digest: str
    #: The file to hand to the target as it is, if the module came from one that the target can read.
    own_bytes: Path | None = None
    #: The data of the last arguments, which were parameters.
    parameters: tuple[Data, ...] = ()
    notices: list[str] = field(default_factory=list)
    #: An .npz file of inputs that came with the module.
    example_inputs: Path | None = None
    #: What the model itself calls its inputs and its outputs, if it names them.
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    #: The module with its globals, where `module` has constants or arguments in their place.
    as_written: "Source | None" = None
    #: The user's module, where nothing can call that, and `module` is a function that stands for it.
    uncallable: "Source | None" = None


def load(path: Path, name: str, options: Options, workspace: Workspace, target: Target | None = None) -> Source:
    """Reads a module from a file, which messages call `name`, in the spelling of `target`. Raises `BadInput`."""
    try:
        size = path.stat().st_size
        if size > limits.FILE_BYTES:
            raise BadInput(f"{name} has {size / 2**30:,.0f} GiB; the limit is {limits.FILE_BYTES >> 30} GiB")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    loader = _Loader(name, path.parent, options, workspace, target)
    module = loader.from_file(path.absolute())
    _check_calls(module)
    module = languages.front_end(module).prepared(module, loader)
    as_written = Source(module.language.normalised(module), digest, loader.own_bytes) if module.declarations else None
    if (inlined := parameters.with_globals_as_constants(module)) is not module:
        module, loader.own_bytes = inlined, None
    module, weights = parameters.as_arguments(module, options.run_flags, loader.generated)
    for value in module.values():
        if value.type.is_tensor:
            limits.check_tensor_bytes(value.type.size * value.type.dtype.itemsize, f"a value of type {value.type}")
    if loader.generated_count:
        loader.notices.append(
            f"the module does not hold the data of {loader.generated_count} weights, so they were generated from "
            "the seed (for an .irpa file, pass --run-flag=--parameters=SCOPE=FILE)"
        )
    own_bytes = None if weights or loader.generated_count else loader.own_bytes
    as_written = as_written if as_written and len(as_written.module.declarations) > len(module.declarations) else None
    module = module.language.normalised(module)
    names = loader.input_names, loader.output_names
    return Source(module, digest, own_bytes, weights, loader.notices, loader.example_inputs, *names, as_written)


def _check_calls(module: Module) -> None:
    """Calls are inlined, which recursion or a very long chain of them does not allow."""
    names = {function.name for function in module.functions}
    callees = {
        f.name: {name for op in f.body.walk() for name in edits.symbols_in(op.attrs)} & names for f in module.functions
    }
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(callees).static_order():
            depths[name] = 1 + max((depths[callee] for callee in callees[name]), default=0)
    except graphlib.CycleError as error:
        raise BadInput(f"the function @{error.args[1][0]} calls itself, and recursion cannot be reduced") from None
    if (depth := depths[module.entry.name] - 1) > limits.CALL_DEPTH:
        raise BadInput(f"the module's calls nest {depth:,} deep; the limit is {limits.CALL_DEPTH}")


class _Loader:
    """Reads one file. The languages' importers call back into it as their `Loader`."""

    def __init__(self, name: str, folder: Path, options: Options, workspace: Workspace, target: Target | None) -> None:
        self.folder = folder
        self.name, self.options, self.workspace, self.target = name, options, workspace, target
        self.own_bytes: Path | None = None
        self.example_inputs: Path | None = None
        self.input_names: tuple[str, ...] = ()
        self.output_names: tuple[str, ...] = ()
        self.notices: list[str] = []
        self.generated_count = 0
        #: The resources that were taken out of bytecode, by key.
        self.resources: dict[str, Array] = {}
        self.random = np.random.default_rng(options.seed)

    def from_file(self, path: Path) -> Module:
        with path.open("rb") as file:
            head = file.read(4096)
            if not head:
                raise BadInput(f"{self.name} is empty")
            # It knows UTF-16 and UTF-32 by their byte-order marks, and by the zeros between their letters.
            encoding = json.detect_encoding(head)
            if not encoding.startswith("utf-8") and not _BINARY.search(head.decode(encoding, "ignore").encode()):
                return self._from_text(path.read_bytes().decode(encoding, errors="replace").encode())
            for language in languages.LANGUAGES:
                if module := language.import_file(path, head, self):
                    return module
            if head.startswith(BYTECODE_MAGIC):
                return self._from_bytecode(path)
            if _BINARY.search(head):
                raise BadInput(f"{self.name} is a binary file, but not MLIR bytecode, an ONNX model or an HLO proto")
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as whole:
                return self._from_text(whole, path)

    def _from_bytecode(self, path: Path) -> Module:
        try:
            lifted, held = bytecode.lift(mapped(path))
        except ValueError as error:
            raise BadInput(f"cannot read the bytecode in {self.name}: {error}") from None
        self.resources = {key.decode(errors="surrogateescape"): raw for key, raw in held.items()}
        errors, printed = [], self.workspace.path(".mlir")
        if opt_tool := self.target and self.target.opt_tool():
            try:
                return self._from_text(opt_tool.generic_form(lifted).encode())
            except InvalidModule as error:
                errors.append(str(error))
        # Each set of bindings has its own dialects, and its own version of the format.
        for iree in (True, False):
            try:
                write_text_of_bytecode(lifted, printed, iree=iree)
                with printed.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as whole:
                    printed.unlink()
                    return self._from_text(whole)
            except InvalidModule as error:
                errors.append(str(error))
        raise BadInput(f"cannot read the bytecode in {self.name}: {'; '.join(dict.fromkeys(errors))}")

    def _from_text(self, raw: bytes | mmap.mmap, path: Path | None = None) -> Module:
        head = re.sub(rb"(?m)^[ \t>]*//.*|\s//[^\n\"]*$|^(> ?)+", b"", raw[: 1 << 20])
        for language in languages.LANGUAGES:
            if module := language.import_text(head, raw, self):
                return module
        return self.from_mlir(raw, path)

    def cleaned(self, raw: bytes) -> str:
        cleaned = text.cleaned(raw)
        if not re.sub(r"//.*", "", cleaned).strip():
            raise BadInput(f"{self.name} is empty")
        text.check_nesting(cleaned)
        return cleaned

    def from_mlir(self, raw: bytes | mmap.mmap, path: Path | None = None) -> Module:
        lifted = blobs.lift(raw, self.workspace.path(".bin"))
        cleaned = self.cleaned(lifted.text)
        self.own_bytes = path if cleaned.encode() == lifted.text else None
        try:
            return self._parse(cleaned, lifted.blobs)
        except InvalidModule as error:
            if self.target and (translated := self.target.translate(text.cleaned(raw[:]))) is not None:
                again = blobs.lift(translated.encode(), self.workspace.path(".bin"))
                with suppress(InvalidModule):
                    return self._parse(again.text.decode(), again.blobs)
            raise self.parse_error(error, cleaned) from None

    def _parse(self, cleaned: str, held: dict[str, Array]) -> Module:
        def resource(key: str, type: Type) -> Data:
            limits.check_tensor_bytes(type.size * type.dtype.itemsize, f"a constant of type {type}")
            if (raw := held.get(key, self.resources.get(unquoted(f'"{key}"')))) is None:
                return self.generated(key, type)
            try:
                return dense.from_bytes(raw, type)
            except ValueError:
                raise BadInput(f"a constant of type {type} has {raw.size:,} bytes of data") from None

        attributes.check(cleaned, self.name, self.folder)
        opt_tool = self.target.opt_tool() if self.target else None
        return languages.language_of(cleaned).read_for(opt_tool, cleaned, self.options.function, resource)

    def generated(self, name: str, type: Type) -> Data:
        self.generated_count += 1
        if not is_inexact(type.element):
            return Data(cast(self.random.integers(0, 2, type.shape), type.element))
        if is_mx(type.element):
            return mx_values(type.element, type.shape, self.random)
        scale = (type.size / max(type.shape, default=1)) ** -0.5 if type.rank > 1 else 1
        # Vectors are often variances, and must then be positive.
        values = self.random.standard_normal(type.shape, np.float32) * scale
        return Data(cast(values if type.rank > 1 else np.abs(values), type.element))

    def parse_error(self, error: InvalidModule, cleaned: str) -> BadInput:
        place = re.search(r'"-":(\d+):(\d+)', error.location)
        if place is None:
            return BadInput(f"{self.name} is not a valid module: {str(error)[:400]}")
        line = cleaned.split("\n")[int(place[1]) - 1].strip()
        may_be_foreign = _OF_ANOTHER_RELEASE.search(str(error)) and not self.options.toolchain
        hint = "\nIf another release wrote it, name that environment with --toolchain." if may_be_foreign else ""
        return BadInput(f"{self.name}:{place[1]}:{place[2]}: {str(error)[:400]}\n  {line[:200]}{hint}")
