"""The examples of the vendor's guide to prototypes, each with the meaning that it states."""

import itertools

import numpy as np
import pytest

from op_strategies import Attr, OpDef, Port, SocConfig, Workload, get_op, register
from op_strategies.platform.soc import get_soc
from op_strategies.prototype import constant, select_implementation
from tests.custom_ops import node_of, own_registry, scaling, tensor, unary  # noqa: F401
from tvm_ascend import AscendError, run_op

F16, F32, BF16, I32, I64 = "float16", "float32", "bfloat16", "int32", "int64"
THREE = {"dtypes": ["DT_FLOAT16", "DT_FLOAT", "DT_INT32"], "formats": ["FORMAT_ND"] * 3}


def refusal(op, soc, *inputs):
    """Why the chip's AI Core does not take the call; None if it does."""
    chosen = select_implementation(Workload.of(node_of(op(*inputs)), get_soc(soc)))
    return chosen if isinstance(chosen, str) else None


def with_kernel(op):
    op = register(op)
    op.ai_core_kernel()(scaling(2))
    return op


@pytest.mark.parametrize(
    ("op_type", "kernel"),
    [("Abc", "abc"), ("AbcDef", "abc_def"), ("AbcAAc", "abc_a_ac"), ("Conv2DTik", "conv2_d_tik")],
)
def test_the_kernel_name_follows_from_the_type(op_type, kernel):
    assert unary(op_type).kernel_name == kernel


def test_paired_lists_allow_only_their_columns_and_the_functions_are_used():
    seen = []
    op = register(
        OpDef(
            "AddCustom",
            [Port("x", **THREE), Port("y", **THREE)],
            [Port("z", **THREE)],
            infer_shape=lambda node: node.input("y").shape,
            infer_dtype=lambda node: node.input(0).dtype,
            socs=["ascend910b"],
        )
    )
    op.ai_core_kernel(tiling=lambda workload: seen.append(workload.soc.name))(scaling(2))
    for dtype in (F16, F32, I32):
        result = node_of(op(tensor(dtype, (6,)), tensor(dtype, (2, 3)))).output
        assert (result.shape, result.dtype) == ((2, 3), dtype)
    with pytest.raises(AscendError) as error:
        node_of(op(tensor(F16), tensor(F32)))
    assert "(x: float16, y: float32)" in str(error.value)
    assert "float16, float16, float16; float32, float32, float32; int32, int32, int32" in str(
        error.value
    )
    run_op(op, np.ones(4, F32), np.ones(4, F32), soc="910b4")
    assert seen == ["910b4"]
    with pytest.raises(AscendError, match=r"no AI CPU kernel.*ascend910b, and not for 310p3"):
        run_op(op, np.ones(4, F32), np.ones(4, F32), soc="310p3")


def test_the_list_shorthand_means_the_same_as_the_full_lists():
    others = ([Port("y", **THREE)], [Port("z", **THREE)])
    full = OpDef("Full", [Port("x", [F16] * 3, formats=["ND"] * 3), *others[0]], others[1])
    short = OpDef("Short", [Port("x", dtype_list=[F16], format_list=["ND"]), *others[0]], others[1])
    wanted = [((F16, "ND"), (d, "ND"), (d, "ND")) for d in (F16, F32, I32)]
    assert list(full.signature.expanded()) == list(short.signature.expanded()) == wanted
    short = register(short)
    assert node_of(short(tensor(F16), tensor(I32))).output.dtype == I32
    with pytest.raises(AscendError, match="no combination"):
        node_of(short(tensor(F32), tensor(F32)))


def test_each_entry_of_a_list_goes_with_every_combination():
    x = Port("x", dtype_list=[F16, BF16], format_list=["ND", "NCHW"])
    op = OpDef("Crossed", [x, Port("i", [I32, I64])], [Port("y", follow="x")])
    cases = itertools.product([I32, I64], [F16, BF16], ["ND", "NCHW"])
    assert list(op.signature.expanded()) == [((d, f), (i, "ND"), (d, f)) for i, d, f in cases]


def test_an_output_follows_an_input_and_may_get_its_shape_from_the_kernel():
    two = {"dtypes": [F32, F32], "formats": ["ND", "ND"]}
    outputs = [Port("y1", follow="x1", shape_depends_on_compute=True), Port("y2", follow="x1")]
    op = register(OpDef("Positive", [Port("x1", **two), Port("x2", **two)], outputs))

    @op.ai_cpu_kernel()
    def compute(ctx):
        x = ctx.input("x1")
        assert ctx.output("y1").shape == ctx.output("y2").shape == x.shape
        ctx.output("y1")[: (x > 0).sum()] = x[x > 0]
        ctx.set_output_shape("y1", [(x > 0).sum()])

    y1, y2 = run_op(op, np.array([1, -2, 3], F32), np.ones((5, 5), F32)).outputs
    assert (y1.dtype, y1.tolist(), y2.shape) == (F32, [1, 3], (3,))


@pytest.mark.parametrize("other", [tensor(F16), tensor(F32, (5,))])
def test_an_input_that_follows_has_the_same_dtype_and_shape(other):
    inputs = [Port("a", dtype_list=[F16, F32]), Port("b", follow="a")]
    op = register(OpDef("Pair", inputs, [Port("c", follow="a")]))
    with pytest.raises(AscendError, match="'b' follows 'a'"):
        node_of(op(tensor(F32), other))


def test_a_required_attribute_must_be_given_and_an_optional_one_has_its_default():
    attrs = [Attr("reduceDim", "int", required=True), Attr("isKeepDim", "Int", 1)]
    op = unary("ReduceMax", attrs=attrs)
    assert node_of(op(tensor(F32), reduceDim=2)).attrs == {"reduceDim": 2, "isKeepDim": 1}
    assert get_op("custom.ReduceMax") is op and not get_op("ReduceMax").is_custom
    with pytest.raises(AscendError, match="needs the attribute 'reduceDim'"):
        op(tensor(F32))
    with pytest.raises(AscendError, match=r"attribute 'reduceDim': 1.5 is not of type int"):
        op(tensor(F32), reduceDim=1.5)


def test_attributes_of_every_type_reach_the_kernel():
    values = {
        **{"int": -(2**63), "float": 0.1, "bool": True, "string": 'a"\né', "type": "float16"},
        **{"list_int": (1, 2), "list_float": (np.inf, 2.0), "list_bool": (False,)},
        **{"list_string": (), "list_type": (I32,), "list_list_int": ((1,), (), (2, 3))},
        **{"list_list_float": ((0.5,),), "tensor": np.eye(2, dtype=F16)},
        "list_tensor": (np.arange(3), np.zeros((0, 2), "bool")),
    }
    op = unary(attrs=[*(Attr(kind, kind) for kind in values), Attr("type_key", "int", 3)])
    seen = {}
    op.ai_cpu_kernel()(lambda ctx: seen.update(ctx.attrs))
    run_op(op, np.ones(2, F32), attrs=values)
    assert repr([seen[kind] for kind in values]) == repr(list(values.values()))
    assert seen["type_key"] == 3


def test_a_configuration_overwrites_the_whole_prototype_on_its_chip():
    both = {"dtypes": [F16, BF16], "formats": ["ND", "ND"]}
    config = SocConfig([Port("x", **both), Port("y", **both)], [Port("z", **both)])
    y = Port("y", [I64], "optional", formats=["ND"], value_depend="required")
    socs = {"ascend310p": None, "Ascend310B1": None, "ascend910b": config}
    op = with_kernel(OpDef("MyAdd", [Port("x", [F16]), y], [Port("z", [F16])], socs=socs))
    count = constant(np.array([3]))
    for soc in ("310p3", "310b1"):
        assert refusal(op, soc, tensor(F16)) is refusal(op, soc, tensor(F16), count) is None
        assert "'y' must be a constant" in refusal(op, soc, tensor(F16), tensor(I64))
        assert refusal(op, soc, tensor(F16), tensor(F16))
        assert refusal(op, soc, tensor(BF16), tensor(BF16))
    for dtype in (F16, BF16):
        assert refusal(op, "910b2", tensor(dtype), tensor(dtype)) is None
    assert "needs its input 'y'" in refusal(op, "910b2", tensor(F16))
    assert "none of those of MyAdd" in refusal(op, "910b2", tensor(F16), count)


@pytest.mark.parametrize(
    ("name", "takers"),
    [
        ("ascend910b", ["910b2", "910b4-1", "910_9382"]),
        ("ascend910_93", ["910_9382"]),
        ("Ascend910B4-1", ["910b4-1"]),
        ("ascend910", ["910a"]),
        ("ascend310", ["310"]),
        ("ascend310p", ["310p1"]),
    ],
)
def test_the_name_of_a_family_stands_for_its_chips(name, takers):
    op = with_kernel(OpDef("Twice", [Port("x", [F16])], [Port("y", [F16])], socs=[name]))
    socs = ("310", "310b4", "310p1", "910a", "910b2", "910b4-1", "910_9382")
    assert [soc for soc in socs if refusal(op, soc, tensor(F16)) is None] == takers


def test_an_unknown_chip_is_skipped_and_never_stands_for_all():
    ports = [Port("x", [F16])], [Port("y", [F16])]
    op = with_kernel(OpDef("Twice", *ports, socs=["ascend950", "kirinx90", "ascend310p"]))
    assert list(op.signatures) == ["ascend310p"]
    assert refusal(op, "310p3", tensor(F16)) is None
    op = with_kernel(OpDef("Twice", *ports, socs=["ascend950"]))
    assert "the unknown chip 'ascend950', and not for 910b2" in refusal(op, "910b2", tensor(F16))


def test_the_configuration_of_a_series_comes_before_its_familys():
    socs = {"ascend910b": None, "ascend910_93": SocConfig([Port("x", [F32])])}
    op = with_kernel(OpDef("Twice", [Port("x", [F16])], [Port("y", [F16])], socs=socs))
    assert refusal(op, "910b2", tensor(F16)) is refusal(op, "910_9382", tensor(F32)) is None
    assert refusal(op, "910b2", tensor(F32)) and refusal(op, "910_9382", tensor(F16))


def test_a_configuration_inherits_the_ports_that_it_leaves_out():
    socs = {
        "ascend910b": SocConfig([Port("x", [F32], "optional", formats=["ND"])]),
        "910b4": SocConfig([Port("x", [I32], "required", formats=["ND"])]),
    }
    inputs, outputs = [Port("x", [F16], "optional")], [Port("y", [F16])]
    op = with_kernel(OpDef("AddCustom", inputs, outputs, socs=socs, infer_shape=lambda _: (4,)))
    takes = {
        soc: [dtype for dtype in (F16, F32, I32) if refusal(op, soc, tensor(dtype)) is None]
        for soc in ("910b2", "910b4", "310p3")
    }
    assert takes == {"910b2": [F32], "910b4": [I32], "310p3": []}
    assert {node_of(op(tensor(dtype))).output.dtype for dtype in (F32, I32)} == {F16}
    assert refusal(op, "910b2") is None and "needs its input 'x'" in refusal(op, "910b4")


def test_dynamic_and_optional_ports_as_in_add_n_split_v_and_batch_norm():
    inputs = [
        Port("xs", [F32], "dynamic"),
        Port("mean", [F32], "optional"),
        Port("ws", [F32], "dynamic"),
    ]
    outputs = [Port("total", [F32]), Port("ys", param_type="dynamic", follow="ws")]
    op = register(OpDef("Many", inputs, outputs))

    @op.ai_cpu_kernel()
    def compute(ctx):
        mean = ctx.input("mean")
        ctx.output("total")[:] = sum(ctx.input("xs")) - (0 if mean is None else mean)
        for y, w in zip(ctx.output("ys"), ctx.input("ws"), strict=True):
            y[:] = -w

    a, w = np.array([1, 2], F32), np.ones(3, F32)
    outputs = run_op(op, [a, a, a], None, [w, a]).outputs
    assert [y.tolist() for y in outputs] == [[3, 6], [-1, -1, -1], [-1, -2]]
    outputs = run_op(op, a, a, a, w, attrs={"xs_num": 2}).outputs
    assert [y.tolist() for y in outputs] == [[1, 2], [-1, -1, -1]]
    assert [y.tolist() for y in run_op(op, [a], a, []).outputs] == [[0, 0]]
    with pytest.raises(AscendError, match="needs the attribute 'xs_num'"):
        op(*[tensor(F32)] * 4)


def test_verify_refuses_a_call_and_a_failing_function_is_placed():
    op = unary(verify=lambda node: None if node.output.size > 1 else "x is too short")
    with pytest.raises(AscendError, match="Mine: x is too short"):
        node_of(op(tensor(F32, (1,))))
    op = unary(infer_shape=lambda node: node.input(0).shape[7])
    with pytest.raises(AscendError, match=r"infer_shape.*IndexError.*test_prototypes.py:\d+"):
        node_of(op(tensor(F32)))


X, Y = Port("x", [F16, F32]), Port("y", follow="x")


@pytest.mark.parametrize(
    ("declare", "field"),
    [
        (lambda: OpDef("a b", [X], [Y]), "type of an operator"),
        (lambda: OpDef("A", [X], []), "outputs is empty"),
        (lambda: OpDef("A", [X, X], [Y]), "inputs: 'x' is declared twice"),
        (lambda: OpDef("A", ["x"], [Y]), "inputs must be a list of Port"),
        (lambda: OpDef("A", [X], [Y], [Attr("a", "int")]), "attrs="),
        (lambda: OpDef("A", [X], [Port("y", [F16])]), "dtypes of 'y'"),
        (lambda: OpDef("A", [Port("x", [F16, F32], formats=["ND"])], [Y]), "formats of 'x'"),
        (lambda: OpDef("A", [Y, X], [Y]), "follow of 'y'"),
        (lambda: Port("x", ["flaot16"]), "'x', dtypes.*Did you mean 'float16'"),
        (lambda: Port("x", F16), "dtypes: give a list"),
        (lambda: Port("x", formats=["XY"]), "formats"),
        (lambda: Port("x", param_type="many"), "param_type"),
        (lambda: OpDef("A", [Port("x", [F16], dtype_list=[F16])], [Y]), "dtype_list"),
        (lambda: OpDef("A", [X], [Port("y", value_depend="required")]), "value_depend"),
        (lambda: OpDef("A", [Port("x", shape_depends_on_compute=True)], [Y]), "shape_depends"),
        (lambda: Attr("a", "integer"), "'a', type"),
        (lambda: OpDef("A", [X], [Y], attrs=[Attr("a", "int", "1")]), "default of attribute 'a'"),
        (lambda: OpDef("A", [X], [Y], infer_shape=(1,)), "infer_shape"),
        (lambda: OpDef("A", [], [Port("y", [F16])]), "infer_shape"),
        (lambda: OpDef("A", [X], [Y], socs=["910b2", "Ascend910B2"]), "socs: a chip or family"),
        (lambda: OpDef("A", [X], [Y], socs={"310p3": SocConfig([Y])}), "310p3.*no 'y'"),
    ],
)
def test_a_bad_prototype_is_refused_by_field(declare, field):
    with pytest.raises(AscendError, match=field):
        register(declare())


def test_only_its_own_file_declares_an_operator_again():
    unary(dtypes=[F16])
    assert node_of(unary(dtypes=[F32])(tensor(F32))).output.dtype == F32
    with pytest.raises(AscendError, match=r"custom_ops.py, is already registered"):
        register(OpDef("Mine", [X], [Y]))
