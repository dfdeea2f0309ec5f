"""Reduces the corpus. Each bundle is checked as a maintainer would: unzipped, with only its toolchain on PATH."""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from statistics import geometric_mean, median

import click
import numpy as np

from benchmarks import harness


def script_status(bundle: Path, environment: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(bundle / "repro.zip").extractall(folder)
        return subprocess.run(
            ["sh", "repro.sh"], cwd=folder, env=harness.with_only(environment), capture_output=True
        ).returncode


def numbers_in(output: str) -> list[float]:
    """The elements of the results, as iree-run-module, NumPy or jax print them."""
    values = re.sub(r"EXEC .*|result\[\d+\].*|^\w+=|dtype=\w+", " ", output, flags=re.MULTILINE)
    return list(map(float, re.findall(r"-?(?:nan|inf|\d[\d.]*(?:e[-+]?\d+)?)", values, re.IGNORECASE)))


def pasted_commands_show_it(bundle: Path, result: dict, environment: Path) -> bool:
    """A mismatch must print other numbers than the expected ones; any other failure must break."""
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (bundle / "issue.md").read_text(), re.MULTILINE | re.DOTALL))
    with tempfile.TemporaryDirectory() as folder:
        if result["report"]["commands_need_attachment"]:
            zipfile.ZipFile(bundle / "repro.zip").extractall(folder)
        Path(folder, "repro.mlir").write_text(blocks["mlir"])
        command = [*["timeout", "15"] * (result["kind"] == "hang"), "sh", "-e", "-c", blocks["sh"]]
        done = subprocess.run(command, cwd=folder, env=harness.with_only(environment), capture_output=True, text=True)
    if "--expected_output" in blocks["sh"]:
        return done.returncode == 1 and "[FAILED]" in done.stdout
    if blocks["sh"].strip() == "python3 repro.py":
        return done.returncode == 1 and "The results are wrong." in done.stdout
    if result["kind"] == "mismatch":
        expected = np.concatenate([array.ravel() for array in np.load(bundle / "expected.npz").values()])
        printed = numbers_in(done.stdout)
        return len(printed) == expected.size and not np.allclose(printed, expected, 1e-3, 1e-3, equal_nan=True)
    return done.returncode not in (0, 127) and "No such file" not in done.stderr


def lit_status(bundle: Path) -> int | None:
    """Runs the RUN lines of a bundle's lit test with our own tools, as lit would."""
    if not (test := bundle / "regression/lit_test.mlir").exists():
        return None
    lines = "\n".join(re.findall(r"^// RUN: (.*)", test.read_text(), re.MULTILINE))
    command = (
        lines.replace("%s", test.name).replace("%S", ".").replace("%%", "%").replace("| FileCheck", ">/dev/null #")
    )
    env = harness.with_only(Path(sys.prefix))
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], cwd=test.parent, env=env, capture_output=True
    ).returncode


def beside(arguments: list[object], bundle: Path, source: Path) -> dict:
    """The figures of another commit on the same case, or none where it has no result."""
    try:
        result = harness.reduced(arguments, bundle, source)
    except harness.NoResult:
        return {}
    blame, workaround = result["blame"] or {}, result["workaround"] or {}
    figures = {**result["after"], "compiles": result["target_compiles"], "seconds": result["wall_seconds"]}
    return {**figures, "blame": blame.get("pass") or blame.get("phase"), "workaround": workaround.get("advice")}


def compared(rows: list[dict], commit: str, theirs: dict[str, dict]) -> str:
    pairs = [(row, theirs[row["case"]]) for row in rows if theirs[row["case"]]]
    shares = (
        f"{name} {sum(a[name] for a, _ in pairs) / sum(b[name] for _, b in pairs):.2f} in all "
        f"and {geometric_mean(a[name] / b[name] for a, b in pairs):.2f} in the geometric mean"
        for name in ("compiles", "seconds")
    )
    larger = [a["case"] for a, b in pairs if (a["ops"], a["elements"]) > (b["ops"], b["elements"])]
    differing = [f"{a['case']} ({name})" for a, b in pairs for name in ("blame", "workaround") if a[name] != b[name]]
    return f"Over {commit}'s, on {len(pairs)} cases: {'; '.join(shares)}. Larger: {larger}. Different: {differing}."


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("-j", "--jobs", default=2)
@click.option("--explain/--no-explain", default=True)
@click.option("--beside", "commits", multiple=True, help="A commit to run in turn with this tree, on each case.")
def main(patterns: tuple[str, ...], jobs: int, explain: bool, commits: tuple[str, ...]) -> None:
    rows, missing, others = [], [], {commit: {} for commit in commits}
    scratch = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory()))
    sources = {commit: harness.source_of(commit, scratch) for commit in commits}
    for case in harness.corpus(patterns):
        bundle, environment = harness.RESULTS / f"j{jobs}" / case.name, harness.bare_environment(case.facts["pins"])
        arguments = [*case.arguments(), "-j", jobs, *([] if explain else ["--no-explain"])]
        try:
            result = harness.reduced(arguments, bundle)
        except harness.NoResult as error:
            missing.append(f"{case.name} has no result: {str(error).strip().splitlines()[-1]}")
            continue
        blame, current = result["blame"] or {}, Path(sys.prefix)
        row = {
            "case": case.name,
            "kind": result["kind"],
            "ops before": result["before"]["ops"],
            "ops": result["after"]["ops"],
            "floor ops": case.facts["floor_ops"],
            "elements": result["after"]["elements"],
            "floor elements": case.facts["floor_elements"],
            "compiles": result["target_compiles"],
            "seconds": result["wall_seconds"],
            "own share": f"{result['own_seconds'] / result['seconds']:.0%}",
            "blame": blame.get("pass") or blame.get("phase"),
            "blame's share": f"{blame.get('seconds', 0) / result['seconds']:.0%}",
            "workaround": (result["workaround"] or {}).get("advice"),
            "lit test on the current release": lit_status(bundle)
            if harness.toolchain(case.facts["pins"]) != current
            else None,
            "repro.sh": script_status(bundle, environment),
            "issue.md shows it": pasted_commands_show_it(bundle, result, environment),
        }
        click.echo(row, err=True)
        rows.append(row)
        for commit, source in sources.items():
            others[commit][case.name] = beside(arguments, harness.RESULTS / commit / case.name, source)
            click.echo(f"{commit}: {others[commit][case.name]}", err=True)
    compiles = [row["compiles"] for row in rows]
    seconds = [row["seconds"] for row in rows if row["kind"] != "hang"] or [0]
    harness.publish(
        f"corpus-j{jobs}",
        rows,
        f"Compiles: median {median(compiles)}, most {max(compiles)}.",
        f"Seconds, the hang apart: median {median(seconds)}, most {max(seconds)}, in all {sum(seconds):.0f}.",
        *missing,
        *(compared(rows, commit, theirs) for commit, theirs in others.items()),
    )
    if wrong := [row["case"] for row in rows if row["repro.sh"] != 1 or not row["issue.md shows it"]]:
        raise click.ClickException(f"these bundles do not show their failure: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
