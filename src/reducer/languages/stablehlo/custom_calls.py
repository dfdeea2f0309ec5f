"""Calls to code outside the module, and the removal of those that only Python could answer."""

import re
from dataclasses import replace

import numpy as np

from reducer.ir import Data, Module, Op, Value, edits
from reducer.ir.op_model import OpModel, Rounding
from reducer.ir.shape_relations import OpConstraints
from reducer.ir.types import is_inexact
from reducer.languages.stablehlo import later_ops, sharding
from reducer.languages.stablehlo.table import MODELS

_HOST_CALLBACK = re.compile(r"xla_(ffi_)?(partitioned_|buffer_)?python_\w+_callback")
_TOKEN = "!stablehlo.token"


@MODELS.register("stablehlo", "custom_call", depends_on_width=True)
class CustomCall(OpModel):
    """A call to code outside the module."""

    def constrain(self, op: Op, s: OpConstraints) -> None:
        if sharding.is_constraint(op):
            s.same_shape(op.result, *op.operands)
        else:
            s.pin_everything()

    def rounding(self, op: Op) -> Rounding:
        return Rounding.NONE if sharding.is_constraint(op) else Rounding.APPROXIMATE

    def calls_external_code(self, op: Op) -> bool:
        return not sharding.is_constraint(op) and op["call_target_name"] != "shape_assertion"

    def callee_name(self, op: Op) -> str:
        return str(op["call_target_name"]).removeprefix(later_ops.PREFIX)


def host_callbacks(module: Module) -> list[Op]:
    """Lists the calls of Python functions, which exist only in the process that traced the module."""
    return [op for op in module.walk() if _HOST_CALLBACK.fullmatch(op.get("call_target_name", ""))]


def without_host_callbacks(module: Module, seed: int) -> Module:
    """Removes host callbacks. What they would return is generated."""
    callbacks = {op.id for op in host_callbacks(module)}
    ids, random = module.fresh_ids(), np.random.default_rng(seed)
    tokens: dict[int, Value] = {}

    def stand_in(op: Op) -> list[Op]:
        if op.id not in callbacks:
            return [op]
        tokens.update((result.id, op.operands[0]) for result in op.results if _is_token(result))
        tensors = [result for result in op.results if result.type.is_tensor]
        return [module.language.build.constant(next(ids), value, _generated(value, random)) for value in tensors]

    module = edits.substitute(edits.rewrite_ops(module, stand_in), tokens)
    return edits.without_dead_symbols(_without_token_interface(module))


def _is_token(value: Value) -> bool:
    return value.type.element == _TOKEN


def _generated(value: Value, random: np.random.Generator) -> Data:
    # Zero is the one integer that is a valid index into anything.
    numbers = random.uniform(0.5, 1.5, value.shape) if is_inexact(value.type.element) else np.zeros(value.shape)
    return Data(numbers.astype(value.type.dtype))


def _without_token_interface(module: Module) -> Module:
    """Tokens order the callbacks of several calls, and no runner can pass one."""
    body, ids = module.body, module.fresh_ids()
    created = [Op(next(ids), "stablehlo.create_token", (), (value,)) for value in body.arguments if _is_token(value)]
    arguments, returns = (tuple(v for v in values if not _is_token(v)) for values in (body.arguments, body.returns))
    body = replace(body, arguments=arguments, ops=(*created, *body.ops), returns=returns)
    return module.with_body(edits.without_dead_ops(body) if created else body)
