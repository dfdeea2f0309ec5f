"""Reads the user's module, whatever its encoding."""

import hashlib
import mmap
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reducer.backends.base import Backend
from reducer.backends.workspace import Workspace
from reducer.dialects.validity import normalised
from reducer.errors import BadInput
from reducer.ir import dense, limits, portable
from reducer.ir.case import Case
from reducer.ir.data import Data, cast
from reducer.ir.graph import Module
from reducer.ir.mlir import InvalidModule
from reducer.ir.reader import read
from reducer.ir.types import Array, Type, is_inexact
from reducer.loading import blobs, hlo, onnx_import, parameters, text
from reducer.options import Options
from reducer.passes.calls import without_tuples

_VHLO_OP = re.compile(r'^\s*"?vhlo\.func', re.MULTILINE)


@dataclass
class Source:
    module: Module
    digest: str
    #: The file to hand to the target as it is, if the module came from one that the target can read.
    own_bytes: Path | None = None
    #: The data of the last arguments, which were parameters.
    parameters: tuple[Data, ...] = ()
    notices: list[str] = field(default_factory=list)


def load(path: Path, name: str, options: Options, target: Backend, workspace: Workspace) -> Source:
    try:
        size = path.stat().st_size
        if size > limits.FILE_BYTES:
            raise BadInput(f"{name} has {size / 2**30:,.0f} GiB; the limit is {limits.FILE_BYTES >> 30} GiB")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    loader = _Loader(name, options, target, workspace)
    module = loader.from_file(path.absolute())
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
    return Source(normalised(module), digest, own_bytes, weights, loader.notices)


class _Loader:
    def __init__(self, name: str, options: Options, target: Backend, workspace: Workspace) -> None:
        self.name, self.options, self.target, self.workspace = name, options, target, workspace
        self.own_bytes: Path | None = None
        self.notices: list[str] = []
        self.generated_count = 0
        self.random = np.random.default_rng(options.seed)

    def from_file(self, path: Path) -> Module:
        with path.open("rb") as file:
            head = file.read(4096)
            if not head:
                raise BadInput(f"{self.name} is empty")
            if encoding := text.wide_encoding(head):
                return self.from_text(path.read_bytes().decode(encoding, errors="replace").encode())
            if head.startswith(portable.BYTECODE_MAGIC):
                return self.from_bytecode(path.read_bytes())
            if re.match(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", head) or path.suffix == ".onnx":
                imported, self.notices = onnx_import.imported(
                    path, self.options.toolchain, self.options.opset_version, self.workspace
                )
                self.name = f"the import of {self.name}"
                return self.from_file(imported)
            if re.search(rb"[\0-\x08\x0e-\x19]", head):
                if not head.startswith(b"\x0a"):
                    raise BadInput(
                        f"{self.name} is a binary file, but not MLIR bytecode, an ONNX model or an HLO proto"
                    )
                return self.from_hlo(path)
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                return self.from_text(mapped, path)

    def from_bytecode(self, bytecode: bytes | str) -> Module:
        try:
            return self.from_text(portable.text_of_bytecode(bytecode).encode())
        except InvalidModule as error:
            raise BadInput(f"cannot read the bytecode in {self.name}: {error}") from None

    def from_hlo(self, path: Path) -> Module:
        module = self.from_bytecode(hlo.as_stablehlo(path, self.workspace))
        placeholders = tuple(Data(np.zeros(0)) for _ in module.body.arguments)
        flat = without_tuples(Case(module, placeholders)).module
        return flat.with_arguments(module.body.arguments)

    def from_text(self, raw: bytes | mmap.mmap, path: Path | None = None) -> Module:
        if re.search(rb'^\s*"?vhlo\.func|= "?mhlo\.\w+"?[ (]', raw[: 1 << 20], re.MULTILINE):
            return self.from_other_dialect(text.cleaned(raw[:]))
        lifted = blobs.lift(raw, self.workspace.path(".bin"))
        cleaned = text.cleaned(lifted.text)
        if not re.sub(r"//.*", "", cleaned).strip():
            raise BadInput(f"{self.name} is empty")
        if cleaned.lstrip().startswith("HloModule"):
            (dump := self.workspace.path(".hlo")).write_text(cleaned, "utf-8")
            return self.from_hlo(dump)
        text.check_nesting(cleaned)
        self.own_bytes = path if cleaned.encode() == lifted.text else None
        try:
            return self.parse(cleaned, lifted.blobs)
        except InvalidModule as error:
            if (translated := self.target.translate(text.cleaned(raw[:]))) is not None:
                again = blobs.lift(translated.encode(), self.workspace.path(".bin"))
                try:
                    return self.parse(again.text.decode(), again.blobs)
                except InvalidModule:
                    pass
            raise self.parse_error(error, cleaned) from None

    def from_other_dialect(self, cleaned: str) -> Module:
        text.check_nesting(cleaned)
        if _VHLO_OP.search(cleaned):
            return self.from_bytecode(cleaned)
        try:
            converted = portable.mhlo_as_stablehlo(cleaned)
        except InvalidModule as error:
            raise self.parse_error(error, cleaned) from None
        except RuntimeError as error:
            raise BadInput(f"{self.name} has MHLO ops that StableHLO cannot express: {str(error)[:400]}") from None
        lifted = blobs.lift(converted.encode(), self.workspace.path(".bin"))
        return self.parse(lifted.text.decode(), lifted.blobs)

    def parse(self, cleaned: str, held: dict[str, Array]) -> Module:
        def resource(key: str, type: Type) -> Data:
            limits.check_tensor_bytes(type.size * type.dtype.itemsize, f"a constant of type {type}")
            if key not in held:
                return self.generated(key, type)
            try:
                return dense.from_bytes(held[key], type)
            except ValueError:
                raise BadInput(f"a constant of type {type} has {held[key].size:,} bytes of data") from None

        return read(cleaned, self.options.function, resource)

    def generated(self, name: str, type: Type) -> Data:
        self.generated_count += 1
        if not is_inexact(type.element):
            return Data(cast(self.random.integers(0, 2, type.shape), type.element))
        scale = (type.size / max(type.shape, default=1)) ** -0.5 if type.rank > 1 else 1
        # Vectors are often variances, and must then be positive.
        values = self.random.standard_normal(type.shape, np.float32) * scale
        return Data(cast(values if type.rank > 1 else np.abs(values), type.element))

    def parse_error(self, error: InvalidModule, cleaned: str) -> BadInput:
        if len(re.findall(r"^// -----// IR Dump", cleaned, re.MULTILINE)) > 1 or (
            "redefinition of symbol" in str(error) and re.search(r"^// -----", cleaned, re.MULTILINE)
        ):
            return BadInput(f"{self.name} holds several modules; keep one and try again")
        place = re.search(r'"-":(\d+):(\d+)', error.location)
        if place is None:
            return BadInput(f"{self.name} is not a valid module: {str(error)[:400]}")
        line = cleaned.split("\n")[int(place[1]) - 1].strip()
        old = "failed to satisfy constraint" in str(error) or "invalid kind of attribute" in str(error)
        hint = "\nIf an older release wrote it, name that environment with --toolchain." * old
        return BadInput(f"{self.name}:{place[1]}:{place[2]}: {str(error)[:400]}\n  {line[:200]}{hint}")
