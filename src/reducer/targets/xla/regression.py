"""A regression test for JAX's repository, which uses only its public API."""

from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

from reducer.ir import Case
from reducer.languages.stablehlo import lax
from reducer.targets.pipeline import RegressionTest, Symptom
from reducer.targets.xla.reproducer import setting_of

if TYPE_CHECKING:
    from reducer.targets.xla.target import Xla

_NAME = "jax_test.py"
_INLINE_ELEMENTS = 1 << 15
_IMPORTS = """\
import jax
import ml_dtypes  # noqa: F401
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)
"""
_TEST = """\
import os
import unittest

{setting}{imports}

{function}


class RegressionTest(unittest.TestCase):
    def test_reduced_case(self):
{body}


if __name__ == "__main__":
    unittest.main()
"""


def tests(target: "Xla", case: Case, symptom: Symptom) -> Iterator[RegressionTest]:
    """Yields the test, if `jax.lax` can spell every op. It needs the device, and so cannot be tried without."""
    if target.target_config:
        return
    arrays = (*case.inputs, *(found.data for found in symptom.expected))
    if (function := lax.function_of(case.module)) is None or sum(
        d.array.size for d in arrays if not d.is_splat
    ) > _INLINE_ELEMENTS:
        return
    env = target.portable_environment(case)
    setting = f"{setting_of(env)}\n\n" if env else ""
    lines = [
        f"inputs = [{', '.join(map(lax.literal, case.inputs))}]",
        f"with jax.default_device(jax.devices({target.platform.replace('metal', 'METAL')!r})[0]):",
        "    results = jax.block_until_ready(jax.jit(main)(*inputs))",
    ]
    for index, (data, tolerance) in enumerate(symptom.expected):
        wide = "complex128" if data.array.dtype.kind == "c" else "float64"
        lines.append(f"expected = {lax.literal(data)}")
        widened = f"np.asarray(results[{index}], {wide!r}), expected.astype({wide!r})"
        close = f"assert_allclose({widened}, rtol=0, atol={tolerance:.2g})"
        lines.append(f"np.testing.{close if tolerance else f'assert_array_equal(results[{index}], expected)'}")
    body = "\n".join(lines)
    text = _TEST.format(setting=setting, imports=_IMPORTS, function=function, body=indent(body, " " * 8))
    snippet = f"{f'import os{chr(10)}{setting}' if env else ''}{_IMPORTS}\n{function}\n\n{body}"
    yield RegressionTest(_NAME, text, f"python3 {_NAME}", snippet=snippet)
