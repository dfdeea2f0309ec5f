"""Compiles and runs StableHLO through PJRT, on any jaxlib from 0.4.23 on. Needs only jax and NumPy."""

import io
import os
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.interpreters.mlir import make_ir_context
from jax._src.lib import xla_client
from jax._src.sharding_impls import GSPMDSharding
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo


def xla_mlir() -> Any:
    """Gives XLA's MLIR helpers."""
    return xla_client._xla.mlir


def entry_type(module: Any) -> Any:
    """Gives the type of the function main."""
    functions = (op for op in module.body.operations if "function_type" in op.attributes)
    main = next(op for op in functions if str(op.attributes["sym_name"]) == '"main"')
    return ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value)


def with_static_shapes(text: str, inputs: list[Any]) -> str:
    """Refines a module to one set of sizes, which is what XLA compiles for."""
    from jaxlib.mlir import passmanager

    stablehlo.register_stablehlo_passes()
    with make_ir_context():
        module = ir.Module.parse(text)
        elements = (ir.RankedTensorType(argument).element_type for argument in entry_type(module).inputs)
        types = ",".join(f"tensor<{'x'.join(map(str, (*a.shape, e)))}>" for a, e in zip(inputs, elements))
        if types:
            passmanager.PassManager.parse(f"builtin.module(stablehlo-refine-arguments{{types='{types}'}})").run(
                module.operation
            )
        bytecode = io.BytesIO()
        module.operation.write_bytecode(bytecode)
        refined = xla_mlir().refine_polymorphic_shapes(bytecode.getvalue(), validate_static_shapes=False)
        return str(ir.Module.parse(refined))


def load_linear_algebra() -> None:
    """Binds jaxlib's LAPACK calls to SciPy's library. JAX only does so when it lowers one, and else they crash."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()


def declared_layouts(program: Any, text: str) -> "list[Any] | None":
    """Gives the layouts of a program's arguments, unless they all have the default one."""
    return program.get_parameter_layouts() if re.search(r'layout_mode = "(?!default)', text) else None


def placed(array: Any, sharding: Any, layout: Any) -> Any:
    """Puts an array on its devices. PJRT does not check a buffer's layout, and reads it in the declared one."""
    if layout is None:
        return jax.device_put(array, sharding)
    from jax.experimental import layout as layouts

    # In older releases, Layout is called DeviceLocalLayout, and Format is called Layout.
    is_renamed = hasattr(layouts, "Format")
    on_device, whole = (layouts.Layout, layouts.Format) if is_renamed else (layouts.DeviceLocalLayout, layouts.Layout)
    return jax.device_put(array, whole(on_device.from_pjrt_layout(layout), sharding))


def absent_devices(platform: str, target_config: str, count: int) -> list[Any]:
    """Gives devices that can only be compiled for. It takes the platform's plug-in, but no driver and no device."""
    from jax.experimental import topologies

    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    return list(
        topologies.get_topology_desc("", platform, target_config=target_config, topology=f"1x1x{count}").devices
    )


class Engine:
    """Compiles and runs on the devices of one platform."""

    def __init__(self, platform: str, device: "int | None" = 0, partitions: int = 1, target_config: str = "") -> None:
        """Claims `partitions` devices, counting from `device`. With no `device`, it sees them all.

        With a `target_config` it claims none, and only compiles for the GPU that this describes.
        """
        self.target_config = target_config
        jax.config.update("jax_enable_x64", True)
        if target_config:
            self.visible = self.devices = absent_devices(platform, target_config, partitions)
            return
        first = device or 0
        if platform == "cpu":
            count = f"--xla_force_host_platform_device_count={first + partitions}"
            os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {count}"
        # JAX opens every GPU that it can see, and other people may be using those.
        hides_others = device is not None and platform in ("cuda", "rocm", "gpu")
        if hides_others:
            for vendor in ("cuda", "rocm"):
                jax.config.update(f"jax_{vendor}_visible_devices", ",".join(map(str, range(first, first + partitions))))
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        platform = {"metal": "METAL"}.get(platform, platform)
        jax.config.update("jax_platforms", platform)
        self.visible = jax.devices(platform)
        is_filtered = hides_others and len(self.visible) <= partitions
        self.devices = self.visible if is_filtered else self.visible[first : first + partitions]
        if len(self.devices) < partitions:
            raise RuntimeError(f"the module needs {partitions} devices, and there are {len(self.devices)}")

    def compile(self, path: str, inputs: list[Any]) -> Any:
        """Compiles the module in a file, for inputs of these shapes."""
        text = Path(path).read_text(encoding="utf-8")
        if "@lapack_" in text or "@blas_" in text:
            load_linear_algebra()
        if re.search(r"tensor<[\dx]*\?", text):
            text = with_static_shapes(text, inputs)
        count = len(self.devices)
        options = xla_client.CompileOptions()
        options.num_replicas, options.num_partitions = 1, count
        options.device_assignment = xla_client.DeviceAssignment.create(np.array([[d.id for d in self.devices]]))
        options.executable_build_options.use_spmd_partitioning = count > 1
        if "sdy." in text:
            options.executable_build_options.use_shardy_partitioner = True
        # As JAX does. Else XLA may take ptxas and libdevice from another CUDA than the environment's.
        cuda_path = getattr(jax._src.lib, "cuda_path", None)
        if cuda_path and "xla_gpu_cuda_data_dir" not in os.environ.get("XLA_FLAGS", ""):
            options.executable_build_options.debug_options.xla_gpu_cuda_data_dir = cuda_path
        return self.executable(text, options), text

    def executable(self, text: str, options: Any) -> Any:
        """Hands a module to the client."""
        client = self.devices[0].client
        if self.target_config:
            with make_ir_context():
                return client.compile(ir.Module.parse(text), xla_client.DeviceList(tuple(self.devices)), options)
        if hasattr(client, "compile_and_load"):
            return client.compile_and_load(text, xla_client.DeviceList(tuple(self.devices)), options)
        return client.compile(text, options)

    def run(self, compiled: Any, inputs: list[Any]) -> list[Any]:
        """Runs what `compile` gave, and gathers the results."""
        program, text = compiled
        layouts = declared_layouts(program, text) or [None] * len(inputs)
        if len(self.devices) == 1:
            device = jax.sharding.SingleDeviceSharding(self.devices[0])
            results = program.execute_sharded([placed(array, device, layout) for array, layout in zip(inputs, layouts)])
            return [np.asarray(shards[0]) for shards in results.disassemble_into_single_device_arrays()]
        whole = [xla_client.HloSharding.replicate()]
        shardings = (GSPMDSharding(self.devices, s) for s in program.get_parameter_shardings() or whole * len(inputs))
        arguments = list(map(placed, inputs, shardings, layouts))
        pieces = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
        with make_ir_context():
            shapes = [tuple(ir.RankedTensorType(result).shape) for result in entry_type(ir.Module.parse(text)).results]
        return [
            np.asarray(jax.make_array_from_single_device_arrays(shape, GSPMDSharding(self.devices, layout), shards))
            for shards, layout, shape in zip(pieces, program.get_output_shardings() or whole * len(shapes), shapes)
        ]
