"""If, Loop and Scan."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from reducer.ir import Data, Module, Op, Value
from reducer.ir.op_model import RunRegion
from reducer.ir.shape_relations import OpConstraints, dims
from reducer.languages.onnx.base import ExactOnnxModel, same
from reducer.languages.onnx.table import MODELS
from reducer.languages.shared_models import Branch


@MODELS.register("onnx", "If")
class If(ExactOnnxModel, Branch):
    """A branch with two arms."""

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        s.fix(*dims(op.operands[0]))
        for values in zip(op.results, *(region.returns for region in op.regions)):
            if len({value.shape for value in values}) == 1:
                s.same_shape(*values)
            else:
                s.pin(*values)

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        # The regions are in the order of their names: else_branch, then_branch.
        if condition := operands[0]:
            yield run(op.regions[bool(condition.array.all())], ())

    def without_result(self, op: Op, index: int) -> Op | None:
        return Branch.without_result(self, op, index)


@MODELS.register("onnx", "Loop")
class Loop(ExactOnnxModel):
    """A loop with carried values and stacked results."""

    is_loop = True

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        body, carried = op.regions[0], len(op.operands) - 2
        s.pin(*op.operands[:2], *body.arguments[:2], body.returns[0])
        for values in zip(op.operands[2:], body.arguments[2:], body.returns[1:], op.results):
            s.same_shape(*values)
        for step, stacked in zip(body.returns[1 + carried :], op.results[carried:]):
            trips, *rest = dims(stacked)
            s.fix(trips)
            s.keep(trips)
            same(s, rest, dims(step))

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        body, (trips, condition, *carried) = op.regions[0], operands
        goes_on = condition is None or bool(condition.array.all())
        for trip in range(int(trips.array.item())) if trips else itertools.count():
            if not goes_on:
                return
            counter, flag = body.arguments[:2]
            values = run(
                body, [Data(np.full(counter.shape, trip, np.int64)), Data(np.ones(flag.shape, bool)), *carried]
            )
            yield values
            again, *carried = (values.get(value.id) for value in body.returns[: 1 + len(carried)])
            goes_on = again is not None and bool(again.array.all())

    def exit_conditions(self, op: Op) -> Sequence[Value]:
        return (*op.operands[:2], op.regions[0].returns[0])

    def trip_counts(self, op: Op, module: Module) -> Sequence[Value]:
        return op.operands[:1]


@MODELS.register("onnx", "Scan")
class Scan(ExactOnnxModel):
    """A loop over the slices of some operands."""

    is_loop = True

    def constrain_sizes(self, op: Op, s: OpConstraints) -> None:
        body, states = op.regions[0], len(op.operands) - op["num_scan_inputs"]
        if any(op.get("scan_input_axes", ())) or any(op.get("scan_output_axes", ())):
            s.pin_everything()
            return
        for values in zip(op.operands[:states], body.arguments, body.returns, op.results):
            s.same_shape(*values)
        stacked = op.operands[states:] + op.results[states:]
        for whole, step in zip(stacked, body.arguments[states:] + body.returns[states:], strict=True):
            same(s, dims(whole)[1:], dims(step))
        s.equal(*(dims(value)[0] for value in stacked))
        s.keep(*(dims(value)[0] for value in stacked))

    def iterations(self, op: Op, operands: Sequence[Data | None], run: RunRegion) -> Iterator[Mapping[int, Data]]:
        states = len(operands) - op["num_scan_inputs"]
        axes = op.get("scan_input_axes") or [0] * op["num_scan_inputs"]
        backward = op.get("scan_input_directions") or [0] * op["num_scan_inputs"]
        scanned = [np.moveaxis(data.array, axis, 0) for data, axis in zip(operands[states:], axes) if data]
        body, carried = op.regions[0], operands[:states]
        for slices in zip(*(array[::-1] if is_reversed else array for array, is_reversed in zip(scanned, backward))):
            values = run(body, [*carried, *map(Data, slices)])
            yield values
            carried = [values.get(value.id) for value in body.returns[:states]]
