"""Projects as the vendor's samples and open libraries lay them out."""

import codecs
import shutil
from pathlib import Path

import numpy as np
import pytest

from op_strategies import get_op
from op_strategies.plugin.project.ascendc.definitions import (
    flags_for,
    has_auto_sync,
    read_definitions,
)
from op_strategies.plugin.project.ascendc.kernel_files import without_launchers
from relay_passes import load_plugin
from tests.custom_ops import node_of, own_registry, tensor  # noqa: F401
from tests.op_strategies.ascendc.projects import shared_cache, tiling_of  # noqa: F401
from tvm_ascend import AscendError, run_op

PROJECT = Path(__file__).with_name("library_project")
X = np.arange(24, dtype="float32")


@pytest.fixture
def spread():
    load_plugin(PROJECT)
    return get_op("Spread")


def test_an_operator_of_an_open_library_runs_though_its_file_launches_it(spread):
    (y,) = run_op(spread, X, X).outputs
    np.testing.assert_array_equal(y, X % 8)


def test_the_shared_functions_broadcast_and_round(spread):
    call = spread(tensor("float32", (5, 1, 3)), tensor("float32", (7, 1)))
    assert node_of(call).output.shape == (5, 7, 3)
    assert tiling_of(call).block_dim == 14  # 105 elements, in blocks of 32 bytes
    with pytest.raises(AscendError, match="cannot be broadcast"):
        node_of(spread(tensor("float32", (2,)), tensor("float32", (3,))))


def test_a_logged_error_is_part_of_the_failure(spread, capfd):
    with pytest.raises(AscendError, match=r"GRAPH_FAILED.*\n.*spread.cpp:\d+: \[9, 99\] is large"):
        tiling_of(spread(*[tensor("float32", (9, 99))] * 2))
    assert not capfd.readouterr().err


def test_a_dtype_that_the_prototype_rules_out_gives_way_to_its_own(spread):
    with pytest.warns(UserWarning, match="makes 'y' float16. It is taken as float32"):
        assert node_of(spread(tensor("float16"), tensor("float32"))).output.dtype == "float32"


def test_a_write_past_an_output_says_where_its_shape_comes_from(spread):
    message = r"(?s)spread.cpp:15: DataCopy.*end of y.*\ny is float32\[2, 8\], as the InferShape"
    with pytest.raises(AscendError, match=message):
        run_op(spread, X[:1], np.ones((2, 8), "float32"), attrs={"spare_blocks": 1})


def test_only_the_body_of_a_launcher_is_emptied():
    kept = 'namespace a {\nvoid f() { g("<<<"); }  // <<<\nvoid h() {'
    text = f"{kept}\n  if (x) {{ k<<<1>>>(); }}\n#endif\n  wait('}}');\n}}\n}}"
    lines = [line.rstrip() for line in without_launchers(text).split("\n")]
    assert lines == [*kept.split("\n"), "", "#endif", "", "}", "}"]


def test_auto_sync_is_turned_off_for_one_operator_and_chip(tmp_path):
    (path := tmp_path / "CMakeLists.txt").write_text(
        "add_ops_compile_options(ALL OPTIONS --cce-auto-sync=on)\n"
        "add_ops_compile_options(\n  OP_NAME Mine\n  COMPUTE_UNIT Ascend910B\n"
        "  OPTIONS --cce-auto-sync=off\n          -Werror\n)"
    )
    pairs = ("Mine", "ascend910b"), ("Mine", "ascend310p"), ("Other", "ascend910b")
    found = [has_auto_sync(flags_for(read_definitions(path), *pair)) for pair in pairs]
    assert found == [False, True, True]


def test_files_that_were_saved_on_windows_give_the_same_result(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    for name in ("CMakeLists.txt", "op_host/spread.cpp", "op_kernel/spread.cpp"):
        comment = ("# 算子" if name.endswith(".txt") else "// 算子").encode("gbk")
        lines = (tmp_path / name).read_bytes().replace(b"\n", b"\r\n")
        (tmp_path / name).write_bytes(codecs.BOM_UTF8 + lines + comment)
    load_plugin(tmp_path)
    np.testing.assert_array_equal(run_op("Spread", X, X).outputs[0], X % 8)
