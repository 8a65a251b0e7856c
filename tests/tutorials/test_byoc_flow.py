import re
import runpy
from pathlib import Path

from tvm.relay.op.contrib.ascend import is_supported
from tvm.relay.testing.temp_op_attr import TempOpAttr

ROOT = Path(__file__).parents[2]


def test_the_users_check_moves_the_pooling_to_the_host_and_the_values_stay(capsys):
    with TempOpAttr("nn.max_pool2d", "target.ascend", is_supported):
        runpy.run_path(str(ROOT / "tutorials" / "byoc_flow.py"))
    built_in, by_hand = capsys.readouterr().out.split("built in: ")[1].split("by hand: ")
    assert built_in.startswith("regions 1,") and "aicpu" not in built_in
    assert by_hand.startswith("regions 2,") and re.findall(r"aicpu +(.*)", by_hand) == [
        "max_pool2d_0"
    ]
    assert max(map(float, re.findall(r"error (\S+)", built_in + by_hand))) < 1e-5


def test_the_example_of_the_page_runs_on_the_ai_core():
    page = (ROOT / "docs" / "relay-byoc.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    assert names["result"].shape == (4, 16) and (names["result"] == 32).all()
    assert names["mod"]["tvmgen_default_ascend_main_0"].attrs["Compiler"] == "ascend"
