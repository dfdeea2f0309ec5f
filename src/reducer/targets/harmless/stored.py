"""Tells whether the flags that a bundle has stored are harmless, whichever compiler they are for."""

from pathlib import Path

from reducer.confinement import confined
from reducer.targets.harmless import pipelines, specs
from reducer.targets.harmless.flags import IREE_COMPILER, XLA, admits_variable
from reducer.targets.iree.specs import SpecFlag, path_in, read
from reducer.targets.xla.flags import VARIABLES


def admits_flag(flag: str) -> bool:
    """Says whether a compiler's flag is harmless as it stands."""
    name, _, value = flag.removeprefix("--").partition("=")
    if name in pipelines.FLAGS:
        return flag.startswith("--") and bool(value) and not pipelines.objections(value)
    if name in pipelines.PASSES:
        return flag.startswith("--") and pipelines.filtered_options(name, value, []) == value
    return IREE_COMPILER.admits(flag) or (flag.startswith("--") and XLA.admits(flag))


def stored_spec(flag: str, bundle: Path) -> str | None:
    """Gives a flag with the bundle's script, if it names one. Raises `BadInput` unless that is harmless."""
    if (name := path_in(flag)) is None:
        return None
    spec = SpecFlag.of(flag, read(confined(name, bundle, "--known")).decode(errors="replace"))
    specs.check(spec.text, name, bundle)
    return spec


def admits_setting(name: str, value: str) -> bool:
    """Says whether an environment variable is harmless as it stands, also one that carries flags."""
    if name in VARIABLES:
        return all(flag.startswith("--") and XLA.admits(flag) for flag in value.split())
    return admits_variable(name, value)
