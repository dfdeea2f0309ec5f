"""The environment variables through which XLA takes its flags."""

import re
from collections.abc import Mapping

VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
#: XLA aborts on a flag that it does not know, and these are libtpu's alone.
_LIBTPU_FLAG = re.compile(r"--(?!xla_)|--xla_(tpu|jf|sc|msa|mosaic)_")
#: Exported for the user's own run. We set the count ourselves, and would fill the folder with candidates.
_NOT_INHERITED = re.compile(r"--xla_(dump_|force_host_platform_device_count)")
NO_OPTIMISATION = "--xla_backend_optimization_level=0"


def exported(platform: str, shell: Mapping[str, str], overridden: Mapping[str, str]) -> dict[str, str]:
    """Picks from the user's shell the flags that bear on this platform."""
    found = {}
    for name in VARIABLES if platform == "tpu" else VARIABLES[:1]:
        kept = " ".join(word for word in shell.get(name, "").split() if not _NOT_INHERITED.match(word))
        if kept and name not in overridden:
            found[name] = kept
    return found


def by_variable(platform: str, flags: tuple[str, ...]) -> dict[str, str]:
    """Sorts flags into the variables that carry them."""
    found: dict[str, list[str]] = {}
    for flag in flags:
        is_libtpus = platform == "tpu" and _LIBTPU_FLAG.match(flag)
        found.setdefault("LIBTPU_INIT_ARGS" if is_libtpus else "XLA_FLAGS", []).append(flag)
    return {name: " ".join(words) for name, words in found.items()}


def merged(env: Mapping[str, str], flags: Mapping[str, str]) -> dict[str, str]:
    """Appends flags to what their variables hold."""
    return {**env, **{name: f"{env.get(name, '')} {words}".strip() for name, words in flags.items()}}
