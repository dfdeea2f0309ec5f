"""The identity of a failure: what must stay the same while everything else shrinks."""

import re
import signal as signals
from dataclasses import dataclass, replace

from reducer.failure_kind import FailureKind
from reducer.runtime.outcome import UNWRITTEN_READ, Phase, ToolFailure
from reducer.runtime.sanitizers import report_in
from reducer.runtime.shortage import log_severity

BLANK = "…"
#: The symptom of a mismatch that a usual tolerance would pass. A larger error never reduces to one.
SMALL = "small"
_FRAMES = 2
_CALLED_BY = " < "
_ELEMENT = r"(?:b?f|[su]?i|[suc])\d+(?:E\d\w*)?|pred"
#: In order. Each takes out something that changes as a module shrinks.
_VARYING = [
    re.compile(pattern)
    for pattern in (
        r"(?:[\w.~+-]*/)+[\w.+-]+(?::\d+)*|\b[\w-]+\.(?:mlir|cc|cpp|c|h|py|hlo):\d+(?::\d+)?",
        r"0x[0-9a-fA-F]{4,}\b",
        # XLA names an instruction after its op, its location or the pass that made it.
        r'"[\w.-]+\.\d+"|"[\w.-]+"(?= \(\w+\[)',
        rf"\b(?:{_ELEMENT})\[[^\]]*\](?:\{{[^}}]*\}})?",
        r"[%@^][\w.$#-]+|(?<!\w)\$[A-Z_][A-Z_\d]*",
        rf"(?<![\w.])(?:[\d?]+x)*(?:{_ELEMENT})\b",
        r"(?<![\w.'])[A-Za-z]*_\w*\d\w*",
        r"(?<![A-Za-z\d])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?:x[\d?]+)*|\bd\d+\b",
        rf"[\[({{][\s,?x'{BLANK}]*[\])}}](?<!\w\(\))",
        rf"'?{BLANK}'?(?:[\s,x]*'?{BLANK}'?)*",
    )
]
_PARAMETRISED = re.compile(
    r"(?:[#!][\w.]+|\b(?:tensor|memref|vector|complex|tuple|affine_map|array|dense|strided))<|\bloc\("
)
_CHECKS = re.compile(
    r"(Assertion .* failed|(?:Check|CHECK) failed: .*|LLVM ERROR: .*|UNREACHABLE executed.*|what\(\): .*)"
    r"|^F\d{4} [^\]]*\] (.*)|^\S+ \S+: F \S+\] (.*)",
    re.MULTILINE,
)
#: With a symboliser: `#3 0x... name`. Without one, as on macOS: `3 library 0x... name + offset`.
_LLVM_FRAME = re.compile(r"^ *#?\d+ +(?:(\S+) +)?0x[0-9a-f]+ (.+)$", re.MULTILINE)
_SYSTEM_LIBRARY = re.compile(r"libc\.so|libsystem_\w+\.dylib")
#: Further than this from a symbol, an address lies in some other function, which has no name.
_LARGEST_FUNCTION_BYTES = 1 << 16
#: AMD's runtime goes on with the node, the address and a reason that depends on the address.
_GPU_FAULT = "Memory access fault by GPU"
_SHELLS_WORDS = re.compile(r"core dumped|(Segmentation fault|Abort(ed| trap)|Bus error|Illegal instruction)(: \d+)?$")
_NOT_THE_CULPRIT = re.compile(
    r"llvm::sys::|SignalHandler|libc\.so|libpthread|^(raise|abort|__)|report_fatal|unreachable"
)
#: A getter, a predicate or a cast with one parameter at most, or a container's method. It only follows a pointer.
_ACCESSOR = re.compile(
    r"(?:(?:\w+::)*(?:(?:get|is|has)(?:[A-Z]\w*)?|isa|cast|dyn_cast|classof)\([^,]*\)"
    r"|(?:std|llvm)::(?:\w+::)*(?:begin|end|size|empty|front|back|find|lookup|count|operator(?:\[\]|\*|\+\+))\()"
)
#: What runs any pass, pattern or callback, and so says nothing of a crash above it.
_DRIVER = re.compile(
    r"callback_fn|_M_invoke|__invoke|::walk$|::Model::|OpToOpPassAdaptor|PatternApplicator|RewritePattern|"
    r"ConversionPattern|Worklist|OperationLegalizer"
)
_TELLING = re.compile(r"error|fail|fatal|assert|invalid|abort|exception|[A-Z_]{7,}[:;]", re.IGNORECASE)


@dataclass(frozen=True)
class Signature:
    """What identifies a failure."""

    kind: FailureKind
    phase: Phase
    signal: int = 0
    message: str = ""
    #: For a mismatch, how the results are wrong; see `Comparison.symptoms`.
    symptoms: frozenset[str] = frozenset()

    def covers(self, other: "Signature") -> bool:
        """Says whether `other` is this failure still. It may show fewer of the symptoms."""
        if (self.message, other.message) == ("", UNWRITTEN_READ):
            # In a larger module the same read may meet what an earlier tensor has left there.
            other = replace(other, message="")
        return replace(other, symptoms=self.symptoms) == self and other.symptoms <= self.symptoms

    @property
    def broad_symptoms(self) -> list[str]:
        """The symptoms as they are published, with a lost NaN or infinity under "non-finite"."""
        return sorted({"non-finite" if symptom == "finite" else symptom for symptom in self.symptoms - {SMALL}})

    @property
    def signal_name(self) -> str:
        """The signal as people call it."""
        return signals.Signals(self.signal).name if self.signal in set(signals.Signals) else f"signal {self.signal}"

    def __str__(self) -> str:
        if self.kind is FailureKind.MISMATCH:
            symptoms = f"wrong {' and '.join(self.broad_symptoms)}".replace("wrong non-finite", "non-finite")
            return f"{symptoms}: {self.message}" if self.message else symptoms
        if self.kind is FailureKind.HANG:
            return f"the {self.phase} does not end"
        if self.kind is FailureKind.OUT_OF_MEMORY:
            return f"the {self.phase} runs out of memory"
        parts = [self.signal_name, self.message] if self.signal else [self.message]
        return ": ".join(filter(None, parts)) or self.kind.value

    def fragments(self) -> list[str]:
        """Gives text that the diagnostics of this failure contain, letter for letter."""
        # Of two stack frames, only the first: another build may inline the second.
        pieces = (piece.strip(" '") for piece in self.message.partition(_CALLED_BY)[0].split(BLANK))
        return [piece for piece in pieces if len(piece) > 3 and "+0x" not in piece]


def signature_of(failure: ToolFailure, match: str | None = None) -> Signature:
    """Reads a failure's signature. Diagnostics in which `match` is found are known by that pattern alone."""
    if failure.how in ("hang", "out-of-memory", "test"):
        return Signature(FailureKind(failure.how), failure.phase)
    if match is not None and re.search(match, failure.diagnostics):
        message = f"/{match}/"
    elif report := report_in(failure.diagnostics):
        message = f" {BLANK} ".join(filter(None, (normalised(report.what), report.access, report.function)))
        message = message.replace(f"{BLANK} {BLANK}", BLANK)
    else:
        message = _crash_message(failure) if failure.how == "crash" else normalised(headline(failure.diagnostics))
    return Signature(FailureKind(f"{failure.phase}-{failure.how}"), failure.phase, failure.signal, message)


def headline(diagnostics: str) -> str:
    """Gives the line that says what went wrong."""
    if report := report_in(diagnostics):
        return report.what
    lines = [line.strip() for line in diagnostics.splitlines() if line.strip()]
    if found := next((line for line in lines if re.search(r"(^|: )error: ", line)), None):
        return re.split(r"(?:^|: )error: ", found, maxsplit=1)[1]
    if "Traceback (most recent call last):" in lines:
        raised = [line for line in lines if re.match(r"[\w.]+(Error|Exception)\b", line)]
        return (raised or lines)[-1]
    telling = (line for line in lines if _TELLING.search(line) and log_severity(line) not in ("I", "W"))
    return next(telling, lines[-1] if lines else "")


def normalised(message: str) -> str:
    """Takes out of a message all that changes as a module shrinks."""
    # IREE's runtime adds where it was, and MLIR the whole op.
    message = re.sub(r"^\S+\.c:\d+: |; (while invoking|invoking function|`?sync func).*|;\s*$", "", message)
    # An op that stands for many, such as an operator of the torch dialect, has the real name as an attribute.
    real_op = re.search(r'(?:\bname = |operator )"(\w+\.[\w.]+)"', message)
    message = re.sub(r':? (%[\w.:#-]+(, %\S+)* = |"\w+\.\w+"\().*', "", message)
    # A location that is no place in a file comes after "error:".
    is_located, message = message.startswith("loc("), _without_parameters(message)
    message = message.removeprefix(f"{BLANK}: ") if is_located else message
    for pattern in _VARYING:
        message = pattern.sub(BLANK, message)
    message = " ".join(message.split())[:300]
    return f"{message} {BLANK} {real_op[1]}" if real_op and real_op[1] not in message else message


def _without_parameters(message: str) -> str:
    while match := _PARAMETRISED.search(message):
        depth, end = 1, match.end()
        while depth and end < len(message):
            character, is_arrow = message[end], message[end - 1 : end + 1] == "->"
            if character in "<(":
                depth += 1
            elif character in ">)" and not is_arrow:
                depth -= 1
            end += 1
        message = message[: match.start()] + BLANK + message[end:]
    return message


def failed_check(diagnostics: str) -> str | None:
    """Finds the assertion or the check that has ended a process."""
    match = _CHECKS.search(diagnostics)
    return next(group for group in match.groups() if group) if match else None


def _crash_message(failure: ToolFailure) -> str:
    diagnostics = failure.diagnostics
    if check := failed_check(diagnostics):
        return normalised(check)
    if _GPU_FAULT in diagnostics:
        return _GPU_FAULT
    if frames := _LLVM_FRAME.findall(diagnostics):
        in_system = [bool(_SYSTEM_LIBRARY.search(" ".join(frame))) for frame in frames]
        # Everything down to the C library is the signal handler.
        start = in_system.index(True) if any(in_system[:8]) else 0
        symbols = (symbol for (_, symbol), is_system in zip(frames[start:], in_system[start:]) if not is_system)
        culprits = [symbol for symbol in symbols if not _NOT_THE_CULPRIT.search(symbol)]
        if failure.signal in (signals.SIGSEGV, signals.SIGBUS):
            culprits = _from_the_pointers_user(culprits)
        if culprits:
            return _CALLED_BY.join(map(_function_name, culprits[:_FRAMES]))
    # Python's fault handler prints our own frames, which say nothing.
    own_words = re.split("Fatal Python error|Please report issues|PLEASE submit|Stack dump", diagnostics)[0]
    # So does what valgrind says on every run, after its process id.
    own_words = re.sub(r"(?m)^==\d+== .*", "", own_words)
    lines = [line for line in own_words.splitlines() if log_severity(line) not in ("I", "W")]
    return normalised(headline("\n".join(line for line in lines if not _SHELLS_WORDS.search(line))))


def _from_the_pointers_user(frames: list[str]) -> list[str]:
    """Drops the accessors on top of a stack. Which of them a stray pointer gets through depends on what it hits."""
    plain = [_without_template_arguments(frame) for frame in frames]
    start = next((position for position, frame in enumerate(plain) if not _ACCESSOR.match(_from_name(frame))), 0)
    return frames if not frames or _DRIVER.search(plain[start].partition("(")[0]) else frames[start:]


def _without_template_arguments(frame: str) -> str:
    frame, count = frame.replace("(anonymous namespace)::", ""), 1
    while count:
        frame, count = re.subn(r"<[^<>]*>", "", frame)
    return frame


def _from_name(frame: str) -> str:
    """Drops the result type, which a template's symbol starts with."""
    return frame[frame.partition("(")[0].rfind(" ") + 1 :]


def _function_name(frame: str) -> str:
    if match := re.fullmatch(r"\((?:.*/)?(\S+\+0x\w+)\)", frame):
        return match[1]
    frame, _, offset = frame.partition(" + ")
    name = re.split(r"[(<]", frame.replace("(anonymous namespace)::", ""))[0].split(" ")[-1] or frame.split()[0]
    return f"{name}+{int(offset):#x}" if offset.isdigit() and int(offset) > _LARGEST_FUNCTION_BYTES else name
