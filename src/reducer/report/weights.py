"""Keeps a model's weights out of a bundle, which points at the user's own files in their place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reducer.bundle.record import LeftOutRecord
from reducer.confinement import is_inside
from reducer.errors import BadInput
from reducer.ir import Case, Data, Module, npz
from reducer.ir.data import storable
from reducer.languages.parameters import with_globals_as_constants
from reducer.reduction.passes.arguments import as_constants
from reducer.session.session import Session

#: A case with more bytes of weights is written without them. GitHub would not take its zip.
UNFINISHED_BYTES = 25_000_000
#: The same for a finished result and for workaround.mlir, which are written once and should stand alone.
FINISHED_BYTES = 250_000_000
#: A smaller tensor is not worth leaving out.
_WEIGHT_BYTES = 1024
#: Inputs of more bytes in all may be weights too.
_INPUT_BYTES = 1 << 20


def are_heavy(session: Session, case: Case, limit: int) -> bool:
    """Says whether a case holds more bytes of the user's weights than `limit`."""
    held = list(_large([*case.inputs, *_constants(case.module)]))
    if sum(data.array.nbytes for data in held) <= limit:
        return False
    theirs = of_user(session)
    return sum(data.array.nbytes for data in held if data.digest in theirs) > limit


def are_constants_heavy(session: Session, case: Case) -> bool:
    """Says whether the text of a finished module would be too large for the weights in it."""
    return are_heavy(session, replace(case, inputs=()), FINISHED_BYTES)


def as_arguments(session: Session, case: Case) -> Case:
    """Turns the constants that hold the user's weights into the last arguments."""
    theirs = of_user(session)
    if not any(data.digest in theirs for data in _large(list(_constants(case.module)))):
        return case
    case = replace(case, module=with_globals_as_constants(case.module)).inlined
    ops = [op for op in case.module.walk() if op.data and any(_large([op.data])) and op.data.digest in theirs]
    return case.with_constants_as_arguments(ops)


def left_out(
    session: Session, case: Case, arguments: Mapping[int, Data], files: Mapping[str, object]
) -> list[LeftOutRecord]:
    """Says where each weight among a case's inputs lies.

    The ids in `arguments` were never constants, and `files` are those that the case's reproducer asks for.
    """
    theirs, found = of_user(session), []
    for number, (id, data) in enumerate(case.bound.items()):
        if not any(_large([data])) or data.digest not in theirs:
            continue
        copies = [name for name in files if re.fullmatch(rf"inputs/arg{number}\.\w+", name)]
        place = theirs[data.digest].file_slice
        if place and is_inside(place.path, session.workspace.folder):
            place = None
        can_be_read = place is not None and id in arguments and all(files[name] == data for name in copies)
        found.append(
            LeftOutRecord(
                argument=number,
                digest=data.digest,
                was_constant=id not in arguments,
                file=str(place.path) if place else _given_file(session, data),
                offset=place.offset if place and can_be_read else None,
                modified=place.path.stat().st_mtime_ns if place else None,
                dtype=storable(data.array).dtype.str,
                shape=list(data.shape),
                copies=copies,
            )
        )
    return found


def save_others(path: Path, case: Case, weights: Sequence[LeftOutRecord]) -> None:
    """Writes a case's inputs. An empty array keeps the place of each weight that is left out."""
    absent = {weight["argument"] for weight in weights}
    npz.save(path, "arg", [Data(np.zeros(0)) if n in absent else data for n, data in enumerate(case.inputs)])


def restored(session: Session, module: Module, stored: Path, weights: Sequence[LeftOutRecord]) -> Case:
    """Makes the case again from the inputs that a bundle holds, and the weights in the user's files."""
    theirs, arrays = of_user(session), zip(npz.load(stored), module.body.arguments)
    inputs = [Data(npz.from_storable(array, argument.type)) for array, argument in arrays]
    for weight in weights:
        if weight["digest"] not in theirs:
            raise BadInput("cannot resume: the weights changed since the earlier run; leave out --resume to start anew")
        inputs[weight["argument"]] = theirs[weight["digest"]]
    constants = [module.body.arguments[weight["argument"]] for weight in weights if weight["was_constant"]]
    case = Case(module, tuple(inputs))
    return as_constants(case, constants) if constants else case


def of_user(session: Session) -> dict[str, Data]:
    """Gives the user's large inputs, constants and parameters, by their digests."""
    source = session.source
    inputs = session.inputs or ()
    are_weights = sum(item.array.nbytes for item in inputs) > _INPUT_BYTES
    data = [*source.parameters, *(inputs if are_weights else ()), *_constants(source.module)]
    return {item.digest: item for item in _large(data)}


def _given_file(session: Session, data: Data) -> str:
    request = session.request
    if data in (session.inputs or ()):
        return str(request.inputs.absolute()) if isinstance(request.inputs, Path) else "your inputs"
    return str(request.module.absolute()) if isinstance(request.module, Path) else "your module"


def _constants(module: Module) -> Iterator[Data]:
    ops = (*module.declarations, *module.walk())
    return (value for op in ops for value in op.attrs.values() if isinstance(value, Data))


def _large(data: Sequence[Data]) -> Iterator[Data]:
    return (item for item in data if item.array.nbytes >= _WEIGHT_BYTES and not item.is_splat)
