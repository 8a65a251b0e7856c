"""An OpDef in C++ means what its twin in Python means."""

import numpy as np
import pytest

from op_strategies import Attr, OpDef, Port, SocConfig
from tests.custom_ops import node_of, own_registry, scaling, tensor  # noqa: F401
from tests.op_strategies.ascendc.projects import chosen_for, operator, shared_cache  # noqa: F401
from tvm_ascend import AscendError, run_op

PAIRED = OpDef(
    "Paired",
    [
        Port("a", ["float16", "int32"], formats=["ND", "NCHW"]),
        Port(
            "b",
            param_type="optional",
            dtype_list=["int64", "bool"],
            format_list=["ND"],
            value_depend="required",
        ),
    ],
    [
        Port("c", ["bfloat16", "float64"], formats=["ND", "ND"]),
        Port("d", param_type="dynamic", follow="a", shape_depends_on_compute=True),
    ],
    attrs=[
        Attr("axis", "int", required=True),
        Attr("rate", "float", 0.1),
        Attr("mode", "string", "edge"),
        Attr("pads", "list_list_int", ((1, 2), ())),
        Attr("flags", "list_bool", (True, False)),
    ],
)
PER_CHIP = OpDef(
    "PerChip",
    [Port("a", ["float16"], formats=["NCHW"])],
    [Port("b", follow="a")],
    socs={
        "ascend910b": None,
        "ascend310p": SocConfig([Port("a", ["int8"], "optional", formats=["NCHW"])]),
        "ascend310b": SocConfig([Port("a", ["float32"], "optional", formats=["NCHW"])]),
    },
)


@pytest.mark.parametrize("twin", [PAIRED, PER_CHIP], ids=lambda op: op.type)
def test_the_records_are_equal(twin):
    op = operator(twin.type)
    assert (op.signature, op.attrs, op.signatures) == (twin.signature, twin.attrs, twin.signatures)


def test_an_input_follows_in_dtype_and_not_in_shape():
    op = operator("Following")
    result = node_of(op(tensor("float32", (2, 3)), tensor("float32", (3,)))).output
    assert (result.shape, result.dtype) == ((3,), "bool")
    with pytest.raises(AscendError, match="'b' follows 'a', but has another dtype"):
        node_of(op(tensor("float32"), tensor("float16")))


def test_an_operator_with_no_kernel_says_so_and_takes_one_in_python():
    op, x = operator("PerChip"), np.float16([1, 2])
    with pytest.raises(AscendError, match="op_kernel/ defines a __global__ function per_chip"):
        run_op(op, x)
    op.ai_core_kernel()(scaling(3))
    assert run_op(op, x).outputs[0].tolist() == [3, 6]
    assert "not for 910a" in chosen_for(op(tensor("float16")), "910a")[1]


def test_a_kernel_in_a_comment_is_none():
    assert not operator("Paired").kernels.ai_core
