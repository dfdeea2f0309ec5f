"""HLO as `--xla_dump_to` writes it, converted by jaxlib."""

from pathlib import Path

from reducer.backends.pool import EngineFailed, pool_of
from reducer.backends.workspace import Workspace
from reducer.errors import BadInput


def as_stablehlo(source: Path, workspace: Workspace) -> bytes:
    """In a worker, because XLA aborts on HLO that it does not like."""
    target = workspace.path(".mlirbc")
    try:
        pool_of(workspace, "hlo_engine.py").call({"env": {}, "options": {}}, "convert", source, target)
    except EngineFailed as error:
        raise BadInput(f"jaxlib cannot convert this HLO: {str(error).strip()[:600]}") from None
    return target.read_bytes()
