"""Random masks, repeats and strides, against a model that lists each lane's element."""

import random

import numpy as np
import pytest

from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.vector_bench import BYTES, check, integers, padded

LENGTH, BITS, LENGTH_AS_SET, BITS_AS_SET, COUNT_AS_SET, COUNT = WAYS = range(6)
GROUPS = {"repeat_sum": (256, sum), "block_max": (32, max), "pair_sum": (0, sum)}
CASES = {
    **dict.fromkeys(("sub", "axpy", "fill", "cast", *GROUPS), WAYS),
    "copy": WAYS[:COUNT_AS_SET],
    **dict.fromkeys(("select", "gather", "index"), (LENGTH, BITS)),
}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("case", CASES)
def test_only_the_lanes_of_the_mask_take_part(case, dtype):
    draw = random.Random(case + dtype)
    size = np.dtype(dtype).itemsize
    a, b = (integers(BYTES // size, dtype, seed) for seed in range(2))
    offsets = np.random.default_rng(0).integers(0, 1000, BYTES // 4, "uint32") * size
    for way in list(CASES[case]) * (6 // len(CASES[case])):
        y = padded((), "int32" if case == "cast" else dtype)
        width, repeats = 256 // y.itemsize, draw.randint(1, 5)
        length = draw.randint(1, width * (5 if way >= COUNT_AS_SET else 1))
        bits = draw.getrandbits(width) & draw.getrandbits(width) & ~(0xFFFF << 16)
        blocks = [1 if case == "gather" else draw.randint(1, 3), *draw.choices(range(4), k=2)]
        strides = [8 * blocks[0] + draw.randint(0, 2), *draw.choices(range(20), k=2)]

        lanes = np.arange(length if way >= COUNT_AS_SET else repeats * width)
        if way < COUNT_AS_SET:
            mask = bits if way in (BITS, BITS_AS_SET) else (1 << length) - 1
            lanes = lanes[[mask >> int(lane % width) & 1 == 1 for lane in lanes]]
        repeat, lane = divmod(lanes, width)
        to, left, right = (
            (repeat * stride + lane // step * block) * step + lane % step
            for step, block, stride in zip(
                (32 // y.itemsize, 32 // size, 32 // size), blocks, strides, strict=True
            )
        )

        if case in GROUPS:
            group = GROUPS[case][0] // size or 2
            to = repeat * 2 * (width // group) + lane // group
            for each in set(to):
                y[each] = GROUPS[case][1](a[left[to == each]])
        else:
            chosen = np.unpackbits(offsets.view("uint8"), bitorder="little")[lanes]
            y[to] = {
                "sub": a[left] - b[right],
                "axpy": y[to] + 2 * a[left],
                "fill": 7,
                "select": np.where(chosen, a[left], b[right]),
                "gather": a[3 + offsets[lanes] // size],
                "index": lanes - 5,
            }.get(case, a[left])
        numbers = (way, length, repeats, *blocks, *strides, size)
        check(y, case, *numbers, a=a, b=b, t=offsets, bits=length if way == COUNT else bits)
