"""All that is found out about a result once it is confirmed."""

import difflib
import re
import shlex
from dataclasses import dataclass

from reducer.analysis import wording
from reducer.analysis.blame import Blame
from reducer.analysis.explanation import Explanation
from reducer.bundle.record import BlameRecord
from reducer.ir.data import Data
from reducer.oracle.verdict import Failure
from reducer.reduction.interestingness import Finding
from reducer.targets.inspector import RegressionTest
from reducer.workflows.workaround import Workaround

_DIFF_LINES = 40
_DIFF_COLUMNS = 200


@dataclass(frozen=True)
class Diagnosis:
    """What the failure needs, where it comes from, and the tests that show it."""

    explanation: Explanation
    blame: Blame
    #: The suffix of the files that hold the compiler's stages.
    suffix: str
    #: None, where it would publish more of the user's data than the result does.
    as_found: Finding[Failure] | None
    tests: list[RegressionTest]
    backtrace: str
    environment: str
    seconds_for_blame: float
    workaround: Workaround | None = None

    def files(self) -> dict[str, str | Data]:
        """Gives the stages around the guilty pass, and the regression tests."""
        stages = {"before": self.blame.before, "after": self.blame.after}
        files: dict[str, str | Data] = {f"blame/{name}{self.suffix}": text for name, text in stages.items() if text}
        for test in self.tests:
            files[f"regression/{test.name}"] = test.text
            files |= {f"regression/{name}": data for name, data in test.data.items()}
        return files

    def blame_record(self, written: str) -> BlameRecord:
        """Makes the record. `written` is the module as it was before any pass."""
        blame = self.blame
        command = (
            [f"blame/before{self.suffix}" if word == "{}" else word for word in blame.alone.command]
            if blame.alone
            else []
        )
        return {
            "pass": blame.pass_name,
            "phase": blame.phase,
            "evidence": blame.evidence,
            "cures": [list(names) for names in blame.cures],
            "diff": _diff(blame.before or written, blame.after) if blame.after else "",
            "command": shlex.join(command),
            "backtrace": self.backtrace,
            "seconds": round(self.seconds_for_blame, 2),
        }


def _diff(before: str, after: str) -> str:
    """The lines that a pass has changed. Values are renumbered by any change, so their numbers do not count."""
    old, new = ([line.strip() for line in text.splitlines() if line.strip()] for text in (before, after))
    plain_old, plain_new = ([re.sub(r"%[\w.#:-]+|#map\d*", "", line) for line in side] for side in (old, new))
    lines = []
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, plain_old, plain_new, autojunk=False
    ).get_opcodes():
        if tag != "equal":
            lines += [*(f"- {line}" for line in old[start:end]), *(f"+ {line}" for line in new[new_start:new_end])]
    shown = [wording.shortened(line, _DIFF_COLUMNS) for line in lines[:_DIFF_LINES]]
    return "\n".join([*shown, "..."] if len(lines) > _DIFF_LINES else shown)
