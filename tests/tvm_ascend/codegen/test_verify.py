"""Each limit of the instruction table rejects a program that breaks it."""

import pytest

from op_strategies.base.errors import CapacityError, KernelError
from op_strategies.lang.builder import KernelBuilder
from op_strategies.platform import isa
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Layout, Memory, Pipe
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen import verify
from tvm_ascend.codegen.lower import lower


def ub(k, dtype="float32", shape=(4, 64)):
    return k.tile(Memory.UB, dtype, shape)


def l1(k, shape=(64, 64)):
    return k.tile(Memory.L1, "float16", shape, Layout.NZ)


def gm(k, rows=4, cols=64, pitch=64, dtype="float32", offset=0):
    return k.inputs[0].view(offset, (rows, cols), (pitch, 1), dtype=dtype)


def matmul(k, dtype, m=16, inner=16, other_inner=16):
    left, right = (
        k.tile(Memory.L0A, dtype, (m, inner)),
        k.tile(Memory.L0B, dtype, (other_inner, 16)),
    )
    k.tmatmul(k.tile(Memory.L0C, "float32", (m, 16)), left, right)


def misaligned_in_a_loop(k):
    tile = ub(k)
    with k.loop(4) as i:
        k.texpands(tile.window(0, i * 4, 1, 4), scalar=0.0)


BROKEN = [
    ("dtypes", lambda k: k.tadd(*[ub(k, "bfloat16")] * 3)),
    ("dtypes", lambda k: k.tcvt(ub(k, "int8"), ub(k))),
    ("has no TADD on", lambda k: k.tadd(ub(k), ub(k), l1(k))),
    ("has no TMOV on", lambda k: k.tmov(l1(k), ub(k))),
    ("side of 32 where 64", lambda k: k.tadd(ub(k), ub(k), ub(k).sized(4, 32))),
    ("side of 32 where 16", lambda k: matmul(k, "float16", other_inner=32)),
    ("valid size of 65", lambda k: k.texpands(ub(k).sized(4, 65), scalar=0.0)),
    ("not a multiple of", lambda k: k.texpands(ub(k).alias((4, 60)), scalar=0.0)),
    ("not aligned to 32", lambda k: k.texpands(ub(k).window(0, 4, 1, 8), scalar=0.0)),
    ("not aligned to 32", misaligned_in_a_loop),
    ("overflows ub_0", lambda k: k.texpands(ub(k).alias((5, 64)), scalar=0.0)),
    ("reaches outside in0", lambda k: k.tload(ub(k), gm(k, offset=2**20))),
    ("contiguous", lambda k: k.tload(ub(k), k.inputs[0].view(0, (4, 64), (128, 2)))),
    ("fewer than 4096 rows", lambda k: k.tload(ub(k, shape=(4096, 8)), gm(k, 4096, 8))),
    ("at most 65535", lambda k: k.tload(l1(k, (2, 64)), gm(k, 2, 64, 65536, "float16"))),
    (
        "multiples of 32 bytes",
        lambda k: k.tload(k.tile(Memory.L1, "float32", (4, 60)), gm(k, cols=60)),
    ),
    (
        "col must be a multiple of 16",
        lambda k: k.textract(k.tile(Memory.L0A, "float16", (16, 16)), l1(k), col=8),
    ),
    (
        "inside the source",
        lambda k: k.textract(k.tile(Memory.L0A, "float16", (32, 16)), l1(k), row=48),
    ),
    ("in place", lambda k: k.trecip(*[ub(k)] * 2)),
    ("scratch tile needs", lambda k: k.ttrans(ub(k, shape=(64, 4)), ub(k), ub(k, shape=(1, 8)))),
    ("per-row operand", lambda k: k.trowexpandadd(ub(k), ub(k), ub(k, shape=(4, 16)))),
    ("must be valid", lambda k: k.trowexpandadd(ub(k), ub(k), ub(k, shape=(4, 8)).sized(4, 1))),
    (
        "multiple of 64 bytes",
        lambda k: k.tmov(
            k.tile(Memory.BT, "float32", (1, 16)), k.tile(Memory.L1, "float16", (1, 16))
        ),
    ),
    (
        "consecutive pixels",
        lambda k: k.tstore(
            k.workspace("float32", 4096).view(
                0, (2, 4, 4, 8), (512, 64, 8, 1), layout=Layout.NC1HWC0
            ),
            k.tile(Memory.L0C, "float32", (16, 16)),
        ),
    ),
    (
        "int32 sums",
        lambda k: k.tstore(
            k.workspace("int32", 256).view(
                0, (2, 1, 16, 8), (128, 128, 8, 1), layout=Layout.NC1HWC0
            ),
            k.tile(Memory.L0C, "int32", (16, 16)),
        ),
    ),
    ("equality", lambda k: k.tcmp(ub(k, "uint8"), *[ub(k, "int32")] * 2, mode="LT")),
    ("ids run from 0 to 5", lambda k: k.wait_flag(Pipe.V, Pipe.MTE2, 6)),
    ("two different pipes", lambda k: k.set_flag(Pipe.V, Pipe.V, 0)),
    ("asks for 49 cores", lambda k: k.texpands(ub(k), scalar=0.0) or k.cores(49)),
]


def lowered(write, soc="910b2"):
    k = KernelBuilder(get_soc(soc), [TensorDesc((2**20,), "float32")], [])
    write(k)
    return lower(k.finish(), k.soc, "broken")


@pytest.mark.parametrize(("message", "write"), BROKEN)
def test_a_broken_limit_is_named(message, write):
    with pytest.raises(KernelError, match=message):
        lowered(write)


def test_a_chip_has_only_its_own_instructions():
    lowered(lambda k: matmul(k, "float32"))
    with pytest.raises(KernelError, match="cube of 310p3 does not multiply float32"):
        lowered(lambda k: matmul(k, "float32"), "310p3")
    with pytest.raises(KernelError, match="310p3 has no TLOAD"):
        lowered(lambda k: k.tload(l1(k), gm(k, 64, 64, dtype="float16")), "310p3")


@pytest.mark.parametrize(
    ("message", "write"),
    [
        ("convert float32 to float32", lambda k: k.tcvt(ub(k), ub(k), rounding="FLOOR")),
        ("convert int64 to float32", lambda k: k.tcvt(ub(k), ub(k, "int64"))),
        ("convert int16 to float32", lambda k: k.tcvt(ub(k), ub(k, "int16"))),
        ("with the rounding TRUNC", lambda k: k.tcvt(ub(k, "float16"), ub(k), rounding="TRUNC")),
        ("compare int32", lambda k: k.tcmps(ub(k, "uint8"), ub(k, "int32"), mode="EQ", scalar=1)),
    ],
)
def test_a_chip_has_only_its_own_conversions_and_comparisons(message, write, tmp_path):
    (own := tmp_path / "own.toml").write_text('version = 1\nlike = "310p3"')
    for soc in ("910b2", "310b1"):
        lowered(write, soc)
    for soc in ("310p3", own):
        with pytest.raises(KernelError, match=message):
            lowered(write, soc)


def test_the_top_of_ub_stays_free():
    def fill(kib):
        return lambda k: k.texpands(ub(k, shape=(kib, 256)), scalar=0.0)

    lowered(fill(184))
    with pytest.raises(CapacityError, match=r"overflows UB.*test_verify\.py:\d+"):
        lowered(fill(185))


def test_every_rule_of_the_table_exists():
    named = {rule for instruction in isa.INSTRUCTIONS.values() for rule in instruction.rules}
    assert named == set(verify._RULES)
