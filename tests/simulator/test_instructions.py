"""Single ops on the threads of one wave, against their definitions."""

import ml_dtypes
import numpy as np
import pytest
from support.kernels import in_llvm, on_memrefs

from reducer.interpreter.simt.amd.matrix_units import mfma, wmma

LANE = np.arange(64)
X = (LANE * 37 % 101 - 50).astype(np.int32)
UNSIGNED, ROW = X.view(np.uint32), LANE - LANE % 16


def dpp(control, rows=15, zeros="false"):
    return f"%y = rocdl.update.dpp %c3, %x with {control}, {rows}, 15, {zeros} : i32"


def constant(number, name="%k", type="i32"):
    return f"{name} = llvm.mlir.constant({number} : {type}) : {type}\n"


def of_float(op):
    return f"%f = llvm.sitofp %x : i32 to f32\n {op}\n %y = llvm.fptosi %g : f32 to i32"


def swap(rows, member):
    return f"""%n = llvm.sub %c0, %x : i32
      %p = rocdl.permlane{rows}.swap %x, %n, false, false : (i32, i32) -> <(i32, i32)>
      %y = llvm.extractvalue %p[{member}] : !llvm.struct<(i32, i32)>"""


LLVM = {
    "sdiv": ("%y = llvm.sdiv %x, %c3 : i32", np.trunc(X / 3)),
    "urem": ("%y = llvm.urem %x, %c3 : i32", UNSIGNED % 3),
    "fshl": ("%y = llvm.intr.fshl(%x, %x, %c3) : (i32, i32, i32) -> i32", (UNSIGNED << 3 | UNSIGNED >> 29).view("i4")),
    "ctlz": (
        '%y = "llvm.intr.ctlz"(%l) <{is_zero_poison = false}> : (i32) -> i32',
        [32 - int(lane).bit_length() for lane in LANE],
    ),
    "i4": ("%n = llvm.trunc %x : i32 to i4\n %y = llvm.sext %n : i4 to i32", (X + 8) % 16 - 8),
    "bits of nibbles": (
        """%v = llvm.bitcast %x : i32 to vector<8xi4>
        %n = llvm.extractelement %v[%c1 : i32] : vector<8xi4>
        %y = llvm.zext %n : i4 to i32""",
        X >> 4 & 15,
    ),
    "is.fpclass": (
        """%f = llvm.sitofp %x : i32 to f32
        %b = "llvm.intr.is.fpclass"(%f) <{bit = 72 : i32}> : (f32) -> i1
        %y = llvm.zext %b : i1 to i32""",
        X <= 0,
    ),
    "fmed3": (
        constant("-5.0", "%a", "f32") + constant("9.0", "%b", "f32") + of_float("%g = rocdl.fmed3 %f, %a, %b : f32"),
        np.clip(X, -5, 9),
    ),
    "switch": (
        """%r = llvm.and %l, %c3 : i32
        llvm.switch %r : i32, ^end(%c0 : i32) [ 1: ^end(%x : i32), 2: ^end(%l : i32) ]
        ^end(%y: i32):""",
        np.select([LANE % 4 == 1, LANE % 4 == 2], [X, LANE]),
    ),
    "a loop with its own count in each lane": (
        """llvm.br ^head(%c0, %c0 : i32, i32)
        ^head(%i: i32, %y: i32):
          %goes = llvm.icmp "slt" %i, %l : i32
          llvm.cond_br %goes, ^body, ^end
        ^body:
          %next = llvm.add %i, %c1 : i32
          %sum = llvm.add %y, %x : i32
          llvm.br ^head(%next, %sum : i32, i32)
        ^end:""",
        X * LANE,
    ),
    "a memset with its own length in each lane": (
        """%p = llvm.alloca %c1 x i32 : (i32) -> !llvm.ptr<5>
        llvm.store %x, %p : i32, !llvm.ptr<5>
        %n = llvm.and %l, %c1 : i32
        %zero = llvm.mlir.constant(0 : i8) : i8
        "llvm.intr.memset"(%p, %zero, %n) <{isVolatile = false}> : (!llvm.ptr<5>, i8, i32) -> ()
        %y = llvm.load %p : !llvm.ptr<5> -> i32""",
        np.where(LANE % 2, X & ~255, X),
    ),
    "a pointer into either of two buffers, kept in a struct": (
        """%a = llvm.alloca %c1 x i32 : (i32) -> !llvm.ptr<5>
        %b = llvm.alloca %c1 x !llvm.struct<(i8, i32)> : (i32) -> !llvm.ptr<5>
        %zeros = llvm.mlir.zero : !llvm.struct<(i8, i32)>
        llvm.store %zeros, %b : !llvm.struct<(i8, i32)>, !llvm.ptr<5>
        llvm.store %c0, %a : i32, !llvm.ptr<5>
        %field = llvm.getelementptr %b[0, 1] : (!llvm.ptr<5>) -> !llvm.ptr<5>, !llvm.struct<(i8, i32)>
        %is_low = llvm.icmp "slt" %l, %c3 : i32
        %p = llvm.select %is_low, %a, %field : i1, !llvm.ptr<5>
        llvm.store %x, %p : i32, !llvm.ptr<5>
        %again = llvm.load %p : !llvm.ptr<5> -> i32
        %own = llvm.load %a : !llvm.ptr<5> -> i32
        %y = llvm.add %again, %own : i32""",
        np.where(LANE < 3, 2 * X, X),
    ),
    "cmpxchg": (
        """llvm.store %c0, %lds : i32, !llvm.ptr<3>
        %pair = llvm.cmpxchg %lds, %c0, %x monotonic monotonic : !llvm.ptr<3>, i32
        %y = llvm.extractvalue %pair[0] : !llvm.struct<(i32, i1)>""",
        np.where(LANE, X[0], 0),
    ),
    "quad_perm": (dpp(0b00011011), X[LANE ^ 3]),
    "row_shl": (dpp(0x102), np.where(LANE % 16 < 14, np.roll(X, -2), 3)),
    "row_shr with bound_ctrl": (dpp(0x111, zeros="true"), np.where(LANE % 16, np.roll(X, 1), 0)),
    "row_ror": (dpp(0x121), X[ROW + (LANE - 1) % 16]),
    "row_bcast_15 into the odd rows": (dpp(0x142, rows=10), np.where(LANE // 16 % 2, X[ROW - 1], 3)),
    "ds_swizzle by masks": (constant(31 | 16 << 10) + "%y = rocdl.ds_swizzle %x, %k : (i32, i32) -> i32", X[LANE ^ 16]),
    "ds_swizzle in quads": (constant(0x8000) + "%y = rocdl.ds_swizzle %x, %k : (i32, i32) -> i32", X[LANE & ~3]),
    "ds_bpermute": ("%a = llvm.shl %x, %c2 : i32\n %y = rocdl.ds_bpermute %a, %x : (i32, i32) -> i32", X[X % 64]),
    "permlane16.swap": (swap(16, 0), np.where(LANE & 16, -X[LANE ^ 16], X)),
    "permlane32.swap": (swap(32, 1), np.where(LANE & 32, -X, X[LANE ^ 32])),
    "readfirstlane": ("%y = rocdl.readfirstlane %x : i32", np.full(64, X[0])),
    "ballot and mbcnt": (
        """%is_negative = llvm.icmp "slt" %x, %c0 : i32
        %bits = rocdl.ballot %is_negative : i64
        %low = llvm.trunc %bits : i64 to i32
        %y = rocdl.mbcnt.lo %low, %c0 : (i32, i32) -> i32""",
        [(X[: min(lane, 32)] < 0).sum() for lane in LANE],
    ),
}


@pytest.mark.parametrize("name", LLVM)
def test_an_op_of_the_last_stage(name):
    body, expected = LLVM[name]
    ran = in_llvm(body, X)
    assert (ran.results[0].array.tolist(), ran.hazard) == (np.asarray(expected).astype(int).tolist(), None)


def test_calls_and_constant_globals():
    declarations = """
      llvm.mlir.global private constant @table(dense<[5, 6, 7, 8]> : tensor<4xi32>) : !llvm.array<4 x i32>
      llvm.func @look_up(%i: i32) -> i32 {
        %table = llvm.mlir.addressof @table : !llvm.ptr
        %entry = llvm.getelementptr %table[0, %i] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.array<4 x i32>
        %value = llvm.load %entry : !llvm.ptr -> i32
        llvm.return %value : i32
      }"""
    body = "%i = llvm.and %x, %c3 : i32\n %y = llvm.call @look_up(%i) : (i32) -> i32"
    assert in_llvm(body, X, declarations=declarations).results[0].array.tolist() == (5 + X % 4).tolist()


@pytest.mark.parametrize(
    ("chip", "dtype"), [("gfx942", ml_dtypes.float8_e4m3fnuz), ("gfx950", ml_dtypes.float8_e4m3fn)]
)
def test_fp8_is_the_chips_own(chip, dtype):
    packing = "%f = llvm.sitofp %x : i32 to f32\n %y = rocdl.cvt.pk.fp8.f32 %f, %f -> %c1[true] : i32"
    packed = in_llvm(packing, X, chip=chip).results[0].array
    assert packed.view("u1").reshape(64, 4).tolist() == [[1, 0, byte, byte] for byte in X.astype(dtype).view("u1")]
    unpacking = "%g = rocdl.cvt.f32.fp8 %x[3] : f32\n %y = llvm.fptosi %g : f32 to i32"
    assert in_llvm(unpacking, packed, chip=chip).results[0].array.tolist() == X.astype(dtype).astype(int).tolist()


def test_nvidias_shuffle():
    body = (
        constant(31)
        + """%own = nvvm.read.ptx.sreg.laneid : i32
      %id = nvvm.read.ptx.sreg.tid.x : i32
      %other = nvvm.shfl.sync bfly %c0, %id, %c2, %k : i32 -> i32
      %y = llvm.add %other, %own : i32"""
    )
    assert in_llvm(body, X, chip="sm_90").results[0].array.tolist() == ((LANE ^ 2) + LANE % 32).tolist()


def test_the_layouts_are_those_of_amds_calculator():
    """Each is what `matrix_calculator.py --get-register` prints for one element, as a lane and an item."""
    left, _, result = mfma(32, 32, 8, 64, "f32", 16)
    assert (left.lanes[0, 17, 5], left.items[0, 17, 5]) == (49, 1)
    assert (result.lanes[0, 13, 2], result.items[0, 13, 2]) == (34, 5)
    result = mfma(16, 16, 4, 64, "f64", 4).accumulator
    assert (result.lanes[0, 13, 2], result.items[0, 13, 2]) == (18, 3)
    result = wmma(16, 16, 16, 32, "f16", 16, 1).accumulator
    assert (result.lanes[0, 5, 3], result.items[0, 5, 3]) == (19, 5)


MEMREF = "memref<64xi32>"
VECTOR = f"%v = vector.load %in[%i0] : {MEMREF}, vector<4xi32>\n"
EARLIER = {
    "subgroup_reduce in clusters": (
        "%y = gpu.subgroup_reduce maxsi %x cluster(size = 4, stride = 2) : (i32) -> i32",
        X.reshape(8, 4, 2).max(1, keepdims=True).repeat(4, 1).ravel(),
    ),
    "shuffle": (
        "%two = arith.constant 2 : i32\n %w = arith.constant 64 : i32\n %y, %ok = gpu.shuffle down %x, %two, %w : i32",
        np.where(LANE < 62, np.roll(X, -2), X),
    ),
    "subgroup_broadcast": ("%y = gpu.subgroup_broadcast %x, first_active_lane : i32", np.full(64, X[0])),
    "swizzle_bitmode": ("%y = amdgpu.swizzle_bitmode %x 31 0 4 : i32", X[LANE ^ 4]),
    "permlane_swap": ("%y = amdgpu.permlane_swap %x 16 : i32", X[LANE ^ 16]),
    "while": (
        """%r:2 = scf.while (%i = %i0, %s = %x) : (index, i32) -> (index, i32) {
          %goes = arith.cmpi slt, %i, %t : index
          scf.condition(%goes) %i, %s : index, i32
        } do { ^bb0(%i: index, %s: i32):
          %next = arith.addi %i, %i1 : index
          %sum = arith.addi %s, %x : i32
          scf.yield %next, %sum : index, i32
        }
        %y = arith.subi %r#1, %x : i32""",
        X * LANE,
    ),
    "gather and a masked reduction": (
        f"""%steps = vector.step : vector<4xindex>
        %mask = vector.create_mask %t : vector<4xi1>
        %all = vector.constant_mask [4] : vector<4xi1>
        %own = vector.broadcast %x : i32 to vector<4xi32>
        %g = vector.gather %in[%i2][%steps], %all, %own : {MEMREF}, vector<4xindex>, vector<4xi1>, vector<4xi32>
            into vector<4xi32>
        %y = vector.mask %mask {{ vector.reduction <minsi>, %g, %x : vector<4xi32> into i32 }} : vector<4xi1> -> i32""",
        [min([X[lane], *X[2 : 2 + min(lane, 4)]]) for lane in LANE],
    ),
    "outerproduct and an extract at each thread's own position": (
        VECTOR
        + """%zeros = arith.constant dense<0> : vector<4x4xi32>
        %p = vector.outerproduct %v, %v, %zeros : vector<4xi32>, vector<4xi32>
        %column = arith.remui %t, %i4 : index
        %y = vector.extract %p[1, %column] : i32 from vector<4x4xi32>""",
        X[1] * X[LANE % 4],
    ),
    "a transposing transfer out of bounds": (
        f"""%m = memref.expand_shape %in [[0, 1]] output_shape [16, 4] : {MEMREF} into memref<16x4xi32>
        %mask = vector.constant_mask [2, 2] : vector<2x3xi1>
        %r = vector.transfer_read %m[%t, %i1], %x, %mask {{permutation_map = affine_map<(a, b) -> (b, a)>}}
            : memref<16x4xi32>, vector<3x2xi32>
        %y = vector.extract %r[1, 1] : i32 from vector<3x2xi32>""",
        np.where(LANE < 15, X[(4 * LANE + 6) % 64], X),
    ),
    "packed elements": (
        """%nibbles = memref.alloc() : memref<64xi4, #gpu.address_space<workgroup>>
        %n = arith.trunci %x : i32 to i4
        memref.store %n, %nibbles[%t] : memref<64xi4, #gpu.address_space<workgroup>>
        %other = arith.xori %t, %i1 : index
        %back = memref.load %nibbles[%other] : memref<64xi4, #gpu.address_space<workgroup>>
        %y = arith.extsi %back : i4 to i32""",
        ((X + 8) % 16 - 8)[LANE ^ 1],
    ),
    "a view of bytes, and a scatter into it": (
        VECTOR
        + """%bytes = memref.alloca() : memref<32xi8>
        %m = memref.view %bytes[%i4][] : memref<32xi8> to memref<4xi32>
        %back = arith.constant dense<[3, 2, 1, 0]> : vector<4xi32>
        %all = vector.constant_mask [4] : vector<4xi1>
        vector.scatter %m[%i0][%back], %all, %v : memref<4xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
        %y = memref.load %m[%i1] : memref<4xi32>""",
        np.full(64, X[2]),
    ),
    "fp8 through the amdgpu dialect": (
        """%f = arith.sitofp %x : i32 to f32
        %packed = amdgpu.packed_trunc_2xfp8 %f, %f into undef[word 1] : f32 to vector<4xf8E4M3FNUZ>
        %g = amdgpu.ext_packed_fp8 %packed[2] : vector<4xf8E4M3FNUZ> to f32
        %y = arith.fptosi %g : f32 to i32""",
        X.astype(ml_dtypes.float8_e4m3fnuz).astype(int),
    ),
    "a scaled MFMA of ones, of which each lane's 32 are doubled": (
        """%ones = arith.constant dense<1.0> : vector<32xf4E2M1FN>
        %twos = arith.constant dense<2.0> : vector<4xf8E8M0FNU>
        %zeros = arith.constant dense<0.0> : vector<4xf32>
        %r = amdgpu.scaled_mfma 16x16x128 (%twos[0] * %ones) * (%twos[1] * %ones) + %zeros
            : vector<4xf8E8M0FNU>, vector<32xf4E2M1FN>, vector<4xf8E8M0FNU>, vector<32xf4E2M1FN>, vector<4xf32>
        %g = vector.extract %r[3] : f32 from vector<4xf32>
        %y = arith.fptosi %g : f32 to i32""",
        np.full(64, 4 * 128),
    ),
    "map_load": (
        f"""%whole = iree_codegen.load_from_buffer %in : {MEMREF} -> tensor<64xi32>
        %pad = arith.constant 7 : i32
        %moved = iree_linalg_ext.map_load %whole into %whole {{ ^bb0(%i: index):
          %j = arith.addi %i, %i2 : index
          iree_linalg_ext.yield %j, %pad : index, i32
        }} : tensor<64xi32> into tensor<64xi32> -> tensor<64xi32>
        %y = tensor.extract %moved[%t] : tensor<64xi32>""",
        [*X[2:], 7, 7],
    ),
}


@pytest.mark.parametrize("name", EARLIER)
def test_an_op_of_an_earlier_stage(name):
    body, expected = EARLIER[name]
    assert on_memrefs(body, X).results[0].array.tolist() == np.asarray(expected).tolist()
