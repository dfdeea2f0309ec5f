"""Tells whether a flag or a variable is known to be harmless, by its name and by the form of its value."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from reducer.targets.harmless import iree_flags, xla_flags

#: Numbers, choices, and lists of them. It holds no slash, space or quote, and a dot only as in a version.
PLAIN = r"(?:[\w,+:-]|\.\d|\[\d+\])*"
_TRUTH = r"(?i:true|false)|0|1"
_NUMBER = r"-?\d+(?:\.\d+)?"
#: An unlisted name, as a newer release or libtpu has, says that it turns something on or sets a quantity.
_TURNS_ON = re.compile(r"\b(enable|disable|use|force|allow|prefer|skip|fuse|fusion|propagate|overlap|opt|unsafe)\b")
_QUANTITY = re.compile(r"\b(size|sizes|threshold|limit|count|level|factor|bits|bytes|kib|mib|mb|iterations|rerun)$")
#: With these words it may yet be a switch that touches a file of a fixed name.
_EFFECT = re.compile(
    r"\b(dump|print|log|trac|profil|debug|cach|sav|keep|file|path|dir\b|librar|plugin|link|tool|server"
    r"|export|import|output|transform.dial)"
)


def is_tuning(name: str, value: str | None) -> bool:
    """Says whether an unlisted option only tunes a compiler. Its value is None if it has none."""
    words = name.replace("_", "-")
    if not re.fullmatch(r"[a-z\d-]+", words) or has_effect(words):
        return False
    is_switch = _TURNS_ON.search(words) and (value is None or re.fullmatch(_TRUTH, value))
    return bool(is_switch or (_QUANTITY.search(words) and re.fullmatch(_NUMBER, value or "")))


def has_effect(name: str) -> bool:
    """Says whether a name hints at something other than a change to the IR."""
    return _EFFECT.search(name) is not None


@dataclass(frozen=True)
class AllowList:
    """The harmless flags of one tool."""

    switches: Collection[str]
    settings: Collection[str]
    #: How the names start among which an unlisted flag may be one that only tunes.
    families: tuple[str, ...] = ()
    #: Patterns for the settings whose values are not plain.
    forms: Mapping[str, str] = field(default_factory=dict)

    def admits(self, flag: str) -> bool:
        """Says whether a flag is harmless. A setting needs its value, or the tool would take the next argument."""
        if not (match := re.fullmatch(r"--?(\w[\w-]*)(?:=(.*))?", flag, re.ASCII)):
            return False
        name, value = match.groups()
        if name in self.settings and value is not None:
            return re.fullmatch(self.forms.get(name, PLAIN), value, re.ASCII) is not None
        if name in self.switches:
            return value is None or re.fullmatch(_TRUTH, value) is not None
        family = next((family for family in self.families if name.startswith(family)), None)
        return family is not None and name not in self.settings and is_tuning(name.removeprefix(family), value)


_SYMBOLS = r"@?[\w$*]+(?:\.\*[\w$]*)*(?::\d+)?"
_SPIRV_ENVIRONMENT = rf"{PLAIN}|#(?:spirv|vk)\.target_env<[\w ,.<>\[\]=:#-]*>"
#: A device may be named, or spelled as an attribute. That then has no key but these, as others may name a file.
_DEVICE_ATTRIBUTE = r'#hal\.device\.(?:target|alias)<"[\w-]+"(?:\[\d+\]|, ?\{(?:ordinal = \d+ : index|legacy_sync)\})?>'
#: Only the drivers of this machine's own devices. A parameter has no dot or slash, and so names no file.
_DEVICE_URI = r"(?:local-task|local-sync|amdgpu|cuda2?|hip|metal|vulkan)(?:://[\w,-]*)?(?:\?[\w=&,-]*)?"
_COMPILER_FAMILIES = "codegen dispatch-creation flow global-opt hip llvmcpu llvmgpu opt rocdl rocm spirv stream torch"

IREE_COMPILER = AllowList(
    frozenset(iree_flags.COMPILER_SWITCHES),
    frozenset(iree_flags.COMPILER_SETTINGS),
    tuple(f"iree-{family}-" for family in _COMPILER_FAMILIES.split()),
    {
        "iree-hal-target-device": rf"(?:\w+=)?(?:{PLAIN}|{_DEVICE_ATTRIBUTE})",
        "iree-gpu-test-target": rf"{PLAIN}(?:@\w+)?",
        "iree-flow-break-dispatch": _SYMBOLS,
        "iree-flow-trace-dispatch": _SYMBOLS,
        "iree-vulkan-target": _SPIRV_ENVIRONMENT,
        "iree-vulkan-target-env": _SPIRV_ENVIRONMENT,
    },
)
IREE_RUNTIME = AllowList(
    frozenset(iree_flags.RUNTIME_SWITCHES),
    frozenset(iree_flags.RUNTIME_SETTINGS),
    ("amdgpu_", "cuda_", "hip_", "metal_", "task_", "vulkan_"),
    {"device": _DEVICE_URI, "device_allocator": r"\w+(?::[\w=;,*|]*)?"},
)
XLA = AllowList(frozenset(xla_flags.SWITCHES), frozenset(xla_flags.SETTINGS), ("xla_", "megascale_"))


def admits_variable(name: str, value: str) -> bool:
    """Says whether an environment variable is harmless."""
    return name in iree_flags.VARIABLES and re.fullmatch(PLAIN, value, re.ASCII) is not None
