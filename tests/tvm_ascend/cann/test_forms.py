"""Each of the vendor's operators computes what its manual says, and ours are shown as them."""

import math

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import tvm_ascend
from op_strategies.prototype.registry import cann_forms
from relay_passes import custom_pass
from tests.relay_passes.custom.conftest import no_custom_passes  # noqa: F401
from tests.small_models import normal, parse
from tests.tvm_ascend.cann.dialect import built, checked, graph_pass, run
from tvm_ascend.cann.stand_ins.ge.error import GeError
from tvm_ascend.cann.stand_ins.ge.es import GraphBuilder
from tvm_ascend.cann.stand_ins.ge.es import all as es
from tvm_ascend.cann.stand_ins.ge.graph import DataType, Format

X, Y, V = normal(2, 3, 4, seed=1), normal(2, 3, 4, seed=2), normal(4, seed=3)
P = np.abs(X) / 4 + 0.1  # inside the domain of all but Acosh
I, J = (np.int32(X * 9), np.int32(np.abs(Y) * 2 + 1))  # noqa: E741
A, B, C = normal(5, 4, seed=4), normal(4, 6, seed=5), normal(6, seed=6)
IMAGE, FILTER = normal(1, 4, 7, 6, seed=7), normal(6, 2, 3, 2, seed=8)
AT = np.int64([[[1, 0]] * 3] * 2)
erf = np.vectorize(math.erf, ["float32"])


def onnx(node, *arrays):
    names = "abc"[: len(arrays)]
    model = parse(f"g () => (y) {{ y = {node} ({', '.join(names)}) }}", **dict(zip(names, arrays)))  # noqa: B905
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})[0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def standard(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def last(x):
    return x.transpose(0, 2, 3, 1)


UNARY = {
    **{"Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Square": np.square, "Sqrt": np.sqrt},
    **{
        "Floor": np.floor,
        "Ceil": np.ceil,
        "Sin": np.sin,
        "Cos": np.cos,
        "Tan": np.tan,
        "Asin": np.arcsin,
    },
    **{"Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh},
    **{
        "Atanh": np.arctanh,
        "Tanh": np.tanh,
        "Exp": np.exp,
        "Log": np.log,
        "Erf": erf,
        "Sigmoid": sigmoid,
    },
    **{
        "Rsqrt": lambda x: x**-0.5,
        "Reciprocal": np.reciprocal,
        "Identity": np.copy,
        "TensorMove": np.copy,
    },
}
SIGNED = {
    **{"Round": np.round, "Rint": np.rint, "Trunc": np.trunc, "IsInf": np.isinf, "IsNan": np.isnan},
    **{"IsFinite": np.isfinite, "ZerosLike": np.zeros_like, "OnesLike": np.ones_like},
    "Relu": lambda x: x.clip(0),
    "Relu6": lambda x: x.clip(0, 6),
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Swish": lambda x: x * sigmoid(x),
    "Softplus": lambda x: np.log1p(np.exp(x)),
    "HardSigmoid": lambda x: (x / 6 + 0.5).clip(0, 1),
    "HardSwish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "GeluV2": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "Gelu": lambda x: x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
}
BINARY = {
    **{
        "Add": np.add,
        "AddV2": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Maximum": np.maximum,
    },
    **{"Minimum": np.minimum, "FloorDiv": np.floor_divide, "FloorMod": np.mod, "Mod": np.fmod},
    **{"TruncateMod": np.fmod, "Equal": np.equal, "NotEqual": np.not_equal, "Less": np.less},
    **{"LessEqual": np.less_equal, "Greater": np.greater, "GreaterEqual": np.greater_equal},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor},
    **{"LeftShift": np.left_shift, "RightShift": np.right_shift},
    "Div": lambda a, b: np.int32(a / b),
    "RealDiv": lambda a, b: np.float32(a / b),
}
REDUCTIONS = {"Sum": np.sum, "Mean": np.mean, "Max": np.max, "Min": np.min, "Prod": np.prod}
WINDOW = {"strides": [1, 1, 2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 1, 1, 2], "groups": 2}
CONVOLVED = onnx("Conv <strides=[2,1], pads=[1,2,0,1], dilations=[1,2], group=2>", IMAGE, FILTER, C)
POOL = "<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1]>"
POOLING = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 2], "pads": [1, 1, 0, 1]}
SAME = '<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">'
OLDER = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}

# The type, its arguments, its attributes, and its results. An array is an input of the graph.
CASES = [
    *((name, [P], {}, function(P)) for name, function in UNARY.items()),
    *((name, [4 * X], {}, function(4 * X)) for name, function in SIGNED.items()),
    *((name, [I, J], {}, function(I, J)) for name, function in BINARY.items()),
    *((f"Reduce{k}", [X, [0, -1]], {}, f(X, (0, 2))) for k, f in REDUCTIONS.items()),
    *(
        (f"Reduce{k}D", [X], {"axes": [1], "keep_dims": True}, f(X, 1, keepdims=True))
        for k, f in REDUCTIONS.items()
    ),
    ("ReduceSum", [X, []], {}, X),
    ("Acosh", [P + 1], {}, np.arccosh(P + 1)),
    ("Add", [X, np.int64(I)], {}, X + np.float32(I)),
    ("Invert", [I], {}, ~I),
    ("LogicalNot", [X > 0], {}, X <= 0),
    ("LogicalAnd", [X > 0, Y > 0], {}, (X > 0) & (Y > 0)),
    ("LogicalOr", [X > 0, Y > 0], {}, (X > 0) | (Y > 0)),
    ("Pow", [P, Y], {}, P**Y),
    ("Power", [P], {"power": 2.0, "scale": 3.0, "shift": 1.0}, (3 * P + 1) ** 2),
    ("Adds", [X], {"value": 1.5}, X + 1.5),
    ("Muls", [I], {"value": 1.5}, np.int32(I * 1.5)),
    *((name, [(X, Y, P)], {"N": 3}, X + Y + P) for name in ("AddN", "AccumulateNV2")),
    ("BiasAdd", [X, V], {}, X + V),
    ("BiasAdd", [IMAGE, V], {"data_format": "NCHW"}, IMAGE + V[:, None, None]),
    ("LeakyRelu", [X], {"negative_slope": 0.2}, np.where(X > 0, X, X * 0.2)),
    ("PRelu", [IMAGE, V], {}, np.where(IMAGE > 0, IMAGE, IMAGE * V[:, None, None])),
    ("SoftplusV2", [X], {"beta": 2.0}, np.log1p(np.exp(2 * X)) / 2),
    ("ClipByValue", [X, -0.5, 0.25], {}, X.clip(-0.5, 0.25)),
    ("ClipByValue", [X, -P, P], {}, X.clip(-P, P)),
    ("Cast", [X], {"dst_type": DataType.DT_FLOAT16}, np.float16(X)),
    ("Select", [np.array([True, False]), X, Y], {}, np.stack([X[0], Y[1]])),
    ("SelectV2", [V > 0, X, Y], {}, np.where(V > 0, X, Y)),
    ("MaskedFill", [X, Y > 0, 7], {}, np.where(Y > 0, 7, X)),
    ("SoftmaxV2", [X], {"axes": [1]}, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    ("LogSoftmaxV2", [X], {}, X - np.log(np.exp(X).sum(-1, keepdims=True))),
    *(
        (name, [A.T.copy(), B, C], {"transpose_x1": True}, A @ B + C)
        for name in ("MatMul", "MatMulV2", "MatMulV3")
    ),
    *(
        (name, [X, Y], {"adj_x2": True}, X @ Y.swapaxes(1, 2))
        for name in ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
    ),
    ("MatMul", [np.int8(A * 30), np.int8(B * 30)], {}, np.int32(A * 30) @ np.int32(B * 30)),
    ("GEMM", [A, B.T.copy(), C, 2, 0.5], {"transpose_b": True}, 2 * A @ B + C / 2),
    ("Conv2D", [IMAGE, FILTER, C], dict(WINDOW, data_format="NCHW"), CONVOLVED),
    ("Conv2DV2", [IMAGE, FILTER, C], WINDOW, CONVOLVED),
    (
        "Conv2D",
        [last(IMAGE), FILTER.transpose(2, 3, 1, 0), C],
        dict(WINDOW, strides=[1, 2, 1, 1], dilations=[1, 1, 2, 1]),
        last(CONVOLVED),
    ),
    (
        "Conv3D",
        [IMAGE[..., None], FILTER[..., None]],
        {"strides": [1] * 5, "pads": [-1] * 6, "groups": 2, "data_format": "NCDHW"},
        onnx('Conv <auto_pad="SAME_UPPER", group=2>', IMAGE, FILTER)[..., None],
    ),
    (
        "Conv2DTranspose",
        [[1, 2, 15, 12], IMAGE, FILTER[:4]],
        {"strides": [1, 1, 2, 2], "pads": [1, 0, 0, 0], "data_format": "NCHW"},
        onnx(
            "ConvTranspose <strides=[2,2], pads=[1,0,0,0], output_padding=[1,0]>", IMAGE, FILTER[:4]
        ),
    ),
    ("MaxPoolV3", [IMAGE], POOLING, onnx(f"MaxPool {POOL}", IMAGE)),
    ("AvgPoolV2", [IMAGE], POOLING, onnx(f"AveragePool {POOL}", IMAGE)),
    ("MaxPool", [last(IMAGE)], OLDER, last(onnx(f"MaxPool {SAME}", IMAGE))),
    ("AvgPool", [last(IMAGE)], OLDER, last(onnx(f"AveragePool {SAME}", IMAGE))),
    ("GlobalAveragePool", [IMAGE], {}, IMAGE.mean((2, 3), keepdims=True)),
    (
        "BatchNorm",
        [X, V, -V, V, V * V],
        {"is_training": False},
        [(X - V) / np.sqrt(V * V + 1e-4) * V - V],
    ),
    (
        "BatchNorm",
        [X, V, -V],
        {},
        [standard(X, (0, 1), 1e-4) * V - V, X.mean((0, 1)), X.var((0, 1), ddof=1)],
    ),
    (
        "LayerNorm",
        [X, V, -V],
        {"begin_norm_axis": 2, "begin_params_axis": -1},
        [standard(X, 2, 1e-7) * V - V, X.mean(2, keepdims=True), X.var(2, keepdims=True)],
    ),
    ("LayerNormV3", [X, Y, P], {}, [standard(X, None, 1e-5) * Y + P]),
    ("RmsNorm", [X, V], {}, [X / np.sqrt((X * X).mean(2, keepdims=True) + 1e-6) * V]),
    (
        "InstanceNorm",
        [IMAGE, V, V],
        {"data_format": "NCHW"},
        [(standard(IMAGE, (2, 3), 1e-6) + 1) * V[:, None, None]],
    ),
    ("ArgMaxV2", [X, 1], {"dtype": DataType.DT_INT32}, np.int32(X.argmax(1))),
    ("ArgMin", [X, -1], {}, X.argmin(-1)),
    ("Cumsum", [X, 1], {"exclusive": True}, X.cumsum(1) - X),
    ("TopK", [X, 2], {}, [-np.sort(-X)[..., :2], np.int32(np.argsort(-X)[..., :2])]),
    ("TopKV2", [X, 1], {"dim": 1, "largest": False}, [X.min(1, keepdims=True)]),
    ("Shape", [X], {}, np.int32([2, 3, 4])),
    ("Reshape", [X, [0, -1]], {}, X.reshape(2, 12)),
    ("Flatten", [X], {"axis": 2}, X.reshape(6, 4)),
    ("FlattenV2", [IMAGE], {"axis": 1, "end_axis": 2}, IMAGE.reshape(1, 28, 6)),
    ("Squeeze", [IMAGE], {}, IMAGE[0]),
    ("SqueezeV3", [IMAGE, [0]], {}, IMAGE[0]),
    ("Unsqueeze", [X], {"axes": [0, -1]}, X[None, ..., None]),
    ("UnsqueezeV3", [X, [1]], {}, X[:, None]),
    ("ExpandDims", [X, -1], {}, X[..., None]),
    ("Transpose", [X, [2, 0, 1]], {}, X.transpose(2, 0, 1)),
    ("TransposeD", [X], {"perm": [1, 0, 2]}, X.swapaxes(0, 1)),
    *((name, [(X, Y)], {"concat_dim": 1}, np.hstack([X, Y])) for name in ("ConcatD", "ConcatV2D")),
    ("Concat", [1, (X, Y)], {"N": 2}, np.hstack([X, Y])),
    ("ConcatV2", [(X, Y), -1], {"N": 2}, np.dstack([X, Y])),
    ("Pack", [(X, Y)], {"axis": -1}, np.stack([X, Y], -1)),
    ("Split", [2, X, 2], {"num_split": 2}, np.split(X, 2, 2)),
    ("SplitD", [X, 1], {"split_dim": 0, "num_split": 1}, [X]),
    ("SplitV", [X, [1, -1], 2, 2], {"num_split": 2}, np.split(X, [1], 2)),
    (
        "SplitVD",
        [X, 2],
        {"size_splits": [2, 1], "split_dim": 1, "num_split": 2},
        np.split(X, [2], 1),
    ),
    ("Unpack", [X, 3], {"num": 3, "axis": 1}, list(X.swapaxes(0, 1))),
    ("Slice", [X, [0, 1, 1], [1, -1, 2]], {}, X[:1, 1:, 1:3]),
    ("SliceD", [X], {"offsets": [1, 0, 0], "size": [1, 2, 4]}, X[1:, :2]),
    (
        "StridedSlice",
        [X, [-1, 1, 0], [0, 0, 0], [1, 1, -2]],
        {"shrink_axis_mask": 1, "begin_mask": 4, "end_mask": 6},
        X[-1, 1:, ::-2],
    ),
    ("StridedSliceV2", [X, [1], [99], [-1], [2]], {}, X[..., 1::2]),
    ("Tile", [X, [1, 2, 1]], {}, np.tile(X, (1, 2, 1))),
    ("TileD", [V], {"multiples": [3]}, np.tile(V, 3)),
    ("Expand", [V, [3, 1]], {}, np.tile(V, (3, 1))),
    ("BroadcastTo", [V, [2, 4]], {}, np.tile(V, (2, 1))),
    ("Fill", [[2, 2], V[:1]], {}, np.full((2, 2), V[0])),
    ("Pad", [A, [[1, 0], [2, 3]]], {}, np.pad(A, [[1, 0], [2, 3]])),
    ("PadV2", [V, [[1, 2]], 5.0], {}, np.pad(V, [1, 2], constant_values=5)),
    (
        "PadV3",
        [A, [1, 0, 2, 3]],
        {"mode": "reflect", "paddings_contiguous": False},
        np.pad(A, [[1, 2], [0, 3]], "reflect"),
    ),
    ("Gather", [A, AT], {}, A[AT]),
    ("GatherV2", [A, AT, 1], {}, A[:, AT]),
    ("GatherElements", [X, AT], {"dim": 2}, X[..., 1::-1]),
    ("GatherNd", [X, AT[0]], {}, np.stack([X[1, 0]] * 3)),
    ("ScatterElements", [X, AT, Y[..., :2]], {"axis": 2}, np.dstack([Y[..., 1::-1], X[..., 2:]])),
]


def test_every_form_has_a_case():
    assert {case[0] for case in CASES} == cann_forms().keys()


@pytest.mark.parametrize("first", range(0, len(CASES), 20))
def test_the_operators_compute_what_the_vendor_says(first):
    cases, arrays, wanted = CASES[first : first + 20], [], []

    def outputs(*inputs):
        def given(argument):
            if isinstance(argument, np.ndarray):
                arrays.append(argument)
                return inputs[len(arrays) - 1]
            return list(map(given, argument)) if isinstance(argument, tuple) else argument

        for name, arguments, attrs, expected in cases:
            results = getattr(es, name)(*map(given, arguments), **attrs)
            listed = isinstance(expected, list)
            for result, value in zip(*((results, expected) if listed else ([results], [expected]))):  # noqa: B905
                wanted.append((name, value))
                yield result

    got = run(built(lambda *inputs: list(outputs(*inputs)), 100), *(arrays + [V] * 100)[:100])
    for (name, expected), array in zip(wanted, got, strict=True):
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype), name
        assert_allclose(array, expected, rtol=2e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (lambda x, y: es.Exp(x, base=2.0), "no Exp with base=2.0"),
        (lambda x, y: es.MatMulV2(x, y, None, x), "no MatMulV2 with input 'offset_w'"),
        (lambda x, y: es.Reshape(x, y), "'shape' has to be a constant"),
        (lambda x, y: es.Reshape(x, [5, -1]), r"cannot take the shape \[5, -1\]"),
        (lambda x, y: es.SoftmaxV2(x, axes=[0, 1]), "takes one value for its axis"),
        (lambda x, y: es.Split(1, x, 2, num_split=2), "does not split into"),
        (lambda x, y: es.Split(2, x, 2, num_split=4), "it has 4 outputs, not 2"),
        (lambda x, y: es.Slice(x, [0, 0, 3], [1, 1, 2]), "lie outside"),
        (lambda x, y: es.Reshape(x, [2.5, 6]), "whole numbers"),
        (lambda x, y: es.BiasAdd(x, V, data_format="nchw"), "data_format is 'nchw'"),
        (lambda x, y: es.BatchNorm(x, C, C).y, "one value for each channel"),
        (lambda x, y: es.StridedSlice(x, [0, 0], [1], [1]), "differ in length"),
        (lambda x, y: es.StridedSlice(x, [7], [8], [1], shrink_axis_mask=1), "no element 7"),
        (lambda x, y: es.Less(x, y) + es.Less(y, x), "numbers, not bool"),
        (
            lambda x, y: es.PadV2(es.Cast(x, dst_type=9), [1] * 6, 2**63 - 1),
            "integers of up to 53 bits",
        ),
        (
            lambda x, y: es.MaxPool(
                es.ExpandDims(x, 0), ksize=[1, 1, 2, 2], strides=[1] * 4, padding="VALID"
            ),
            "1 for N and C of NHWC",
        ),
        (lambda x, y: es.MatMul(x, y), "Node 'MatMul'"),
        (lambda x, y: es.HcomAllReduce(x), "HcomAllReduce is a collective operator"),
    ],
)
def test_what_a_form_cannot_do_is_refused_by_name(outputs, cause):
    with pytest.raises(GeError, match=cause):
        run(built(outputs, 2), X, Y)


def test_a_constant_input_may_be_computed_from_shapes():
    def outputs(x, y):
        rows = es.Slice(es.Shape(y), [1], [1])
        return es.Reshape(x, es.Concat(0, [rows, es.Shape(es.Reshape(y, [-1])) / 3]))

    assert_allclose(run(built(outputs, 2), X, Y)[0], X.reshape(3, 8))


def test_the_formats_of_its_operands_say_how_a_convolution_reads_them():
    def outputs(x, w):
        y = es.Conv2D(es.Relu(x), w, strides=[1] * 4, pads=[0] * 4, groups=2)  # NHWC by default
        x.set_format(Format.FORMAT_NCHW)
        w.set_format(Format.FORMAT_NHWC)
        return y

    expected = onnx("Conv <group=2>", IMAGE.clip(0), FILTER)
    assert_allclose(run(built(outputs, 2), IMAGE, last(FILTER))[0], expected, atol=1e-5)


def test_a_constant_filter_keeps_its_format_through_other_operators():
    builder, square = GraphBuilder(), normal(4, 4, 4, 4)
    x = builder.create_input(0)
    w = builder.create_const_float(square.ravel().tolist(), shape=square.shape)
    w.set_format(Format.FORMAT_NCHW)
    y = es.Conv2D(x, 2.0 * w, strides=[1] * 4, pads=[0] * 4)
    (found,) = run(builder.build_and_reset([y]), last(IMAGE))
    assert_allclose(found, last(onnx("Conv", IMAGE, 2 * square)), atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "number", "result"),
    [
        ("float16", 0.5, "float16"),
        ("float16", 1e6, "float32"),
        ("int32", 3, "int32"),
        ("int8", 300, "int64"),
        ("int32", 0.5, "float32"),
    ],
)
def test_a_number_widens_a_tensor_only_if_it_does_not_fit(dtype, number, result):
    (y,) = run(built(lambda x: x * number, 1), I.astype(dtype))
    assert y.dtype == result
    assert_allclose(y, I.astype(result) * number)


def test_integers_have_powers_and_truth():
    power, both = run(built(lambda i, j: [es.Pow(i, j), es.LogicalAnd(i, j)], 2), I, J)
    assert (power == I**J).all() and (both == (I != 0)).all()


def _shown(node):
    inputs = [node.get_in_data_nodes_and_port_indexes(n)[0] for n in range(node.get_inputs_size())]
    values = [x.get_attr("value") if x.type == "Const" else None for x in inputs]
    return node.type, [v.data if v and "INT" in v.data_type.name else "*" for v in values]


@pytest.mark.parametrize(
    ("nodes", "shown", "attrs"),
    [
        (
            "y = Conv <strides=[2,1], pads=[1,2,0,1], group=2> (x, filter, c)",
            [("Conv2D", ["*", "*", "*"])],
            {"strides": [1, 1, 2, 1], "pads": [1, 0, 2, 1], "groups": 2, "data_format": "NCHW"},
        ),
        ("y = MatMul (x, w)", [("BatchMatMulV2", ["*", "*"])], {"adj_x1": False}),
        (
            "f = Reshape (x, rows) y = Gemm <transB=1> (f, w, c)",
            [("Reshape", ["*", [28, 6]]), ("MatMulV2", ["*", "*"]), ("Add", ["*", "*"])],
            {},
        ),
        ("y = Concat <axis=1> (x, x)", [("ConcatD", ["*", "*"])], {"concat_dim": 1, "N": 2}),
        ("y = Transpose <perm=[0,2,3,1]> (x)", [("Transpose", ["*", [0, 2, 3, 1]])], {}),
        ("y, z = Split <axis=1> (x)", [("Split", [1, "*"])], {"num_split": 2}),
        ("y = ReduceMean <axes=[2]> (x)", [("ReduceMean", ["*", [2]])], {"keep_dims": True}),
        ("y = Softmax <axis=1> (x)", [("SoftmaxV2", ["*"])], {"axes": [1]}),
        ("t = Clip (x, low, high) y = Neg (t)", [("ClipByValue", ["*"] * 3), ("Neg", ["*"])], {}),
        ("t = Clip (x, , high) y = Neg (t)", [("Minimum", ["*"] * 2), ("Neg", ["*"])], {}),
        ("y = HardSigmoid <beta=0.25> (x)", [("HardSigmoid", ["*"])], {"beta": 0.25}),
        ("y = Elu <alpha=0.5> (x)", [("Elu", ["*"])], {"alpha": 0.5}),
        (
            "t = GlobalAveragePool (x) u = Flatten (t) v2 = Unsqueeze (u, one) y = Squeeze (v2)",
            [
                ("GlobalAveragePool", ["*"]),
                ("Flatten", ["*"]),
                ("UnsqueezeV3", ["*", [1]]),
                ("Squeeze", ["*"]),
            ],
            {},
        ),
        ("y = Div (x, c)", [("RealDiv", ["*", "*"])], {}),
        (f"y = MaxPool {POOL} (x)", [("MaxPoolV3", ["*"])], POOLING),
        (
            "y = MaxPool <kernel_shape=[2,2], dilations=[2,1]> (x)",
            [("ai.onnx::MaxPool", ["*"])],
            {},
        ),
        (
            "y = BatchNormalization (x, v, v, v, v)",
            [("BatchNorm", ["*"] * 5)],
            {"is_training": False, "data_format": "NCHW"},
        ),
        (
            "t = Transpose (w) y = MatMul (x, t)",
            [("Transpose", ["*", [1, 0]]), ("BatchMatMulV2", ["*", "*"])],
            {},
        ),
    ],
)
def test_an_onnx_node_is_shown_as_the_vendors_plugin_makes_it(nodes, shown, attrs):
    weights = {"filter": FILTER, "c": C, "v": V * V, "w": normal(6, 6), "rows": np.int64([28, 6])}
    weights |= {"low": np.float32(-0.5), "high": np.float32(0.25), "one": np.int64([1])}
    model, seen = parse(f"g (float[1,4,7,6] x) => (y) {{ {nodes} }}", **weights), []

    @graph_pass
    def look(graph):
        steps = [n for n in graph.get_all_nodes() if n.type not in ("Data", "Const", "NetOutput")]
        seen.extend([list(map(_shown, steps)), {key: steps[0].get_attr(key) for key in attrs}])
        for node in steps:
            node.set_attr("_seen", True)  # so that it is built again from these words

    checked(model, "look")
    assert seen == [shown, attrs]


def test_a_node_is_not_shown_whole_once_a_part_of_it_has_changed():
    model = parse("g (float[5,4] x) => (y) { y = HardSigmoid <alpha=0.5, beta=0.25> (x) }")
    seen = []

    @custom_pass("Steepen")
    def steepen(graph, context):
        (product,) = graph.nodes(op_type="Mul")
        graph.set_input(product, 1, graph.add_constant(np.float32(2)))

    @graph_pass
    def look(graph):
        for node in graph.get_all_nodes():
            seen.append(node.type)
            node.set_attr("_seen", True)

    assert_allclose(tvm_ascend.compile(model).run({"x": A})["y"], (2 * A + 0.25).clip(0, 1), 1e-5)
    assert "Mul" in seen


def test_a_node_that_waits_for_an_unknown_one_is_lowered_once_that_is_replaced():
    model = parse("g (float[2,4] x) => (y) { [odd] t = Odd (x) [rest] y = Relu (t) }")
    model.graph.node[0].domain = model.opset_import.add(domain="odd", version=1).domain

    @graph_pass
    def mend(graph):
        odd, rest = graph.find_node_by_name("odd"), graph.find_node_by_name("rest")
        source, _ = odd.get_in_data_nodes_and_port_indexes(0)
        graph.remove_node(odd)
        graph.add_data_edge(source, 0, rest, 0)

    assert_allclose(tvm_ascend.compile(model).run({"x": A[:2]})["y"], A[:2].clip(0))
