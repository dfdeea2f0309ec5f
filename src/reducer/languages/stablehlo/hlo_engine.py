"""Converts HLO, as text or as a proto, to StableHLO. It may run in the user's environment."""

import re
from pathlib import Path

from jaxlib import _hlo, _jax


def first_field(message: bytes) -> bytes:
    """Gives what a protobuf message holds in its field 1, if that comes first."""
    length = shift = 0
    for position, byte in enumerate(message[1:11], 2):
        length |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return message[position : position + length] if message[0] == 0x0A else b""
    return b""


class Engine:
    """Runs in a worker."""

    def convert(self, source: str, target: str) -> int:
        """Converts one file to another, and returns the number of partitions, which the conversion loses."""
        proto = Path(source).read_bytes()
        partitions = 1
        if proto.lstrip().startswith(b"HloModule"):
            if stated := re.search(rb"\bnum_partitions=(\d+)", proto):
                partitions = int(stated[1])
            proto = _hlo.hlo_module_from_text(proto.decode()).as_serialized_hlo_module_proto()
        else:
            # A dump wraps the module in an HloProto, a snapshot wraps that, and the module starts with its name.
            while (inner := first_field(proto)) and b"\x1a" in inner:
                proto = inner
        Path(target).write_bytes(_jax.mlir.hlo_to_stablehlo(proto))
        return partitions

    def convert_to_text(self, source: str, target: str) -> int:
        """Converts to text in the place of bytecode, which another release cannot read."""
        from jax._src.interpreters.mlir import ir, make_ir_context

        partitions = self.convert(source, target)
        module = ir.Module.parse(Path(target).read_bytes(), make_ir_context())
        Path(target).write_text(module.operation.get_asm(enable_debug_info=True), "utf-8")
        return partitions
