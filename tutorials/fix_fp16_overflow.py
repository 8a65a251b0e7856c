"""Find the node at which a model overflows in fp16, and hold it in fp32.

    pip install 'tvm-ascend[compare]'
    python fix_fp16_overflow.py

The model pools its features by a smooth maximum: the logarithm of the mean of their exponentials.
Its inputs and outputs are small, but e to the 12th is already more than fp16 can hold.
"""

import contextlib
import shlex
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tvm_ascend import cli

random = np.random.default_rng(0)


def retrieval_head() -> onnx.ModelProto:
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        head (float[1, 16, 14, 14] features) => (float[1, 32] descriptor) {
            [conv] mixed = Conv (features, filters)
            [relu] active = Relu (mixed)
            [grow] powers = Exp (active)
            [pool] pooled = GlobalAveragePool (powers)
            [shrink] peaks = Log (pooled)
            [flatten] flat = Flatten (peaks)
            [project] descriptor = MatMul (flat, projection)
        }""")
    weights = {
        "filters": random.normal(0, 0.2, (64, 16, 1, 1)),
        "projection": random.normal(0, 0.1, (64, 32)),
    }
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def tvm_ascend(line: str) -> None:
    """The same as typing the line in a shell."""
    print(f"\n$ tvm-ascend {line}")
    try:
        cli.main(shlex.split(line))
    except SystemExit as end:
        print(f"(exit status {end.code})")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    onnx.save(retrieval_head(), "head.onnx")
    # Overflow depends on the data, so give real inputs. Seeded ones would not show this one.
    np.save("features.npy", np.float32(random.normal(0, 5, (1, 16, 14, 14))))
    compare = "compare head.onnx --inputs features.npy --precision fp16"

    # 1. A run warns that something overflows.
    tvm_ascend("run head.onnx --inputs features.npy --precision fp16")

    # 2. The output is wrong, and the table shows where it begins: at 'grow'.
    tvm_ascend(compare)

    # 3. Find the nodes to hold in fp32, see what that costs, and write them down.
    tvm_ascend(f"{compare} --fix -o keep.cfg")
    print("keep.cfg holds:", Path("keep.cfg").read_text().split())

    # 4. Every command takes that file, and so does ATC. In Python, give the names as keep_fp32=.
    tvm_ascend(f"{compare} --keep_dtype keep.cfg")
