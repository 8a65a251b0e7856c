"""`compile --emit onnx`, with ONNX's checker and ONNX Runtime as the judges."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tvm_ascend
from relay_passes import Graph, Stage, custom_pass
from relay_passes.custom import onnx_forms
from relay_passes.custom.originals import graphs_in
from tests.small_models import dense, normal, parse
from tvm_ascend import es
from tvm_ascend.cli import main
from tvm_ascend.tools import onnx_output

X = normal(2, 4)
TWO, THREE = np.float32(2), np.float32(3)


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("relay_passes.custom.stages._REGISTERED", {})


def status_of(model, *options, output="out.onnx"):
    if model is not None:
        onnx.save(model, "net.onnx")
    with pytest.raises(SystemExit) as stop:
        main(["compile", "net.onnx", "--emit", "onnx", "-o", output, *options])
    return stop.value.code


def emit(model, *options):
    assert status_of(model, *options) == 0
    return onnx.load("out.onnx")


def run(model, feeds, optimised=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_same(emitted, model, feeds, tolerance=1e-5, optimised=False):
    onnx.checker.check_model(emitted, full_check=True)
    results = (run(each, feeds, optimised) for each in (emitted, model))
    for actual, expected in zip(*results, strict=True):
        scale = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, strict=True)


def types(model):
    return [node.op_type for graph in graphs_in(model.graph) for node in graph.node]


def texts(model):
    return [onnx.printer.to_text(node) for node in model.graph.node]


def opset(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


def ints(*values):
    return np.array(values, "int64")


@pytest.mark.parametrize("version", [11, 13, 19])
@pytest.mark.parametrize(("old", "new"), [(299, 640), (41, 1), (7, 61)])
def test_a_resize_keeps_its_sizes(old, new, version):
    model = parse(
        f"""g (float[1, 1, 2, {old}] x) => (float[1, 1, 2, {new}] y) {{
            y = Resize <mode = "linear"> (x, {"none, none" if version < 13 else '"", ""'}, sizes)
        }}""",
        version,
        sizes=ints(1, 1, 2, new),
        none=np.zeros(0, "float32"),
    )
    emitted = emit(model)
    assert opset(emitted) == min(version, 18)
    assert_same(emitted, model, {"x": normal(1, 1, 2, old)}, 0)


@pytest.mark.parametrize(
    "call",
    [
        'Resize <mode = "linear"> (x, "", scales)',
        'Resize <mode = "linear", axes = [2, 3], keep_aspect_ratio_policy = "not_larger">'
        ' (x, "", "", sizes)',
    ],
)
def test_a_resize_keeps_scales_that_its_sizes_do_not_imply(call):
    model = parse(
        f"g (float[1, 1, 7, 5] x) => (float[1, 1, h, w] y) {{ y = {call} }}",
        18,
        scales=np.array([1, 1, 1.7, 2.3], "float32"),
        sizes=ints(11, 30),
    )
    assert_same(emit(model), model, {"x": normal(1, 1, 7, 5)}, 0)


def test_a_factor_of_doubles_is_not_rounded_to_an_attribute():
    model = parse(
        "g (double[2, 4] a, double[4, 2] b) => (double[2, 2] y) "
        "{ p = MatMul (a, b)  y = Mul (p, third) }",
        third=np.float64(1 / 3),
    )
    feeds = {"a": X.astype("float64"), "b": X.T.astype("float64")}
    assert_same(emit(model), model, feeds, 1e-15)


@pytest.mark.parametrize("alpha", [1 / 16, 1e-9])
def test_a_batched_product_in_float16_need_not_fit_before_its_factor(alpha):
    a = np.full((2, 3, 4), 200, "float16")
    graph = Graph()
    x = graph.add_input("x", a.shape, "float16")
    graph.set_outputs(graph.add_node("Gemm", [x, x], {"transB": 1, "alpha": alpha}).outputs)
    (y,) = ReferenceEvaluator(graph.to_onnx()).run(None, {"x": a})
    np.testing.assert_allclose(y, np.full((2, 3, 3), 160_000 * alpha), rtol=1e-3)


def test_a_graph_file_is_written_in_opset_18():
    builder = es.GraphBuilder("g")
    builder.build({"y": es.Gelu(builder.input("x", (2, 4), "float32"))}).save("net.json")
    with pytest.raises(SystemExit) as stop:
        main(["compile", "net.json", "--emit", "onnx", "-o", "out.onnx"])
    assert stop.value.code == 0 and opset(onnx.load("out.onnx")) == 18
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { y = Gelu (x) }", 20)
    assert_same(onnx.load("out.onnx"), model, {"x": X})


def test_large_integers_keep_their_last_digit():
    model = parse(
        """g (int64[2] x) => (int64[4] y) { c = Clip (x, low)  y = Pad (c, pads, fill) }""",
        low=np.int64(2**60 + 1),
        fill=np.int64(2**61 + 1),
        pads=ints(1, 1),
    )
    (y,) = run(emit(model), {"x": ints(0, 2**60 + 3)})
    assert y.tolist() == [2**61 + 1, 2**60 + 1, 2**60 + 3, 2**61 + 1]


def recurrent(kind, steps=3):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    return parse(
        f"""g (float[{steps}, 2, 4] x) => (float[1, 2, 3] y) {{
            [cell] "", h = {kind} <hidden_size = 3> (x, w, r)
            [twice] t = Mul (h, two)
            [thrice] y = Mul (t, three)
        }}""",
        14,
        w=normal(1, 3 * gates, 4, seed=1),
        r=normal(1, 3 * gates, 3, seed=2),
        two=TWO,
        three=THREE,
    )


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_stays_whole_and_what_follows_is_simplified(kind):
    emitted = emit(model := recurrent(kind))
    assert types(emitted) == [kind, "Mul"] and opset(emitted) == 14
    assert texts(emitted)[0] == texts(model)[0]
    assert_same(emitted, model, {"x": normal(3, 2, 4)})


@pytest.mark.parametrize("precision", ["origin", "fp16"])
@pytest.mark.parametrize("version", [11, 21])
def test_sizes_that_depend_on_the_data_pass_through(version, precision):
    model = parse(
        """g (float[1, 6, 4] boxes, float[1, 1, 6] scores) => (float[1, n, 4] y, int64[3, m] at) {
            t = Mul (scores, two)
            s = Mul (t, three)
            picked = NonMaxSuppression (boxes, s, most, overlap)
            index = Gather <axis = 1> (picked, column)
            y = Gather <axis = 1> (boxes, index)
            positive = Relu (y)
            at = NonZero (positive)
        }""",
        version,
        two=TWO,
        three=THREE,
        most=ints(4),
        overlap=np.float32([0.3]),
        column=np.int64(2),
    )
    emitted = emit(model, "--precision", precision)
    assert [kind for kind in types(emitted) if kind != "Cast"] == types(model)[1:]
    assert opset(emitted) == min(version, 18) and emitted.graph.output == model.graph.output
    assert_same(emitted, model, {"boxes": normal(1, 6, 4), "scores": normal(1, 1, 6, seed=1)})


def control_flow(version=17):
    return parse(
        """g (float[2, 4] x, bool flag, int64 trips) => (float[2, 4] y, float[n, 2, 4] rows) {
            [twice] d = Mul (x, two)
            [thrice] t = Mul (d, three)
            [choice] c = If (flag) <
                then_branch = yes () => (float[2, 4] u) { [inner] u = Sqrt (t) },
                else_branch = no () => (float[2, 4] u) { u = Mul (t, two) }>
            empty = SequenceEmpty ()
            [loop] y, list = Loop (trips, "", c, empty) <
                body = step (int64 i, bool go, float[2, 4] s, seq(float[2, 4]) l)
                    => (bool on, float[2, 4] next, seq(float[2, 4]) longer) {
                    on = Identity (go)
                    [root] r = Sqrt (s)
                    next = Add (r, t)
                    longer = SequenceInsert (l, next)
                }>
            rows = ConcatFromSequence <axis = 0, new_axis = 1> (list)
        }""",
        version,
        two=TWO,
        three=THREE,
    )


@pytest.mark.parametrize("version", [13, 21])
def test_control_flow_stays_and_reads_the_simplified_values(version):
    emitted = emit(model := control_flow(version))
    assert types(emitted) == types(model)[1:] and opset(emitted) == min(version, 18)
    for flag in (True, False):
        assert_same(emitted, model, {"x": abs(X), "flag": np.array(flag), "trips": np.array(3)})


def test_float16_reaches_into_control_flow():
    model = parse(
        """g (float[2, 4] x, int64 trips) => (float[2, 4] y) {
            y = Loop (trips, "", x) <body = step (int64 i, bool go, float[2, 4] s)
                => (bool on, float[2, 4] next) { on = Identity (go)  next = MatMul (s, w) }>
        }""",
        w=normal(4, 4),
    )
    emitted = emit(model, "--precision", "fp16")
    assert types(emitted)[:4] == ["Loop", "Cast", "MatMul", "Cast"]
    assert [weight.data_type for weight in emitted.graph.initializer] == [TensorProto.FLOAT16]
    assert_same(emitted, model, {"x": X, "trips": np.array(3)}, 5e-3)


def test_a_subgraph_may_hold_an_unused_node_that_reads_from_outside():
    model = control_flow()
    model.graph.node[2].attribute[0].g.node.append(helper.make_node("Neg", ["d"], ["idle"]))
    assert_same(emit(model), model, {"x": abs(X), "flag": np.array(True), "trips": np.array(1)})


def test_a_subgraph_in_a_function_gets_the_attributes_of_the_call():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
        g (float[2, 4] x) => (float[2, 4] y) {
            t, unused = own.Running <slope = 0.5> (x)
            y, rest = own.Running <slope = 0.25> (t)
        }
        <domain: "own", opset_import: ["" : 17, "own" : 1]>
        Running <slope> (x) => (y, z) {
            y, z = Scan (x) <num_scan_inputs = 1, body = b (float[4] r) => (float[4] u, float[4] v)
                { u = LeakyRelu <alpha: float = @slope> (r)  v = own.Twice (r) }>
        }
        <domain: "own", opset_import: ["" : 17]>
        Twice (x) => (y) { y = Add (x, x) }"""
    )
    emitted = emit(model)
    onnx.checker.check_model(emitted, full_check=True)
    assert types(emitted)[:2] == ["Scan", "Scan"]
    np.testing.assert_array_equal(run(emitted, {"x": X})[0], np.where(X < 0, X / 8, X))


def quantised(version=13):
    rng = np.random.default_rng(0)
    return parse(
        """g (float[1, 3, 6, 6] x) => (float[1, 4, 4, 4] y) {
            q = QuantizeLinear (x, scale, zero)
            d = DequantizeLinear (q, scale, zero)
            w = DequantizeLinear <axis = 0> (steps, scales, zeros)
            b = DequantizeLinear <axis = 0> (sums, bias_scales)
            c = Conv (d, w, b)
            r = Relu (c)
            p = QuantizeLinear (r, scale, zero)
            y = DequantizeLinear (p, scale, zero)
        }""",
        version,
        scale=np.float32(0.05),
        zero=np.uint8(128),
        steps=rng.integers(0, 255, (4, 3, 3, 3), "uint8"),
        scales=np.float32([1, 2, 3, 4]) / 1000,
        zeros=np.uint8([120, 125, 130, 135]),
        sums=np.int32([100, -200, 300, 0]),
        bias_scales=np.float32([1, 2, 3, 4]) / 20000,
    )


@pytest.mark.parametrize("options", [(), ("--precision", "fp16")])
@pytest.mark.parametrize("version", [13, 21])
def test_qdq_pairs_stay_around_their_operators(version, options):
    emitted = emit(model := quantised(version), *options)
    assert types(emitted) == types(model) and opset(emitted) == min(version, 18)
    for optimised in (False, True):
        assert_same(emitted, model, {"x": normal(1, 3, 6, 6)}, 0, optimised)


def four_bits():
    model = parse(
        "g (float[2, 64] x) => (float[2, 64] y) { w = DequantizeLinear (q, s)  y = MatMul (x, w) }",
        21,
        s=np.float32(0.1),
        q=np.random.default_rng(0).integers(-8, 8, (64, 64)).astype(ml_dtypes.int4),
    )
    model.ir_version = 10
    return model


def test_weights_of_four_bits_are_copied_from_external_data(capsys):
    onnx.save(four_bits(), "net.onnx", save_as_external_data=True, location="weights")
    emitted = emit(None)
    assert TensorProto.INT4 in [weight.data_type for weight in emitted.graph.initializer]
    assert "needs opset 21" in capsys.readouterr().err
    assert_same(emitted, four_bits(), {"x": normal(2, 64)}, 0)


@pytest.mark.parametrize("is_declared", [False, True])
def test_the_vendors_operators_keep_their_opset_and_attributes(is_declared):
    model = parse(
        """g (float[1, 3, 4, 4] x, float[1, 18, 4, 4] offsets) => (float[1, 3, 4, 4] y) {
            [quantise] q = AscendQuant <scale = 8.0, offset = -3.0, round_mode = "Round"> (x)
            [conv] c = Conv <pads = [1, 1, 1, 1]> (q, steps, sums)
            [dequantise] d = AscendDequant (c, scales)
            [deform] e = DeformableConv2D <strides = [1, 1], pads = [1, 1, 1, 1]> (d, w, offsets)
            [norm] n = npu.NPURmsNorm <epsilon = 0.5> (e, two)
            [twice] t = Mul (n, two)
            [thrice] y = Mul (t, three)
        }""",
        11,
        steps=np.ones((3, 3, 3, 3), "int8"),
        sums=np.int32([1, 2, 3]),
        scales=np.uint64([2**40 + 1] * 3),
        w=normal(3, 3, 3, 3),
        two=TWO,
        three=THREE,
    )
    model.opset_import.add(domain="npu", version=1)
    kinds = {"q": TensorProto.INT8, "c": TensorProto.INT32} | dict.fromkeys("den", 1)
    for name, kind in kinds.items() if is_declared else ():
        model.graph.value_info.append(helper.make_tensor_value_info(name, kind, (1, 3, 4, 4)))
    emitted = emit(model)
    assert texts(emitted)[:5] == texts(model)[:5]
    assert emitted.opset_import == model.opset_import
    assert types(emitted)[5:] == ["Mul"] * (1 if is_declared else 2)
    weights = {weight.name: weight for weight in emitted.graph.initializer}
    assert all(weights[weight.name] == weight for weight in model.graph.initializer[:4])


@pytest.mark.parametrize(
    ("version", "mode", "written"),
    [(16, "bicubic", "bicubic"), (20, "linear", "bilinear"), (22, "nearest", "nearest")],
)
def test_grid_sample_is_written_as_atc_knows_it(version, mode, written):
    model = parse(
        f"""g (float[1, 2, 4, 4] x, float[1, 3, 3, 2] grid) => (float[1, 2, 3, 3] y) {{
            y = GridSample <mode = "{mode}"> (x, grid)
        }}""",
        version,
    )
    emitted = emit(model)
    assert opset(emitted) == min(version, 18)
    assert helper.get_node_attr_value(emitted.graph.node[0], "mode").decode() == written
    assert_same(emitted, model, {"x": normal(1, 2, 4, 4), "grid": normal(1, 3, 3, 2)})


@pytest.mark.parametrize("version", [7, 9, 10, 11, 13, 17])
def test_an_old_opset_is_not_raised(version):
    def call(op_type, since, **values):
        if version >= since:
            return f"{op_type} (%s, {', '.join(values)})"
        return f"{op_type} <{', '.join(f'{k} = {v}' for k, v in values.items())}> (%s)"

    model = parse(
        f"""g (float[2, 3, 4] x) => (float[2, 3, 1] y) {{
            mean = ReduceMean <axes = [2]> (x)
            d = Sub (x, mean)
            square = Pow (d, two)
            variance = ReduceMean <axes = [2]> (square)
            guarded = Add (variance, epsilon)
            deviation = Sqrt (guarded)
            n = Div (d, deviation)
            s = Softmax <axis = 1> (n)
            c = {call("Clip", 11, min=0.05, max=0.5) % "s"}
            p = {call("Pad", 11, pads=[0, 0, 1, 0, 0, 2]) % "c"}
            cut = {call("Slice", 10, starts=[1], ends=[4], axes=[2]) % "p"}
            y = {call("ReduceSum", 13, axes=[2]) % "cut"}
        }}""",
        version,
        two=TWO,
        epsilon=np.float32(1e-5),
        min=np.float32(0.05),
        max=np.float32(0.5),
        pads=ints(0, 0, 1, 0, 0, 2),
        starts=ints(1),
        ends=ints(4),
        axes=ints(2),
    )
    emitted = emit(model)
    assert opset(emitted) == version
    assert ("LayerNormalization" in types(emitted)) == (version == 17)
    assert_same(emitted, model, {"x": normal(2, 3, 4)})


def test_what_atc_lacks_is_taken_apart_and_the_rest_is_not():
    model = parse(
        """g (float[2, 4] x) => (float[2, 4] y) {
            n = RMSNormalization (x, gain)
            e = Elu (n)
            y = LpNormalization (e)
        }""",
        23,
        gain=normal(4),
    )
    emitted = emit(model)
    assert opset(emitted) == 18 and "RMSNormalization" not in types(emitted)
    assert types(emitted)[-2:] == ["Elu", "LpNormalization"]
    assert_same(emitted, model, {"x": X})


@pytest.mark.parametrize(
    ("version", "call"),
    [
        (23, "Attention (x, x, x)"),
        (onnx.defs.onnx_opset_version(), "MeanVarianceNormalization (x)"),
    ],
)
def test_an_operator_that_onnx_defines_as_a_function_comes_down_to_opset_18(version, call):
    model = parse(f"g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) {{ y = {call} }}", version)
    emitted, feeds = emit(model), {"x": normal(1, 2, 3, 4)}
    assert opset(emitted) == 18
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(run(emitted, feeds)[0], expected, atol=1e-5)


def test_a_later_opset_is_the_first_that_serves_and_has_its_reason(capsys):
    model = parse(
        'g (float[2, 4] x) => (float[2, 6] y) { [ring] y = Pad <mode = "wrap"> (x, pads) }',
        21,
        pads=ints(0, 1, 0, 1),
    )
    emitted = emit(model)
    assert opset(emitted) == 19 and "needs opset 19, for node 'ring'" in capsys.readouterr().err
    assert_same(emitted, model, {"x": X})


def test_an_input_may_decide_a_shape():
    model = parse("g (float[2, 4] x, int64[2] s) => (float[a, b] y) { y = Reshape (x, s) }")
    assert_same(emit(model), model, {"x": X, "s": ints(8, 1)})


def add_abs_before_sqrt(stage=Stage.AFTER_BUILTIN_FUSION):
    @custom_pass("AbsBeforeSqrt", stage=stage)
    def abs_before_sqrt(graph, context):
        for node in graph.nodes("Sqrt", subgraphs=True):
            graph.set_input(node, 0, graph.add_node("Abs", [node.inputs[0]]).outputs[0])


@pytest.mark.parametrize("stage", Stage)
def test_a_pass_changes_the_bodies_of_control_flow(stage):
    add_abs_before_sqrt(stage)
    emitted = emit(control_flow())
    onnx.checker.check_model(emitted, full_check=True)
    assert types(emitted).count("Abs") == 2 and {"If", "Loop"} < set(types(emitted))
    expected = np.sqrt(abs(6 * X))
    for _ in range(3):
        expected = np.sqrt(abs(expected)) + 6 * X
    y, _ = run(emitted, {"x": X, "flag": np.array(True), "trips": np.array(3)})
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_a_pass_changes_the_nodes_behind_sizes_that_depend_on_the_data():
    add_abs_before_sqrt()
    model = parse(
        "g (float[8] x, bool[8] m) => (float[n] y) { kept = Compress (x, m)  y = Sqrt (kept) }"
    )
    x, mask = X.ravel(), np.arange(8) > 2
    np.testing.assert_allclose(run(emit(model), {"x": x, "m": mask})[0], np.sqrt(abs(x[mask])))


def test_a_pass_that_changes_a_step_of_a_node_gets_it_taken_apart():
    @custom_pass("ReluForTanh")
    def relu_for_tanh(graph, context):
        for node in graph.nodes("Tanh", subgraphs=True):
            graph.replace_uses(node.outputs[0], graph.add_node("Relu", node.inputs).outputs[0])

    emitted, model = emit(recurrent("RNN")), recurrent("RNN")
    model.graph.node[0].attribute.append(helper.make_attribute("activations", ["Relu"]))
    assert_same(emitted, model, {"x": normal(3, 2, 4)})


def test_an_edit_that_onnx_cannot_hold_is_refused_and_not_lost(capsys):
    @custom_pass("NoTanh")
    def no_tanh(graph, context):
        for node in graph.nodes("Tanh", subgraphs=True):
            graph.replace_uses(node.outputs[0], node.inputs[0])

    assert status_of(recurrent("RNN", steps=5000)) == 2
    errors = capsys.readouterr().err
    assert "node 'cell" in errors and "The custom pass 'NoTanh' changes it" in errors
    assert not Path("out.onnx").exists()


def test_a_pass_beside_a_node_leaves_it_whole_and_may_add_a_newer_one():
    @custom_pass("Activate")
    def activate(graph, context):
        (x,) = graph.inputs
        graph.replace_uses(x, graph.add_node("Mish", [x]).outputs[0])

    emitted, x = emit(recurrent("LSTM")), normal(3, 2, 4)
    assert types(emitted)[-2:] == ["LSTM", "Mul"] and opset(emitted) == 14
    (expected,) = run(recurrent("LSTM"), {"x": x * np.tanh(np.log1p(np.exp(x)))})
    np.testing.assert_allclose(run(emitted, {"x": x})[0], expected, atol=1e-5)


def test_a_pass_that_needs_a_later_opset_takes_the_kept_nodes_along(capsys):
    @custom_pass("Round")
    def rounded(graph, context):
        (x,) = graph.inputs
        graph.replace_uses(x, graph.add_node("Round", [x]).outputs[0])

    model = parse(
        """g (float[2, 4] x) => (float[2, n] y) {
            at = NonZero (x)
            f = Cast <to = 1> (at)
            y = Clip <min = 0.5, max = 2.0> (f)
        }""",
        9,
    )
    emitted = emit(model)
    assert opset(emitted) == 11 and "needs opset 11" in capsys.readouterr().err
    np.testing.assert_array_equal(run(emitted, {"x": X})[0], np.clip(X.round().nonzero(), 0.5, 2))


def test_what_follows_a_replaced_node_is_simplified_or_kept_as_usual():
    @custom_pass("Replace")
    def replace(graph, context):
        for node in graph.nodes("Mystery"):
            graph.replace_uses(node.outputs[0], graph.add_node("Neg", node.inputs).outputs[0])

    text = """g (float[2, 4] x) => (int64[2, n] y) {
        m = %s (x)  t = Mul (m, two)  s = Mul (t, three)  r = Relu (s)  y = NonZero (r)
    }"""
    emitted = emit(parse(text % "Mystery", two=TWO, three=THREE))
    assert types(emitted)[-2:] == ["Relu", "NonZero"] and types(emitted).count("Mul") == 1
    assert_same(emitted, parse(text % "Neg", two=TWO, three=THREE), {"x": X})


def test_nodes_have_the_names_that_keep_dtype_uses():
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { t = LpNormalization (x)  y = Exp (t) }")
    emitted = emit(model, "--precision", "fp16", "--keep-fp32", "Exp_0")
    assert [node.name for node in emitted.graph.node] == ["LpNormalization_0", "Exp_0"]


def test_large_weights_go_to_a_file_beside_the_model(monkeypatch, capsys):
    monkeypatch.setattr(onnx_output, "MAX_FILE_BYTES", 4000)
    emitted = emit(model := dense(width=300))
    assert Path("out.onnx").stat().st_size < 4000 < Path("out.onnx.data").stat().st_size
    assert "out.onnx.data" in capsys.readouterr().err
    onnx.checker.check_model("out.onnx", full_check=True)
    assert_same(emitted, model, {"input.1": normal(4, 32)})


def test_external_data_never_replaces_the_models_own(monkeypatch, capsys):
    monkeypatch.setattr(onnx_output, "MAX_FILE_BYTES", 4000)
    onnx.save(dense(width=300), "net.onnx", save_as_external_data=True, location="out.onnx.data")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert status_of(None) == 2 and "would replace an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_invalid_file_of_our_making_is_our_fault(monkeypatch, capsys):
    def wrong(out, node, x):
        return out.op("Transpose", x)

    monkeypatch.setitem(onnx_forms.FORMS, "Relu", wrong)
    assert status_of(dense()) == 70
    errors = capsys.readouterr().err
    assert "ShapeInferenceError" in errors and "opset" not in errors
    assert not Path("out.onnx").exists()


def test_an_invalid_model_is_the_users(capsys):
    model = parse("g (float[2, 4] x) => (float[2, 4] y) { y = Add (x, w) }", w=normal(3))
    assert status_of(model) == 2 and "not valid ONNX" in capsys.readouterr().err


def test_an_initializer_of_a_branch_keeps_apart_from_the_names_outside():
    model = control_flow()
    branch = model.graph.node[2].attribute[1].g
    branch.initializer.append(numpy_helper.from_array(np.float32(7), "twice.1"))
    branch.node[0].input[1] = "twice.1"
    assert_same(emit(model), model, {"x": abs(X), "flag": np.array(False), "trips": np.array(1)})


FRAGILE = "[layer] a = MatMul (x, w)  [floor] b = Max (a, tiny)  [log] c = Log (b)"
AROUND = {
    "If": f"""y = If (flag) <
        then_branch = first () => (float[2, 4] c) {{ {FRAGILE} }},
        else_branch = second () => (float[2, 4] d) {{ d = Neg (x) }}> }}""",
    "Loop": f"""y = Loop (trips, "") <body = step (int64 i, bool go) => (bool on, float[2, 4] c)
        {{ on = Identity (go)  {FRAGILE} }}> }}""",
    "function": f"""y = local.Logs (x, w, tiny) }}
        <domain: "local", opset_import: ["" : 17]> Logs (x, w, tiny) => (c) {{ {FRAGILE} }}""",
}


@pytest.mark.parametrize("around", AROUND)
def test_a_node_in_float32_leaves_the_rest_of_its_subgraph_in_float16(around):
    shape = "N, 2, 4" if around == "Loop" else "2, 4"
    head = f"g (float[2, 4] x, bool flag, int64 trips) => (float[{shape}] y) {{"
    model = parse(f"{head} {AROUND[around]}", 17, w=normal(4, 4), tiny=np.float32(1e-10))
    model.opset_import.append(helper.make_opsetid("local", 1))
    feeds = {"x": X, "flag": np.array(True), "trips": np.array(2)}
    compiled = tvm_ascend.compile(model, precision="fp16")
    compiled.run(feeds)
    kept = [name.rpartition("/")[2] for name in compiled.profile().kept_fp32]
    assert kept == ["floor", "log"] + ["Loop_0"] * (around == "Loop")  # which stacks the results
    emitted = emit(model, "--precision", "fp16")
    weights = {tuple(weight.dims): weight.data_type for weight in emitted.graph.initializer}
    assert weights[4, 4] == TensorProto.FLOAT16 and weights[()] == TensorProto.FLOAT
    assert_same(emitted, model, feeds, 5e-3)
