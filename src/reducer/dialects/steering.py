"""Which values decide when a loop ends. An edit to one of them may make the loop endless."""

from collections import defaultdict

from reducer.ir.graph import Module, Value


def steering_values(module: Module) -> set[int]:
    sources: dict[int, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for op in module.walk():
        if op.name == "stablehlo.while":
            condition, body = op.regions
            pending += condition.returns
            for start, step, *carried in zip(
                op.operands, body.returns, condition.arguments, body.arguments, op.results
            ):
                for value in carried:
                    sources[value.id] += (start, step)
            continue
        if op.name == "onnx.Loop":
            pending += (*op.operands[:2], op.regions[0].returns[0])
        for result in op.results:
            sources[result.id] += (*op.uses, *(value for region in op.regions for value in region.returns))
    found: set[int] = set()
    while pending:
        if (value := pending.pop()).id not in found:
            found.add(value.id)
            pending += sources[value.id]
    return found
