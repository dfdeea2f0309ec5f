"""The parts of a .pt2 file: its graph as JSON, and its tensors as views of the file. Nothing in it is run."""

import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reducer.errors import BadInput
from reducer.ir import Array, Data, limits, zips
from reducer.ir.data import mapped
from reducer.ir.types import DTYPES
from reducer.languages.base import Loader
from reducer.languages.torch import saved_tensors
from reducer.languages.torch.saved_tensors import NeedsPickle

#: `ScalarType` in torch/_export/serde/schema.py.
_ELEMENTS = {
    **dict(enumerate(("ui8", "i8", "i16", "i32", "i64", "f16", "f32", "f64"), 1)),
    **dict(enumerate(("complex<f32>", "complex<f64>", "i1", "bf16"), 10)),
    **dict(enumerate(("ui16", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E8M0FNU", "ui32", "ui64"), 28)),
}
#: Where PyTorch 2.7 and older have the graph.
FLAT_GRAPH = "serialized_exported_program.json"
#: A pickle's containers can hold themselves.
_MOST_INPUT_ITEMS = 1 << 20


class Program(NamedTuple):
    """What a .pt2 file holds."""

    graph: Array
    #: The parameters, the buffers and the constants, by name.
    tensors: dict[str, Data]
    example_inputs: list[Data] | None


def read(path: Path, loader: Loader) -> Program:
    """Reads any of the three layouts that `torch.export.save` has had. Raises `BadInput`."""
    try:
        members = _members(path, loader)
        if FLAT_GRAPH in members:
            graph, inputs = members[FLAT_GRAPH], members.get("serialized_example_inputs.pt")
            tensors = _saved(members["serialized_state_dict.pt"]) | _saved(members["serialized_constants.pt"])
        else:
            # All lies in one folder of any name.
            members = {name.partition("/")[2]: raw for name, raw in members.items()}
            model = _model_name(members)
            graph, inputs = members[f"models/{model}.json"], members.get(f"data/sample_inputs/{model}.pt")
            tensors = _tensors(members, "weights", model) | _tensors(members, "constants", model)
        return Program(graph, tensors, _example_inputs(inputs, loader))
    except NeedsPickle as error:
        raise BadInput(
            f"cannot import {loader.name}: it holds {str(error)[:200]}, which only pickle can read, and unpickling can "
            "run any code. If you trust the file, give torch.export.load(FILE) to reducer.reduce_torch"
        ) from None
    except KeyError as error:
        raise BadInput(f"cannot import {loader.name}: it lacks {error}, which torch.export.save writes") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"cannot import {loader.name}: {error}") from None


def _members(path: Path, loader: Loader) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if all(map(zips.is_stored, members)):
            raw = mapped(path)
            return {member.filename: zips.stored_bytes(raw, member) for member in members}
        # PyTorch compresses nothing, but someone may have packed the file anew.
        copy = loader.workspace.path(".pt2")
        limit = min(limits.FILE_BYTES, shutil.disk_usage(copy.parent).free // 2)
        if sum(member.file_size for member in members) > limit:
            raise ValueError(f"it unpacks to over {limit / 2**30:,.0f} GiB, which is the limit here")
        with zipfile.ZipFile(copy, "w") as unpacked:
            for member in members:
                with archive.open(member) as source, unpacked.open(member.filename, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
    return _members(copy, loader)


def _model_name(members: dict[str, Array]) -> str:
    names = [match[1] for name in members if (match := re.fullmatch(r"models/(.*)\.json", name))]
    if len(names) == 1 or "model" in names:
        return "model" if "model" in names else names[0]
    if names:
        raise ValueError(f"it holds several programs ({', '.join(names[:8])}); save one with torch.export.save")
    if any(name.startswith("data/aotinductor/") for name in members):
        raise ValueError("it holds only AOTInductor's compiled code; save the program with torch.export.save")
    raise ValueError("it holds no program that torch.export.save has written")


def _tensors(members: dict[str, Array], kind: str, model: str) -> dict[str, Data]:
    # PyTorch 2.8 has them in one file of `torch.save`.
    if (saved := members.get(f"data/{kind}/{model}.pt")) is not None:
        return _saved(saved)
    tensors = {}
    for name, entry in json.loads(members[f"data/{kind}/{model}_{kind}_config.json"].tobytes())["config"].items():
        if entry["use_pickle"]:
            raise NeedsPickle(f"{name!r} as {'a tensor subclass' if entry['tensor_meta'] else 'a custom object'}")
        meta, raw = entry["tensor_meta"], members[f"data/{kind}/{entry['path_name']}"]
        if meta["dtype"] not in _ELEMENTS:
            raise ValueError(f"{name!r} has an element type that is not supported")
        element = _ELEMENTS[meta["dtype"]]
        shape, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        offset = meta["storage_offset"]["as_int"]
        if raw.size == 0:
            # A fake tensor is saved without data, and PyTorch loads it as zeros.
            raw, offset, strides = np.zeros(DTYPES[element].itemsize, np.uint8), 0, [0] * len(shape)
        tensors[name] = Data(saved_tensors.strided(raw, DTYPES[element], offset, shape, strides))
    return tensors


def _saved(raw: Array) -> dict[str, Data]:
    saved = saved_tensors.read(raw) if raw.size else {}
    for name, value in saved.items():
        if not isinstance(value, np.ndarray):
            raise NeedsPickle(f"{name!r} as a custom object")
    return {name: Data(value) for name, value in saved.items()}


def _example_inputs(raw: Array | None, loader: Loader) -> list[Data] | None:
    """Reads the example inputs if it can. The program does not need them, so it is not refused for them."""
    if raw is None or raw.size == 0:
        return None
    try:
        return list(_leaves(saved_tensors.read(raw)))
    except NeedsPickle as error:
        cause = f"they hold {str(error)[:200]}, and nothing is unpickled"
    except ValueError as error:
        cause = str(error)
    loader.notices.append(f"the example inputs in {loader.name} are not used: {cause}")
    return None


def _leaves(saved: Any) -> Iterator[Data]:
    """Yields the tensors in the order in which PyTorch flattens arguments."""
    pending = [saved]
    for _ in range(_MOST_INPUT_ITEMS):
        if isinstance(value := pending.pop(), np.ndarray):
            yield Data(value)
        elif type(value) in (tuple, list, dict):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        if not 0 < len(pending) <= _MOST_INPUT_ITEMS:
            break
    if pending:
        raise ValueError(f"they have over {_MOST_INPUT_ITEMS:,} items")
