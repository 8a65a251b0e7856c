import numpy as np
import pytest

import tvm_ascend
from op_strategies import get_op, unregister
from op_strategies.plugin.vendors import load_vendor_ops, vendor_files
from tests.custom_ops import own_registry  # noqa: F401
from tvm_ascend import AscendError

PROTOTYPE = """
from op_strategies import OpDef, Port, register
register(OpDef("{}", [Port("x")], [Port("y", follow="x")]))
"""
KERNEL = """
from op_strategies import get_op
get_op("{}").ai_cpu_kernel(lambda ctx: ctx.outputs[0].fill({}))
"""


def write(vendor, name, text, folder="tvm_ascend_ops"):
    (vendor / folder).mkdir(parents=True, exist_ok=True)
    (vendor / folder / name).write_text(text)


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    """Each has a Shared, and an operator of its own, which give its number."""
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))
    monkeypatch.delenv("ASCEND_CUSTOM_OPP_PATH", raising=False)
    for number, name in enumerate(("vendors/a", "vendors/b", "vendors/c", "d", "e"), 1):
        types = "Shared", f"Own{number}"
        write(tmp_path / name, "1.py", "".join(map(PROTOTYPE.format, types)))
        write(tmp_path / name, "2.py", "".join(KERNEL.format(each, number) for each in types))
        write(tmp_path / name, "pass.py", "", "custom_fusion_passes")
    return tmp_path / "vendors"


def answer(op_type):
    return tvm_ascend.run_op(get_op(op_type), np.zeros(1, "float32")).outputs[0].item()


@pytest.mark.parametrize(
    "config",
    [
        b"load_priority=c,gone,b\n",
        b'\xef\xbb\xbf# ours\r\n\r\n Load_Priority = "c", b, ; first c\r\n',
        "[vendors]\nload_priority=c,b,a".encode("utf-16"),
    ],
)
def test_the_first_vendor_of_load_priority_wins_and_all_others_still_load(vendors, config):
    (vendors / "config.ini").write_bytes(config)
    assert [answer(name) for name in ("Shared", "Own1", "Own2")] == [3, 1, 2]


def test_the_custom_path_comes_first_and_is_not_searched_for_passes(vendors, monkeypatch):
    (vendors / "config.ini").write_text("load_priority=c,b")
    root = vendors.parent
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", f":{root}/gone:{root}/e/:{root}/d:{vendors}/b:")
    assert [answer(name) for name in ("Shared", "Own4")] == [5, 4]
    assert [path.parts[-3] for path in vendor_files("tvm_ascend_ops")][::2] == list("edbca")
    assert [path.parts[-3] for path in vendor_files("custom_fusion_passes")] == list("abc")


def test_a_hidden_operator_comes_back_when_the_other_is_gone(vendors):
    (vendors / "config.ini").write_text("load_priority=c,b")
    assert answer("Shared") == 3
    for path in (vendors / "c" / "tvm_ascend_ops").iterdir():
        path.unlink()
    unregister("Shared")
    assert answer("Shared") == 2


def test_namesakes_of_vendors_with_no_priority_are_refused(vendors):
    (vendors / "config.ini").write_text("load_priority c")
    with (
        pytest.warns(UserWarning, match="config.ini, line 1: 'load_priority c' is not key=value"),
        pytest.raises(AscendError, match=r"b/tvm_ascend_ops/1.py.*a/tvm_ascend_ops/1.py.*already"),
    ):
        load_vendor_ops()


def test_a_vendor_may_add_a_kernel_to_the_operator_of_a_later_one(vendors):
    (vendors / "config.ini").write_text("load_priority=z,a")
    write(vendors / "a", "3.py", PROTOTYPE.format("Bare"))
    write(vendors / "z", "1.py", KERNEL.format("Bare", 9))
    assert answer("Bare") == 9
