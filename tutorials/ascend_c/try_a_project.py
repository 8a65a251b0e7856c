"""An Ascend C project, `softsign/`, with no toolkit: its values, its time, and two of its faults.

The command takes the same folder: tvm-ascend run MODEL.onnx --plugin softsign
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx

import tvm_ascend
from op_strategies import get_op, unregister
from relay_passes import load_plugin

PROJECT = Path(__file__).with_name("softsign")
MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
model (float[1000, 4001] x) => (float[1000, 4001] y) { y = com.example.SoftsignCustom (x) }
"""
X = np.random.default_rng(0).standard_normal((1000, 4001), "float32")


def run_from_onnx():
    model = tvm_ascend.compile(onnx.parser.parse_model(MODEL))
    np.testing.assert_allclose(model.run({"x": X})["y"], X / (1 + abs(X)), rtol=1e-6)
    (kernel,) = model.profile().kernels
    print(f"On the {kernel.unit} unit, with {kernel.tiling}")


def compare_tilings():
    """A second buffer lets the copies of one tile overlap the arithmetic of another."""
    for attrs in ({"tile_length": 512, "buffers": 1}, {"buffers": 1}, {"buffers": 2}):
        profile = tvm_ascend.run_op(get_op("SoftsignCustom"), X, attrs=attrs).profile
        print(f"{attrs}: an estimated {profile.latency_us:.1f} µs")


def show_fault(**attrs):
    try:
        tvm_ascend.run_op(get_op("SoftsignCustom"), X, attrs=attrs)
    except tvm_ascend.AscendError as error:
        print(f"\n{error}")


def forget_the_queue():
    """Without EnQue and DeQue, nothing makes the vector unit wait for the copy."""
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(PROJECT, Path(folder, "softsign"))
        kernel = project / "op_kernel/softsign_custom.cpp"
        text = kernel.read_text(encoding="utf-8")
        for line in ("loaded.EnQue(in);", "in = loaded.DeQue<T>();"):
            text = text.replace(line, "")
        kernel.write_text(text, encoding="utf-8")
        unregister("SoftsignCustom")
        load_plugin(project)
        show_fault()


def main():
    load_plugin(PROJECT)
    run_from_onnx()
    compare_tilings()
    show_fault(tile_length=16384)  # four such buffers do not fit in UB
    forget_the_queue()


if __name__ == "__main__":
    main()
