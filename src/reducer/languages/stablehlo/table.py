"""The table in which StableHLO's op models register."""

from reducer.ir.op_model import ModelTable

MODELS = ModelTable("reducer.languages.stablehlo.ops")
