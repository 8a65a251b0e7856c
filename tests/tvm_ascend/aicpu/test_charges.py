"""What the profile charges for the AI CPU: launches, bytes and flops, each counted by hand."""

from dataclasses import replace

import numpy as np
import pytest
import tvm
from tvm import relax

import tvm_ascend
from op_strategies.platform.soc import get_soc
from tests.small_models import parse
from tests.tvm_ascend.aicpu.test_ai_cpu import module_of
from tests.tvm_ascend.frontend.graphs import check, f32, i64, rand
from tvm_ascend.frontend import from_onnx
from tvm_ascend.runtime.launches import Extent, LaunchList, LaunchRecord
from tvm_ascend.runtime.variant import launches_of

# Its AI CPU starts at once, and so keeps the small calls that go wherever they are faster.
QUICK = replace(get_soc("910b2"), timing={**get_soc("910b2").timing, "ai_cpu_launch_us": 0})


@pytest.fixture(autouse=True)
def a_launch_for_each_node():
    with tvm.transform.PassContext(disabled_pass=["JoinAiCpuTasks"]):
        yield


def on_ai_cpu(model):
    return [kernel for kernel in model.profile().kernels if kernel.unit == "aicpu"]


def launch_of(model, node):
    (kernel,) = (kernel for kernel in on_ai_cpu(model) if node in kernel.nodes)
    return kernel


def suppression(most):
    return parse(
        """g (float[1, 1000, 4] boxes, float[1, 2, 1000] scores) => (int64[n, 3] kept) {
            [nms] kept = NonMaxSuppression (boxes, scores, most, iou, least)
        }""",
        most=i64([most]),
        iou=f32([0.5]),
        least=f32([0.5]),
    )


def detections(candidates, places):
    """The first boxes of class 0 pass the threshold, and lie at so many distinct places."""
    left = 2 * (np.arange(1000) % places)
    scores = np.zeros((1, 2, 1000), "float32")
    scores[0, 0, :candidates] = np.linspace(0.9, 0.6, candidates)
    return {"boxes": f32([[[0, x, 1, x + 1] for x in left]]), "scores": scores}


@pytest.mark.parametrize("most", [100, 10**6])
def test_suppression_is_charged_for_its_candidates_and_the_boxes_kept(most):
    model, times = tvm_ascend.compile(suppression(most)), []
    for candidates, kept, levels in [(0, 0, 0), (64, 4, 6), (64, 32, 6), (256, 32, 8)]:
        assert len(model.run(detections(candidates, kept or 1))["kept"]) == kept
        (kernel,) = model.profile().kernels
        assert kernel.flops == 2000 + candidates * levels + 16 * kept * candidates // 2
        # The scores, the candidates' boxes, three limits and the result.
        assert kernel.bytes == 8000 + 16 * candidates + 16 + 24 * kept
        times.append(kernel.time_us)
    assert times == sorted(set(times))


def test_a_saved_model_is_charged_for_its_run(tmp_path):
    tvm_ascend.compile(suppression(100)).save(tmp_path / "nms.so")
    model = tvm_ascend.load(tmp_path / "nms.so")
    model.run(detections(64, 4))
    assert launch_of(model, "nms").flops == 2000 + 64 * 6 + 16 * 4 * 32


SPARSE = f32([0, 3, 0, 0, 3, 5, 0, 0] + [0] * 992)


@pytest.mark.parametrize(
    ("results", "call", "nbytes"),
    [
        ("int64[1, n] y", "y = NonZero (x)", 4000 + 3 * 8),
        # The row numbers stay inside it.
        ("float[n] y", "y = Compress (x, keep)", 1000 + 3 * 4 + 3 * 4),
        ("float[n] y", "y = Unique (x)", 4000 + 3 * 4),
        ("float[n] y, int64[n] c", "y, i, j, c = Unique (x)", 4000 + 3 * 4 + 3 * 8),
    ],
)
def test_a_padded_result_is_one_launch_that_writes_what_it_finds(results, call, nbytes):
    graph = parse(f"g (float[1000] x, bool[1000] keep) => ({results}) {{ [find] {call} }}")
    (kernel,) = check(graph, {"x": SPARSE, "keep": SPARSE > 0}).profile().kernels
    assert (kernel.nodes, kernel.bytes) == (("find",), nbytes)


@pytest.mark.parametrize("rows", [100, 10_000])
@pytest.mark.parametrize(
    ("call", "indices", "picked"),
    [("Gather", [5, 7], 16), ("GatherND", [[5], [7]], 16), ("GatherElements", [[5, 7, 9]], 3)],
)
def test_a_lookup_of_fixed_size_is_not_charged_for_its_table(call, indices, picked, rows):
    indices = i64(indices)
    graph = parse(
        f"""g (double[{rows}, 8] x, int64{list(indices.shape)} i) => (double[a, b] y) {{
            [pick] y = {call} (x, i)
        }}"""
    )
    # The AI Core takes ONNX's Gather, but not one that clips its indices.
    module = module_of(
        lambda x, i: relax.op.take(x, i, 0, mode="clip"), np.zeros((rows, 8)), indices
    )
    kernel = on_ai_cpu(tvm_ascend.compile(module if call == "Gather" else graph, soc=QUICK))[0]
    assert (kernel.bytes, kernel.flops) == (2 * 8 * picked + indices.nbytes, picked)


@pytest.mark.parametrize("rows", [1000, 50_000])
def test_a_lookup_of_measured_size_is_not_charged_for_its_table(rows):
    graph = parse(
        f"""g (float[1000] x, float[{rows}, 8] table) => (float[1, n, 8] y) {{
            places = NonZero (x)
            [pick] y = Gather (table, places)
        }}"""
    )
    model = check(graph, {"x": SPARSE, "table": rand(0, rows, 8)})
    assert launch_of(model, "pick").bytes == 3 * 8 + 2 * 3 * 8 * 4
    # The table takes its room in memory all the same.
    assert model.profile().launches.records[-1].inputs[0].nbytes == rows * 8 * 4


def test_a_slice_whose_bounds_the_data_gives_reads_only_its_part():
    graph = parse(
        """g (float[500, 400] table, float[1000] x) => (float[a, b] y) {
            places = NonZero (x)
            count = Shape <start = 1> (places)
            ends = Concat <axis = 0> (count, count)
            [part] y = Slice (table, starts, ends)
        }""",
        starts=i64([0, 0]),
    )
    model = check(graph, {"x": SPARSE, "table": rand(0, 500, 400)})
    assert launch_of(model, "part").bytes == 2 * 3 * 3 * 4


@pytest.mark.parametrize("side", [64, 256])
def test_sampling_is_charged_for_its_taps(side):
    graph = parse(
        f"""g (float[1, 2, {side}, {side}] x, float[1, 3, 5, 2] grid, float[1, 4] box, int64[1] i)
            => (float[1, 2, 3, 5] y, float[1, 2, 2, 2] z) {{
            [grid] y = GridSample (x, grid)
            [roi] z = RoiAlign <output_height = 2, output_width = 2, sampling_ratio = 3> (x, box, i)
        }}"""
    )
    model = tvm_ascend.compile(graph, soc=QUICK)
    grid, roi = launch_of(model, "grid"), launch_of(model, "roi")
    assert (grid.flops, grid.bytes) == (2 * 30 * 4, 4 * (30 * 4 + 30 + 30))
    assert (roi.flops, roi.bytes) == (2 * 8 * 9 * 4, 4 * (8 * 9 * 4 + 4 + 8) + 8)


def test_a_product_of_measured_size_has_its_operators_flops():
    graph = parse(
        """g (float[1000, 16] x, bool[1000] keep) => (float[n, 16] y) {
            rows = Compress <axis = 0> (x, keep)
            columns = Transpose (rows)
            [outer] square = MatMul (rows, columns)
            [inner] y = MatMul (square, rows)
        }"""
    )
    model = tvm_ascend.compile(from_onnx(graph))  # a module is never cut
    model.run({"x": rand(0, 1000, 16), "keep": SPARSE > 0})
    assert [launch_of(model, node).flops for node in ("outer", "inner")] == [2 * 3 * 3 * 16] * 2


def test_views_and_sizes_need_no_launch_and_each_other_node_one():
    graph = parse(
        """g (float[1000] a, float[1000] b) => (int64[n, 1] y) {
            [p] p = NonZero (a)
            [q] q = NonZero (b)
            [sum] both = Add (p, q)
            [count] count = Shape <start = 1> (both)
            [target] target = Concat <axis = 0> (count, one)
            [view] y = Reshape (both, target)
        }""",
        one=i64([1]),
    )
    profile = check(graph, {"a": SPARSE, "b": SPARSE[::-1].copy()}).profile()
    assert [kernel.nodes for kernel in profile.kernels] == [("p",), ("q",), ("sum",)]
    assert set(profile.folded) == {"count", "target", "view"}


def test_a_node_of_many_steps_is_one_launch_in_each_trip():
    graph = parse(
        """g (double[8] x) => (double[8] y) {
            y = Loop (three, go, x) <body = trip (int64 i, bool c, double[8] u)
                => (bool d, double[8] v) {
                d = Identity (c)
                [step] v = Sum (u, u, x, u)
            }>
        }""",
        three=i64(3),
        go=np.array(True),
    )
    model = check(graph, {"x": np.arange(8.0)})
    assert [(kernel.nodes[-1], kernel.flops) for kernel in on_ai_cpu(model)] == [("step", 24)] * 3


def test_a_list_of_version_1_is_charged_by_the_bytes_that_its_run_measured():
    record = LaunchRecord("abs", ("n",), "aicpu", 0, (Extent("x", 0, 0),), (Extent("y", 0, 0),))
    listed = LaunchList("910b2", (record,)).to_json().replace('"version": 3', '"version": 1')
    listed = listed.replace(', "read_bytes": [], "reasons": []', "")
    notes = {"launches": listed, "launches_per_step": [1]}
    (resized,) = launches_of(notes | {"is_straight": False}, [[0, 400, 200]]).records
    assert ([extent.nbytes for extent in resized.tensors], resized.flops) == ([400, 200], 100)
