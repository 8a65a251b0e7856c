"""Small ONNX networks with seeded weights, as exporters write them."""

import numpy as np
import onnx


def _model(graph, **weights):
    """A weight is an array, or the shape of a seeded one."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]>\n{graph}')
    random = np.random.default_rng(0)
    for name, weight in weights.items():
        if isinstance(weight, tuple):
            weight = random.uniform(0.02, 0.2, weight).astype("float32")
            weight *= random.choice([-1, 1], weight.shape) if weight.ndim > 1 else 1
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return model


def _attention(mask):
    return f"""
        packed = MatMul (normed, w_qkv)
        biased = Add (packed, b_qkv)
        q, k, v = Split <axis = 2> (biased)
        q4 = Reshape (q, heads)
        k4 = Reshape (k, heads)
        v4 = Reshape (v, heads)
        qh = Transpose <perm = [0, 2, 1, 3]> (q4)
        kh = Transpose <perm = [0, 2, 3, 1]> (k4)
        vh = Transpose <perm = [0, 2, 1, 3]> (v4)
        scores = MatMul (qh, kh)
        scaled = Div (scores, root)
        {mask}
        weights = Softmax <axis = -1> (masked)
        mixed = MatMul (weights, vh)
        joined = Transpose <perm = [0, 2, 1, 3]> (mixed)
        merged = Reshape (joined, flat)
        attended = MatMul (merged, w_out)
        residual = Add (attended, x)
    """


_BLOCK = {
    "table": (100, 128),
    "gamma": (128,),
    "w_qkv": (128, 384),
    "b_qkv": (384,),
    "w_out": (128, 128),
    "w_up": (128, 512),
    "w_down": (512, 128),
    "heads": np.array([1, -1, 4, 32]),
    "flat": np.array([1, -1, 128]),
    "root": np.float32(32**0.5),
    "one": np.float32(1),
}


def encoder():
    """A block of BERT: a padding mask, layer norms, and a GELU made of Erf."""
    mask = """
        hidden = Sub (one, mask)
        penalty = Mul (hidden, lowest)
        masked = Add (scaled, penalty)
    """
    return _model(
        f"""encoder (int64[1, 50] ids, float[1, 1, 1, 50] mask) => (float[1, 50, 128] y) {{
            x = Gather (table, ids)
            normed = LayerNormalization (x, gamma, beta)
            {_attention(mask)}
            again = LayerNormalization (residual, gamma, beta)
            up = MatMul (again, w_up)
            narrow = Div (up, sqrt2)
            erf = Erf (narrow)
            raised = Add (erf, one)
            gated = Mul (up, raised)
            gelu = Mul (gated, half)
            down = MatMul (gelu, w_down)
            y = Add (down, again)
        }}""",
        **_BLOCK,
        beta=(128,),
        lowest=np.finfo("float32").min,
        sqrt2=np.float32(2**0.5),
        half=np.float32(0.5),
    )


def decoder():
    """A block of Llama: a causal mask, a decomposed RMS norm, and a gated SiLU."""
    return _model(
        f"""decoder (int64[1, 33] ids) => (float[1, 33, 128] y) {{
            x = Gather (table, ids)
            squares = Pow (x, two)
            mean = ReduceMean <axes = [-1]> (squares)
            safe = Add (mean, epsilon)
            rms = Sqrt (safe)
            inverse = Div (one, rms)
            unit = Mul (x, inverse)
            normed = Mul (gamma, unit)
            {_attention("masked = Where (causal, scaled, lowest)")}
            up = MatMul (residual, w_up)
            gate = MatMul (residual, w_gate)
            sigmoid = Sigmoid (gate)
            silu = Mul (gate, sigmoid)
            gated = Mul (silu, up)
            down = MatMul (gated, w_down)
            y = Add (down, residual)
        }}""",
        **_BLOCK,
        w_gate=(128, 512),
        causal=np.tri(33, dtype=bool),
        lowest=np.float32(-np.inf),
        two=np.float32(2),
        epsilon=np.float32(1e-6),
    )


def segmenter():
    """Explicit padding, a batch norm, a depthwise filter, and both ways to scale an image up."""
    return _model(
        """segmenter (float[1, 3, 64, 64] x) => (float[1, 5, 64, 64] y) {
            padded = Pad (x, pads)
            stem = Conv <strides = [2, 2]> (padded, w_stem)
            normed = BatchNormalization (stem, gamma, beta, mean, variance)
            skip = HardSwish (normed)
            pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (skip)
            filtered = Conv <group = 24, pads = [1, 1, 1, 1]> (pooled, w_depth)
            summary = GlobalAveragePool (filtered)
            gate = Sigmoid (summary)
            excited = Mul (filtered, gate)
            larger = Resize <mode = "linear"> (excited, , scales)
            both = Concat <axis = 1> (larger, skip)
            logits = ConvTranspose <strides = [2, 2]> (both, w_up)
            y = Softmax <axis = 1> (logits)
        }""",
        **dict.fromkeys(("gamma", "beta", "mean", "variance"), (24,)),
        pads=np.array([0, 0, 1, 1, 0, 0, 1, 1]),
        scales=np.float32([1, 1, 2, 2]),
        w_stem=(24, 3, 3, 3),
        w_depth=(24, 1, 3, 3),
        w_up=(48, 5, 2, 2),
    )


def control_flow():
    """A Loop, an If, the AI CPU, and a size that depends on the data."""
    return _model(
        """control_flow (float[8, 32] x) => (float[8, 32] y, int64[2, n] where) {
            last = Loop (trips, yes, x) <body = body (int64 i, bool go, float[8, 32] h)
                => (bool again, float[8, 32] next) {
                again = Identity (go)
                product = MatMul (h, w)
                next = Tanh (product)
            }>
            total = ReduceSum <keepdims = 0> (x)
            positive = Greater (total, zero)
            y = If (positive) <
                then_branch = a () => (float[8, 32] root) { root = Sqrt (last) },
                else_branch = b () => (float[8, 32] minus) { minus = Neg (last) }>
            large = Greater (x, zero)
            where = NonZero (large)
        }""",
        trips=np.array(3),
        yes=np.array(True),
        zero=np.float32(0),
        w=(32, 32),
    )


def for_custom_passes():
    """Something for each pass of tutorials/custom_passes to change."""
    return _model(
        """passes (float[4, 32] x, float[2, 3, 8] a, float[2, 8, 1] b, float[1, 8] p, float[1, 8] q)
            => (float[4, 16] y, float[2, 3, 1] z, float[4, 16] tiles, float[4, 32] chosen) {
            product = MatMul (x, w)
            y = Add (c, product)
            z = MatMul (a, b)
            left = Tile (p, repeats)
            right = Tile (q, repeats)
            tiles = Concat <axis = 1> (left, right)
            total = ReduceSum <keepdims = 0> (x)
            positive = Greater (total, zero)
            chosen = If (positive) <
                then_branch = t () => (float[4, 32] root) { root = Sqrt (x) },
                else_branch = e () => (float[4, 32] minus) { minus = Neg (x) }>
        }""",
        w=(32, 16),
        c=(16,),
        repeats=np.array([4, 1]),
        zero=np.float32(0),
    )


def for_custom_ops():
    """Uses each operator of tutorials/custom_ops."""
    model = _model(
        """ops (float[64, 512] x) => (bool[64, 256] less, float[n] unique) {
            gated = com.example.SwiGlu (x)
            sum = com.example.AddCustom <scale = 0.5> (gated, gated)
            less = com.example.LessBlocks (gated, sum)
            largest = ReduceMax <axes = [1], keepdims = 0> (sum)
            unique, places = com.example.Unique (largest)
        }"""
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.example", 1))
    return model
