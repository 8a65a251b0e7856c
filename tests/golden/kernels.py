"""The kernels whose text is kept beside this file. Run it, as `make golden` does, to renew them."""

from pathlib import Path

import numpy as np
from tvm.relax import op

from op_strategies.lang.printer import format_kernel
from tests.kernel_harness import Offloaded

FOLDER = Path(__file__).parent


def _half(*shape):
    return np.ones(shape, "float16")


def _dense(soc):
    arrays = _half(200, 1000), _half(1000, 72)
    return Offloaded(lambda x, w: op.nn.relu(op.matmul(x, w)), *arrays, soc=soc, constants=[1])


def _conv(soc):
    arrays = _half(1, 32, 14, 14), _half(48, 32, 3, 3)
    return Offloaded(lambda x, w: op.nn.conv2d(x, w, padding=1), *arrays, soc=soc, constants=[1])


KERNELS = {
    "matmul_relu_910b2": lambda: _dense("910b2"),
    "matmul_relu_310p3": lambda: _dense("310p3"),
    "matmul_tanh_910b2": lambda: Offloaded(  # the cube and the vector cores, with cross-core flags
        lambda x, w: op.tanh(op.matmul(x, w)), _half(256, 64), _half(64, 128), constants=[1]
    ),
    "conv_310b1": lambda: _conv("310b1"),
    "softmax_910b2": lambda: Offloaded(op.nn.softmax, _half(200, 1000)),
    "transpose_310p3": lambda: Offloaded(op.permute_dims, _half(300, 200), soc="310p3"),
    "gather_910b2": lambda: Offloaded(
        lambda table, ids: op.take(table, ids, axis=0), _half(200, 1000), np.ones(30, "int64")
    ),
}


def text_of(name):
    return "\n".join(format_kernel(kernel.program) for kernel in KERNELS[name]().kernels)


if __name__ == "__main__":
    texts = {name: text_of(name) for name in KERNELS}
    for path in FOLDER.glob("*.txt"):
        path.unlink()
    for name, text in texts.items():
        (FOLDER / f"{name}.txt").write_text(text)
