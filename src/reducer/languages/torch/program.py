"""A module as the JSON that the engine runs."""

from typing import Any

from reducer.ir import Block, Case, Data, Op, Value
from reducer.ir.graph import OMITTED
from reducer.languages.torch import calls


def program_of(case: Case) -> tuple[dict[str, Any], list[Data]]:
    """Gives the program and its inputs, among which are the module's literals."""
    case = case.inlined
    body = {**_block(case.module.body), "arguments": list(case.known)}
    data = list(case.known.values())
    return {"body": body, "dtypes": [item.array.dtype.name for item in data]}, data


def _block(block: Block) -> dict[str, Any]:
    ops = [op for op in block.ops if op.data is None]
    own = {value.id for op in ops for value in op.results} - {value.id for value in block.returns}
    last_user = {value.id: op.id for op in ops for value in op.operands_and_captures if value.id in own}
    return {
        "arguments": [value.id for value in block.arguments],
        "ops": [_op(op, [v.id for v in op.operands_and_captures if last_user.get(v.id) == op.id]) for op in ops],
        "returns": list(map(_reference, block.returns)),
    }


def _op(op: Op, last_uses: list[int]) -> dict[str, Any]:
    return {
        "name": op.name,
        "arguments": [op["value"]] if op.is_constant else calls.described(op, _reference),
        "results": [[value.id, value.type.dtype.name if value.type.is_tensor else None] for value in op.results],
        "regions": list(map(_block, op.regions)),
        "last_uses": last_uses,
    }


def _reference(value: Value) -> dict[str, int] | None:
    return None if value == OMITTED else {"value": value.id}
