"""Runs tasks on a Dask cluster. Files travel with the task and with its answer: no file system is shared."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reducer.bundle.storage import remove_bundle
from reducer.errors import BadInput, CannotJudge
from reducer.jobs.triage.discovery import Member
from reducer.jobs.triage.summary import Answer
from reducer.jobs.triage.tasks import Task, perform, unjudged, warm_workspace
from reducer.runtime import installation

Files = dict[str, bytes]
_CONNECT_SECONDS = 20
#: Tasks sent ahead for each thread of the cluster. Each holds its module in memory.
_AHEAD = 2


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str, needs_gpu: bool) -> None:
        try:
            import distributed
        except ImportError:
            raise BadInput("--scheduler needs Dask; install reduce-repro with its extra `cluster`") from None
        try:
            self.client = distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise CannotJudge(f"cannot reach the Dask scheduler at {address}: {error}") from None
        self._wait = distributed.wait
        self._check_workers()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        # A cluster with no GPU at all can still find compile failures.
        self.resources = {"GPU": 1} if needs_gpu and any("GPU" in w["resources"] for w in workers) else None

    def _check_workers(self) -> None:
        """Refuses workers that lack our libraries, since a task runs inside the worker's own process."""
        for address, lacking in self.client.run(installation.lacking, on_error="return").items():
            if isinstance(lacking, tuple) and lacking:
                self.close()
                raise CannotJudge(
                    f"the environment of the Dask worker {address} lacks {', '.join(lacking)}; start the workers from "
                    "one with reduce-repro's extras `standalone` and `cluster`, and name the compiler with --toolchain"
                )

    @property
    def width(self) -> int:
        """How many tasks can run at once."""
        return max(sum(self.client.nthreads().values()), 1)

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Answer]]:
        """Yields each task with its answer, as they finish."""
        waiting = iter(tasks)
        running: dict[Any, Task] = {}
        while True:
            for task in itertools.islice(waiting, max(_AHEAD * self.width - len(running), 0)):
                running[self.client.submit(_remotely, task, _files_of(task), pure=False, resources=self.resources)] = (
                    task
                )
            if not running:
                return
            for future in self._wait(list(running), return_when="FIRST_COMPLETED").done:
                task = running.pop(future)
                yield task, _received(task, future)

    def close(self) -> None:
        """Closes the connection."""
        self.client.close()


def _received(task: Task, future: Any) -> Answer:
    try:
        answer, files = future.result()
    except Exception as error:
        # Dask has already tried it again on other workers, if its own died.
        return unjudged(f"the cluster could not run it: {type(error).__name__}: {error}")
    if task.bundle and files:
        remove_bundle(task.bundle)
        _unpack(files, task.bundle)
        for script in task.bundle.rglob("repro.sh"):
            script.chmod(0o755)
    return dict(answer)


def _files_of(task: Task) -> Files:
    module, files = task.member.module, {}
    names = [module.name, *(path.name for path in task.member.inputs), *_external_data(module)]
    for name in names:
        try:
            files[name] = (module.parent / name).read_bytes()
        except OSError:
            # The task itself then says what is missing.
            continue
    return files


def _external_data(module: Path) -> set[str]:
    if module.suffix != ".onnx":
        return set()
    import onnx

    try:
        tensors = onnx.load(module, load_external_data=False).graph.initializer
    except Exception:
        return set()
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return set(filter(_stays_inside, names))


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _unpack(files: Files, folder: Path) -> None:
    for name in filter(_stays_inside, files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name])


def _remotely(task: Task, files: Files) -> tuple[Answer, Files]:
    with warm_workspace().subfolder() as folder:
        _unpack(files, given := folder / "given")
        member = Member(given / task.member.module.name, tuple(given / path.name for path in task.member.inputs))
        bundle = folder / "bundle"
        answer = perform(Task(member, task.options, task.bundle and bundle))
        return answer, {str(p.relative_to(bundle)): p.read_bytes() for p in bundle.rglob("*") if p.is_file()}
