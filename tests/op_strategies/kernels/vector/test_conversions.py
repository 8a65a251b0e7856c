"""What the 310P3 has no instruction for is still exact, and still on the AI Core."""

import numpy as np
import pytest
from tvm import relax

from op_strategies.prototype import get_op
from tests.kernel_harness import run_call

R = relax.op


def on_310p3(build, *arrays, **options):
    return run_call(build, *arrays, soc="310p3", **options)


def cast(x, dtype):
    return on_310p3(lambda x: R.astype(x, dtype), x)


def floats():
    """Of every size, with the neighbours of each power of two, and halves."""
    powers = np.float32(2) ** np.arange(-3, 70, dtype="float32")
    random = np.random.default_rng(0).integers(0, 0x7F800000, 3000, "int32").view("float32")
    near = [np.nextafter(powers, np.float32(end)) for end in (0, np.inf)]
    sizes = np.concatenate([powers, powers * 1.5, *near, np.arange(0, 300, 0.5), random])
    return np.concatenate([sizes, -sizes]).astype("float32")


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "round"])
def test_rounding_gives_numpys_bits(name):
    x = np.append(floats(), np.float32([np.inf, -np.inf]))
    assert on_310p3(getattr(R, name), x).tobytes() == getattr(np, name)(x).tobytes()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int64"])
def test_a_cast_to_an_integer_truncates_and_saturates(dtype):
    x, limits = floats(), np.iinfo(dtype)
    expected = [min(max(int(value), limits.min), limits.max) for value in x]
    odd = np.float32([np.inf, -np.inf, np.nan])
    assert cast(np.append(x, odd), dtype).tolist() == [*expected, limits.max, limits.min, 0]


def test_quantising_rounds_to_even_and_takes_any_offset():
    x = floats()
    offset = np.where(np.arange(x.size) % 2, -np.round(x), np.float32(3))
    result = on_310p3(lambda x, offset: R.astype(R.round(x) + offset, "int8"), x, offset)
    np.testing.assert_array_equal(result, np.clip(np.round(x) + offset, -128, 127))


def test_every_int16_is_widened():
    x = np.arange(2**16, dtype="uint16").view("int16")
    np.testing.assert_array_equal(cast(x, "float32"), x)


def test_int32_is_widened_with_its_sign():
    x = np.int32([0, 1, -1, 2**24 + 1, 2**31 - 1, -(2**31)])
    np.testing.assert_array_equal(cast(x, "int64"), x)


def test_int64_is_rounded_to_float32_once():
    rng = np.random.default_rng(0)
    random = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 64, 4000)
    ties = (rng.integers(2**23, 2**24, (8, 1)) * 2 + 1) << np.arange(39)
    near = (ties[..., None] + [-(2**16), -1, 0, 1, 2**15, 2**16 - 1, 2**16]).ravel()
    x = np.concatenate([random, near, -near, [2**63 - 1, -(2**63), 2**31, -(2**31), 2**32 - 1]])
    np.testing.assert_array_equal(cast(x, "float32"), x.astype("float32"))


@pytest.mark.parametrize("shape", [(37, 1), (1, 203), (37, 203), (1, 1), (3, 70001)])
def test_int64_passes_through_tiles_of_any_shape(shape):
    rng = np.random.default_rng(0)
    x = rng.integers(-(2**20), 2**20, shape)
    y = rng.integers(-9, 9, shape[1:] if shape[1] > 203 else (2, 37, 203)).astype("float32")
    total = on_310p3(lambda x, y: R.astype(R.astype(x, "float32") + y, "int64"), x, y)
    np.testing.assert_array_equal(total, x + y.astype("int64"))


def test_positions_come_out_and_go_in_as_int64():
    rng = np.random.default_rng(0)
    x, indices = rng.normal(size=(45, 300)).astype("float32"), rng.integers(-300, 300, 501)
    np.testing.assert_array_equal(on_310p3(lambda x: R.argmax(x, 1), x), x.argmax(1))
    picked = on_310p3(lambda x, at: get_op("Gather")(x, at, axis=1), x, indices)
    np.testing.assert_array_equal(picked, x[:, indices])
