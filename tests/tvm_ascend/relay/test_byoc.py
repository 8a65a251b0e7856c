import random

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import transform
from tvm.relay.op.annotation import compiler_begin, compiler_end
from tvm.relay.op.contrib import get_pattern_table, register_pattern_table
from tvm.relay.op.contrib.ascend import partition_for_ascend
from tvm.relay.testing.byoc import CcompilerAnnotator
from tvm.relay.testing.temp_op_attr import TempOpAttr

import tvm_ascend
from tests.tvm_ascend.frontend.graphs import placement
from tests.tvm_ascend.relay.programs import function_of, normal, values
from tvm_ascend import AscendError
from tvm_ascend.runtime.regions import launch_count

X, Y = normal(4, 8), normal(4, 8, seed=1)

for _name in ("add", "nn.relu", "split", "nn.pad"):
    tvm.ir.register_op_attr(_name, "target.toy", lambda call: True)
tvm.ir.register_op_attr("negative", "target.other", lambda call: True)
foreign = pytest.mark.filterwarnings("ignore:Only the code generator")


def module_of(build, *arrays):
    return tvm.IRModule({"main": function_of(build, *arrays)})


def partitioned(mod, *targets, **options):
    passes = [transform.AnnotateTarget(targets), transform.MergeCompilerRegions()]
    return tvm.transform.Sequential([*passes, transform.PartitionGraph(**options)])(mod)


def operators(function):
    found = []
    relay.analysis.post_order_visit(function, found.append)
    return [e.op.name for e in found if isinstance(e, relay.Call) and isinstance(e.op, tvm.ir.Op)]


def regions(mod):
    names = (name for name in mod.get_global_vars() if "Compiler" in mod[name].attrs)
    return sorted((mod[name].attrs["Compiler"], *operators(mod[name])) for name in names)


def composites(mod):
    found = []
    for name in mod.get_global_vars():
        relay.analysis.post_order_visit(mod[name], found.append)
    functions = (each for each in found if isinstance(each, relay.Function))
    return sorted(each.attrs["Composite"] for each in functions if "Composite" in each.attrs)


def evaluated(mod, *arrays, target="llvm"):
    return values(relay.create_executor("graph", mod, target=target).evaluate()(*arrays))


def composite(name="toy.twice"):
    p = relay.var("p", shape=(4, 8))
    return relay.Function([p], p * relay.const(2.0) * relay.const(3.0)).with_attr("Composite", name)


def test_a_module_keeps_a_local_function_with_its_attributes_and_no_pass_rewrites_it():
    mod = module_of(lambda x: composite()(x), X)
    mod = transform.FoldConstant()(transform.SimplifyExpr()(mod))
    callee = mod["main"].body.op
    assert dict(callee.attrs.items()) == {"Composite": "toy.twice"}
    assert operators(callee) == ["multiply", "multiply"]
    for target in ("llvm", "ascend"):
        np.testing.assert_allclose(evaluated(mod, X, target=target), X * 6, rtol=1e-6)
    machine = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    np.testing.assert_allclose(machine["main"](tvm.nd.array(X)).numpy(), X * 6, rtol=1e-6)


def test_a_module_keeps_the_call_of_a_global_function_for_any_size_that_fits():
    mod, double = tvm.IRModule(), relay.GlobalVar("double")
    mod[double] = relay.Function([p := relay.var("p", shape=(relay.Any(), 8))], p + p)
    mod["main"] = function_of(lambda x: double(x) - x, X)
    assert mod["main"].body.args[0].op.name_hint == "double"
    assert mod["main"].ret_type == relay.TensorType((4, 8))
    np.testing.assert_array_equal(evaluated(mod, X, target="ascend"), X + X - X)


def test_a_closure_is_inlined_and_a_weight_gets_its_type_through_a_call():
    x, w, p, q = relay.var("x", shape=(4, 8)), relay.var("w"), relay.var("p"), relay.var("q")
    assert tvm.IRModule.from_expr(relay.Function([p], p + x)(x))["main"].body.op.name == "add"
    layer = relay.Function([p, q], relay.nn.dense(p, q, units=3))
    main = tvm.IRModule.from_expr(layer(x, w))["main"]
    assert isinstance(main.body.op, relay.Function)
    assert main.params[1].checked_type == relay.TensorType((3, 8))


def test_unused_functions_are_removed_and_inline_ones_inlined():
    mod, (used, marked, unused) = tvm.IRModule(), map(relay.GlobalVar, ["used", "marked", "unused"])
    mod[used] = mod[unused] = function_of(relay.exp, X)
    mod[marked] = function_of(lambda x: -used(x), X).with_attr("Inline", 1)
    mod["main"] = function_of(lambda x: marked(marked(x)), X)
    mod = transform.RemoveUnusedFunctions()(transform.Inline()(mod))
    assert sorted(name.name_hint for name in mod.get_global_vars()) == ["main", "used"]
    assert operators(mod["main"]) == ["negative", "negative"]
    np.testing.assert_allclose(evaluated(mod, X), -np.exp(-np.exp(X)), rtol=1e-5)
    with pytest.raises(AscendError, match="no function @start"):
        transform.RemoveUnusedFunctions(["start"])(mod)


def test_each_call_is_annotated_for_the_first_compiler_that_takes_it():
    def expected(x):
        y = compiler_end(relay.nn.relu(compiler_begin(x, "toy")), "toy")
        y = compiler_end(-compiler_begin(y, "other"), "other")
        return compiler_end(relay.exp(compiler_begin(y, "default")), "default")

    mod = module_of(lambda x: relay.exp(-relay.nn.relu(x)), X)
    at_once = transform.AnnotateTarget(["toy", "other"])(mod)
    in_turn = transform.AnnotateTarget("other")(transform.AnnotateTarget("toy")(mod))
    for annotated in (at_once, in_turn):
        tvm.ir.assert_structural_equal(annotated, module_of(expected, X))
    np.testing.assert_allclose(evaluated(at_once, X), np.exp(-np.maximum(X, 0)), rtol=1e-6)


def test_a_check_gets_a_typed_call_and_the_attribute_reads_back():
    def check(call):
        return call.args[0].checked_type.shape[0] == 4 and call.attrs.alpha < 0.5

    def build(x):
        return relay.nn.leaky_relu(relay.nn.leaky_relu(x, 0.9), 0.1)

    with TempOpAttr("nn.leaky_relu", "target.toy", check):
        assert relay.op.get("nn.leaky_relu").get_attr("target.toy") is check
        mod = partitioned(module_of(build, X), "toy")
    assert mod["tvmgen_default_toy_main_0"].body.attrs.alpha == 0.1
    assert regions(partitioned(module_of(build, X), "toy")) == []


@foreign
def test_regions_merge_unless_one_reaches_the_other_through_the_host():
    def build(x):
        y = relay.nn.relu(x + x)
        return relay.nn.relu(y + relay.tanh(y))

    mod = partitioned(module_of(build, X), "toy")
    assert regions(mod) == [("toy", "add", "nn.relu")] * 2 and operators(mod["main"]) == ["tanh"]
    y = np.maximum(X + X, 0)
    np.testing.assert_allclose(evaluated(mod, X), np.maximum(y + np.tanh(y), 0), rtol=1e-6)


@foreign
def test_a_region_in_a_branch_stays_there():
    def build(x, flag):
        y = x + x
        return relay.If(flag, relay.nn.relu(y), -y) + y

    mod = partitioned(module_of(build, X, np.array(True)), "toy")
    assert regions(mod) == [("toy", "add"), ("toy", "add"), ("toy", "nn.relu")]
    np.testing.assert_array_equal(evaluated(mod, X, np.array(True)), np.maximum(2 * X, 0) + 2 * X)


@foreign
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_keep_their_values_through_a_partition(seed):
    choose = random.Random(seed)
    steps = [
        (lambda a, b: a + b, lambda a, b: a + b),
        (lambda a, b: relay.nn.relu(a), lambda a, b: np.maximum(a, 0)),
        (lambda a, b: -a, lambda a, b: -a),
        (relay.maximum, np.maximum),
        (
            lambda a, b: relay.concatenate(list(relay.split(a, 2))[::-1], 0),
            lambda a, b: np.roll(a, 2, 0),
        ),
    ]
    x = relay.var("x", shape=(4, 8))
    made = [(x, X), (relay.const(Y), Y)]
    for _ in range(30):
        (a, first), (b, second) = choose.choice(made[-4:]), choose.choice(made)
        build, compute = choose.choice(steps)
        made.append((build(a, b), compute(first, second)))
    results, expected = zip(*made[-3:], strict=True)
    mod = tvm.IRModule({"main": relay.Function([x], relay.Tuple(results))})
    mod = partitioned(mod, "toy", "other", bind_constants=bool(seed % 2))
    assert not {"add", "nn.relu", "negative", "split"} & set(operators(mod["main"]))
    np.testing.assert_array_equal(evaluated(mod, X), expected)


@foreign
def test_an_operand_that_must_be_constant_passes_through_annotations_and_composites():
    def build(x):
        return relay.nn.pad(x + relay.const(Y), [(1, 0), (0, 0)], 5.0)

    pad = relay.dataflow_pattern.is_op("nn.pad")(*(relay.dataflow_pattern.wildcard() for _ in "xy"))
    for table in ([], [("toy.pad", pad)]):
        mod = partitioned(transform.MergeComposite(table)(module_of(build, X)), "toy", mod_name="m")
        assert len(mod["tvmgen_m_toy_main_0"].params) == 1
        expected = np.pad(X + Y, [(1, 0), (0, 0)], constant_values=5)
        np.testing.assert_array_equal(evaluated(mod, X), expected)


def test_a_compiler_that_is_not_there_is_named_and_its_functions_still_run():
    function = function_of(lambda x, y: relay.exp((x + y - x) * y), X, Y)
    mod = transform.PartitionGraph()(tvm.IRModule({"main": CcompilerAnnotator().visit(function)}))
    assert regions(mod) == [("ccompiler", "add", "subtract", "multiply")]
    with pytest.warns(UserWarning, match="functions of the compiler 'ccompiler'"):
        np.testing.assert_allclose(evaluated(mod, X, Y), np.exp((X + Y - X) * Y), rtol=1e-5)


def round_trip(x):
    y = -(entered := compiler_begin(x, "toy"))
    return compiler_end(entered + compiler_begin(relay.exp(compiler_end(y, "toy")), "toy"), "toy")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: -compiler_begin(x, "toy"), "leaves a region of 'toy' without a compiler_end"),
        (lambda x: compiler_end(-compiler_begin(x, "toy"), "other"), "follows no compiler_begin"),
        (lambda x: compiler_end(-x, "toy"), "follows no compiler_begin"),
        (lambda x: compiler_begin(x, "toy") + compiler_begin(x, "other"), "values of both"),
        (round_trip, "depends on its own result"),
    ],
)
def test_annotations_that_enclose_no_region_are_refused(build, message):
    with pytest.raises(AscendError, match=message):
        transform.PartitionGraph()(module_of(build, X))


def test_a_chain_of_three_thousand_calls_becomes_one_region():
    def build(x):
        for _ in range(3000):
            x = relay.nn.relu(x)
        return x

    assert regions(partitioned(module_of(build, X), "toy")) == [("toy", *["nn.relu"] * 3000)]


def test_a_pattern_table_is_found_by_its_compiler():
    register_pattern_table("toy", lambda: [("toy.any", relay.dataflow_pattern.wildcard())])
    assert get_pattern_table("toy")[0][0] == "toy.any" and get_pattern_table("none") is None
    assert "ascend.conv2d_bias_activation" in [entry[0] for entry in get_pattern_table("ascend")]


def test_legalize_applies_an_operators_attribute_and_a_bias_becomes_an_addition():
    def doubled(attrs, inputs, types):
        assert types == [relay.TensorType((4, 8))] * 2
        return inputs[0] + inputs[0]

    mod = module_of(lambda x: relay.nn.bias_add(relay.exp(x), relay.const(Y[:, 0]), axis=0), X)
    with TempOpAttr("exp", "FTVMLegalize", doubled):
        mod = transform.AlterOpLayout()(transform.CanonicalizeOps()(transform.Legalize()(mod)))
    assert operators(mod["main"]) == ["add", "expand_dims", "add"]
    np.testing.assert_array_equal(evaluated(mod, X), X + X + Y[:, :1])
    with (
        TempOpAttr("add", "FTVMAlterOpLayout", doubled),
        pytest.raises(AscendError, match="of add"),
    ):
        transform.AlterOpLayout()(mod)


W, B = normal(16, 8), normal(16)


def layers(x):
    """The AI Core has no float64."""
    y = relay.nn.relu(
        relay.nn.bias_add(relay.nn.dense(x, relay.var("w", shape=W.shape)), relay.const(B))
    )
    return relay.tanh(relay.sqrt(y.astype("float64")).astype("float32"))


EXPECTED = np.tanh(np.sqrt(np.maximum(X @ W.T + B, 0)))


@pytest.mark.parametrize("target", ["ascend", "llvm"])
def test_the_partition_for_ascend_builds_for_it_and_for_its_host(target, tmp_path):
    mod = tvm.IRModule.from_expr(layers(relay.var("x", shape=X.shape)))
    cut = partition_for_ascend(mod, {"w": W}, soc="910b4")
    assert len(mod["main"].params) == 2 and composites(cut) == ["ascend.dense_bias_activation"]
    assert regions(cut) == [("ascend", "nn.dense", "nn.bias_add", "nn.relu"), ("ascend", "tanh")]
    relay.build(cut, target).export_library(tmp_path / "model.so")
    model = tvm_ascend.load(tmp_path / "model.so")
    np.testing.assert_allclose(model.run({"x": X})["output0"], EXPECTED, atol=1e-4)
    on_ai_core, on_ai_cpu = placement(model)
    assert on_ai_core == {"gemm_0", "bias_add_0", "relu_0", "tanh_0"} and "sqrt_0" in on_ai_cpu
    assert model.profile().soc == ("910b4" if target == "llvm" else "910b2")


def test_the_chip_and_the_precision_decide_what_is_moved():
    mod = module_of(lambda x: relay.nn.dense(x, relay.const(W)), X)
    with pytest.raises(AscendError, match="cube of 310p3 cannot multiply float32"):
        partition_for_ascend(mod, soc="310p3")
    cut = partition_for_ascend(mod, soc="310p3", precision="fp16")
    assert regions(cut) == [("ascend", "nn.dense")]
    before = launch_count()
    machine = tvm.relax.VirtualMachine(tvm.compile(cut, "llvm"), tvm.cpu())
    np.testing.assert_allclose(machine["main"](tvm.nd.array(X)).numpy(), X @ W.T, atol=2e-2)
    assert launch_count() > before


def test_what_the_user_leaves_out_of_the_regions_stays_off_the_ai_core():
    mod = module_of(lambda x: relay.exp(relay.nn.relu(x)), X)
    with TempOpAttr("exp", "target.ascend", lambda call: False):
        model = tvm_ascend.compile(partitioned(mod, "ascend"))
    np.testing.assert_allclose(model.run({"x0": X})["output0"], np.exp(np.maximum(X, 0)), rtol=1e-5)
    assert placement(model) == ({"relu_0"}, {"exp_0"})
    assert "partition leaves it to the host" in model.profile().kernels[-1].reason
