"""Tells whether the flags that a bundle has stored are harmless, whichever compiler they are for."""

from reducer.targets.harmless import pipelines
from reducer.targets.harmless.flags import IREE_COMPILER, XLA, admits_variable
from reducer.targets.xla.flags import VARIABLES


def admits_flag(flag: str) -> bool:
    """Says whether a compiler's flag is harmless as it stands."""
    name, _, value = flag.removeprefix("--").partition("=")
    if name in pipelines.FLAGS:
        return flag.startswith("--") and bool(value) and not pipelines.objections(value)
    if name in pipelines.PASSES:
        return flag.startswith("--") and pipelines.filtered_options(name, value, []) == value
    return IREE_COMPILER.admits(flag) or (flag.startswith("--") and XLA.admits(flag))


def admits_setting(name: str, value: str) -> bool:
    """Says whether an environment variable is harmless as it stands, also one that carries flags."""
    if name in VARIABLES:
        return all(flag.startswith("--") and XLA.admits(flag) for flag in value.split())
    return admits_variable(name, value)
