"""What the report says of a model: its advice, memory, roofline and passes."""

import json
import math

import pytest

import tvm_ascend
from tests.small_models import dense, mixed, normal, parse
from tvm_ascend.codegen.launch_records import ai_cpu_record
from tvm_ascend.emit.report import page
from tvm_ascend.emit.report.advice import advise
from tvm_ascend.emit.report.memory import buffer_peaks, footprint
from tvm_ascend.emit.report.roofline import roofline
from tvm_ascend.emit.report.rows import rows_of
from tvm_ascend.emit.report.wording import metric, size
from tvm_ascend.runtime.launches import LaunchList
from tvm_ascend.runtime.profile import profile_launches


def product(rows=1024, width=512, **options):
    graph = f"g (float[{rows}, {width}] x) => (float[{rows}, {width}] y) {{ y = MatMul (x, w) }}"
    return tvm_ascend.compile(parse(graph, w=normal(width, width)), **options).profile()


def titles(profile):
    return [advice.title for advice in advise(profile)]


def test_the_ai_cpu_comes_first_with_its_nodes_and_reason():
    profile = tvm_ascend.compile(mixed()).profile()
    first = advise(profile)[0]
    assert "AI CPU" in first.title and "float64" in first.detail
    assert set(first.nodes) <= {"widen", "cos", "narrow"} and first.at_stake_us >= 20


def test_fp16_is_advised_until_it_is_taken():
    wide, half = product(), product(precision="fp16")
    assert "fp16" in titles(wide)[0] and not any("fp16" in title for title in titles(half))
    assert half.latency_us < wide.latency_us


def test_a_batch_is_advised_only_where_launches_dominate():
    assert "Run a larger batch" in titles(product(rows=1, width=32))
    assert "Run a larger batch" not in titles(product())


def test_l2_is_advised_only_where_the_model_outgrows_it():
    def is_advised(count):
        graph = f"g (float[{count}] x) => (float[{count}] y) {{ y = Relu (x) }}"
        return any("L2" in title for title in titles(tvm_ascend.compile(parse(graph)).profile()))

    assert is_advised(2**26) and not is_advised(2**22)


def test_memory_is_that_of_the_tensors():
    profile = product()
    memory = footprint(profile)
    assert (memory.weights, memory.others) == (512 * 512 * 4, 2 * 1024 * 512 * 4)
    peaks = {peak.memory: peak for peak in buffer_peaks(profile)}
    assert peaks["l0a"].capacity == 65_536
    assert all(0 < peak.used <= peak.capacity for peak in peaks.values())


def test_the_roofline_has_the_chips_peak_and_the_dot_under_it():
    profile = product()
    plot = roofline(profile.chip, rows_of(profile))
    roof, (dot,) = plot.peaks[-1], plot.dots
    assert roof.rate == 2 * 16 * 16 * 4 * 24 * 1.8e9  # fp32 on 24 cubes at 1.8 GHz
    assert dot.x == plot.x(2 * 1024 * 512 * 512 / (4 * (2 * 1024 + 512) * 512))
    decades = (dot.y - roof.end[1]) / (plot.y(1) - plot.y(10))
    assert decades == pytest.approx(-math.log10(dot.row.kernel.roofline_share), abs=0.01)


def test_the_launches_of_a_loop_share_a_row():
    once, looped = (ai_cpu_record(name, [name], "why", 0, [], []) for name in ("a", "b"))
    profile = profile_launches(LaunchList("910b2", (once, looped, looped, looped)))
    rows = [(r.number, r.launches, r.time_us, r.share) for r in rows_of(profile)]
    assert rows == [(1, 1, 20, 0.25), (2, 3, 60, 0.75)]


def test_a_saved_model_keeps_what_its_passes_did(tmp_path):
    model = tvm_ascend.compile(dense())
    model.save(tmp_path / "net.so")
    text = page(tvm_ascend.load(tmp_path / "net.so").profile())
    assert text == page(model.profile()) and "<th>FuseGemm" in text


def test_a_stored_list_without_passes_still_has_a_page():
    stored = json.loads(product(rows=16, width=16).launches.to_json())
    del stored["passes"], stored["precision"]
    text = page(profile_launches(LaunchList.from_json(json.dumps(stored))))
    assert "no record of its passes" in text


def test_quantities_have_three_digits():
    assert [metric(n) for n in (0.01, 999.6, 1.234e12)] == ["0.01", "1k", "1.23T"]
    assert [size(n) for n in (0, 1023, 1536, 3 << 40)] == ["0 B", "1,023 B", "1.5 KiB", "3,072 GiB"]
