"""Targets and references. Each compiles and runs in another process; `registry` names them."""
