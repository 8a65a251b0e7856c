"""The replay is silent about equal trees, and tells each kind of difference."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

from op_strategies.lang.printer import format_kernel
from tests.golden.kernels import KERNELS
from tests.replay.__main__ import replay
from tests.replay.differences import differences
from tests.replay.images import behaviour, decode
from tests.replay.outcome import Launch, Outcome
from tests.replay.trees import ROOT
from tests.small_models import dense
from tvm_ascend.codegen.image import encode


def test_a_changed_chip_shows_in_its_own_cases_alone(tmp_path, capsys):
    """The cache is given a copy of the working tree, so that the test needs no history."""
    tree = tmp_path / "cache/earlier/tree"
    for folder in ("op_strategies", "relay_passes", "tvm_ascend", "tutorials"):
        shutil.copytree(ROOT / folder, tree / folder)
    chip = tree / "op_strategies/platform/socs/310p3.toml"
    chip.write_text(chip.read_text().replace("_cores = 8\n", "_cores = 2\n"))
    onnx.save(dense(rows=512), model := tmp_path / "mine.onnx")
    names = ["custom/passes-910b2-origin", "files/mine-910b2-fp16", "files/mine-310p3-fp16"]

    assert replay("earlier", names, [model], tmp_path / "cache") == 1
    first, *report, last = capsys.readouterr().out.splitlines()
    assert first == "files/mine-310p3-fp16" and last.startswith("1 of 3 cases differ")
    assert any("'product', 'bias', 'relu']: kernel, estimate" in line for line in report)
    assert any(line.strip().startswith("-kernel") and "cores=2" in line for line in report)
    assert all(line.startswith("  ") for line in report)


A = Launch("relu", ("a",), "vector", "", None, 1.0)
B = Launch("cos", ("b",), "aicpu", "float64", None, 2.0)
BEFORE = Outcome((A, B), {"view": "no data moves"}, {"y": np.float32([1, np.nan, 4])})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"launches": (B,)}, ["estimate 3.000 -> 2.000 us", "removed relu (vector) ['a']"]),
        ({"launches": (A, B, A)}, ["estimate 3.000 -> 4.000 us", "added   relu (vector) ['a']"]),
        ({"launches": (replace(A, nodes=()), B)}, ["nodes ('a',) -> ()"]),
        ({"launches": (A, replace(B, time_us=2.5))}, ["3.500", "['b']: estimate 2.000 -> 2.500"]),
        ({"folded": {}}, ["folded 'view': 'no data moves' -> None"]),
        ({"outputs": {"y": np.float32([1.5, np.nan, 4])}}, ["'y' differ by up to 0.5"]),
        ({"outputs": {"z": BEFORE.outputs["y"]}}, ["outputs [('y', "]),
        ({"error": "refused"}, ["before: no error", "after:  refused"]),
    ],
)
def test_each_kind_of_difference_is_told(changes, expected):
    lines = list(differences(BEFORE, replace(BEFORE, **changes)))
    assert all(part in line for part, line in zip(expected, lines, strict=True)), lines


@pytest.mark.parametrize("name", KERNELS)
def test_a_decoded_image_is_the_same_program(name):
    for kernel in KERNELS[name]().kernels:
        decoded = decode(kernel.image)
        assert behaviour(encode(decoded)) == behaviour(kernel.image)
        lines = (format_kernel(program).count("\n") for program in (decoded, kernel.program))
        assert len(set(lines)) == 1
