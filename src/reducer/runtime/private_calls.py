"""Calls a function of the Python API in the private environment, if the caller's lacks the libraries that we need.

The call and its answer are pickles that only these two processes write, in a folder that only the user can open.
"""

import functools
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from reducer.errors import ReducerError
from reducer.runtime import installation

_P = ParamSpec("_P")
_T = TypeVar("_T")
_ANSWER = f"from {__name__} import answer_call; answer_call()"


def needs_libraries(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Has a function run where the libraries are: in this process, or else in one of the private environment."""

    @functools.wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        if installation.is_adequate():
            return function(*arguments, **keywords)
        answer: _T = _call_privately(functools.partial(call, *arguments, **keywords))
        return answer

    return call


def _call_privately(call: Callable[[], Any]) -> Any:
    with tempfile.TemporaryDirectory(prefix="reduce-repro-") as folder:
        _save(call, Path(folder, "call"))
        command, variables = installation.private_command("-c", _ANSWER, folder)
        with subprocess.Popen(command, env=variables) as process:
            try:
                process.wait()
            except KeyboardInterrupt:
                # It saves the best result so far.
                process.send_signal(signal.SIGINT)
                process.wait()
                raise
        if process.returncode != 0:
            raise ReducerError(f"reduce-repro's own process ended with status {process.returncode}")
        answer = _load(Path(folder, "answer"))
    if isinstance(answer, Exception):
        raise answer
    return answer


class _Pickler(pickle.Pickler):
    """Writes paths, mappings and arrays in forms that do not depend on either side's packages."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return Path, (os.fspath(value),)
        if isinstance(value, Mapping):
            return dict, (list(value.items()),)
        if hasattr(type(value), "__array__"):
            import numpy as np

            array = np.asarray(value)
            dtype = array.dtype.name if array.dtype.type.__module__ == "ml_dtypes" else array.dtype.str
            return _array, (array.tobytes(), dtype, array.itemsize, array.shape, isinstance(value, np.generic))
        return NotImplemented


def _array(raw: bytes, name: str, itemsize: int, shape: tuple[int, ...], is_scalar: bool) -> Any:
    import numpy as np

    dtype = name
    if name.isidentifier():
        try:
            dtype = getattr(importlib.import_module("ml_dtypes"), name)
        except (ImportError, AttributeError):
            # The caller does not have this type, and gets its bits as an .npz file holds them.
            dtype = f"u{itemsize}"
    array = np.frombuffer(raw, dtype).reshape(shape)
    return array[()] if is_scalar else array.copy()


def _save(value: object, path: Path) -> None:
    with path.open("wb") as file:
        _Pickler(file).dump(value)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _interrupt_once(number: int, frame: object) -> None:
    # A terminal interrupts both processes, and then the caller passes its signal on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def answer_call() -> None:
    """Makes the call in the folder that the command line names, and leaves its result or its error there."""
    folder = Path(sys.argv[1])
    signal.signal(signal.SIGINT, _interrupt_once)
    try:
        answer = _load(folder / "call")()
    except (ReducerError, OSError, TypeError, ValueError) as error:
        answer = error
    except KeyboardInterrupt:
        sys.exit(130)
    _save(answer, folder / "answer")
