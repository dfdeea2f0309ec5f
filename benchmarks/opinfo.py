"""Samples of PyTorch's own OpInfo database: our reference must equal eager, and shrinking must keep them valid.

The modules are left in results/opinfo, for `reduce-repro triage`.
"""

import shutil
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from torch.utils import _pytree

from benchmarks import harness
from reducer.errors import BadInput
from reducer.ir.case import Case
from reducer.ir.data import Data
from reducer.ir.verifier import verifier_errors
from reducer.languages.torch import fx_import
from reducer.loading.source import load
from reducer.options import Options
from reducer.reduction.gate import Gate
from reducer.reduction.order import size
from reducer.reduction.passes import shapes
from reducer.reduction.passes.base import PassContext
from reducer.runtime.attempt import Attempt
from reducer.runtime.outcome import Ran, ToolFailure
from reducer.runtime.workspace import Workspace
from reducer.targets import registry
from reducer.targets.base import Settings, Target

#: Eager does not equal itself on these.
_UNREPEATABLE = ("empty", "rand", "dropout", "normal", "bernoulli", "multinomial", "rrelu", "fractional", "lowrank")
_IN_PLACE_RANDOM = ("cauchy", "exponential", "geometric", "log_normal", "uniform")


@dataclass(frozen=True)
class Outcome:
    name: str
    equals_eager: bool
    candidates: int
    invalid: list[str]
    before: int
    after: int


def database() -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return [
        info
        for info in op_db
        if torch.float32 in info.supported_dtypes("cpu")
        and info.name not in _IN_PLACE_RANDOM
        and not any(word in info.name for word in _UNREPEATABLE)
    ]


def samples(info: Any, count: int) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yields the largest samples and the last, each as a function of its tensors."""
    torch.manual_seed(0)
    flat = [_pytree.tree_flatten((s.input, s.args, s.kwargs)) for s in info.sample_inputs("cpu", torch.float32)]
    sizes = [[leaf.numel() for leaf in leaves if isinstance(leaf, torch.Tensor)] for leaves, _ in flat]
    usable = [index for index, found in enumerate(sizes) if found and min(found) and sum(found) < 20_000]
    for index in list(dict.fromkeys([*usable[-1:], *sorted(usable, key=lambda i: -sum(sizes[i]))]))[:count]:
        leaves, tree = flat[index]

        def function(*tensors: Any, leaves: Any = leaves, tree: Any = tree) -> Any:
            given = iter(tensors)
            first, rest, named = tree.unflatten([next(given) if isinstance(x, torch.Tensor) else x for x in leaves])
            return info.op(first, *rest, **named)

        yield function, tuple(leaf.detach().clone() for leaf in leaves if isinstance(leaf, torch.Tensor))


def exported(function: Any, tensors: tuple[Any, ...], folder: Path) -> list[Any] | None:
    """Writes the module and its inputs, and gives eager's results. None if PyTorch or the importer refuses."""
    folder.mkdir(parents=True)
    try:
        results = _pytree.tree_leaves(function(*(tensor.clone() for tensor in tensors)))
        program = fx_import.exported(function, tensors, {}, None)
        fx_import.write_module(program, folder / "module.mlir")
        np.savez(folder / "inputs.npz", *fx_import.arrays_of(program, tensors))
        return [result.resolve_conj().numpy() for result in results]
    except Exception:
        shutil.rmtree(folder)
        return None


def tried(folder: Path, expected: list[Any], warm: Workspace) -> Outcome | None:
    with Workspace(warm) as workspace:
        try:
            module = load(folder / "module.mlir", folder.name, Options(), workspace).module
        except BadInput:
            # The importer has written something that MLIR does not verify.
            shutil.rmtree(folder)
            return None
        case = Case(module, tuple(map(Data, np.load(folder / "inputs.npz").values())))
        reference = registry.create(Settings("pytorch"), workspace, is_reference=True)
        found = reference.execute(case, Attempt(60))
        # Export puts what is written to an argument first.
        results = [data.array for data in found.results[-len(expected) :]] if isinstance(found, Ran) else []
        is_equal = len(results) == len(expected) and all(
            a.shape == e.shape and np.allclose(a, e, 1e-4, 1e-5, equal_nan=True) for a, e in zip(results, expected)
        )
        smallest, count, invalid = _shrunk(case, reference) if is_equal else (case, 0, [])
        return Outcome(folder.name, is_equal, count, invalid, size(case).elements, size(smallest).elements)


def _shrunk(case: Case, reference: Target) -> tuple[Case, int, list[str]]:
    """Runs every candidate that the gate admits, and goes on from the first, until there is none."""
    count, invalid = 0, []
    while True:
        context, gate = PassContext(case), Gate(case, lambda digest: False, keep_signature=False)
        edits = (edit for step in (shapes.clamp_dims, shapes.sizes, shapes.ranks) for edit in step(context))
        admitted = dict.fromkeys(filter(None, (gate.admit(c) for edit in edits for c in edit.candidates())))
        valid = []
        for candidate in admitted:
            count += 1
            if why := _why_invalid(candidate, reference):
                invalid.append(why)
            else:
                valid.append(candidate)
        if not valid:
            return case, count, invalid
        case = valid[0]


def _why_invalid(case: Case, reference: Target) -> str | None:
    found = reference.execute(case, Attempt(60))
    if isinstance(found, ToolFailure):
        # A part of a matrix need not be regular or definite. That is a matter of its values.
        return None if "LinAlgError" in found.diagnostics else found.diagnostics.strip()[:200]
    fits = isinstance(found, Ran) and all(
        v.type.admits(d.shape) for v, d in zip(case.module.body.returns, found.results)
    )
    return None if fits and not verifier_errors(case.module) else "the results do not have their declared types"


def outcomes(infos: list[Any], per_op: int, parent: Path, warm: Workspace) -> Iterator[Outcome]:
    warnings.simplefilter("ignore")
    for info in infos:
        for number, (function, tensors) in enumerate(samples(info, per_op)):
            folder = parent / f"{info.formatted_name}-{number}"
            if (expected := exported(function, tensors, folder)) and (outcome := tried(folder, expected, warm)):
                yield outcome


@click.command(help=__doc__)
@click.option("--every", default=3, help="Take every so many of the database's ops.")
@click.option("--first", default=0)
@click.option("--per-op", default=2)
def main(every: int, first: int, per_op: int) -> None:
    shutil.rmtree(parent := harness.RESULTS / "opinfo", ignore_errors=True)
    done = []
    with Workspace() as warm:
        for outcome in outcomes(database()[first::every], per_op, parent, warm):
            done.append(outcome)
            if outcome.invalid or not outcome.equals_eager:
                click.echo(f"{outcome.name}: {outcome.invalid[:1] or 'differs from eager'}", err=True)
    row = {
        "ops": len({outcome.name.rpartition("-")[0] for outcome in done}),
        "samples": len(done),
        "equal to eager": sum(outcome.equals_eager for outcome in done),
        "candidates": sum(outcome.candidates for outcome in done),
        "invalid": sum(len(outcome.invalid) for outcome in done),
        "shrunk to 16 elements or fewer": sum(outcome.after <= 16 for outcome in done),
    }
    large = ", ".join(f"{outcome.name} ({outcome.after})" for outcome in done if outcome.after > 16)
    harness.publish("opinfo", [row], f"Left larger: {large}")


if __name__ == "__main__":
    main()
