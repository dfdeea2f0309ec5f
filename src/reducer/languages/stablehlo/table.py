"""The table in which StableHLO's op models register."""

from reducer.languages.op_model import ModelTable

MODELS = ModelTable("reducer.languages.stablehlo.ops")
