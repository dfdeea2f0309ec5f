"""Reads a job from the commands of IREE's tools, and from what a dump says of itself."""

import re
from collections.abc import Iterator
from typing import Any

from reducer.errors import BadInput
from reducer.ir.attributes import unquoted
from reducer.targets.iree.flags import expanded, flag_name
from reducer.targets.iree.platforms import PLATFORMS
from reducer.targets.transcript import Command, Pasted, Transcript

OPTIMISER = "iree-opt"
_COMPILERS = ("iree-compile", OPTIMISER)
_RUNNERS = ("iree-run-module", "iree-benchmark-module")
_IMPORTER = "iree-import-onnx"
#: The names of flags that write files, print much, or load or start other code.
_UNSAFE = re.compile(
    r"^o$|^output$|dump|print-ir|reproducer|(export|splat)-parameter|-output-|-out$|_out$|actions-to|-file$|_file$|"
    r"plugin|dylib|lib_path|linker|-executables?-with$|substitute|-(path|dir)$|_(path|dir)$|^(benchmark|debug|trace)"
)
_VARIABLE = re.compile(r"(IREE|HIP|HSA|ROCR|AMD|GPU|CUDA)_\w+")
_PLAIN_VALUE = re.compile(r"[\w,.:-]*")
_SWITCHED_TO = {"local": "llvm-cpu", "hip": "rocm", "amdgpu": "rocm", "vulkan": "vulkan-spirv", "metal": "metal-spirv"}
_BY_BACKEND = {platform.backend: name for name, platform in PLATFORMS.items()}
_FILE = re.compile(r"-|.*\.(mlir|mlirbc|onnx|vmfb|txt)", re.IGNORECASE)


def read(transcript: Transcript) -> Pasted | None:
    """Reads the first compile and the first run. Gives None if there is no compile."""
    commands = list(transcript.commands([*_COMPILERS, *_RUNNERS, _IMPORTER]))
    pasted = Pasted(options={"env": {}})
    for tools, reader in ((_COMPILERS, _read_compile), (_RUNNERS, _read_run), ((_IMPORTER,), _read_import)):
        if command := next((command for command in commands if command.tool in tools), None):
            reader(command, transcript, pasted)
            for name, value in command.env.items():
                if _VARIABLE.fullmatch(name) and _PLAIN_VALUE.fullmatch(value):
                    pasted.options["env"][name] = value
                else:
                    pasted.dropped.append(name)
    return pasted if commands else None


def _arguments(command: Command, transcript: Transcript, pasted: Pasted) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the value and the spelling of each safe flag. A file has no name."""
    words = list(command.words)
    while words:
        word = words.pop(0)
        if word.startswith("-") and word != "-" and "=" not in word and words and not words[0].startswith("-"):
            is_value = flag_name(word) == "o" or not (_FILE.fullmatch(words[0]) or transcript.file(words[0]).is_file())
            word += f"={words.pop(0)}" if is_value else ""
        if word == "-" or not word.startswith("-"):
            yield "", word, word
            continue
        if flag_name(word) == "flagfile":
            word = f"--flagfile={transcript.file(word.partition('=')[2])}"
        for flag in expanded(word):
            if not _UNSAFE.search(name := flag_name(flag)) and not _writes_from_a_pipeline(flag):
                yield name, flag.partition("=")[2], flag
            elif name not in ("o", "output"):
                pasted.dropped.append(f"--{name}")


def _writes_from_a_pipeline(flag: str) -> bool:
    """A pass takes a path or a command as an option of its own."""
    options = re.findall(r"([\w-]+)=", flag)[1:]
    return any(re.search(r"path|file|command|dir", option) for option in options)


def _read_compile(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    chip_flags = {name for platform in PLATFORMS.values() for name in platform.chip_flags}
    flags, backend, device = [], None, None
    for name, value, spelling in _arguments(command, transcript, pasted):
        if not name:
            pasted.module = pasted.module or transcript.file(value)
        elif command.tool == OPTIMISER:
            flags += [] if name == "run-reproducer" else [spelling]
        elif name in ("iree-hal-target-backends", "iree-hal-local-target-device-backends") and value in _BY_BACKEND:
            backend = value
        elif name == "iree-hal-target-device" and value in (*_SWITCHED_TO, "cuda") and device is None:
            device = value
        elif name in chip_flags:
            pasted.options["chip"] = value
        else:
            flags.append(spelling)
    backend = backend if device in (None, "local") and backend else _SWITCHED_TO.get(device or "", device)
    pasted.options["flags"] = tuple(flags)
    if target := OPTIMISER if command.tool == OPTIMISER else _BY_BACKEND.get(backend or ""):
        pasted.options["target"] = target
    if target == "cpu":
        # That is what the tool itself compiles for, where we would take the host.
        pasted.options.setdefault("chip", "generic")


def _read_run(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    values: dict[str, list[str]] = {"input": [], "expected_output": []}
    flags = []
    for name, value, spelling in _arguments(command, transcript, pasted):
        if name in values:
            values[name].append(re.sub(r"(^|=)([@+*])(.+)", lambda m: f"{m[1]}@{transcript.file(m[3])}", value))
        elif name == "function":
            pasted.options["function"] = value
        elif name == "parameters":
            scope, equals, file = value.rpartition("=")
            flags.append(f"--parameters={scope}{equals}{transcript.file(file)}")
        elif name == "device" and value != "local-sync":
            # The reporter's own number or id of a device means nothing here.
            continue
        elif name not in ("", "module", "batch_size", "time_unit"):
            flags.append(spelling)
    pasted.options["run_flags"] = tuple(flags)
    pasted.inputs, pasted.expected = values["input"] or None, values["expected_output"] or None


def _read_import(command: Command, transcript: Transcript, pasted: Pasted) -> None:
    for name, value, _ in _arguments(command, transcript, pasted):
        if name == "opset-version" and value.isdecimal():
            pasted.options["opset_version"] = int(value)
        elif not name and transcript.file(value).is_file():
            pasted.module = transcript.file(value)


def implied_by(text: str, target: str | None) -> dict[str, Any]:
    """Gives the options that a crash reproducer's pipeline, or a dump's own target, stands for."""
    if (pipeline := re.search(r'mlir_reproducer: \{[^"]*?pipeline: "((?:[^"\\]|\\.)*)"', text)) and target in (
        None,
        OPTIMISER,
    ):
        flag = f"--pass-pipeline={unquoted(pipeline[1])}"
        if _writes_from_a_pipeline(flag):
            # In IREE's own pipelines these are empty unless the user has set them.
            flag = re.sub(r"""[\w-]*(?:path|file|command|dir)[\w-]*=(?:"[^"]*"|'[^']*'|[^\s}]*)""", "", flag)
        return {"target": OPTIMISER, "flags": (flag,)}
    match = re.search(r'(?:#hal\.executable\.target<|\btarget\(<)"([\w-]+)"(.*)', text)
    if not match or target == OPTIMISER or (own := _BY_BACKEND.get(match[1])) is None:
        return {}
    if target not in (None, own):
        raise BadInput(
            f"the module has been lowered for {own}, and cannot be compiled for {target}; leave out --target"
        )
    chip = re.search(r'\b(?:cpu|arch) = "([\w.-]+)"', match[2]) if own != "vulkan" else None
    return {"target": own, **({"chip": chip[1]} if chip and PLATFORMS[own].chip_flags else {})}
