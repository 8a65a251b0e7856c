"""Small models whose data decides a size that a later node needs to be fixed."""

import numpy as np

from tests.small_models import normal, parse

_NUMBERS = {"zero": [0], "one": [1], "two": [2], "half": np.float32(0.5)}
_SELECTED = """is_kept = Greater (scores, half)
    places = NonZero (is_kept)
    kept = Squeeze (places, zero)
    rows = Gather (x, kept)"""


def _model(outputs, body, x="float[20, 4, 6, 6]", **weights):
    numbers = {name: np.array(value) for name, value in _NUMBERS.items()}
    graph = f"g ({x} x, float[20] scores) => ({outputs}) {{ {body} }}"
    return parse(graph, **numbers, **{name: np.asarray(array) for name, array in weights.items()})


def second_stage():
    """A detector's head, on the regions that its first stage has kept."""
    return _model(
        "float[n, 5] y",
        f"""{_SELECTED}
        [conv] a = Conv (rows, w)
        [pool] b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
        c = Flatten (b)
        [head] y = Gemm (c, v)""",
        w=normal(8, 4, 3, 3, seed=1) / 6,
        v=normal(32, 5, seed=2) / 6,
    )


def vocoder():
    """Predicted durations decide the length of a convolution."""
    return _model(
        "float[1, 2, n] y",
        """scaled = Mul (scores, five)
        durations = Ceil (scaled)
        total = ReduceSum <keepdims = 0> (durations)
        frames = Range (nought, total, unit)
        wave = Sin (frames)
        signal = Mul (x, wave)
        [conv] mixed = Conv <pads = [1, 1]> (signal, v)
        [upsample] y = ConvTranspose <strides = [2]> (mixed, w)""",
        x="float[1, 4, 1]",
        five=np.float32(5),
        nought=np.float32(0),
        unit=np.float32(1),
        v=normal(4, 4, 3, seed=2),
        w=normal(4, 2, 3, seed=1),
    )


def crop():
    """The number of high scores decides the size of a crop."""
    return _model(
        "float[20, 4, 5, 5] y",
        """is_high = Greater (scores, half)
        ones = Cast <to = 7> (is_high)
        count = ReduceSum (ones)
        part = Slice (x, zero, count, two)
        [resize] square = Resize <mode = "linear"> (part, , , sizes)
        [conv] y = Conv (square, w)""",
        sizes=[20, 4, 5, 5],
        w=normal(4, 4, 1, 1, seed=1),
    )


def padded_to_a_count():
    return _model(
        "float[20, 4, 6, 6] y",
        f"""{_SELECTED}
        count = Shape (kept)
        missing = Sub (all, count)
        amounts = Concat <axis = 0> (zeros, missing, zero, zero, zero)
        [pad] y = Pad <mode = "edge"> (rows, amounts)""",
        all=[20],
        zeros=[0] * 4,
    )


def one_against_many():
    """One row that is kept broadcasts."""
    return _model(
        "float[n, 4, 6, 6] y",
        f"""{_SELECTED}
        best = ReduceMax (scores)
        is_best = Equal (scores, best)
        one_row = Compress <axis = 0> (x, is_best)
        [difference] y = Sub (rows, one_row)""",
    )


def squeezed():
    """Its rank depends on the count."""
    model = _model("float y", f"{_SELECTED} thin = Squeeze (rows) [relu] y = Relu (thin)")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def listed():
    """A loop over the survivors appends to a sequence, as torchvision pastes masks."""
    return _model(
        "float[n, 4, 6, 3] y",
        f"""{_SELECTED}
        count = Size (kept)
        yes = Constant <value = bool {{1}}> ()
        empty = SequenceEmpty ()
        full = Loop (count, yes, empty) <body = step (int64 i, bool go, seq(float[]) list)
            => (bool again, seq(float[]) longer) {{
            row = Gather (rows, i)
            [product] item = MatMul (row, w)
            longer = SequenceInsert (list, item)
            again = Identity (go)
        }}>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (full)""",
        w=normal(6, 3, seed=1),
    )


def pasted():
    """Each survivor is resized to a size of its own in a loop, as torchvision's masks are."""
    return _model(
        "float[n, 4, 1, 1] y",
        f"""{_SELECTED}
        count = Size (kept)
        sides = Add (kept, two)
        yes = Constant <value = bool {{1}}> ()
        y = Loop (count, yes, none) <body = step (int64 i, bool go, float[k, 4, 1, 1] earlier)
            => (bool again, float[m, 4, 1, 1] longer) {{
            place = Unsqueeze (i, zero)
            row = Gather (rows, place)
            side = Gather (sides, place)
            sizes = Concat <axis = 0> (one, four, side, side)
            [resize] large = Resize <mode = "linear"> (row, , , sizes)
            peak = GlobalMaxPool (large)
            longer = Concat <axis = 0> (earlier, peak)
            again = Identity (yes)
        }}>""",
        four=[4],
        none=np.zeros((0, 4, 1, 1), "float32"),
    )


def inputs_keeping(model, count):
    """So many of the scores pass."""
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    scores = np.random.default_rng(count).permutation(np.arange(20) < count) / 2
    return {"x": normal(*shape, seed=count), "scores": (scores + np.arange(1, 21) / 50).astype("f")}
