"""Ascend C's vector calls that work lane by lane, against NumPy."""

import operator

import numpy as np
import pytest

from op_strategies.base.errors import KernelError
from op_strategies.platform.dtypes import numpy_dtype
from tests.op_strategies.ascendc.projects import shared_cache  # noqa: F401
from tests.op_strategies.ascendc.vector_bench import check, integers, padded, run

Y, A, B = (integers(200, "float32", seed) + 0.5 for seed in range(3))
OF_POSITIVES = {"Ln": np.log, "Sqrt": np.sqrt, "Rsqrt": lambda x: x**-0.5}
ARITHMETIC = {
    **{name: function(abs(A)) for name, function in OF_POSITIVES.items()},
    "Abs": abs(A),
    "Exp": np.exp(A),
    "Reciprocal": 1 / A,
    "Relu": A.clip(0),
    "Adds": A + 3,
    "Muls": A * 3,
    "Maxs": np.maximum(A, 3),
    "Mins": np.minimum(A, 3),
    "LeakyRelu": np.where(A < 0, 3 * A, A),
    "Axpy": Y + 3 * A,
    "Duplicate": np.full_like(A, 3),
    "Add": A + B,
    "Sub": A - B,
    "Mul": A * B,
    "Div": A / B,
    "Max": np.maximum(A, B),
    "Min": np.minimum(A, B),
    "AddRelu": (A + B).clip(0),
    "SubRelu": (A - B).clip(0),
    "MulAddDst": A * B + Y,
    "FusedMulAdd": A * Y + B,
    "FusedMulAddRelu": (A * Y + B).clip(0),
    "MulAddRelu": (A * Y + B).clip(0),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_with_a_count_and_with_a_mask(name):
    a = abs(A) if name in OF_POSITIVES else A
    for case in (name, f"{name}Masked"):
        check(ARITHMETIC[name], case, y=Y, a=a, b=B, rtol=1e-6)


def test_products_of_halves_are_exact_in_a_float_target():
    a, b = np.float16(A * 37), np.float16(B * 41)
    check(Y + 1000 * np.float32(a), "AxpyOfHalves", y=Y, a=a)
    products = np.tile(np.float32(a[:40]) * b[:40], 2)
    check(Y[:80] + products, "MulAddDstOfHalves", y=Y, a=a, b=b)


P, Q = (integers(400, "int16", seed, 2**15) for seed in range(2))
LOGIC = {
    "And": P & Q,
    "Or": P | Q,
    "Not": ~P,
    "AndOfWords": P & Q,  # the count is one of halves
    "ShiftLeft": P << 3 & 0x7FFF | P & -0x8000,
    "ShiftRight": P >> 3,
    "ShiftRightUnsigned": P.view("uint16") >> 3,
    "ShiftRightRounded": np.int16(np.int32(P) + 4 >> 3),
}


@pytest.mark.parametrize("name", LOGIC)
def test_logic(name):
    check(LOGIC[name][:200], name, 3, a=P, b=Q)


NONE, RINT, FLOOR, CEIL, ROUND, TRUNC, ODD = range(7)
ROUNDINGS = {
    RINT: np.rint,
    FLOOR: np.floor,
    CEIL: np.ceil,
    ROUND: lambda x: np.trunc(x + np.copysign(0.5, x)),
    TRUNC: np.trunc,
    ODD: lambda x: np.where(np.floor(x) % 2, np.floor(x), np.ceil(x)),
}
QUARTERS = np.arange(-100, 100) / 4


def dtype_of(name):
    return numpy_dtype({"half": "float16", "float": "float32"}.get(name, name.removesuffix("_t")))


# Above `start`, the target's values are `step` apart.
@pytest.mark.parametrize(
    ("source", "target", "start", "step", "more_modes"),
    [
        ("float", "half", 1500, 1, (NONE, ODD)),
        ("float", "bfloat16_t", 200, 1, ()),
        *(("float", target, 0, 1, ()) for target in ("float", "int16_t", "int32_t", "int64_t")),
        *(("half", target, 0, 1, ()) for target in ("int16_t", "int32_t")),
        ("half", "int8_t", 0, 1, (NONE,)),
        ("half", "uint8_t", 100, 1, (NONE,)),
        ("bfloat16_t", "int32_t", 0, 1, ()),
        ("int16_t", "half", 6000, 4, (NONE,)),
        ("int32_t", "float", 3 << 24, 4, (NONE,)),
        ("int64_t", "float", -3 << 24, 4, ()),
    ],
)
def test_a_cast_rounds_as_its_mode_says(source, target, start, step, more_modes):
    x = start + step * QUARTERS
    for mode in (RINT, FLOOR, CEIL, ROUND, TRUNC, *more_modes):
        expected = step * ROUNDINGS[mode or RINT](x / step)
        a = x.astype(dtype_of(source))
        check(expected.astype(dtype_of(target)), f"{source}_{target}", mode, a=a)


@pytest.mark.parametrize(
    "pair",
    [
        *("half float", "bfloat16_t float", "int8_t half", "uint8_t half", "int16_t float"),
        *("int32_t int16_t", "int32_t int64_t", "int64_t int32_t"),
    ],
)
def test_a_cast_that_needs_no_rounding(pair):
    source, target = pair.split()
    a = np.arange(-100, 100).astype(dtype_of(source))
    check(a.astype(dtype_of(target)), f"{source}_{target}", NONE, a=a)


def test_int4_is_packed_low_half_first_and_saturates():
    whole = np.int8(np.floor(QUARTERS).clip(-8, 7))
    packed = whole[::2] & 15 | whole[1::2] << 4
    check(packed, "half_int4b_t", FLOOR, a=np.float16(QUARTERS))
    check(np.float16(whole), "int4b_t_half", NONE, a=packed)


def test_int32_becomes_half_with_the_scale_that_was_set():
    a = integers(200, "int32", limit=200_000)
    check(np.float16(a / 4), "Dequantize", a=a)


def test_targets_that_may_overlap_their_sources():
    y = integers(512, "float32")
    halves = np.float16(y)
    check(halves[:200], "NarrowInPlace", y=y)
    check(y[256:], "WidenUpperHalf", y=halves)
    check(y[:64], "WidenInPlace", 64, y=halves)
    check(abs(y[8:208]), "OverlappingCount", 0, 8, 200, y=y)
    check(y[:256].reshape(4, 64).sum(0), "Overlapping", 0, 64, 0, 64, 3, 0, 8, 0, y=y)
    rows = y.reshape(-1, 32).copy()
    rows[:, 16:] += rows[:, :16]
    check(rows, "Overlapping", 16, 16, 0, 16, 16, 4, 4, 4, y=y)


@pytest.mark.parametrize(("mode", "name"), list(enumerate(["lt", "gt", "eq", "le", "ge", "ne"])))
def test_a_comparison_gives_bits_whatever_its_mask(mode, name):
    def bits(x, y):
        return np.packbits(getattr(operator, name)(x, y), bitorder="little")

    a, b = (integers(192, "float32", seed, 3) for seed in range(2))
    a[5] = np.nan
    for case in ("Compare", "CompareMasked"):
        check(bits(a, b), case, mode, 192, a=a, b=b)
    for case in ("Compares", "CompareScalarMasked"):
        check(bits(a, 1), case, mode, 192, a=a)
    check(bits(a[:128], b[:128]), "GetCmpMask", mode, a=np.float16(a), b=np.float16(b))


BITS = integers(200, "int8", limit=1) < 0
SELECTIONS = {
    "SelectTensor": np.where(BITS, A, B),
    "SelectScalar": np.where(BITS, A, 7),
    "SelectSame": np.where(np.resize(BITS[:64], 200), A, B),
    "SelectSameByRegister": np.where(np.resize(BITS[:64], 200), A, B),
    "SelectScalarByRegister": np.where(BITS, A, B[0]),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_select(name):
    check(SELECTIONS[name], name, a=A, b=B, t=np.packbits(BITS, bitorder="little"))


def test_a_call_may_take_the_mask_that_others_leave():
    check((A + 3) * 2, "CountAsSet", a=A)
    check(A, "CompareKeepsMask", a=A)
    check(padded(P)[:128], "BrcbResetsMask", a=P)


@pytest.mark.parametrize(
    ("case", "numbers", "reason"),
    [
        ("LanesWhileCounting", (), "Call SetMaskNorm"),
        ("NoCount", (), "SetVectorMask has not given one"),
        ("SpoiledMask", (), r"ReduceMax at .*vector.cpp:\d+ has changed it"),
        ("NoBlockStride", (), "block stride is 0"),
        ("Misaligned", (), "a source is misaligned"),
        ("TooLong", (), "overflows the VECCALC buffer"),
        ("Negative", (), "the count is -1"),
        ("WrongType", (), r"\(Exp\): it does not take the dtypes"),
        ("Overlapping", (64, 0, 1024, 64, 2, 8, 8, 8), "repeat 1 reads what an earlier one writes"),
        ("Overlapping", (0, 0, 64, 64, 2, 0, 0, 8), "repeat 1 reads what an earlier one writes"),
        ("OverlappingCount", (8, 0, 200), "has not yet read"),
        ("WidenInPlace", (65,), "has not yet read"),
        ("ShiftLeft", (17,), "may shift by 0 to 16"),
        ("float_int32_t", (NONE,), "does not take CAST_NONE"),
        ("half_float", (RINT,), "takes only CAST_NONE"),
        ("half_int8_t", (ODD,), "with the rounding ODD"),
        ("half_int4b_t", (ODD,), "no CAST_ODD"),
        ("float_int8_t", (RINT,), "does not take the dtypes"),
        ("int32_t_half", (NONE,), "SetDeqScale"),
        ("Compare", (0, 100), "no multiple of 256 bytes"),
        ("CompareIntegers", (0,), "equality alone"),
        ("SelectWrongMode", (), "goes with a scalar"),
        ("SelectByAddress", (), "an address given to SetCmpMask"),
        ("StaleRegister", (), "the register of comparisons is not set"),
    ],
)
def test_refusals(case, numbers, reason):
    with pytest.raises(KernelError, match=reason):
        run(case, *numbers)
