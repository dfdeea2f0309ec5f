"""Tuning specs, transform libraries and preprocessing specs, as part of a case."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from reducer.errors import BadInput
from reducer.ir.file_flag import FileFlag
from reducer.ir.mlir import BYTECODE_MAGIC
from reducer.languages import transform_script
from reducer.languages.linalg import tuning
from reducer.reduction.passes.base import all_then_chunks
from reducer.runtime import process
from reducer.runtime.attempt import Attempt
from reducer.targets.iree.flags import flag_name
from reducer.targets.iree.toolchain import Toolchain

_LIBRARY = "iree-codegen-transform-dialect-library"
#: By flag, what a bundle calls its file.
FILES = {
    "iree-codegen-tuning-spec-path": "tuning-spec.mlir",
    _LIBRARY: "transform-library.mlir",
    "iree-preprocessing-transform-spec-filename": "preprocessing-spec.mlir",
    "iree-preprocessing-pdl-spec-filename": "pdl-spec.mlir",
}
_LARGEST_BYTES = 64 << 20
_OUR_NAME = re.compile(r"@(__\w+|main|symbol\d+)")
#: The names of IREE's own attributes, and their values.
_USUAL_STRINGS = """compilation_info decomposition_config lowering_config translation_info __tuning_spec_applied__
    parallel reduction""".split()
_LISTED = 6


class SpecFlag(FileFlag):
    """One of the flags in `FILES`, with its script."""

    #: Each symbol of the user's file, with the name that it is published under.
    names: Mapping[str, str]

    @classmethod
    def of(cls, flag: str, text: str) -> "SpecFlag":
        """Makes it from the user's flag and the text of its file."""
        name, entry = flag_name(flag), _split(flag)[1]
        spec = cls(f"--{name}={FILES[name]}{entry}")
        spec.file, spec.text = FILES[name], transform_script.without_comments(text)
        own = transform_script.symbols(spec.text)
        free = (new for number in range(2 * len(own)) if (new := f"@symbol{number}") not in own)
        spec.names = {old: old if _OUR_NAME.fullmatch(old) or old == entry else next(free) for old in own}
        return spec

    def private_names(self) -> list[str]:
        mentioned = transform_script.mentions(self.text)
        ours = {*self.names.values(), *_USUAL_STRINGS}
        return [name for name in mentioned if name not in ours and not _OUR_NAME.fullmatch(name)]

    def _users_symbols(self) -> list[str]:
        return [name for name in transform_script.symbols(self.text) if self.names.get(name, name) != name]

    def cost(self) -> int:
        return len(transform_script.renamed(self.text, self.names).strip()) + len(self._users_symbols())

    def reductions(self) -> Iterator[tuple[Hashable, Callable[[], str]]]:
        yield from transform_script.reductions(self.text, [_split(self)[1]])
        private = self._users_symbols()
        for names in all_then_chunks(private, private.index):
            yield ("rename", *names), partial(transform_script.renamed, self.text, {n: self.names[n] for n in names})

    def retunings(self) -> Iterable[tuple[str, Callable[[str], str]]]:
        return tuning.retunings_of_text(self.text)

    def remainder(self) -> str | None:
        present = set(transform_script.symbols(self.text))
        left = [
            old if old in present else f"{old} (as {new})" for old, new in self.names.items() if {old, new} & present
        ]
        if len(left) == len(self.names):
            return None
        more = f", and {len(left) - _LISTED} more" if len(left) > _LISTED else ""
        return f"of your {len(self.names)} symbols, {self.file} keeps {', '.join(left[:_LISTED])}{more}"


def path_in(flag: str) -> str | None:
    """Gives the file that a flag names, if it is one of these."""
    return _split(flag)[0] or None if flag_name(flag) in FILES else None


def _split(flag: str) -> tuple[str, str]:
    """Parts a flag's value into the file and, for a library, `@` with the sequence to start at."""
    value = flag.partition("=")[2]
    path, at, entry = value.partition("@") if flag_name(flag) == _LIBRARY else (value, "", "")
    return path, at + entry


def read(path: Path) -> bytes:
    """Reads a script's file. Raises `BadInput`."""
    try:
        with path.open("rb") as file:
            raw = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read the spec {path}: {error.strerror}") from None
    if len(raw) > _LARGEST_BYTES:
        raise BadInput(f"the spec {path} has over {_LARGEST_BYTES >> 20} MiB")
    return raw


def with_specs(flags: Sequence[str], toolchain: Toolchain) -> tuple[str, ...]:
    """Reads the scripts that the user's flags name. Raises `BadInput`."""
    named = [flag_name(flag) for flag in flags]
    # As for the compiler, the last of its name counts.
    last = [flag for at, flag in enumerate(flags) if named[at] not in FILES or named[at] not in named[at + 1 :]]
    return tuple(_with_spec(flag, toolchain) for flag in last)


def _with_spec(flag: str, toolchain: Toolchain) -> str:
    if (path := path_in(flag)) is None:
        return flag
    raw = flag.text.encode() if isinstance(flag, FileFlag) else read(Path(path))
    if raw.startswith(BYTECODE_MAGIC) or b'"transform.named_sequence"(' in raw:
        return SpecFlag.of(flag, _in_custom_syntax(raw, path, toolchain))
    return flag if isinstance(flag, FileFlag) else SpecFlag.of(flag, raw.decode(errors="replace"))


def _in_custom_syntax(raw: bytes, name: str, toolchain: Toolchain) -> str:
    """Prints bytecode or generic ops, which only the release that they are for can."""
    with toolchain.workspace.subfolder() as folder:
        (folder / "spec").write_bytes(raw)
        command = [toolchain.optimiser, "spec", "-o", "text"]
        done = process.run(toolchain.workspace, command, Attempt(120), toolchain.env, folder)
        if done.status != 0:
            raise BadInput(f"iree-opt {toolchain.version()} cannot read the spec {name}: {done.output.strip()[:300]}")
        return (folder / "text").read_text("utf-8", errors="replace")
