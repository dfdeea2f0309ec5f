"""What the end of an iree-run-module says: of the module, or only of the machine, the tool or the prefix."""

import re
import signal
from dataclasses import replace

from reducer.errors import BadInput
from reducer.ir import Module
from reducer.runtime import sanitizers
from reducer.runtime.outcome import Inconclusive, ToolFailure
from reducer.runtime.prefix import Prefix
from reducer.runtime.process import Finished
from reducer.targets.iree.platforms import is_foreign

#: What the tool says when it, or the machine, is at fault and not the compiled code.
_NOT_THE_MODULE = re.compile(r"parsing function inputs|processing function outputs")
_NO_DEVICE = re.compile(r"creating (device|driver)|no (default )?devices? (found|avail)")
_MISSING_DEVICE = re.compile(r"HAL device `[^`]*` not found or unavailable: (.*)")
#: malloc refuses only absurd sizes. Below this many bytes of values, the compiled code has miscomputed one.
_HOST_ALLOCATOR_FAILED = "allocator failed the request"
_MODEST_BYTES = 1 << 30
#: With these a shell, ssh or a container's client says that it never ran the command.
_NOT_STARTED = (125, 126, 127, 255)


def as_it_ended(done: Finished, prefix: Prefix | None) -> Finished:
    """Corrects an exit status: a sanitizer may go on after its report, and a wrapper hides a signal."""
    if done.status == 0 and sanitizers.report_in(done.output):
        return replace(done, status=1)
    if prefix and done.status and 128 < done.status < 128 + signal.NSIG:
        return replace(done, status=128 - done.status)
    return done


def failure(done: Finished, module: Module, prefix: Prefix | None) -> ToolFailure | Inconclusive:
    """Classifies a run that was no success. Raises `BadInput`."""
    if match := re.search(r"flag '([^']*)' not recognized", done.output):
        raise BadInput(f"iree-run-module has no flag --{match[1]}")
    outcome = done.failure("run")
    if isinstance(outcome, Inconclusive) or sanitizers.report_in(done.output):
        return outcome
    if why := sanitizers.own_failure_in(done.output):
        return Inconclusive(why)
    if outcome.how != "error":
        return outcome
    if prefix and done.status in _NOT_STARTED:
        return Inconclusive(f"--run-under ended with {done.status}: {done.output.strip()[-300:]}", is_transient=True)
    why = f"iree-run-module could not run it: {done.output.strip()[:300]}"
    if _NO_DEVICE.search(done.output) or (_HOST_ALLOCATOR_FAILED in done.output and _is_huge(module)):
        return Inconclusive(why, is_transient=True)
    if missing := _MISSING_DEVICE.search(done.output):
        return _lack_of(missing[1], prefix) or outcome
    return Inconclusive(why) if _NOT_THE_MODULE.search(done.output) else outcome


def _lack_of(device: str, prefix: Prefix | None) -> Inconclusive | None:
    """Says what a module wants that it was not given. A trivial module may do without, so no control would tell."""
    if ordinal := re.search(r"ordinal = ([1-9]\d*)", device):
        return Inconclusive(
            f"it needs a device [{ordinal[1]}]; give one --run-flag=--device=URI for each of its devices"
        )
    if (triple := re.search(r'target_triple = "([^"]*)"', device)) and (prefix or is_foreign(triple[1])):
        return Inconclusive(f"it is compiled for {triple[1]}, which this iree-run-module does not run")
    return None


def _is_huge(module: Module) -> bool:
    return sum(value.type.nbytes for value in module.values()) > _MODEST_BYTES
