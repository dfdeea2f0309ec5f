"""Runs generated healthy kernels on the simulated AMD GPU."""
