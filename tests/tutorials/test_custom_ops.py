"""Each tutorial checks its own values."""

import re
import runpy
from pathlib import Path

import pytest

from tests.custom_ops import own_registry  # noqa: F401

TUTORIALS = Path(__file__).parents[2] / "tutorials" / "custom_ops"


@pytest.fixture
def printed_by(capsys):
    def run(name):
        runpy.run_path(str(TUTORIALS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_add_custom_runs_on_the_ai_core_with_its_own_tiling(printed_by):
    assert re.search(r"add_custom on the vector unit, length=\d+", printed_by("add_custom.py"))


def test_the_fused_operator_is_estimated_faster_than_its_graph(printed_by):
    times = dict(re.findall(r"(\w+): estimated ([\d.]+) µs", printed_by("swi_glu.py")))
    assert float(times["fused"]) < float(times["unfused"])


def test_unique_leaves_a_log_that_is_parsed(printed_by):
    printed = printed_by("unique.py")
    assert "Unique.encoder_unique.0.0." in printed and "p_size is 9, with 4 distinct" in printed


def test_the_fp16_kernel_runs_in_blocks(printed_by):
    sizes = re.findall(r"block \d of 6 has (\d+) elements", printed_by("less_blocks.py"))
    assert len(sizes) == 6 and sum(map(int, sizes)) == 7 * 143


def test_the_fused_norm_runs_on_the_vector_unit(printed_by):
    assert re.findall(r"(\w+): vector unit", printed_by("add_rms_norm.py")) == ["910b2", "310p3"]


def test_the_product_takes_each_chips_own_way_to_its_epilogue(printed_by):
    ways = dict(re.findall(r"(\w+): (\w+), mix", printed_by("matmul_silu.py")))
    assert ways == {"910b2": "through_workspace", "310p3": "through_ub", "310b1": "through_ub"}


def test_the_ascend_c_project_is_timed_and_its_faults_are_named(printed_by, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    printed = printed_by("../ascend_c/try_a_project.py")
    small, single, double = map(float, re.findall(r"an estimated ([\d.]+) µs", printed))
    assert small > single > double
    page = (TUTORIALS.parents[1] / "docs/ascend-c.md").read_text(encoding="utf-8")
    shown = re.search(r"```text\n(.*?)```", page, re.S)[1].split("\n\n")
    assert len(shown) == 2 and all(" ".join(message.split()) in printed for message in shown)
