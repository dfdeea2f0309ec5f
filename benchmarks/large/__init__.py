"""Decoders with gigabytes of weights, and a training step."""
