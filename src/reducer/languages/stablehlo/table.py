"""The table in which StableHLO's op models register."""

from reducer.ir.op_model import ModelTable

MODELS = ModelTable(
    "reducer.languages.stablehlo",
    """collectives contraction control_flow custom_calls dynamic elementwise indexing later_ops
    linear_algebra movement reduction""",
)
