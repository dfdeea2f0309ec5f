"""Runs a module from the stream dialect down to LLVM's, with all threads of a launch at once, in NumPy."""
