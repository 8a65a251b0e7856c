"""Random chains of steps on a tensor (batch, length, width), with an exporter's shape arithmetic.

In a step, X is its input, Y its result, and any other name that begins with a capital is its own.
"""

import re

import numpy as np

from tests.small_models import normal, parse

STEPS = {
    "dense": "P = MatMul (X, square) Q = Add (P, row) Y = Tanh (Q)",
    "flattened": """F = Reshape (X, rows) G = Gemm (F, square, row) H = Relu (G)
        S = Shape (X) Y = Reshape (H, S)""",
    "norm": "Y = LayerNormalization (X, row, row)",
    "residual": "P = Sigmoid (X) Y = Add (P, x)",
    "positions": "P = Slice (table, first, lengths, first) Y = Add (X, P)",
    "looked_up": "R = Range (zero, length, one) P = Gather (table, R) Y = Mul (X, P)",
    "with_mean": "M = ReduceMean <axes = [1]> (X) Y = Add (X, M)",
    "with_mean_of_all": "M = ReduceMean <axes = [0, 1]> (X) Y = Add (X, M)",
    "peak": """M = ReduceMax <axes = [1]> (X) N = ReduceMin <axes = [0]> (X) P = Sub (X, M)
        Y = Add (P, N)""",
    "weights": "Y = Softmax <axis = 1> (X)",
    "log_weights": "Y = LogSoftmax <axis = 1> (X)",
    "running": "P = CumSum (X, one) Y = Tanh (P)",
    "backwards": "P = CumSum <reverse = 1> (X, one) Y = Tanh (P)",
    "reversed": "Y = Slice (X, last, before, second, last)",
    "rolled": """A = Slice (X, second, end, second) B = Slice (X, first, second, second)
        Y = Concat <axis = 1> (A, B)""",
    "shifted": "P = Pad (X, one_before) Y = Slice (P, first, last, second)",
    "last_token": "P = Gather <axis = 1> (X, last) Y = Add (X, P)",
    "twice": """P = Concat <axis = 1> (X, x) Q = Slice (P, lengths, end, second)
        R = Slice (P, first, lengths, second) Y = Sub (Q, R)""",
    "gram": """T = Transpose <perm = [0, 2, 1]> (X) G = MatMul (T, X) H = Tanh (G)
        P = MatMul (X, H) Y = Tanh (P)""",
    "attention": """Q = MatMul (X, square) H = Reshape (Q, heads)
        K = Transpose <perm = [0, 2, 1, 3]> (H)
        T = Transpose <perm = [0, 2, 3, 1]> (H) S = MatMul (K, T) W = Softmax <axis = -1> (S)
        O = MatMul (W, K) B = Transpose <perm = [0, 2, 1, 3]> (O) Y = Reshape (B, merged)""",
    "causal": """T = Transpose <perm = [0, 2, 1]> (X) S = MatMul (X, T) Z = Shape (S)
        A = ConstantOfShape <value = float[1] {-1e30}> (Z) M = Trilu (A, one) U = Add (S, M)
        W = Softmax <axis = -1> (U) Y = MatMul (W, X)""",
    "halves": """A, B = Split <axis = 2> (X) P = Relu (A) Y = Concat <axis = 2> (B, P)""",
    "by_channel": """T = Transpose <perm = [0, 2, 1]> (X) P = Relu (T)
        Y = Transpose <perm = [0, 2, 1]> (P)""",
    "flat_order": """F = Reshape (X, rows) C = CumSum (F, zero) T = Tanh (C) S = Shape (X)
        U = Slice (S, first, third) V = Concat <axis = 0> (U, last) W = Reshape (F, V)
        Z = ReduceSum (T, first)
        Y = Add (W, Z)""",
}
ENDS = {
    "whole": "Y = Identity (X)",
    "rows": "Y = Reshape (X, rows)",
    "pooled": "Y = ReduceSum <keepdims = 0> (X, second)",
    "first_token": "Y = Gather <axis = 1> (X, zero)",
    "every_other": "Y = Slice (X, first, end, second, third)",
    "tiled": "Y = Tile (X, repeats)",
    "turned": "Y = Transpose <perm = [1, 2, 0]> (X)",
}


def chain(steps, end, width):
    texts = [*(STEPS[name] for name in steps), ENDS[end]]
    lines = []
    for at, text in enumerate(texts):
        names = {"X": f"v{at - 1}" if at else "x", "Y": f"v{at}" if texts[at + 1 :] else "y"}
        lines.append(
            re.sub(r"\b[A-Z]\b", lambda m, at=at, n=names: n.get(m[0], f"{m[0]}{at}"), text)
        )
    numbers = {
        **{"zero": 0, "one": 1, "first": [0], "second": [1], "third": [2], "last": [-1]},
        **{"end": [2**62], "before": [-(2**62)], "one_before": [0, 1, 0, 0, 0, 0]},
        **{"rows": [-1, width], "heads": [0, 0, 2, -1], "merged": [0, 0, -1], "repeats": [1, 2, 1]},
    }
    model = parse(
        f"""chain (float[batch, length, {width}] x) => (float y) {{
            shape = Shape (x)
            length = Gather (shape, one)
            lengths = Gather (shape, second)
            {" ".join(lines)}
        }}""",
        square=normal(width, width, seed=1) / np.float32(width**0.5),
        row=normal(width, seed=2),
        table=normal(700, width, seed=3),
        **{name: np.array(value) for name, value in numbers.items()},
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def image_net():
    """With a range of batches, through most of the kernels that take a map."""
    return parse(
        """net (float[batch, 3, 20, 20] x) => (float[batch, 10] y, float[batch, 24, 10, 10] map) {
            [stem] a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, stem)
            b = BatchNormalization (a, gain, gain, gain, variance)
            c = Relu (b)
            d = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
            e = Conv <group = 24, pads = [1, 1, 1, 1]> (d, depthwise)
            f = Resize <mode = "linear"> (e, , twice)
            g = Concat <axis = 1> (f, c)
            h = Pad <mode = "reflect"> (g, margins)
            i = Conv (h, mixing)
            map = InstanceNormalization (i, gain, gain)
            j = GlobalAveragePool (i)
            k = Flatten (j)
            [head] y = Gemm (k, head)
        }""",
        stem=normal(24, 3, 3, 3, seed=1) / 5,
        gain=normal(24, seed=2),
        variance=1 + normal(24, seed=3) ** 2,
        depthwise=normal(24, 1, 3, 3, seed=4) / 3,
        twice=np.array([1, 1, 2, 2], "float32"),
        margins=np.array([0, 0, 1, 1] * 2),
        mixing=normal(24, 48, 3, 3, seed=5) / 20,
        head=normal(24, 10, seed=6),
    )
