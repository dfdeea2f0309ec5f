"""What the user has asked about, and what pasted commands and the module itself add to that."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reducer.errors import BadInput
from reducer.loading import text
from reducer.loading.inputs import Given
from reducer.options import COMPILERS_CHIP, Options
from reducer.targets import registry
from reducer.targets.transcript import LeftOut, Transcript

#: A module states its target near its start, and its pipeline at its end.
_LOOKED_AT_BYTES = 1 << 20


@dataclass(frozen=True)
class Request:
    """What the user has asked about. `module` is a file, or the bytes of one."""

    module: Path | bytes
    options: Options
    inputs: Given | None = None
    #: The GPU that a batch has set aside for this job. Unlike `--device`, it may differ when the job is resumed.
    leased_device: str | None = None
    #: The right results of the whole module, if the user knows them.
    expected: Given | None = None
    #: Whether its run flags name a reporter's devices, which this machine may lack.
    has_pasted_devices: bool = False
    #: What the user should know of how it was put together.
    notices: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What messages call the module."""
        return self.module.name if isinstance(self.module, Path) else "module.mlir"

    @property
    def default_output(self) -> Path:
        """The bundle's folder, unless the user names one."""
        return Path(f"{Path(self.name).stem}.reduced")


def from_commands(raw: bytes, folder: Path, given: Request) -> Request:
    """Completes a request from pasted commands. What the user has given beside them goes first."""
    transcript = Transcript(text.decoded(raw), folder)
    pasted = next(
        filter(None, (target.command_line.read_commands(transcript) for target in registry.implementations())), None
    )
    if pasted is None:
        raise BadInput("--commands holds no command of a compiler or a runtime that is known here")
    module = given.module
    if not module and pasted.module:
        module = pasted.module
    elif not module and re.search(r"\.func\b|hal\.executable\b", transcript.text):
        module = raw
    elif not module:
        name = pasted.module_name or "which they do not name"
        raise BadInput(f"the commands' module, {name}, is not in their folder; give it as MODULE")
    for what, is_given in (("inputs", given.inputs), ("expected", given.inputs or given.expected)):
        if what in pasted.refusals and not is_given:
            raise pasted.refusals[what]
    if _is_for_another_target(given.options, pasted.options):
        for name in pasted.options.keys() & {"flags", "run_flags"}:
            pasted.options[name] = tuple(flag for flag in pasted.options[name] if flag not in pasted.device_flags)
    options = _completed(given.options, pasted.options)
    left_out = [
        item._replace(name=f"{item.name} ({pasted.reasons[item.name]})") if item.name in pasted.reasons else item
        for item in pasted.left_out
        if not _is_made_up_for(item, given.options)
    ]
    return replace(
        given,
        module=module,
        options=options,
        has_pasted_devices=bool(pasted.device_flags & (set(options.run_flags) - set(given.options.run_flags))),
        inputs=given.inputs or pasted.inputs,
        expected=given.expected or (None if given.inputs else pasted.expected),
        notices=_notices(left_out, "the commands"),
    )


def _is_made_up_for(item: LeftOut, own: Options) -> bool:
    """Says whether the user has given on purpose what was left out."""
    if item.way.startswith("--run-under"):
        return bool(own.run_under)
    return item.name.startswith("--") and _name(item.name) in map(_name, (*own.flags, *own.run_flags))


def _name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def _is_for_another_target(options: Options, others: Mapping[str, Any]) -> bool:
    own = options.target and registry.canonical(options.target)
    return "target" in others and bool(options.runner or options.test or own not in (None, others["target"]))


def _notices(left_out: Sequence[LeftOut], source: str) -> tuple[str, ...]:
    names: dict[str, list[str]] = {}
    for name, way in dict.fromkeys(left_out):
        names.setdefault(way, []).append(name)
    return tuple(
        f"left out of {source}, as not known to be harmless: {', '.join(listed)}. If you trust it, give {way}"
        for way, listed in names.items()
    )


def with_implied_options(options: Options, module: Path, notice: Callable[[str], None] = lambda text: None) -> Options:
    """Adds the options that the module states itself: a dump's target, or a crash reproducer's pipeline."""
    if options.runner or options.test or not module.is_file():
        return options
    with module.open("rb") as file:
        ends = file.read(_LOOKED_AT_BYTES)
        file.seek(max(file.tell(), module.stat().st_size - _LOOKED_AT_BYTES))
        ends += file.read()
    name = options.target and registry.canonical(options.target)
    asked = [registry.implementation(name)] if name else []
    found = (
        target.command_line.options_implied_by(re.sub(r"(?m)^\s*//.*", "", text.decoded(ends)), name)
        for target in asked or registry.implementations()
    )
    implied = dict(next(filter(None, found), {}))
    left_out = implied.pop("left_out", ())
    if options.chip == COMPILERS_CHIP and "chip" in implied:
        options = replace(options, chip=None)
    completed = _completed(options, implied)
    if completed.flags != options.flags or not options.flags:
        for sentence in _notices(left_out, "the crash reproducer's pipeline"):
            notice(sentence)
    return completed


def _completed(options: Options, others: Mapping[str, Any]) -> Options:
    changes: dict[str, Any] = {}
    for name, value in others.items():
        own = getattr(options, name)
        if name in ("target", "chip") and _is_for_another_target(options, others):
            continue
        if isinstance(own, Mapping):
            changes[name] = {**value, **own}
        elif isinstance(own, tuple):
            # The user's own flag takes the place of the same one, so that a whole pipeline can be given.
            overridden = set(map(_name, own))
            changes[name] = (*(flag for flag in value if _name(flag) not in overridden), *own)
        else:
            changes[name] = own or value
    return replace(options, **changes)
