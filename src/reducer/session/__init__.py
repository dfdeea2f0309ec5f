"""One loaded model with its inputs, its target and its oracle."""
