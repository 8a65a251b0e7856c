"""Strategies for Relay's own operators, and new operators."""

import numpy as np
import onnx.parser
import pytest
import tvm
from tvm import relay, te, topi
from tvm.contrib import graph_executor
from tvm.relay.op import op as _op
from tvm.relay.op import strategy

import op_strategies
import tvm_ascend
from tests.custom_ops import own_registry, scaling, unary  # noqa: F401
from tests.tvm_ascend.relay.strategies import (
    module,
    new_operator,
    normal,
    on_llvm,
    own_strategies,  # noqa: F401
    run,
)
from tvm_ascend import AscendError
from tvm_ascend.relay.op import implementations
from tvm_ascend.relay.strategies.selection import select_implementation

X, W, B = normal(20, 48), normal(24, 48), normal(24)
DEFAULT = strategy.wrap_topi_schedule(topi.generic.schedule_dense)


def close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def names(kernels):
    return [kernel.implementation for kernel in kernels]


def dense_plus(shift):
    """A compute that can be told from the built-in one by its values."""
    return lambda attrs, inputs, out_type: [topi.nn.dense(*inputs) + shift]


def offering(compute, name="mine", plevel=10):
    def fstrategy(attrs, inputs, out_type, target):
        result = relay.op.OpStrategy()
        result.add_implementation(compute, DEFAULT, name=name, plevel=plevel)
        return result

    return fstrategy


def layer(x, w, b):
    return relay.nn.relu(relay.nn.bias_add(relay.nn.dense(x, w), b))


def test_a_compute_for_dense_runs_on_the_cube_though_a_bias_would_make_it_a_gemm():
    strategy.dense_strategy.register("ascend")(offering(dense_plus(1.0)))
    y, (first, second) = run(layer, X, W, B)
    close(y, np.maximum(X @ W.T + 1 + B, 0))
    assert (first.implementation, first.unit, first.nodes) == ("mine", "mix", ("dense_0",))
    assert second.unit == "vector"


def test_a_strategy_gets_relays_attributes_tensors_types_and_target():
    seen = []

    @strategy.conv2d_strategy.register(["ascend", "cuda"])
    def conv2d(attrs, inputs, out_type, target):
        seen.append((attrs.get_int_tuple("padding"), inputs[1].shape, out_type, target))
        return offering(strategy.wrap_compute_conv2d(topi.nn.conv2d_nchw))(attrs, 0, 0, 0)

    x, w = normal(1, 16, 9, 9), normal(16, 16, 3, 3)
    y, kernels = run(lambda x, w: relay.nn.conv2d(x, w, strides=2, padding=1), x, w, soc="910b4")
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    close(y, np.einsum("nchwij,ocij->nohw", windows, w))
    assert [kernel.unit for kernel in kernels if kernel.implementation == "mine"] == ["cube"]
    padding, shape, out_type, target = seen[0]
    assert (list(padding), list(shape)) == ([1, 1, 1, 1], [16, 16, 3, 3])
    assert out_type == relay.TensorType((1, 16, 5, 5)) and target.features.soc == "910b4"


@pytest.mark.parametrize(("plevel", "name", "shift"), [(9, "matmul", 0), (10, "mine", 1)])
def test_the_built_in_implementation_has_plevel_10_and_gives_way_to_its_equal(plevel, name, shift):
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0), plevel=plevel))
    y, kernels = run(layer, X, W, B)
    close(y, np.maximum(X @ W.T + shift + B, 0))
    assert names(kernels)[0] == name and len(kernels) == 1 + shift


def test_a_strategy_adds_to_the_generic_one_under_a_condition():
    @strategy.dense_strategy.register("ascend")
    def dense(attrs, inputs, out_type, target):
        result = strategy.generic.dense_strategy(attrs, inputs, out_type, target)
        with te.SpecializedCondition(inputs[0].shape[0] < 4):
            result.add_implementation(dense_plus(1.0), DEFAULT, "few_rows", plevel=15)
        return result

    (few, many), kernels = run(
        lambda a, b, w: relay.Tuple([relay.nn.dense(a, w), relay.nn.dense(b, w)]), X[:2], X, W
    )
    close(few, X[:2] @ W.T + 1)
    close(many, X @ W.T)
    assert sorted(names(kernels)) == ["few_rows", "matmul"]


def test_a_kernel_of_the_operators_record_competes_by_its_plevel():
    relay.op.register_strategy("nn.relu", offering(lambda attrs, inputs, ty: [inputs[0] * 2.0]))
    op_strategies.get_op("Relu").ai_core_kernel(scaling(3.0), name="tripled", plevel=5)
    y, kernels = run(relay.nn.relu, X)
    assert names(kernels) == ["mine"] and np.array_equal(y, X * 2)
    op_strategies.get_op("Relu").ai_core_kernel(scaling(3.0), name="tripled", plevel=11)
    y, kernels = run(relay.nn.relu, X)
    assert names(kernels) == ["tripled"] and np.array_equal(y, X * 3)


def test_each_target_takes_only_its_own_version():
    strategy.dense_strategy.register("cpu", offering(dense_plus(2.0)))
    y, kernels = run(relay.nn.dense, X, W)
    close(y, X @ W.T)
    assert names(kernels) == ["matmul"]
    close(on_llvm(relay.nn.dense, X, W), X @ W.T + 2)
    relay.op.unregister("nn.dense")
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0)))
    close(on_llvm(relay.nn.dense, X, W), X @ W.T)


def test_llvm_keeps_its_code_for_a_scan_whose_strategy_is_for_the_chip():
    strategy.cumsum_strategy.register("ascend", offering(lambda attrs, inputs, ty: inputs))
    close(on_llvm(lambda x: relay.cumsum(x, 1), X), X.cumsum(1))


def test_each_build_asks_the_strategy_again_until_it_is_taken_back():
    shifts = [1.0]
    compute = lambda attrs, inputs, ty: [topi.nn.dense(*inputs) + shifts[-1]]  # noqa: E731
    strategy.dense_strategy.register("ascend", offering(compute))
    for shift in (1.0, 2.0):
        shifts.append(shift)
        close(run(relay.nn.dense, X, W)[0], X @ W.T + shift)
    relay.op.unregister("nn.dense")
    y, kernels = run(relay.nn.dense, X, W)
    close(y, X @ W.T)
    assert names(kernels) == ["matmul"] and not op_strategies.prototype.find_op("dense")


def test_the_highest_level_of_register_strategy_counts_and_a_level_is_taken_once():
    relay.op.register_strategy("nn.dense", offering(dense_plus(2.0)), level=12)
    relay.op.register_strategy("nn.dense", level=11)(offering(dense_plus(1.0)))
    close(on_llvm(relay.nn.dense, X, W), X @ W.T + 2)
    with pytest.raises(AscendError, match="at level 12 already"):
        relay.op.register_strategy("nn.dense", offering(dense_plus(3.0)), level=12)


def test_a_strategy_for_add_is_not_for_the_addition_within_bias_add():
    relay.op.register_compute("add", lambda attrs, inputs, ty: [inputs[0] - inputs[1]], 11)
    y, kernels = run(lambda x, b: relay.nn.bias_add(x, b) + x, X, X[0])
    close(y, np.broadcast_to(X[0], X.shape))
    assert "<lambda>" in names(kernels)


def test_a_gemm_from_onnx_is_a_dense():
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]>'
        "m (float[20, 48] x, float[24, 48] w, float[24] b)"
        " => (float[20, 24] y) { y = Gemm <transB = 1> (x, w, b) }"
    )
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0)))
    compiled = tvm_ascend.compile(relay.frontend.from_onnx(model)[0])
    close(compiled.run({"x": X, "w": W, "b": B})["y"], X @ W.T + 1 + B)
    assert "mine" in names(compiled.profile().kernels)


def test_a_compute_gets_the_tensors_of_a_tuple_and_gives_those_of_one():
    swapped = lambda attrs, inputs, ty: [topi.concatenate(inputs[::-1], attrs.axis)]  # noqa: E731
    strategy.concatenate_strategy.register("ascend", offering(swapped))
    relay.op.register_compute("split", lambda attrs, inputs, ty: topi.split(-inputs[0], 2, 1))
    y, kernels = run(lambda x: relay.concatenate(relay.split(x, 2, 1).astuple(), 1), X)
    assert np.array_equal(y, -np.roll(X, 24, 1))
    assert [kernel.unit for kernel in kernels] == ["vector", "aicpu"]
    assert "the compute 'mine'" in kernels[1].reason and "tests one" in kernels[1].reason


def test_a_compute_follows_the_precision_even_if_its_numbers_are_float32():
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0)))
    y, kernels = run(relay.nn.dense, X, W, soc="310p3", precision="fp16")
    close(y, X @ W.T + 1, 3e-2)
    assert [kernel.unit for kernel in kernels if kernel.implementation == "mine"] == ["mix"]


def test_a_saved_library_needs_no_strategy(tmp_path):
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0)))
    lib = relay.build(module(relay.nn.dense, X, W), "ascend", params={"x1": W})
    lib.export_library(str(tmp_path / "net.so"))
    relay.op.unregister("nn.dense")
    loaded = graph_executor.GraphModule(
        tvm.runtime.load_module(str(tmp_path / "net.so"))["default"](tvm.cpu())
    )
    loaded.run(x0=X)
    close(loaded.get_output(0).numpy(), X @ W.T + 1)
    assert names(tvm_ascend.load(tmp_path / "net.so").profile().kernels) == ["mine"]


def test_select_implementation_gives_the_winner_and_its_results():
    strategy.dense_strategy.register("ascend", offering(dense_plus(1.0)))
    call = relay.nn.dense(relay.const(X), relay.const(W))
    given = call.op, call.attrs, [te.placeholder(a.shape) for a in (X, W)], call.checked_type
    for target, name in (("ascend", "mine"), ("llvm", "dense.generic")):
        chosen, (out,) = select_implementation(*given, target)
        assert (chosen.name, list(out.shape)) == (name, [20, 24])


def reads_too_far(attrs, inputs, ty):
    return [te.compute((20, 24), lambda i, j: inputs[0][i + 1, j])]


@pytest.mark.parametrize(
    ("fstrategy", "message"),
    [
        (offering(lambda a, inputs, t: inputs[:1]), r"gives Tensor\[\(20, 48\), float32\], and"),
        (offering(lambda a, inputs, t: [topi.nn.dense(*inputs, None, "float16")]), "float16"),
        (offering(lambda a, inputs, t: None), "not 1 TE tensors"),
        (offering(lambda a, inputs, t: [te.placeholder((20, 24)) + 1.0]), "which is no input"),
        (offering(lambda a, inputs, t: 1 / 0), r"ZeroDivisionError.*test_strategies.py:\d+"),
        (offering(reads_too_far), r"reads beyond 'in0', whose shape is \(20, 48\)"),
        (offering(dense_plus(1.0), plevel="high"), "a plevel an integer"),
        (lambda *_: None, "not a relay.op.OpStrategy"),
    ],
)
def test_a_faulty_strategy_is_refused_as_the_users(fstrategy, message):
    strategy.dense_strategy.register("ascend", fstrategy)
    with pytest.raises(AscendError, match=message) as caught:
        run(relay.nn.dense, X, W)
    assert type(caught.value) is AscendError and "nn.dense" in str(caught.value)


def declare_axpy():
    _op.register("my.axpy", "alpha * x + y")
    _op.get("my.axpy").set_num_inputs(2)
    _op.get("my.axpy").add_argument("x", "Tensor", "What is scaled.")
    _op.get("my.axpy").set_attrs_type_key("DictAttrs")
    _op.get("my.axpy").add_type_rel("Broadcast")
    _op.get("my.axpy").set_support_level(10)
    _op.register_pattern("my.axpy", _op.OpPattern.BROADCAST)
    _op.register_stateful("my.axpy", False)
    return lambda *xs: relay.Call(_op.get("my.axpy"), xs, tvm.ir.make_node("DictAttrs", alpha=3.0))


def define_axpy():
    @_op.register_compute("my.axpy")
    def axpy(attrs, inputs, out_type):
        return [inputs[0] * attrs.alpha + inputs[1]]

    _op.register_broadcast_schedule("my.axpy")


def test_a_new_operator_builds_for_the_chip_and_for_llvm():
    axpy = declare_axpy()
    define_axpy()
    y, (kernel,) = run(axpy, X, X[0])
    close(y, 3 * X + X[0])
    assert (kernel.name, kernel.implementation, kernel.unit) == ("my_axpy", "axpy", "vector")
    close(on_llvm(axpy, X, X[0]), 3 * X + X[0])
    assert "my.axpy(%x0, %x1, alpha=3" in module(axpy, X, X[0]).astext()


def test_a_new_operator_takes_free_sizes_and_constants():
    axpy = declare_axpy()
    define_axpy()
    x = relay.var("x", shape=(relay.Any(), 48))
    mod = tvm.IRModule.from_expr(axpy(x, axpy(relay.const(X[0]), relay.const(X[1]))))
    executor = graph_executor.GraphModule(relay.build(mod, "ascend")["default"](tvm.cpu()))
    executor.run(x=X)
    close(executor.get_output(0).numpy(), 3 * X + 3 * X[0] + X[1])


def test_a_new_operator_takes_tile_kernels_as_any_record_does():
    axpy = declare_axpy()
    op_strategies.get_op("my_axpy").ai_core_kernel(scaling(3.0))
    y, kernels = run(axpy, X, X)
    assert names(kernels) == ["scale"] and np.array_equal(y, 3 * X)


def test_a_new_operator_is_checked():
    axpy = declare_axpy()
    for inputs, message in (([X], "takes 2 inputs, not 1"), ([X, W], "do not broadcast")):
        with pytest.raises(AscendError, match=message):
            relay.transform.InferType()(module(axpy, *inputs))
    for build in (run, on_llvm):
        with pytest.raises(AscendError, match=r"no implementation.*register_compute"):
            build(axpy, X, X)
    with pytest.raises(AscendError, match="registered before"):
        _op.register("my.axpy")
    with pytest.raises(AscendError, match="cannot be stateful"):
        _op.register_stateful("my.axpy", True, 11)
    with pytest.raises(AscendError, match="needs a function"):
        _op.get("my.axpy").add_type_rel("Dense")


def test_operators_whose_names_differ_only_in_a_dot_stay_apart():
    first, second = new_operator(lambda x: x + 1.0, name="a.b"), new_operator(topi.abs, name="a_b")
    close(run(lambda x: second(first(x)), X)[0], np.abs(X + 1))


def test_an_opdef_is_called_from_relay_by_its_name():
    scale = op_strategies.Attr("scale", "float", 2.0)
    unary("Scaled", attrs=[scale], formula=lambda attrs, x: x * attrs["scale"])
    op = implementations.get("Scaled")
    y, kernels = run(lambda x: relay.Call(op, [relay.Call(op, [x])], {"scale": 4.0}), X)
    assert np.array_equal(y, X * 8) and [kernel.unit for kernel in kernels] == ["vector"]


def test_a_generic_function_goes_by_the_first_key_that_it_has():
    function = tvm.target.generic_func(lambda x: x + 1)
    function.register("cpu", lambda x: x + 2)
    function.register("ascend")(lambda x: function(x) * 10)
    assert function(1) == 2
    for target, expected in (("llvm", 3), ("ascend", 30)):
        with tvm.target.Target(target):
            assert function(1) == expected
    with pytest.raises(AscendError, match="override=True"):
        function.register("cpu", lambda x: x)
