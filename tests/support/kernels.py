"""Wraps a hand-written kernel in a host program. Thread %t of the launch has input %x, and defines its result %y."""

import numpy as np
from iree.compiler import ir

from reducer.interpreter.simt import machine, reader, simulation
from reducer.ir import Data
from reducer.runtime.attempt import Attempt

_LAYOUT = (
    "#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>"
)


def _program(code, threads, workgroups, chip):
    size, type, resource = threads * workgroups, f"tensor<{threads * workgroups}xi32>", "!stream.resource<external>"
    wave = 32 if chip.startswith(("gfx1", "sm")) else 64
    text = f"""
    hal.executable private @e {{
      hal.executable.variant public @v target(<"rocm", "rocm-hsaco-fb", {{arch = "{chip}"}}>) {{
        hal.executable.export public @k ordinal(0) layout({_LAYOUT}) count(%d: !hal.device) -> (index, index, index) {{
          %n = arith.constant {workgroups} : index
          %one = arith.constant 1 : index
          hal.return %n, %one, %one : index, index, index
        }} <workgroup_size = [{threads} : index, 1 : index, 1 : index], subgroup_size = {wave}>
        builtin.module {{ {code} }}
      }}
    }}
    util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view {{
      %z = arith.constant 0 : index
      %n = arith.constant {4 * size} : index
      %in = stream.tensor.import %view : !hal.buffer_view -> {type} in {resource}{{%n}}
      %out = stream.resource.alloc uninitialized : {resource}{{%n}}
      %done = stream.cmd.execute with(%in as %a: {resource}{{%n}}, %out as %b: {resource}{{%n}}) {{
        stream.cmd.dispatch @e::@v::@k {{ ro %a[%z for %n] : {resource}{{%n}}, rw %b[%z for %n] : {resource}{{%n}} }}
      }} => !stream.timepoint
      %ready = stream.timepoint.await %done => %out : {resource}{{%n}}
      %result = stream.tensor.export %ready : {type} in {resource}{{%n}} -> !hal.buffer_view
      util.return %result : !hal.buffer_view
    }}"""
    module = ir.Module.parse(text, ir.Context())
    return reader.read(module.operation.get_asm(print_generic_op_form=True, use_local_scope=True))


def _simulated(code, values, threads, chip):
    program = _program(code, threads, len(values) // threads, chip)
    return simulation.simulate(machine.Run(program, Attempt(20)), "main", [Data(np.asarray(values, np.int32))])


def in_llvm(body, values, threads=None, chip="gfx942", declarations=""):
    """%c0 to %c3 and %c64 are constants, %lds has a dword for each of 128 threads, and %l is the thread's own id."""
    threads = threads or len(values)
    constants = "\n".join(f"%c{n} = llvm.mlir.constant({n} : i32) : i32" for n in (0, 1, 2, 3, 64))
    code = f"""{declarations}
    llvm.mlir.global private @lds() {{addr_space = 3 : i32}} : !llvm.array<128 x i32>
    llvm.func @k(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>) {{
      {constants}
      %lds = llvm.mlir.addressof @lds : !llvm.ptr<3>
      %l = rocdl.workitem.id.x : i32
      %group = rocdl.workgroup.id.x : i32
      %threads = llvm.mlir.constant({threads} : i32) : i32
      %first = llvm.mul %group, %threads : i32
      %t = llvm.add %first, %l : i32
      %from = llvm.getelementptr %in[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %to = llvm.getelementptr %out[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
      %x = llvm.load %from : !llvm.ptr<1> -> i32
      {body}
      llvm.store %y, %to : i32, !llvm.ptr<1>
      llvm.return
    }}"""
    return _simulated(code, values, threads, chip)


def on_memrefs(body, values, chip="gfx942", declarations=""):
    """%i0 to %i4 are indices, and %in and %out are memrefs."""
    type = f"memref<{len(values)}xi32>"
    constants = "\n".join(f"%i{n} = arith.constant {n} : index" for n in range(5))
    code = f"""{declarations}
    func.func @k() {{
      {constants}
      %in = hal.interface.binding.subspan layout({_LAYOUT}) binding(0) offset(%i0) : {type}
      %out = hal.interface.binding.subspan layout({_LAYOUT}) binding(1) offset(%i0) : {type}
      %t = gpu.thread_id x
      %x = memref.load %in[%t] : {type}
      {body}
      memref.store %y, %out[%t] : {type}
      return
    }}"""
    return _simulated(code, values, len(values), chip)
