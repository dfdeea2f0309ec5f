"""The engine, with the questions that only the reducer asks of a jaxlib. It runs in the user's environment."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

# By its path, since that environment has no reduce-repro installed.
_ENGINE = runpy.run_path(str(Path(__file__).with_name("engine.py")))
_Base: Any = _ENGINE["Engine"]
xla_mlir = _ENGINE["xla_mlir"]


class Engine(_Base):  # type: ignore[misc]
    """Also describes its jaxlib, and converts text for it."""

    def environment(self) -> str:
        """Gives what JAX's bug form asks for."""
        return str(jax.print_environment_info(return_string=True))

    def describe(self) -> dict[str, str]:
        """Gives the versions and the kind of device."""
        capability = getattr(self.devices[0], "compute_capability", "")
        return {
            "jax": jax.__version__,
            "jaxlib": jaxlib.__version__,
            "stablehlo": stablehlo.get_current_version(),
            "device": self.devices[0].device_kind,
            "capability": str(capability),
        }

    def hardware(self) -> dict[str, Any]:
        """Gives the kinds of all visible devices, and the platform's version."""
        return {"kinds": [d.device_kind for d in self.visible], "driver": self.devices[0].client.platform_version}

    def parse_error(self, path: str) -> str | None:
        """Gives the parser's message about a file, if it has one."""
        try:
            with make_ir_context():
                ir.Module.parse(Path(path).read_text(encoding="utf-8"))
        except ir.MLIRError as error:
            return str(error)
        return None

    def artifact_to_text(self, source: str, target: str) -> None:
        """Converts a portable artifact to this release's text."""
        with make_ir_context():
            # StableHLO's own function of this name crashes in jaxlib 0.4.23.
            module = xla_mlir().deserialize_portable_artifact(Path(source).read_bytes())
            module = ir.Module.parse(module) if isinstance(module, (str, bytes)) else module
            Path(target).write_text(module.operation.get_asm(), encoding="utf-8")

    def text_to_artifact(self, source: str, target: str, version: str) -> None:
        """Converts this release's text to a portable artifact."""
        text = Path(source).read_text(encoding="utf-8")
        Path(target).write_bytes(xla_mlir().serialize_portable_artifact(text, version))
