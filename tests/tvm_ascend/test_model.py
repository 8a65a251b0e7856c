import concurrent.futures
import signal

import numpy as np
import pytest
import tvm
from tvm import relax

import tvm_ascend
from relay_passes.custom import Graph
from tests.small_models import assert_matches, dense, lookup, mixed, normal, parse
from tvm_ascend import AscendError
from tvm_ascend.runtime import dispatch

X = {"input.1": normal(4, 32)}


@pytest.fixture(scope="module")
def compiled():
    return tvm_ascend.compile(dense())


def units(profile):
    return {node: kernel.unit for kernel in profile.kernels for node in kernel.nodes}


def test_outputs_and_kernels_bear_the_files_names(compiled):
    assert_matches(compiled.run(X), dense(), X)
    profile = compiled.profile()
    assert set(units(profile)) == {"product", "bias", "relu"}
    assert "aicpu" not in units(profile).values()
    assert 0 < profile.latency_us <= compiled.profile(warm=False).latency_us


def test_returned_arrays_survive_the_next_run(compiled):
    first = compiled.run(X)
    compiled.run({"input.1": normal(4, 32, seed=9)})
    assert_matches(first, dense(), X)


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        lambda x: x.repeat(2, 1)[:, ::2],
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
    ],
)
def test_inputs_may_be_stored_in_any_way(compiled, view):
    assert_matches(compiled.run({"input.1": view(X["input.1"])}), dense(), X)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"input_1": X["input.1"]}, "no input 'input_1'. Did you mean 'input.1'"),
        ({}, "missing: 'input.1'"),
        ({"input.1": normal(5, 32)}, r"'input.1' has the shape \(5, 32\).* \(4, 32\)"),
        ({"input.1": np.zeros((4, 32))}, "'input.1' has the dtype float64.* float32"),
        ({"input.1": [[1.0], [2.0, 3.0]]}, "'input.1' is no array"),
        (X["input.1"], "as a dict"),
    ],
)
def test_bad_inputs_are_refused_by_name(compiled, inputs, message):
    with pytest.raises(AscendError, match=message):
        compiled.run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"soc": "910z"}, "Unknown SoC '910z'"),
        ({"precision": "int4"}, "precision 'int4'"),
        ({"opt_level": -1}, "opt_level"),
        ({"shapes": {"x": (4, 32)}}, "no input 'x'"),
        ({"shapes": {"input.1": (4, 33)}}, r"shape \(4, 33\)"),
        ({"shapes": {"input.1": (-2, 32)}}, "sizes of 0 or more"),
        ({"shapes": {"input.1": (10**12, 32)}}, "GiB"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(AscendError, match=message):
        tvm_ascend.compile(dense("batch"), **options)


def test_an_index_out_of_range_names_its_node_and_spoils_nothing():
    model = tvm_ascend.compile(lookup())
    with pytest.raises(AscendError, match=r"'embed'.*(?i:index)"):
        model.run({"ids": np.array([0, 5, 1])})
    inputs = {"ids": np.array([4, -1, 0])}
    assert_matches(model.run(inputs), lookup(), inputs)


def test_the_ai_cpu_shows_in_the_profile_in_launch_order():
    model, inputs = tvm_ascend.compile(mixed()), {"x": normal(4, 32)}
    kernels = model.profile().kernels
    order = list(dict.fromkeys(node for kernel in kernels for node in kernel.nodes))
    assert order == ["product", "widen", "cos", "narrow", "relu"]
    assert [k.nodes for k in kernels if k.unit == "aicpu"] == [("widen", "cos", "narrow")]
    assert all(kernel.reason for kernel in kernels if kernel.unit == "aicpu")
    assert_matches(model.run(inputs), mixed(), inputs)


def test_opt_level_0_turns_fusion_off(compiled):
    plain = tvm_ascend.compile(dense(), opt_level=0)
    assert_matches(plain.run(X), dense(), X)
    assert all(len(kernel.nodes) == 1 for kernel in plain.profile().kernels)
    assert len(plain.profile().kernels) > len(compiled.profile().kernels)


def test_threads_share_a_model():
    model = tvm_ascend.compile(mixed("batch"))
    inputs = [{"x": normal(3 + seed % 2, 32, seed=seed)} for seed in range(24)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for given, outputs in zip(inputs, pool.map(model.run, inputs), strict=True):
            assert_matches(outputs, mixed("batch"), given)


def test_free_dimensions_compile_on_first_use_and_few_variants_are_kept(monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_VARIANTS", 2)
    builds = []

    @tvm.instrument.pass_instrument
    class Count:
        def run_before_pass(self, _mod, info):
            builds.extend([info.name] if info.name == "PartitionForAscend" else [])

    with tvm.transform.PassContext(instruments=[Count()]):
        model = tvm_ascend.compile(dense("batch"))
    with pytest.raises(AscendError, match=r"'input.1' has a free dimension: \(batch, 32\)"):
        model.profile()
    counts = []
    for rows in (1, 2, 1, 3, 1, 2):
        model.compile_for(inputs := {"input.1": normal(rows, 32)})
        assert_matches(model.run(inputs), dense("batch"), inputs)
        assert sum(kernel.flops for kernel in model.profile().kernels) // (2 * 32 * 24) == rows
        counts.append(len(builds))
    assert counts == [1, 2, 2, 3, 3, 4]


def test_an_input_whose_value_decides_a_shape_gets_a_variant_for_each_value():
    source = parse("""g (float[4, 6] x, int64[2] shape) => (float[a, b] y) {
        shaped = Reshape (x, shape)
        y = Softmax (shaped)
    }""")
    model = tvm_ascend.compile(source)
    for shape in ([2, 12], [8, 3], [2, 12]):
        inputs = {"x": normal(4, 6), "shape": np.array(shape)}
        assert_matches(model.run(inputs), source, inputs)


def test_the_profile_follows_the_branch_of_the_last_run():
    source = parse(
        """g (bool which, float[4, 32] x) => (float[4, 32] y) {
            y = If (which) <
                then_branch = a () => (float[4, 32] p) { [product] p = MatMul (x, w) },
                else_branch = b () => (float[4, 32] r) { [relu] r = Relu (x) }>
        }""",
        w=normal(32, 32),
    )
    model = tvm_ascend.compile(source)
    with pytest.raises(AscendError, match="Call run first"):
        model.profile()
    for which, taken, skipped in ((True, "product", "relu"), (False, "relu", "product")):
        inputs = {"which": np.array(which), "x": normal(4, 32)}
        assert_matches(model.run(inputs), source, inputs)
        assert units(model.profile())[taken] != "aicpu"
        assert skipped not in units(model.profile())


def test_sizes_that_depend_on_data_are_measured_for_the_profile():
    source = parse("g (float[64] x) => (int64[1, n] y) { [find] y = NonZero (x) }")
    model, moved = tvm_ascend.compile(source), []
    for count in (1, 60):
        inputs = {"x": (np.arange(64) < count).astype("float32")}
        assert_matches(model.run(inputs), source, inputs)
        moved.append(sum(kernel.bytes for kernel in model.profile().kernels))
    assert moved[1] - moved[0] >= 59 * 8


def test_ctrl_c_during_a_pass_stays_ctrl_c():
    @tvm.instrument.pass_instrument
    class Interrupt:
        def run_before_pass(self, _mod, info):
            if info.name == "LegalizeOps":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), tvm.transform.PassContext(instruments=[Interrupt()]):
        tvm_ascend.compile(lookup())


def test_a_loop_is_profiled_trip_by_trip_and_ctrl_c_stops_it(monkeypatch):
    source = parse("""g (int64 trips, bool go, float[8] x) => (float[8] y) {
        y = Loop (trips, go, x) <body = b (int64 i, bool c, float[8] v) => (bool d, float[8] u) {
            d = Identity (c)
            [flip] u = Neg (v)
        }>
    }""")
    model = tvm_ascend.compile(source, max_trips=10**12)
    inputs = {"trips": np.array(3), "go": np.array(True), "x": normal(8)}
    assert_matches(model.run(inputs), source, inputs)
    assert sum("flip" in kernel.nodes for kernel in model.profile().kernels) == 3
    monkeypatch.setattr("tvm_ascend.runtime.variant.MAX_TRACED_STEPS", 2)
    model.run(inputs)
    with pytest.raises(AscendError, match="too many to profile"):
        model.profile()
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            model.run({**inputs, "trips": np.array(10**11)})
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert_matches(model.run(inputs), source, inputs)


def module_of(ty, body):
    x = relax.Var("x", ty)
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(body(x))
        builder.emit_func_output(y)
    return builder.get()


def test_a_relax_module_with_a_symbolic_size_is_specialised_too():
    ty = relax.TensorType((tvm.tirx.Var("n", "int64"), 16), "float32")
    model, x = tvm_ascend.compile(module_of(ty, relax.op.nn.relu)), normal(3, 16)
    np.testing.assert_array_equal(model.run({"x": x})["output0"], np.maximum(x, 0))
    assert [kernel.unit for kernel in model.profile().kernels] == ["vector"]


def test_what_nothing_can_run_is_refused_by_name():
    ty = relax.TensorType((4,), "float64")
    with pytest.raises(AscendError, match="neither the AI Core nor the AI CPU can run logical_and"):
        tvm_ascend.compile(module_of(ty, lambda x: relax.op.logical_and(x, x)))


def test_a_tensor_larger_than_memory_is_refused_before_it_exists():
    ty = relax.TensorType((1,), "float32")
    with pytest.raises(AscendError, match=r"4,096.0 GiB of memory, and 910b2 has 64.0 GiB"):
        tvm_ascend.compile(module_of(ty, lambda x: relax.op.broadcast_to(x, (2**20, 2**20))))


def test_a_lone_function_of_another_name_is_the_model():
    graph = Graph("classifier")
    graph.set_outputs({"y": graph.add_node("Neg", [graph.add_input("x", (3,))]).outputs[0]})
    model = tvm_ascend.compile(graph.to_module())
    assert model.run({"x": np.float32([1, 2, 3])})["y"].tolist() == [-1, -2, -3]


def test_a_float32_product_on_a_chip_without_one_names_the_node_and_the_remedy():
    with pytest.raises(tvm_ascend.AscendError, match=r"(?s)^Node 'product': .*precision=\"fp16\""):
        tvm_ascend.compile(dense(), soc="310p3")


def test_a_dilated_convolution_may_step_over_its_whole_image():
    model = parse(
        """missed (float[1,3,1,5] x) => (float[1,4,1,5] y) {
            y = Conv <dilations = [2, 1], pads = [1, 0, 1, 0]> (x, w, b)
        }""",
        w=normal(4, 3, 2, 1),
        b=normal(4),
    )
    inputs = {"x": normal(1, 3, 1, 5)}
    assert_matches(tvm_ascend.compile(model).run(inputs), model, inputs)


def test_sizes_that_depend_on_the_data_suit_fp16():
    model = parse(
        """chosen (float[6] x) => (float[1,n] y) {
            positive = Relu (x) places = NonZero (positive) y = Gather (x, places)
        }"""
    )
    inputs = {"x": normal(6)}
    assert_matches(tvm_ascend.compile(model, precision="fp16").run(inputs), model, inputs, 1e-3)


def test_shapes_give_a_profile_without_a_run_whatever_ran_last():
    model = tvm_ascend.compile(dense("batch"))
    model.run({"input.1": normal(4, 32)})
    large = model.profile(shapes={"input.1": (4096, 32)})
    assert large == tvm_ascend.compile(dense(4096)).profile()
    assert model.profile() == tvm_ascend.compile(dense(4)).profile() != large
