"""A product with `out_dtype` runs on the cube, and its sums are not rounded on the way."""

import numpy as np
import pytest
import tvm
from tvm import relax, relay

import tvm_ascend
from tests.kernel_harness import module_of

R, nn = relax.op, relax.op.nn
NHWC = {"data_layout": "NHWC", "kernel_layout": "HWIO"}
# The operator, the shapes of its factors, and its attributes.
CASES = {
    "matmul": (R.matmul, (2, 20, 40), (40, 24), {}),
    "long matmul": (R.matmul, (8, 8192), (8192, 16), {}),
    "conv1d": (nn.conv1d, (1, 20, 30), (24, 20, 3), {"padding": 1}),
    "conv2d": (nn.conv2d, (1, 20, 9, 9), (24, 20, 3, 3), {"padding": 1}),
    "first layer": (nn.conv2d, (1, 3, 32, 32), (24, 3, 8, 8), {"strides": 4}),
    "channels last": (nn.conv2d, (1, 9, 9, 20), (3, 3, 20, 24), NHWC),
    "depthwise": (nn.conv2d, (1, 20, 9, 9), (20, 1, 3, 3), {"groups": 20}),
    "conv3d": (nn.conv3d, (1, 8, 4, 5, 5), (16, 8, 2, 3, 3), {}),
    "transposed": (nn.conv2d_transpose, (1, 20, 5, 5), (20, 8, 3, 3), {"strides": 2}),
}


def factors(shapes, dtype):
    """Whole numbers, whose sums float32 holds exactly and float16 does not."""
    rng = np.random.default_rng(0)
    return [rng.integers(-100, 100, shape).astype(dtype) for shape in shapes]


def on_the_host(build, arrays):
    """By TVM's own code, in float32."""
    wide = [array.astype("float32") for array in arrays]
    machine = relax.VirtualMachine(tvm.compile(module_of(build, *wide), "llvm"), tvm.cpu())
    return machine["main"](*map(tvm.runtime.tensor, wide)).numpy()


def on_the_ai_core(mod, inputs, **options):
    model = tvm_ascend.compile(mod, **options)
    assert all(kernel.bound != "aicpu" for kernel in model.profile().kernels)
    (result,) = model.run(inputs).values()
    return result


@pytest.mark.parametrize("name", CASES)
def test_a_float32_result_is_kept_on_a_cube_that_has_only_float16(name):
    make, *shapes, attrs = CASES[name]
    x, w = factors(shapes, "float16")
    expected = on_the_host(lambda x, w: make(x, w, **attrs), [x, w])

    def build(x, w):
        return make(x, w, **attrs, out_dtype="float32")

    found = on_the_ai_core(module_of(build, x, w, constants={1}), {"x0": x}, soc="310p3")
    np.testing.assert_array_equal(found, expected, strict=True)
    wide = module_of(build, x.astype("f4") / 64, w.astype("f4"), constants={1})
    found = on_the_ai_core(wide, {"x0": x.astype("f4") / 64}, soc="310p3", precision="fp16")
    np.testing.assert_allclose(found * 64, expected, rtol=2e-3)


@pytest.mark.parametrize("name", ["matmul", "conv2d", "first layer"])
@pytest.mark.parametrize(("dtype", "out_dtype"), [("bfloat16", "float32"), ("int8", "int32")])
def test_other_narrow_factors(name, dtype, out_dtype):
    make, *shapes, attrs = CASES[name]
    x, w = factors(shapes, dtype)
    mod = module_of(lambda x, w: make(x, w, **attrs, out_dtype=out_dtype), x, w)
    expected = on_the_host(lambda x, w: make(x, w, **attrs), [x, w]).astype(out_dtype)
    np.testing.assert_array_equal(on_the_ai_core(mod, {"x0": x, "x1": w}), expected, strict=True)


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
def test_relays_dense_with_a_scale_and_a_bias(soc):
    x, w, bias = factors([(20, 40), (24, 40), (24,)], "float16")
    data, weight = (relay.var(n, shape=a.shape, dtype="float16") for n, a in (("x", x), ("w", w)))
    y = relay.nn.dense(data, weight, out_dtype="float32") * relay.const(0.5)
    mod = tvm.IRModule.from_expr(relay.nn.bias_add(y, relay.const(bias.astype("f4"))))
    expected = x.astype("f4") @ w.astype("f4").T / 2 + bias
    np.testing.assert_array_equal(on_the_ai_core(mod, {"x": x, "w": w}, soc=soc), expected)


def test_weights_that_float16_does_not_hold_stay_as_they_are():
    x, w = factors([(20, 40), (40, 24)], "float16")
    w = w.astype("f4") + np.float32(2**-8)
    mod = module_of(lambda x, w: R.matmul(x, w, out_dtype="float32"), x, w, constants={1})
    np.testing.assert_allclose(on_the_ai_core(mod, {"x0": x}), x.astype("f8") @ w, atol=0.02)
