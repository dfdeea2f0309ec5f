"""Which values decide when a loop ends. An edit to one of them may make the loop endless."""

from collections import defaultdict

from reducer.ir import Module, Value


def loop_control_values(module: Module) -> set[int]:
    """Finds the ids of the values on which the end of a loop depends."""
    sources: dict[int, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for op in module.walk():
        model = module.model(op)
        pending += model.exit_conditions(op)
        if carries := model.carries(op):
            for carry in carries:
                for value in (*carry.arguments, carry.result):
                    sources[value.id] += (carry.start, carry.step)
        else:
            for result in op.results:
                sources[result.id] += (*op.operands_and_captures, *(v for region in op.regions for v in region.returns))
    found: set[int] = set()
    while pending:
        if (value := pending.pop()).id not in found:
            found.add(value.id)
            pending += sources[value.id]
    return found
