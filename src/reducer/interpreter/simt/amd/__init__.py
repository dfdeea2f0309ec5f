"""What is particular to AMD's GPUs: the amdgpu and rocdl dialects."""

from reducer.interpreter.simt.amd import conversions, cross_lane, device, matrix_units  # noqa: F401
