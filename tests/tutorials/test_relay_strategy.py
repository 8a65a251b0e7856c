import re
import runpy
from pathlib import Path

from tests.tvm_ascend.relay.strategies import own_strategies  # noqa: F401

ROOT = Path(__file__).parents[2]


def test_each_compute_of_the_tutorial_runs_where_it_says(capsys):
    runpy.run_path(str(ROOT / "tutorials" / "relay_strategy.py"))
    printed = capsys.readouterr().out
    assert printed.startswith("64 of 64 points")
    assert re.search(r"cube .* dense.tiled\n +rows=32 cols=64 depth=128 .*cores=4 ", printed)
    assert re.search(r"vector +my_distances +distances\n", printed)
    assert re.search(r"aicpu +argmin .*'first_least'.* reduces by other than", printed)


def test_the_example_of_the_page_prints_what_the_page_shows(capsys):
    page = (ROOT / "docs" / "relay-strategies.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\n\n```\n(.*?)```", page, re.S).groups()
    exec(code, names := {})
    assert capsys.readouterr().out == shown and (names["result"] == 256).all()
