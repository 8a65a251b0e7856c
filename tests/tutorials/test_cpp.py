"""The tutorials are built as a user builds them: through the CMake package and the command."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import tvm_ascend
from relay_passes import Graph, load_plugin
from relay_passes.custom.plugins import active_passes
from relay_passes.custom.stages import as_tvm_pass
from tests.custom_ops import own_registry  # noqa: F401
from tests.relay_passes.custom.conftest import no_custom_passes  # noqa: F401
from tests.small_models import parse
from tvm_ascend.cann.flags import CMAKE_FOLDER
from tvm_ascend.frontend import from_onnx

SAMPLES = Path(__file__).parents[2] / "tutorials" / "cpp"
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "XDG_CACHE_HOME": str(folder / "a cache")}
    configure = ["-S", SAMPLES, "-B", folder, f"-Dtvm_ascend_DIR={CMAKE_FOLDER}"]
    for arguments in (configure, ["--build", folder]):
        subprocess.run(["cmake", *arguments], env=env, check=True, timeout=900)
    return folder


def test_the_pass_makes_a_gemm_where_it_may(built):
    model = parse(
        """g (float[4, 32] a, float[32, 16] b, float[16] c) => (float[4, 16] y, float[4, 16] z) {
            p = MatMul(a, b)  y = Add(c, p)  q = MatMul(a, b)  z = Add(q, q)
        }"""
    )
    load_plugin(built / "matmul_add_to_gemm.so")
    (declared,) = active_passes()
    graph = Graph.from_module(as_tvm_pass(declared)(from_onnx(model)))
    assert [tensor.producer.op_type for tensor in graph.outputs] == ["Gemm", "Add"]

    a, b, c = (RANDOM.standard_normal(shape, "float32") for shape in ((4, 32), (32, 16), 16))
    compiled = tvm_ascend.compile(model)
    y = compiled.run({"a": a, "b": b, "c": c})["y"]
    np.testing.assert_allclose(y, a @ b + c, atol=1e-4)
    assert "aicpu" not in {kernel.unit for kernel in compiled.profile().kernels}


KERNELS = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
g (float16[9] x, float16[7, 143] a, float16[7, 143] b) => (float16[n] y, int32[9] idx, float16[7, 143] z) {
    y, idx = com.example.UniqueCust (x)
    z = com.example.BlendBlocks <weight = 0.25> (a, b)
}
"""  # noqa: E501


def test_the_kernels_compute_and_log(built, tmp_path):
    for path in (SAMPLES / "prototypes.py", built / "unique.so", built / "blend_blocks.so"):
        load_plugin(path)
    a, b = RANDOM.standard_normal((2, 7, 143)).astype("float16")
    x = np.float16([4, 4, 2, 7, 2, 1, 7, 7, 4])
    model = tvm_ascend.compile(onnx.parser.parse_model(KERNELS))
    with tvm_ascend.dumping(tmp_path):
        outputs = model.run({"x": x, "a": a, "b": b})
    assert outputs["y"].tolist() == [4, 2, 7, 1]
    assert outputs["idx"].tolist() == [0, 0, 1, 2, 1, 3, 2, 2, 0]
    np.testing.assert_array_equal(outputs["z"], a + np.float16(0.25) * (b - a))

    def logs(op_type):
        with np.load(next(tmp_path.glob(f"{op_type}.*"))) as dump:
            return [dump[key].tobytes().decode() for key in dump if key.startswith("log_")]

    assert logs("UniqueCust")[0].endswith("p_size is 9, with 4 distinct values\n")
    sizes = [int(log.split()[-2]) for log in logs("BlendBlocks")]
    assert len(sizes) > 1 and sum(sizes) == a.size


def test_the_network_has_the_same_values_in_each_language(built, tmp_path):
    inputs = {"image": RANDOM.standard_normal((1, 3, 8, 8), "float32")}
    twin = runpy.run_path(str(SAMPLES / "network.py"))["network"]()
    expected = tvm_ascend.compile(twin).run(inputs)["scores"]
    assert np.ptp(expected) > 0.001
    for program in ("network_c", "network_cpp"):
        subprocess.run([built / program, path := tmp_path / f"{program}.json"], check=True, env={})
        model = tvm_ascend.compile(path)
        np.testing.assert_array_equal(model.run(inputs)["scores"], expected)
        assert any(kernel.unit in ("cube", "mix") for kernel in model.profile().kernels)
