import importlib
import pkgutil

import numpy as np
import pytest
import tvm
from tvm import relax, relay
from tvm.contrib import graph_executor, utils
from tvm.relay import testing
from tvm.relay.dataflow_pattern import DFPatternCallback, is_constant, is_op, rewrite, wildcard

import relay_passes
import tvm_ascend
from tests import small_models
from tests.tvm_ascend.relay.programs import function_of, normal, run, values
from tvm_ascend import AscendError
from tvm_ascend.emit.report import format_latency

X, W, B = normal(4, 32), normal(16, 32), normal(16)
EXPECTED = np.maximum(X @ W.T + B, 0)


def layer():
    x, w, b = relay.var("x", shape=X.shape), relay.var("w"), relay.var("b")
    body = relay.nn.relu(relay.nn.bias_add(relay.nn.dense(x, w, units=16), b))
    return tvm.IRModule.from_expr(body)


def close(result, expected):
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def test_the_text_shows_inferred_types_and_attributes_that_are_not_defaults():
    assert layer().astext(show_meta_data=False).splitlines()[1:] == [
        "def @main(%x: Tensor[(4, 32), float32], %w: Tensor[(16, 32), float32], "
        "%b: Tensor[(16), float32]) -> Tensor[(4, 16), float32] {",
        "  %0 = nn.dense(%x, %w, units=16) /* ty=Tensor[(4, 16), float32] */;",
        "  %1 = nn.bias_add(%0, %b) /* ty=Tensor[(4, 16), float32] */;",
        "  nn.relu(%1) /* ty=Tensor[(4, 16), float32] */",
        "}",
    ]


def test_a_deep_program_that_shares_every_value_takes_linear_time():
    y = relay.var("x", shape=(2,))
    for _ in range(1200):
        y = y * y
    mod = tvm.IRModule.from_expr(y)
    assert relay.analysis.list_op_freqs(mod) == {"multiply": 1200}
    assert str(mod["main"]).count("multiply") == 1200


def test_lets_ifs_and_calls_of_functions():
    x, flag, p = relay.var("x", shape=X.shape), relay.var("flag", "bool"), relay.var("p")
    mod, twice = tvm.IRModule(), relay.GlobalVar("twice")
    scopes = relay.ScopeBuilder()
    shared = scopes.let("shared", twice(x))
    with scopes.if_scope(flag):
        scopes.ret(relay.Tuple([relay.nn.relu(shared), x]))
    with scopes.else_scope():
        scopes.ret(relay.Tuple([-shared, shared]))
    mod["main"] = relay.Function([x, flag], scopes.get())
    q = relay.var("q", shape=X.shape)
    mod[twice] = relay.Function([q], relay.Function([p], p + p)(q))
    main = relay.create_executor("vm", mod, target="ascend").evaluate()
    close(values(main(X, np.array(True))), [np.maximum(2 * X, 0), X])
    close(values(main(flag=np.array(False), x=X)), [-2 * X, 2 * X])


def test_free_sizes_reach_the_ai_core_once_they_are_known():
    x = relay.var("x", shape=(relay.Any(), 4, 8))
    body = relay.nn.dense(relay.reshape(x, (0, -1)), relay.const(W))
    assert body.checked_type == relay.TensorType((relay.Any(), 16))
    result, launched = run(relay.Function([x], body), X.reshape(4, 4, 8))
    assert launched
    close(result, X @ W.T)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: relay.Function([], x), "%x, which is not a parameter"),
        (lambda x: x + relay.var("y"), "%y cannot be inferred"),
        (lambda x: relay.If(x, x, x), "condition of an If"),
        (lambda x: relay.GlobalVar("main")(x), "Recursive"),
        (lambda x: relay.TupleGetItem(x, 0), "has no item 0"),
    ],
)
def test_a_faulty_program_is_refused_when_it_is_typed(build, message):
    mod = tvm.IRModule.from_expr(relay.expr.as_expr(build(relay.var("x", shape=(2,)))))
    with pytest.raises(AscendError, match=message):
        relay.transform.InferType()(mod)


def test_a_relay_module_is_relax_for_every_other_entrance():
    mod = layer()
    assert relax.analysis.check_well_formed(mod)
    machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    close(machine["main"](*map(tvm.nd.array, (X, W, B))).numpy(), EXPECTED)
    model = tvm_ascend.compile(mod)
    close(model.run({"x": X, "w": W, "b": B})["output0"], EXPECTED)
    (kernel,) = (kernel for kernel in model.profile().kernels if kernel.unit != "vector")
    assert set(kernel.nodes) == {"gemm_0", "bias_add_0", "relu_0"}
    assert len(relay_passes.Graph.from_module(mod).nodes("Gemm")) == 1


def test_the_graph_executor_beyond_set_input_and_run():
    lib = relay.build(layer(), "ascend/910b4", params={"b": B})
    path = utils.tempdir()
    lib.export_library(path.relpath("layer.tar"))
    loaded = tvm.runtime.load_module(path.relpath("layer.tar"))
    first, second = (graph_executor.GraphModule(m["default"](tvm.cpu())) for m in (lib, loaded))
    assert first.get_input_info() == ({"x": X.shape, "w": W.shape}, dict.fromkeys("xw", "float32"))
    assert [first.get_input_index(name) for name in "wb"] == [1, -1]
    saved = relay.save_param_dict({"w": tvm.nd.array(W), "b": tvm.nd.array(B)})
    first.load_params(saved)
    second.share_params(first, saved)
    x, y = tvm.nd.array(0 * X), tvm.nd.empty(EXPECTED.shape)
    second.set_input_zero_copy("x", x)
    second.set_output_zero_copy(0, y)
    x.copyfrom(X)
    second.run()
    close(y.numpy(), EXPECTED)

    timing = second.benchmark(tvm.cpu(), repeat=2)
    same = tvm_ascend.compile(
        tvm.IRModule.from_expr(relay.build_module.bind_params_by_name(layer()["main"], {"b": B})),
        soc="910b4",
    )
    assert timing.mean == pytest.approx(same.profile().latency_us * 1e-6)
    assert "Estimated latency on Ascend 910b4" in str(timing)
    assert timing.range_us == pytest.approx(same.profile().range_us)
    assert all(format_latency(same.profile()) in text for text in (str(timing), repr(timing)))


def test_a_cpu_benchmark_says_that_it_measured():
    lib = relay.build(layer(), "llvm -opt-level=1")
    timing = graph_executor.GraphModule(lib["default"](tvm.cpu())).benchmark(tvm.cpu(), repeat=2)
    assert len(timing.results) == 2
    assert "measured on the CPU" in str(timing)


class ReluToTanh(relay.ExprMutator):
    def visit_call(self, call):
        call = super().visit_call(call)
        return relay.tanh(*call.args) if call.op == relay.op.get("nn.relu") else call


@relay.transform.function_pass(opt_level=1)
class Replace:
    def transform_function(self, function, mod, context):
        return ReluToTanh().visit(function)


def test_a_mutator_changes_a_written_program():
    mod = Replace()(layer())
    assert mod["main"].body.op.name == "tanh"
    assert mod["main"].body.args[0].args[0].attrs.units == 16
    close(run(mod["main"], X, W, B, target="llvm")[0], np.tanh(X @ W.T + B))


def test_a_mutator_changes_an_imported_model_and_its_names_stay():
    mod, _ = relay.frontend.from_onnx(small_models.dense())
    assert mod["main"].body.blocks
    assert mod["main"].params[0].checked_type.concrete_shape == X.shape
    assert relay.analysis.list_op_freqs(mod)["nn.relu"] == 1
    changed = Replace()(mod)
    counts = relay.analysis.list_op_freqs(changed)
    assert (counts["tanh"], counts.get("nn.relu")) == (1, None)
    assert list(tvm_ascend.compile(changed).run({"input.1": X})) == ["out:0"]


class MergeScales(DFPatternCallback):
    def __init__(self):
        super().__init__()
        self.x, self.a, self.b = wildcard(), is_constant(), is_constant()
        self.pattern = self.x * self.a * self.b

    def callback(self, pre, post, node_map):
        a, b = (node_map[each][0].data.numpy() for each in (self.a, self.b))
        return node_map[self.x][0] * relay.const(a * b)


def test_a_pattern_rewrites_to_a_fixed_point_and_spares_shared_values():
    x, (two, three) = relay.var("x", shape=(2,)), map(relay.const, (2.0, 3.0))
    merged = rewrite(MergeScales(), three * (x * two * two))
    tvm.ir.assert_structural_equal(merged, x * relay.const(12.0))
    shared = x * two
    assert rewrite(MergeScales(), whole := shared * three + shared) is whole


def test_patterns_test_attributes_and_types_and_outline_matches():
    body = layer()["main"].body
    dense = is_op("nn.dense")(wildcard().has_shape((4, 32)), wildcard())
    pattern = is_op("nn.bias_add")(dense.has_attr({"units": 16}), wildcard())
    assert pattern.optional(is_op("nn.relu")).match(body)
    assert not pattern.match(body)
    assert not dense.has_attr({"units": 8}).match(body.args[0].args[0])
    outlined = pattern.partition(body, {"Composite": "affine"})
    assert outlined.args[0].op.attrs["PartitionedFromPattern"] == "nn.dense_nn.bias_add_"
    result, on_ai_core = run(tvm.IRModule.from_expr(outlined)["main"], X, W, B)
    close(result, EXPECTED)
    assert on_ai_core


@pytest.mark.parametrize(("name", "replacement"), relay.missing.REPLACEMENTS.items())
def test_a_hint_is_for_a_missing_name_and_names_one_that_exists(name, replacement):
    module, _, member = f"tvm.{name}".rpartition(".")
    with pytest.raises(AscendError, match=f"nearest thing is {replacement}.$"):
        getattr(importlib.import_module(module), member)
    assert pkgutil.resolve_name(replacement) is not None


def test_a_missing_name_is_explained_and_not_guessed_at():
    assert not hasattr(relay, "subtracts")
    with pytest.raises(AscendError, match=r"tvm\.relay\.subtracts is not .* lists them\)\.$"):
        relay.subtracts()
    with pytest.raises(ImportError, match=r"tvm\.relay\.quantize is not .* tvm\.relay\.qnn"):
        from tvm.relay import quantize  # noqa: F401


@pytest.mark.parametrize(
    ("workload", "weights", "classes"),
    [
        # Counted by hand: 784·128 + 128 + 128·64 + 64 + 64·10 + 10.
        (lambda: testing.mlp.get_workload(1), 109_386, 10),
        # MobileNet 1.0 as its authors count it, with the moving statistics and 1000 classes.
        (testing.mobilenet.get_workload, 4_253_864, 1000),
    ],
)
def test_a_workload_has_its_known_size(workload, weights, classes):
    mod, params = workload()
    assert sum(tensor.numpy().size for tensor in params.values()) == weights
    assert mod["main"].ret_type == relay.TensorType((1, classes))


def test_densenet_121_has_121_layers_with_weights():
    counts = relay.analysis.list_op_freqs(testing.densenet.get_workload(batch_size=1)[0])
    assert counts["nn.conv2d"] + counts["nn.dense"] == 121


@pytest.mark.parametrize(("layout", "image"), [("NCHW", (3, 8, 8)), ("NHWC", (8, 8, 3))])
def test_a_resnet_gives_the_same_on_the_ai_core_as_on_the_cpu(layout, image):
    mod, params = testing.resnet.get_workload(1, 10, 8, image, layout)
    data = normal(1, *image)
    ours, theirs = (
        relay.create_executor("graph", mod, tvm.cpu(), target, params).evaluate()(data).numpy()
        for target in ("ascend", "llvm")
    )
    assert ours.std() > 1e-5
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_an_executor_refuses_inputs_that_do_not_fit():
    main = relay.create_executor().evaluate(function_of(relay.exp, X))
    with pytest.raises(AscendError, match=r"takes \['x0'\]"):
        main(X, X)
    with pytest.raises(AscendError, match="has the shape"):
        main(W)
