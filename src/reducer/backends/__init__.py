"""Compile and run, always in another process. `registry` names the backends."""
