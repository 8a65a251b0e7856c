import json

import numpy as np
import pytest
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import get_soc
from tests.kernel_harness import Offloaded
from tvm_ascend.codegen.launch_records import ai_cpu_record, region_records
from tvm_ascend.runtime.l2 import L2
from tvm_ascend.runtime.launches import Extent, LaunchList
from tvm_ascend.runtime.profile import profile_launches

# Nominal peaks from the vendor's figures: fp16 TFLOPS, and GB/s of memory.
PEAKS = {"910b2": (353.9, 1760), "910b4": (245.8, 880), "310p3": (69.5, 204), "310b1": (10.0, 51)}


def launches(build, *shapes, soc="910b2"):
    plan = Offloaded(build, *(np.zeros(shape, np.float16) for shape in shapes), soc=soc).plan
    names = [f"t{number}" for number in range(len(shapes) + 1)]
    return LaunchList(soc, tuple(region_records(plan, names)), plan.elided)


@pytest.mark.parametrize("soc", PEAKS)
@pytest.mark.parametrize(
    ("build", "shapes", "flops"),
    [
        (relax.op.matmul, [(1536, 1024), (1024, 1536)], 2 * 1536 * 1536 * 1024),
        (relax.op.matmul, [(1, 2048), (2048, 2048)], 2 * 2048 * 2048),
        (relax.op.add, [(1024, 2048)] * 2, 1024 * 2048),
    ],
)
def test_no_estimate_beats_the_roofline(soc, build, shapes, flops):
    tflops, gb_s = PEAKS[soc]
    launched = launches(build, *shapes, soc=soc)
    cold, warm = (profile_launches(launched, warm=warm) for warm in (False, True))
    assert cold.latency_us > sum(2 * rows * cols for rows, cols in shapes) / gb_s / 1e3
    assert cold.latency_us > flops / tflops / 1e6
    assert warm.latency_us > flops / tflops / 1e6
    assert all(0 < kernel.roofline_share <= 1 for kernel in (*cold.kernels, *warm.kernels))
    assert cold.calibrated == soc.startswith("910")


def test_a_kernel_reports_its_work_and_what_binds_it():
    profile = profile_launches(launches(relax.op.add, (1024, 2048), (1024, 2048)), warm=False)
    (kernel,) = profile.kernels
    assert (kernel.unit, kernel.bound) == ("vector", "memory")
    assert (kernel.bytes, kernel.flops) == (3 * 2 * 1024 * 2048, 1024 * 2048)
    assert kernel.pipe_use["MTE2"] > kernel.pipe_use["V"] > 0
    assert profile.latency_us == kernel.time_us
    assert {event.instruction for event in profile.timeline(0)} == {"TLOAD", "TADD", "TSTORE"}


def test_the_steady_state_is_faster_only_if_the_model_fits_in_l2():
    def gain(soc):
        launched = launches(relax.op.add, (2048, 4096), (2048, 4096), soc=soc)
        cold, warm = (profile_launches(launched, warm=warm).latency_us for warm in (False, True))
        return cold / warm

    assert gain("910b2") > 1.5
    assert gain("310p3") <= 1.01


def test_ai_cpu_time_follows_the_stated_formula():
    record = ai_cpu_record("top_k", ["n"], "no kernel", 10**6, [("x", 4000)], [("y", 40)])
    profile = profile_launches(LaunchList("910b2", (record,), (("r", "a view"),)))
    (kernel,), timing = profile.kernels, get_soc("910b2").timing
    assert kernel.time_us == timing["ai_cpu_launch_us"] + 1000 / timing["ai_cpu_gflops"]
    assert (kernel.unit, kernel.reason, kernel.bytes) == ("aicpu", "no kernel", 4040)
    assert profile.folded == {"r": "a view"}
    assert not profile.timeline(0)


def test_launches_survive_json_and_a_newer_or_damaged_list_is_refused():
    launched = launches(relax.op.add, (4, 4), (4, 4))
    text = launched.to_json()
    assert LaunchList.from_json(text) == launched
    with pytest.raises(AscendError, match="version 99"):
        LaunchList.from_json(json.dumps({**json.loads(text), "version": 99}))
    with pytest.raises(AscendError, match="damaged"):
        LaunchList.from_json(text[:-9])


def test_l2_keeps_what_was_used_last():
    l2, (a, b, c) = L2(100), (Extent(name, 0, 40) for name in "abc")
    for extent in (a, b, a, c):
        l2.touch(extent, writes=False)
    assert [l2.held_bytes(extent) for extent in (a, b, c)] == [40, 20, 40]


def test_l2_counts_reused_arena_bytes_once():
    l2 = L2(100)
    l2.touch(Extent("arena", 0, 80), writes=True)
    l2.touch(Extent("arena", 20, 80), writes=True)
    assert l2.held_bytes(Extent("arena", 0, 200)) == 100


def test_only_written_extents_are_written_back():
    l2 = L2(100)
    l2.touch(Extent("written", 0, 20), writes=True)
    l2.touch(Extent("read", 0, 80), writes=False)
    assert l2.residency([Extent("new", 0, 80)]).dirty == 20 / 80
