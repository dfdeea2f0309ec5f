"""The two sets of MLIR bindings: jaxlib's for StableHLO, IREE's for torch and for IREE's own dialects."""

import threading
from pathlib import Path

from reducer.ir.mlir import Bindings

_per_thread = threading.local()


def bindings(*, iree: bool) -> Bindings:
    """Gives this thread's own context, since none is thread-safe."""
    name = "iree" if iree else "jaxlib"
    if not hasattr(_per_thread, name):
        setattr(_per_thread, name, fresh_bindings(iree=iree))
    found: Bindings = getattr(_per_thread, name)
    return found


def fresh_bindings(*, iree: bool) -> Bindings:
    """Makes a new context. A used one renames the resources that it has seen, and never frees a constant."""
    return _of_iree() if iree else _of_jaxlib()


def text_of_bytecode(bytecode: bytes, *, iree: bool) -> str:
    """Prints bytecode as text, with its locations. Raises `InvalidModule`."""
    return str(fresh_bindings(iree=iree).parse(bytecode).operation.get_asm(enable_debug_info=True))


def write_text_of_bytecode(bytecode: bytes, path: Path, *, iree: bool) -> None:
    """Prints bytecode into a file, so that the text is never in memory whole."""
    module = fresh_bindings(iree=iree).parse(bytecode)
    with path.open("wb") as file:
        module.operation.print(file=file, binary=True, enable_debug_info=True)


def _of_iree() -> Bindings:
    from iree.compiler import ir

    context = ir.Context()
    context.enable_multithreading(False)
    return Bindings(ir, context)


def _of_jaxlib() -> Bindings:
    # jax has a function for this, but importing jax takes seconds.
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    for register in (sdy.register_dialect, mhlo.register_mhlo_dialect, chlo.register_dialect):
        register(context)
    stablehlo.register_dialect(context)
    context.load_all_available_dialects()
    return Bindings(ir, context)
