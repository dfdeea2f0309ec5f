"""Reads a job from the commands of IREE's tools, and from what a dump says of itself."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from reducer.errors import BadInput
from reducer.ir.attributes import unquoted
from reducer.targets.command_line import CommandLine, RunFlags
from reducer.targets.harmless import pipelines
from reducer.targets.harmless import specs as harmless_specs
from reducer.targets.harmless.flags import IREE_COMPILER, IREE_RUNTIME, AllowList, admits_variable
from reducer.targets.iree import devices, specs, target_flags
from reducer.targets.iree.flags import expanded, flag_name, split_run_flags, text_of_flags
from reducer.targets.iree.platforms import PLATFORMS
from reducer.targets.transcript import Command, LeftOut, Pasted, Transcript

OPTIMISER = "iree-opt"
_COMPILERS = ("iree-compile", OPTIMISER)
_RUNNERS = ("iree-run-module", "iree-benchmark-module")
_BOTH = "iree-run-mlir"
_IMPORTER = "iree-import-onnx"
#: Their values are `[SCOPE=]FILE`, and the file is only read.
_READ_PARAMETERS = ("parameters", "iree-parameter-import", "iree-opt-import-parameters")
#: We set these ourselves, or they mean nothing to iree-run-module.
_OURS = re.compile(r"o|output|module|run-reproducer|batch_size|time_unit|benchmark_\w+")
#: What these take is their value, even if it looks like the module.
_TAKE_FILES = ("o", "flagfile", "input", "expected_output", "module", *_READ_PARAMETERS, *specs.FILES)
#: The loader strips quotes and spaces from the ends of a name, which would make it another file's.
_VALUE_IN_FILE = re.compile(r"""(&?[\w<>*]+=[@+]|[@+]|\*(?!(?:8|16|32|64)=))([^"'\n]*[^\s"'/.])""")
_SCRIPT = r"\b(transform\.named_sequence|pdl\.pattern)\b"
_FILE = re.compile(r"-|.*\.(mlir|mlirbc|onnx|vmfb|txt)", re.IGNORECASE)


class IreeCommandLine(CommandLine):
    """The options of iree-compile and iree-run-module."""

    def device_run_flags(self, run_flags: Sequence[str]) -> tuple[str, ...]:
        return devices.driver_flags(run_flags)

    def split_run_flags(self, run_flags: Sequence[str]) -> RunFlags:
        return split_run_flags(run_flags)

    def own_flags(self, flags: Sequence[str]) -> tuple[str, ...]:
        # The module says where it starts, and the control starts at the beginning.
        return tuple(flag for flag in flags if flag_name(flag) not in ("compile-from", "compile-mode"))

    def read_commands(self, transcript: Transcript) -> Pasted | None:
        return read(transcript)

    def options_implied_by(self, text: str, target: str | None) -> dict[str, Any]:
        return implied_by(text, target)

    def jax_platform(self, target: str) -> str | None:
        # A platform that JAX has no rules of its own for gets plain StableHLO, with no calls into LAPACK or cuSOLVER.
        return "iree"


def read(transcript: Transcript) -> Pasted | None:
    """Reads the first compile and the first run. Gives None if there is no compile."""
    found = transcript.commands([*_COMPILERS, *_RUNNERS, _BOTH, _IMPORTER])
    commands = [part for command in found for part in (_in_two(command) if command.tool == _BOTH else [command])]
    pasted = Pasted(options={"env": {}})
    for tools, reader in ((_COMPILERS, _read_compile), (_RUNNERS, _read_run), ((_IMPORTER,), _read_import)):
        if command := next((command for command in commands if command.tool in tools), None):
            reader(command, transcript, pasted)
            for name, value in command.env.items():
                if admits_variable(name, value):
                    pasted.options["env"][name] = value
                else:
                    pasted.left_out.append(LeftOut.variable(name))
    return pasted if commands else None


def _in_two(command: Command) -> list[Command]:
    """Parts a command of iree-run-mlir into a compile and a run. With no target, that compiles for its devices."""
    parts: dict[str, list[str]] = {"compiler": [], "runtime": []}
    words, default = list(command.words), "runtime"
    while words:
        if (word := words.pop(0)) == "--":
            default = "compiler"
        elif not (match := re.fullmatch(r"--?X(compiler|runtime)(?:,(.*))?", word, re.DOTALL)):
            parts[default if word.startswith("-") else "compiler"].append(word)
        elif match[2] is not None or words:
            parts[match[1]].append(words.pop(0) if match[2] is None else f"--{match[2]}")
    if not any(map(target_flags.chooses_device, parts["compiler"])):
        drivers = re.findall(r"(?:^| )--device=([\w-]+)", " ".join(parts["runtime"]))
        named = dict.fromkeys("llvm-cpu" if driver.startswith("local-") else driver for driver in drivers)
        parts["compiler"] += (f"--iree-hal-target-device={device}" for device in named)
    return [
        command._replace(tool=_COMPILERS[0], words=tuple(parts["compiler"])),
        command._replace(tool=_RUNNERS[0], words=tuple(parts["runtime"])),
    ]


def _words(words: Sequence[str], transcript: Transcript, depth: int = 0) -> Iterator[str]:
    """Yields a compiler's words, with those of each response file in its place."""
    for previous, word in zip(("", *words), words):
        if not word.startswith("@") or flag_name(previous).endswith("-dispatch"):
            yield word
            continue
        path = transcript.file(word[1:])
        try:
            inner = shlex.split(text_of_flags(path, depth))
        except ValueError as error:
            raise BadInput(f"cannot read the flagfile {path}: {str(error).lower()}") from None
        yield from _words(inner, transcript, depth + 1)


def _arguments(given: Sequence[str], transcript: Transcript, known: AllowList) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the value and the one-word spelling of each flag. A file has no name."""
    words = list(given)
    while words:
        word = words.pop(0)
        if word == "-" or not word.startswith("-"):
            yield "", word, word
            continue
        if "=" not in word and words and _takes(flag_name(word), words[0], transcript, known):
            word += f"={words.pop(0)}"
        for flag in expanded(word, transcript.file):
            name, equals, value = flag.partition("=")
            # IREE's own flagfiles quote their strings.
            value = re.sub(r'^"(.*)"$', r"\1", value)
            if flag_name(name) and not _OURS.fullmatch(flag_name(name)):
                yield flag_name(name), value, f"--{flag_name(name)}{equals}{value}"


def _takes(name: str, word: str, transcript: Transcript, known: AllowList) -> bool:
    """Says whether the word after a flag is its value."""
    if word.startswith("-") or name in known.switches or name in pipelines.PASSES:
        return False
    return name in known.settings or name in _TAKE_FILES or not (_FILE.fullmatch(word) or transcript.find(word))


def _harmless_for_compiler(name: str, value: str, flag: str, tool: str, left_out: list[LeftOut]) -> str | None:
    """Gives the harmless part of a compiler's flag, if it has one."""
    passes: list[str] = []
    if name in pipelines.FLAGS:
        name = "pass-pipeline" if name == "p" else name
        pipeline = pipelines.filtered(value, passes) if pipelines.objections(value) else value
        kept = f"--{name}={pipeline}" if pipeline else ""
    elif tool == OPTIMISER and name in pipelines.PASSES:
        options = pipelines.filtered_options(name, value, passes)
        kept = f"--{name}={options}" if options else f"--{name}"
    elif IREE_COMPILER.admits(flag):
        kept = flag
    else:
        left_out.append(LeftOut.flag(flag))
        return None
    left_out += (LeftOut(one, f"--flag=--{name}=... in full") for one in passes)
    return kept or None


def _with_own_parameters(name: str, value: str, transcript: Transcript) -> str | None:
    """Spells a flag that reads parameters, unless their file lies elsewhere. A comma or `=` could name a second one."""
    if not (match := re.fullmatch(r"([\w.-]*=)?([^=,]*[^=,\s\"'/.])", value)):
        return None
    try:
        return f"--{name}={match[1] or ''}{transcript.file(match[2])}"
    except BadInput:
        return None


def _read_compile(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    flags: list[str] = []
    for name, value, flag in _arguments(list(_words(command.words, transcript)), transcript, IREE_COMPILER):
        if not name:
            pasted.module = pasted.module or transcript.find(value)
            pasted.module_name = pasted.module_name or value
        elif name in _READ_PARAMETERS and (reading := _with_own_parameters(name, value, transcript)):
            flags.append(reading)
        elif spec := _with_harmless_spec(flag, transcript, pasted):
            flags.append(spec)
        elif kept := _harmless_for_compiler(name, value, flag, command.tool, pasted.left_out):
            flags.append(kept)
    if command.tool == OPTIMISER:
        pasted.options |= {"target": OPTIMISER, "flags": tuple(flags)}
    else:
        pasted.options |= target_flags.options_of(flags)
        pasted.device_flags.update(filter(target_flags.chooses_device, flags))


def _with_harmless_spec(flag: str, transcript: Transcript, pasted: Pasted) -> str | None:
    """Gives a flag with its script, from the folder or else from a code fence, if it names one that is harmless."""
    name = specs.path_in(flag)
    if name is None or not re.fullmatch(r"(@[\w$.-]+)?", flag.partition("=")[2].removeprefix(name)):
        return None
    file = transcript.find(name)
    try:
        text = (
            specs.read(file).decode(errors="replace") if file else transcript.fenced(PurePosixPath(name).name, _SCRIPT)
        )
        if text is None:
            raise BadInput("its file is neither in the commands' folder nor in a code fence of theirs")
        spec = specs.SpecFlag.of(flag, text)
        harmless_specs.check(spec.text, "its file", transcript.folder)
    except BadInput as error:
        pasted.reasons[f"--{flag_name(flag)}"] = str(error).partition("; ")[0]
        return None
    return spec


def _read_run(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    values: dict[str, list[str]] = {"input": [], "expected_output": []}
    flags = []
    for name, value, flag in _arguments(command.words, transcript, IREE_RUNTIME):
        if name in values:
            try:
                values[name].append(_value(value, transcript))
            except BadInput as error:
                pasted.refusals.setdefault("inputs" if name == "input" else "expected", error)
        elif name == "function":
            pasted.options["function"] = value
        elif not name:
            continue
        elif name in _READ_PARAMETERS and (reading := _with_own_parameters(name, value, transcript)):
            flags.append(reading)
        elif IREE_RUNTIME.admits(flag):
            flags.append(flag)
        else:
            pasted.left_out.append(LeftOut.flag(flag, "--run-flag"))
    chosen = [flag for flag in flags if flag_name(flag) == "device"]
    if len(chosen) == 1 and chosen[0].partition("=")[2] in (platform.driver for platform in PLATFORMS.values()):
        # That is the target's own.
        flags.remove(chosen[0])
    pasted.device_flags.update(chosen)
    pasted.options["run_flags"] = tuple(flags)
    pasted.inputs, pasted.expected = values["input"] or None, values["expected_output"] or None
    if command.prefix:
        pasted.left_out.append(LeftOut(f"the prefix {command.prefix}", "--run-under CMD"))


def _value(value: str, transcript: Transcript) -> str:
    """Spells an input or a result, with the place of its file if it has one. Raises `BadInput`."""
    if match := _VALUE_IN_FILE.fullmatch(value.strip().strip("\"'")):
        return f"{match[1]}{transcript.file(match[2])}"
    if re.search(r"""@|(?:^|=)[\s"'&]*[+*](?!(?:8|16|32|64)=)""", value):
        raise BadInput(f"cannot tell which file {value[:80]} in the text of --commands names")
    return value


def _read_import(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    for name, value, _ in _arguments(command.words, transcript, AllowList((), ())):
        if name == "opset-version" and value.isdecimal():
            pasted.options["opset_version"] = int(value)
        elif not name:
            pasted.module = transcript.find(value) or pasted.module


def implied_by(text: str, target: str | None) -> dict[str, Any]:
    """Gives the options that a crash reproducer's pipeline, or a dump's own target, stands for.

    What is not taken from the pipeline is listed under `left_out`.
    """
    if (pipeline := re.search(r'mlir_reproducer: \{[^"]*?pipeline: "((?:[^"\\]|\\.)*)"', text)) and target in (
        None,
        OPTIMISER,
    ):
        left_out: list[LeftOut] = []
        flag = _harmless_for_compiler("pass-pipeline", unquoted(pipeline[1]), "", OPTIMISER, left_out)
        return {"target": OPTIMISER, "flags": (flag,) if flag else (), "left_out": left_out}
    match = re.search(r'(?:#hal\.executable\.target<|\btarget\(<)"([\w-]+)"(.*)', text)
    if not match or target == OPTIMISER or (own := target_flags.BY_BACKEND.get(match[1])) is None:
        return {}
    if target not in (None, own):
        raise BadInput(
            f"the module has been lowered for {own}, and cannot be compiled for {target}; leave out --target"
        )
    chip = re.search(r'\b(?:cpu|arch) = "([\w.-]+)"', match[2]) if own != "vulkan" else None
    return {"target": own, **({"chip": chip[1]} if chip and PLATFORMS[own].chip_flags else {})}
