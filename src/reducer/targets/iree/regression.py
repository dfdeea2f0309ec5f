"""Regression tests as IREE's repository has them: lit tests, and the check tests of tests/e2e."""

import re
import shlex
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from reducer.ir import Case, Data, Form, printed
from reducer.ir.file_flag import files_of, in_folder
from reducer.ir.mlir import InvalidModule
from reducer.languages.linalg.check_function import with_test_function
from reducer.targets.iree import reproducer
from reducer.targets.iree.flags import stage_flags
from reducer.targets.pipeline import RegressionTest, Symptom
from reducer.targets.reproducer import Expected

if TYPE_CHECKING:
    from reducer.targets.iree.target import Iree

_LIT, _CHECK = "lit_test.mlir", "check_test.mlir"
_INLINE_ELEMENTS = 4096
_CHECK_HEADER = """\
// For an iree_check_single_backend_test_suite in tests/e2e, with these flags:
//   {flags}
// The releases have no iree-check-module. It was run with iree-run-module comparing in the place of each check.
"""


def tests(target: "Iree", case: Case, symptom: Symptom) -> Iterator[RegressionTest]:
    """Yields a test of the guilty pass alone, or else of the whole compile; and for wrong values a check test."""
    # What lies between the passes of another release need not be readable by the next.
    is_current = target.toolchain.version().startswith(version("iree-base-compiler"))
    if symptom.alone and is_current:
        alone = shlex.join(symptom.alone.command[:-1])
        header = f"// RUN: {_literal(alone)} %s | FileCheck %s\n\n// CHECK: func\n"
        yield RegressionTest(_LIT, header + symptom.alone.before, f"{alone} {_LIT}")
    flags, text = shlex.join(in_folder(target.compile_flags(case), "inputs")), printed(case.module).text
    specs = {f"inputs/{name}": spec for name, spec in files_of(case.flags).items()}
    if symptom.phase == "compile":
        header = f"// RUN: iree-compile {_literal(flags)} %s -o /dev/null\n\n"
        yield RegressionTest(_LIT, header + text, f"iree-compile {flags} {_LIT} -o /dev/null", data=specs)
        return
    if target.settings.run_under:
        # The project's tests have no place for a prefix, and without it the module may not even load.
        return
    arguments, results = target.io_types(case)
    inputs, input_files = reproducer.input_flags(case, arguments)
    outputs, output_files = reproducer.expected_flags(symptom.expected, results)
    run = ["iree-run-module", "--module=-", *map(shlex.quote, reproducer.portable_flags(target.settings))]
    entry, device = shlex.quote(f"--function={case.module.entry.name}"), target.placement.portable_device

    def command(file: str, *words: str) -> str:
        running = " ".join([*run, *words, f'"--device=${{REPRO_DEVICE:-{device}}}"'])
        return f"iree-compile {flags} {file} -o test.vmfb && {running} <test.vmfb"

    lines = [" ".join([*run, f"--device={device}", entry]), *inputs, *outputs]
    spelled = [f"iree-compile {_literal(flags)} %s |", *map(_literal, lines)]
    header = " \\\n".join(f"// RUN: {'  ' * bool(index)}{line}" for index, line in enumerate(spelled))
    files: dict[str, str | Data] = {**input_files, **output_files, **specs}
    yield RegressionTest(_LIT, f"{header}\n\n{text}", command(_LIT, entry, *inputs, *outputs), data=files)
    # Its header says how it was run.
    if _can_be_checked(case, symptom.expected) and not target.settings.simulate:
        try:
            checked, returned = (with_test_function(case, symptom.expected, checks) for checks in (True, False))
        except InvalidModule:
            # An older release's checks take no tolerance.
            return
        both = (
            f"iree-compile {flags} {_CHECK} -o /dev/null || exit 0; {command('twin.mlir', '--function=test', *outputs)}"
        )
        yield RegressionTest(
            _CHECK, _CHECK_HEADER.format(flags=flags) + checked, both, {"twin.mlir": returned, **output_files}, specs
        )


def _literal(command: str) -> str:
    """Escapes a command for lit, which substitutes what starts with a percent sign and reads one line."""
    return re.sub(r"(?<=[@=])inputs/", "%S/inputs/", command.replace("%", "%%").replace("\n", " "))


def _can_be_checked(case: Case, expected: Sequence[Expected]) -> bool:
    body, name = case.module.body, case.module.entry.name
    are_plain = all(
        value.type.form is Form.TENSOR and not value.type.dynamic for value in body.arguments + body.returns
    )
    is_small = sum(value.type.size for value in body.arguments + body.returns) <= _INLINE_ELEMENTS
    return bool(expected) and are_plain and is_small and name == "main" and not stage_flags(case.module)
