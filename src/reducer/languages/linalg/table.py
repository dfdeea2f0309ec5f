"""The table that the op models of this language register in."""

from reducer.ir.op_model import ModelTable

MODELS = ModelTable(
    "reducer.languages.linalg.models", "arith bitcasts control_flow flow linalg_ext slices structured tensor tosa"
)
