"""The random operators. Every run is seeded, and the expected distributions come from theory."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
import tvm
from scipy import special, stats
from tvm import relax

from tests.small_models import in_new_process, parse
from tests.tvm_ascend.frontend.graphs import assert_placed, f32, reference
from tvm_ascend import AscendError, compile
from tvm_ascend.cli import main
from tvm_ascend.frontend import from_onnx
from tvm_ascend.runtime.seeding import seeded

N = 20_000
LEVEL = 1e-3  # of significance
INF = np.inf


def run(model, seed=0, **inputs):
    with seeded(seed):
        return model.run(inputs)


def command(*words):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, words)))
    return end.value.code or 0


def assert_follows(values, distribution):
    assert stats.kstest(values.astype("float64").ravel(), distribution.cdf).pvalue > LEVEL


def assert_has_shares(values, shares):
    counts, shares = np.bincount(values.astype(int).ravel(), minlength=len(shares)), f32(shares)
    possible = shares > 0
    assert len(counts) == len(shares) and not counts[~possible].any()
    expected = shares[possible].astype(float) / shares.astype(float).sum() * values.size
    assert possible.sum() == 1 or stats.chisquare(counts[possible], expected).pvalue > LEVEL


def assert_independent(*samples):
    for a, b in itertools.combinations(samples, 2):
        assert abs(np.corrcoef(a, b)[0, 1]) < 4.5 / np.sqrt(a.size)


def noisy(attributes=""):
    return parse(
        f"""g (float[{N}] x) => (float[{N}] y, float[{N}] z, float[{N}] same) {{
            [first] a = RandomNormalLike {attributes} (x)
            [second] b = RandomNormalLike {attributes} (x)
            [add] y = Add (x, a)
            [other] z = Add (x, b)
            [again] same = Sub (x, a)
        }}"""
    )


ZEROS = np.zeros(N, "float32")


@pytest.fixture(scope="module")
def noise():
    return compile(noisy())


@pytest.mark.parametrize(
    ("node", "result", "distribution"),
    [
        (f"RandomNormal <shape = [{N}]> ()", "float", stats.norm()),
        ("RandomNormalLike <mean = 3.0, scale = 0.5> (x)", "double", stats.norm(3, 0.5)),
        ("RandomNormalLike <dtype = 10> (x)", "float16", stats.norm()),
        (f"RandomUniform <shape = [{N}], dtype = 11> ()", "double", stats.uniform()),
        (
            "RandomUniformLike <low = -2.0, high = 6.0, dtype = 1> (x)",
            "float",
            stats.uniform(-2, 8),
        ),
    ],
)
def test_numbers_follow_their_distribution_on_the_ai_cpu(node, result, distribution):
    model = compile(parse(f"g (double[{N}] x) => ({result}[{N}] y) {{ [draw] y = {node} }}"))
    y = run(model, x=np.zeros(N))["y"]
    assert (y.shape, y.dtype) == ((N,), "float32" if result == "float" else result)
    assert_follows(y, distribution)
    assert_independent(y[1:], y[:-1])
    assert_placed(model, cpu="draw")
    assert "has no AI Core kernel" in model.profile().kernels[0].reason


@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_rounding_keeps_uniform_numbers_in_their_half_open_interval(code, dtype):
    node = f"RandomUniform <shape = [{N}], low = 0.9, high = 1.0, dtype = {code}> ()"
    name = np.dtype(dtype).name
    y = run(compile(parse(f"g () => ({name}[{N}] y) {{ y = {node} }}", 22)))["y"]
    assert y.dtype == dtype
    assert 0.9 <= float(y.min()) < 0.904 and 0.996 < float(y.max()) < 1


def test_so_does_the_precision_fp16():
    model = parse(
        f"""g (float[{N}] x) => (float[{N}] y) {{
            [draw] u = RandomUniformLike <low = 0.9> (x) [add] y = Add (u, x)
        }}"""
    )
    y = run(compile(model, precision="fp16"), x=ZEROS)["y"]
    assert (y == y.astype("float16")).all() and y.min() >= f32(0.9) and y.max() < 1


def test_bernoulli_gives_ones_with_their_probability():
    model = parse(f"g (float[4, {N}] p) => (bool[4, {N}] y) {{ y = Bernoulli <dtype = 9> (p) }}")
    chances = f32([0, 0.02, 0.7, 1])
    y = run(compile(model), p=chances[:, None].repeat(N, 1))["y"]
    assert y.dtype == bool
    for row, p in zip(y, chances, strict=True):
        assert_has_shares(row, [1 - p, p])


@pytest.fixture(scope="module")
def multinomial():
    node = f"[pick] y = Multinomial <sample_size = {N}> (x)"
    return parse(f"g (float[b, 4] x) => (int32[b, {N}] y) {{ {node} }}")


def test_multinomial_takes_unnormalised_log_probabilities(multinomial):
    x = f32(
        [[0, 1, 2, -1], [-INF, 0, 1, -INF], [1e4, 1e4 + 1, 0, -1e4], [-3e38, -3e38, -INF, -INF]]
    )
    ours, (theirs,) = run(compile(multinomial), x=x)["y"], reference(multinomial, {"x": x})
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for row, shares in zip(ours, special.softmax(x.astype(float), 1), strict=True):
        assert_has_shares(row, shares)


def test_multinomial_on_rows_that_are_no_distribution(multinomial):
    model = compile(multinomial)
    assert_has_shares(run(model, x=f32([[INF, 9, INF, -INF]]))["y"], [1, 0, 1, 0])
    for row, cause in (([-INF] * 4, "no class above -inf"), ([0, np.nan, 0, 0], "a NaN")):
        with pytest.raises(AscendError, match=f"'pick'.*Row 0 .* has {cause}"):
            run(model, x=f32([row]))


@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_dropout_drops_its_ratio_and_scales_the_rest_only_in_training(precision):
    model = parse(
        f"""g (float[{N}] x, float ratio, bool training) => (float[{N}] y, bool[{N}] mask) {{
            y, mask = Dropout (x, ratio, training)
        }}"""
    )
    model, x = compile(model, precision=precision), ZEROS + 3
    y, mask = run(model, x=x, ratio=f32(0.25), training=np.array(True)).values()
    assert_has_shares(mask, [0.25, 0.75])
    np.testing.assert_allclose(y, mask * 4, rtol=1e-6)
    y, mask = run(model, x=x, ratio=f32(1), training=np.array(False)).values()
    assert mask.all() and (y == x).all()
    with pytest.raises(AscendError, match="less than 1"):
        run(model, x=x, ratio=f32(1), training=np.array(True))


def test_dropout_of_a_constant_with_the_default_ratio_is_not_folded():
    text = f'g () => (float[{N}] y) {{ y = Dropout (x, "", training) }}'
    model = compile(parse(text, x=ZEROS + 1, training=np.array(True)))
    first, second = run(model, 0)["y"], run(model, 1)["y"]
    assert_has_shares(first, [1, 0, 1])
    assert_independent(first, second)


def test_shapes_may_depend_on_the_data_or_be_scalar_or_empty():
    model = parse(
        """g (float[6] x) => (float[1, n] a, float[1, n] b, float[1, n] c, int64[1, 2] d,
                              float e, float[0, 3] f) {
            places = NonZero (x)
            a = RandomNormalLike <dtype = 1> (places)
            b = RandomUniformLike (a)
            c = Bernoulli (b)
            row = Concat <axis = 1> (a, one)
            d = Multinomial <sample_size = 2, dtype = 7> (row)
            e = RandomUniformLike (scalar)
            f = RandomNormal <shape = [0, 3]> ()
        }""",
        one=f32([[1]]),
        scalar=f32(0),
    )
    compiled = compile(model)
    for x in (f32([1, 0, 2, 0, 0, 3]), np.zeros(6, "float32")):
        ours, theirs = run(compiled, x=x).values(), reference(model, {"x": x})
        assert [(y.dtype, y.shape) for y in ours] == [(y.dtype, y.shape) for y in theirs]
        assert {kernel.unit for kernel in compiled.profile().kernels} == {"aicpu"}


def test_a_draw_decides_a_branch_and_a_size_anew_in_each_run():
    model = compile(
        parse(
            """g () => (float y, float[n] z) {
                heads = Bernoulli <dtype = 9> (half)
                y = If (heads) <
                    then_branch = t () => (float a) { a = Identity (half) },
                    else_branch = e () => (float b) { b = Neg (half) }>
                u = RandomUniform <shape = [1], high = 5.0> ()
                size = Cast <to = 7> (u)
                z = Expand (half, size)
            }""",
            half=f32(0.5),
        )
    )
    runs = [run(model, seed) for seed in range(60)]
    assert {float(each["y"]) for each in runs} == {-0.5, 0.5}
    assert {each["z"].size for each in runs} == {0, 1, 2, 3, 4}


def test_identical_nodes_are_independent_and_one_node_draws_once(noise):
    y, z, same = run(noise, x=ZEROS).values()
    assert_independent(y, z)
    np.testing.assert_array_equal(same, -y)
    assert_placed(noise, core="add other again", cpu="first second")


@pytest.mark.parametrize("is_written_out", [True, False])
def test_each_trip_of_a_loop_draws_afresh(is_written_out):
    ones = {"wide": np.ones((2, 2), "float32")}
    declared, weights, inputs = ("", ones, {}) if is_written_out else ("float[2, 2] wide", {}, ones)
    model = parse(
        f"""g ({declared}) => (float[n, {N}] y) {{
            count = ReduceSum <keepdims = 0> (wide)
            trips = Cast <to = 7> (count)
            y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[{N}] row) {{
                on = Identity (go)
                row = RandomNormal <shape = [{N}], seed = 1.0> ()
            }}>
        }}""",
        **weights,
    )
    y = run(compile(model, max_trips=8), **inputs)["y"]
    assert y.shape == (4, N)
    assert_independent(*y)
    assert_follows(y, stats.norm())


def test_each_call_of_a_function_draws_afresh():
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[{N}] x) => (float[{N}] y, float[{N}] z) {{ y = local.f (x) z = local.f (x) }}
        <domain: "local", opset_import: ["" : 17]> f (a) => (b) {{ b = RandomUniformLike (a) }}"""
    )
    assert_independent(*run(compile(model), x=ZEROS).values())


def test_a_seed_repeats_a_block_whose_runs_differ(noise):
    def block(seed):
        with seeded(seed):
            return [run(noise, None, x=ZEROS)["y"] for _ in range(2)]

    np.testing.assert_array_equal(block(5), block(np.int64(5)))
    assert_independent(*block(5), *block(6))
    assert not np.array_equal(block(None), block(None))


def test_a_nodes_own_seed_counts_where_the_caller_gives_none():
    model, other = (compile(noisy(f"<seed = {seed}>")) for seed in (1.5, 2.5))
    y, z, _ = run(model, None, x=ZEROS).values()
    np.testing.assert_array_equal(run(model, None, x=ZEROS)["y"], y)
    assert_independent(y, z, run(other, None, x=ZEROS)["y"], run(model, 1, x=ZEROS)["y"])


def test_the_chip_the_precision_and_other_nodes_change_nothing(noise):
    alone = parse(f"g () => (float[{N}] z) {{ [second] z = RandomNormal <shape = [{N}]> () }}")
    expected = run(noise, x=ZEROS)["z"]
    np.testing.assert_array_equal(run(compile(alone))["z"], expected)
    half = run(compile(noisy(), soc="310p3", precision="fp16"), x=ZEROS)["z"]
    np.testing.assert_allclose(half, expected, rtol=2**-10, atol=1e-7)


def test_threads_keep_their_own_seeds(noise):
    def draws(seed):
        with seeded(seed):
            return [noise.run({"x": ZEROS})["y"] for _ in range(3)]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(draws, range(8))), list(map(draws, range(8))))


def test_a_saved_model_draws_the_same_in_a_new_process(noise, tmp_path):
    noise.save(path := tmp_path / "noise.so")
    printed = in_new_process(
        f"""import numpy, tvm_ascend
from tvm_ascend.runtime.seeding import seeded
with seeded(3):
    print(tvm_ascend.load({str(path)!r}).run({{"x": numpy.zeros({N}, "f")}})["y"][:4].tolist())"""
    )
    assert printed.strip() == str(run(noise, 3, x=ZEROS)["y"][:4].tolist())


def test_tvms_own_machine_gets_fresh_numbers():
    machine = relax.VirtualMachine(tvm.compile(from_onnx(noisy()), "ascend").mod, tvm.cpu())
    first, second = (machine["main"](tvm.runtime.tensor(ZEROS))[0].numpy() for _ in range(2))
    assert (first != second).mean() > 0.99


@pytest.mark.parametrize("seed", [-1, 2**64, 1.0, "7", True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(AscendError, match="A seed is an integer"), seeded(seed):
        pass


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("RandomNormalLike (i)", "draws floats, not int64"),
        ("RandomUniform <shape = [-1]> ()", "negative size"),
        ("Multinomial (x)", r"\[batch, classes\]"),
        ("Multinomial <dtype = 1> (m)", "int32 or int64"),
        ("Multinomial <sample_size = -1> (m)", "is negative"),
    ],
)
def test_an_invalid_node_is_refused(node, cause):
    text = f"g (int64[2] i, float[2] x, float[2, 2] m) => (float[2] y) {{ [draw] y = {node} }}"
    with pytest.raises(AscendError, match=f"'draw'.*{cause}"):
        compile(parse(text))


@pytest.mark.parametrize("precision", ["origin", "fp16"])
def test_an_export_keeps_each_draw_with_its_attributes(tmp_path, precision):
    model = parse(
        f"""g (float[1, {N}] x) => (float[1, {N}] a, float[1, {N}] b, double[{N}] c,
                float[1, {N}] d, bool[1, {N}] e, int64[1, 5] f, float[1, {N}] g) {{
            a = RandomNormalLike <mean = 2.0> (x)
            b = RandomNormalLike <mean = 2.0> (x)
            c = RandomUniform <shape = [{N}], high = 3.0, dtype = 11, seed = 4.0> ()
            u = RandomUniformLike <low = 0.9> (x)
            d = Mul (u, x)
            e = Bernoulli <dtype = 9> (x)
            f = Multinomial <sample_size = 5, dtype = 7> (x)
            g = Dropout <seed = 2> (x, ratio, training)
        }}""",
        ratio=f32(0.5),
        training=np.array(True),
    )
    onnx.save(model, source := tmp_path / "source.onnx")
    out = tmp_path / "out.onnx"
    assert command("compile", source, "--precision", precision, "--emit", "onnx", "-o", out) == 0

    def draws(model):
        nodes = (n for n in model.graph.node if n.op_type.startswith(("Ra", "Be", "Multi", "Dr")))
        return [(n.op_type, {a.name: (a.f, a.i, list(a.ints)) for a in n.attribute}) for n in nodes]

    exported = onnx.load(out)
    for (kind, attrs), (found, kept) in zip(draws(model), draws(exported), strict=True):
        assert found == kind and attrs.items() <= kept.items()
    a, b, _, d, *_ = reference(exported, {"x": ZEROS[None] + 1})
    assert (a != b).mean() > 0.99 and d.max() < 1


def test_compare_says_that_noise_cannot_be_compared_unless_it_is_off(tmp_path, capsys):
    model = parse(
        """g (float[64] x, float scale) => (float[64] y) {
            [noise] n = RandomNormalLike (x) scaled = Mul (n, scale) y = Add (x, scaled)
        }"""
    )
    onnx.save(model, source := tmp_path / "net.onnx")
    np.savez(off := tmp_path / "off.npz", x=np.ones(64, "float32"), scale=f32(0))
    assert command("compare", source, "--inputs", off) == 0
    np.savez(on := tmp_path / "on.npz", x=np.ones(64, "float32"), scale=f32(1))
    assert command("compare", source, "--inputs", on) == 2
    assert "Node 'noise': the output 'y' depends on random" in capsys.readouterr().err


def test_checking_the_passes_takes_no_noise_for_a_change(tmp_path):
    model = parse(
        """g (float[64] x) => (float[64] y) {
            n = RandomNormalLike (x) twice = Mul (n, two) y = Mul (twice, two)
        }""",
        two=f32(2),
    )
    onnx.save(model, source := tmp_path / "net.onnx")
    assert command("run", source, "--check-passes") == 0
