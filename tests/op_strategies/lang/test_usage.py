"""An operand error shows the forms that the instruction does take."""

import numpy as np
import pytest

import tvm_ascend
from op_strategies import KernelBuilder, Layout, Memory, OpDef, Port, TensorDesc, register
from op_strategies.base.errors import KernelError
from op_strategies.platform.soc import get_soc
from tests.custom_ops import own_registry  # noqa: F401
from tvm_ascend.codegen.lower import lower


def ub(k, dtype="float32", shape=(8, 64)):
    return k.tile(Memory.UB, dtype, shape)


def refusal(write, soc="910b2"):
    k = KernelBuilder(get_soc(soc), [TensorDesc((4096,), "float16")], [])
    with pytest.raises(KernelError) as caught:
        write(k)
        lower(k.finish(), k.soc, "broken")
    return str(caught.value)


def test_a_missing_scratch_operand_is_shown():
    assert refusal(lambda k: k.trowsum(ub(k, shape=(8, 1)), ub(k))).splitlines() == [
        "910b2 has no TROWSUM on (UB ND, UB ND).",
        "On 910b2 it takes:",
        "  k.trowsum(dst, src, tmp)",
        "    dst: UB DN or ND, r × 1; src: UB ND, r × c; tmp: UB ND, scratch",
        "    dst, src: float16, float32, int16 or int32",
    ]


@pytest.mark.parametrize(
    ("write", "cause", "form"),
    [
        (lambda k: k.tload(ub(k), k.inputs[0]), "in0, where its .matrix(…)", "src: GM ND, r × c"),
        (lambda k: k.tmuls(ub(k), ub(k), 2.0), "(UB ND, UB ND, float)", "(dst, src, scalar=…)"),
        (lambda k: k.tmuls(ub(k), ub(k)), "needs a scalar", "(dst, src, scalar=…)"),
        (lambda k: k.tmuls(ub(k), ub(k), scalar=k.cores(2)), "at compile time", "scalar=…"),
        (lambda k: k.texp(ub(k), ub(k), scalar=1), "takes no scalar", "k.texp(dst, src)"),
        (lambda k: k.tcvt(ub(k), ub(k), mode="RINT"), "no parameter 'mode'", "rounding='RINT')"),
        (lambda k: k.tcvt(ub(k), ub(k), rounding="up"), "'TRUNC' or 'ODD' as rounding", "k.tcvt("),
        (lambda k: k.tcmp(ub(k), ub(k), ub(k)), "needs the parameter 'mode'", "other, mode=…)"),
        (lambda k: k.tdivs(ub(k), ub(k), scalar=1, scalar_first="yes"), "an integer", "first=0"),
        (lambda k: k.texp(ub(k), ub(k, "float16")), "dtypes", "dst, src: float16 or float32"),
        (lambda k: k.trowmax(ub(k), ub(k), ub(k)), "side of 64 where 1", "DN or ND, r × 1"),
        (
            lambda k: k.textract(
                k.tile(Memory.L0A, "int8", (32, 32)), k.tile(Memory.L1, "int8", (32, 32))
            ),
            "on (L0A ZZ, L1 ND)",
            "src: L1 NZ or ZN",
        ),
    ],
)
def test_the_cause_comes_first_and_then_the_forms(write, cause, form):
    first, _, rest = refusal(write).partition("\n")
    assert cause in first and form in rest


def test_only_the_chips_own_forms_are_shown():
    def load(k):
        k.tload(
            k.tile(Memory.L1, "float16", (16, 16), Layout.ZN), k.inputs[0].matrix(0, 16, 16, 16)
        )

    def multiply(k):
        memories = (Memory.L0C, Memory.L0A, Memory.L0B)
        k.tmatmul(*(k.tile(memory, "int16", (16, 16)) for memory in memories))

    assert "dst: L1 NZ" in refusal(load) and "dst: L1 NZ" not in refusal(load, "310p3")
    assert "dst: float32 with left, right: float16, bfloat16 or float32" in refusal(multiply)
    assert refusal(multiply, "310p3").splitlines()[-2:] == [
        "    dst: float32 with left, right: float16",
        "    dst: int32 with left, right: int8",
    ]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda k: k.tile("UB", "float32", (1, 8)), "such as Memory.UB, not 'UB'"),
        (lambda k: k.tile(Memory.GM, "float32", (1, 8)), "one of a core's own"),
        (lambda k: ub(k, shape=64), "(rows, columns), not 64"),
        (lambda k: ub(k, shape=(2, 4, 64)), "(rows, columns), not (2, 4, 64)"),
        (lambda k: ub(k, shape=(k.cores(2) + 1, 64)), "give sizes of the run to .sized"),
        (lambda k: k.tile(Memory.UB, "float32", (1, 8), "DN"), "such as Layout.NZ, not 'DN'"),
        (lambda k: k.tile(Memory.UB, "float32", (1, 8), slots=0), "1 or more, not 0"),
        (lambda k: k.tile(Memory.L0A, "float16", (16, 16)).transposed(), "ZZ tile has no"),
        (lambda k: k.texp(ub(k), ub(k).sized(16 / 2, 64)), "an integer, not 8.0"),
        (lambda k: k.trowsum(ub(k), ub(k), tmp=ub(k)), "by position, not as tmp="),
        (lambda k: k.tcvt(ub(k), ub(k), rounding=9), "as rounding, not 9"),
    ],
)
def test_a_wrong_argument_is_named(write, message):
    assert message in refusal(write)


def test_a_variable_ends_with_its_loop():
    op = register(OpDef("Late", inputs=[Port("x")], outputs=[Port("y", follow="x")]))

    @op.ai_core_kernel
    def late(k, workload, tiling):
        tile = ub(k, shape=(1, 8))
        with k.share(4, 2) as task:
            k.tload(tile, k.inputs[0].matrix(task * 8, 1, 8, 8))
        k.tstore(k.outputs[0].matrix(task * 8, 1, 8, 8), tile)

    with pytest.raises(KernelError, match="task is used after the end of its `with` block"):
        tvm_ascend.run_op(op, np.ones(32, "float32"))


def test_a_misspelt_instruction_gets_a_suggestion():
    k = KernelBuilder(get_soc("910b2"), [], [])
    with pytest.raises(AttributeError, match="Did you mean 'trowsum'"):
        k.rowsum()


def test_the_users_line_stands_beside_the_cause():
    op = register(OpDef("Broken", inputs=[Port("x")], outputs=[Port("y", follow="x")]))
    op.ai_core_kernel(lambda k, workload, tiling: k.texp(ub(k)))
    with pytest.raises(KernelError, match=r"on \(UB ND\)\. \(test_usage\.py:\d+\)\nOn 910b2"):
        tvm_ascend.run_op(op, np.ones(8, "float32"))
