"""Kernels in each of their forms, read, printed and reduced on several releases of IREE."""
