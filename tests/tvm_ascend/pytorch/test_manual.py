"""The tutorial, and the examples of docs/pytorch.md."""

import re
import runpy
from pathlib import Path

import pytest

from tests.tvm_ascend.pytorch.networks import assert_close

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore::torch.jit.TracerWarning")


def test_each_way_of_the_tutorial_matches_pytorch(capsys):
    runpy.run_path(str(ROOT / "tutorials" / "pytorch_model.py"))
    printed = capsys.readouterr().out
    errors = list(map(float, re.findall(r"error (\S+)", printed)))
    assert len(errors) == 4 and max(errors) < 2e-3
    assert re.search(r"(cube|mix) +conv, norm", printed) and "aicpu" not in printed


def test_the_examples_of_the_page_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs" / "pytorch.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, names)
    assert_close(names["y"], names["module"](names["x"]))
    assert "('fc', 'fc/Add', 'relu')" in capsys.readouterr().out
