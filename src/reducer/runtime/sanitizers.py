"""Reads the reports of ASan, TSan, MSan, LSan, UBSan, valgrind and compute-sanitizer."""

import re
from typing import NamedTuple

#: The first line of a report. It is for `grep -E` too, since some of these tools exit with 0 after one.
FIRST_LINE = "|".join(
    [
        r"(ERROR|WARNING): [A-Za-z]+Sanitizer: ",
        r":[0-9]+: runtime error: ",
        r"^==[0-9]+== (Invalid |Conditional jump|Use of uninit|Syscall param|Mismatched free|Source and destination"
        r"|Jump to the invalid|Argument .* fishy|Possible data race|Conflicting (load|store)|.* definitely lost in)",
        r"^========= (Invalid |Uninitialized |.*Race reported|.*hazard detected|Barrier error|Leaked |Malloc/Free)",
    ]
)
_FIRST_LINE = re.compile(FIRST_LINE, re.MULTILINE)
#: What a report says, less its place and its addresses.
_WHAT = re.compile(r"(?:\w+Sanitizer: |runtime error: |^=+\d*=+ )(?!ERROR: |WARNING: )")
_WHERE = re.compile(r" (?:on (?:unknown )?address|at 0x|at pc|\(pid=|by thread|in loss record).*")
_ACCESS = re.compile(r"^(READ|WRITE) of size", re.MULTILINE)
_FRAME = re.compile(r"^(?: +#\d+ (?:0x\w+ +(?:in )?)?|==\d+== +(?:at|by) 0x\w+: )(\S+)", re.MULTILINE)
#: The sanitizer's own versions of the C library's functions.
_INTERCEPTOR = re.compile(r"__|mem[a-z]+\b|str[a-z]+\b|(m|c|re|aligned_)alloc\b|free\b|posix_memalign|operator\b")
#: A kernel's name holds its sizes, and an embedded one has none.
_KERNEL = re.compile(r"\?\?\?|\(|<|.*dispatch_\d")
_OWN_LIMITS = {
    r"valgrind: Unrecognised instruction|vex \w+->IR: unhandled instruction": (
        "valgrind does not know an instruction of the compiled code, as with AVX-512; give an older --chip"
    ),
    r"qemu: uncaught target signal 4 ": "qemu does not know an instruction of the code; see its -cpu, and --chip",
    r"(?m)^(valgrind: |qemu-\w+(-static)?: (?!warning)|FATAL: \w+Sanitizer|========= Internal Sanitizer Error).*": None,
}


class Report(NamedTuple):
    """The first report in a process's output."""

    line: str
    #: What went wrong, whether in a read or a write, and in which function; the last two may be empty.
    what: str
    access: str
    function: str


def report_in(output: str) -> Report | None:
    """Finds the first report."""
    if (match := _FIRST_LINE.search(output)) is None:
        return None
    line, _, rest = output[output.rfind("\n", 0, match.start()) + 1 :].partition("\n")
    start = _WHAT.search(line)
    what = line[start.end() if start and start[0].startswith("=") else start.start() if start else 0 :]
    # Either access of a race may be seen first.
    stacks = re.split(r"\n(?:==\d+==)? *\n", rest)[: 2 if "data race" in what else 1]
    access = _ACCESS.search(stacks[0])
    return Report(line, _WHERE.sub("", what), access[1] if access else "", min(map(_culprit, stacks)))


def _culprit(stack: str) -> str:
    frames = _FRAME.findall(re.split(r"(?m)^==\d+==  \w", stack)[0])
    name = next((frame for frame in frames if not _INTERCEPTOR.match(frame)), "")
    return "" if _KERNEL.match(name) else name.partition("(")[0]


def own_failure_in(output: str) -> str | None:
    """Says why a sanitizer or an emulator has itself given up, if it has."""
    for pattern, why in _OWN_LIMITS.items():
        if match := re.search(pattern, output):
            return why or match[0][:300]
    return None
