"""Relay's op strategies, for a built-in operator and for a new one: python relay_strategy.py"""

import numpy as np
import tvm
from tvm import relay, te, topi
from tvm.relay.op import strategy

import tvm_ascend

random = np.random.default_rng(0)
X = random.standard_normal((64, 256), "float32")
WEIGHTS = random.normal(0, 0.1, (128, 256)).astype("float32")
CENTRES = random.standard_normal((10, 128), "float32")


# 1. A schedule for nn.dense. The compute is a matrix product, so it goes to the cube.
def schedule_dense(outs):
    (y,) = outs
    s = te.create_schedule(y.op)
    rows, cols, _, _ = s[y].tile(*y.op.axis, 32, 64)
    s[y].split(y.op.reduce_axis[0], factor=128)
    s[y].bind(s[y].fuse(rows, cols), te.thread_axis("blockIdx.x"))
    return s


@strategy.dense_strategy.register("ascend")
def dense_strategy(attrs, inputs, out_type, target):
    result = relay.op.OpStrategy()
    with te.SpecializedCondition(inputs[0].shape[0] >= 32):  # others keep the built-in kernel
        result.add_implementation(
            strategy.wrap_compute_dense(topi.nn.dense),
            strategy.wrap_topi_schedule(schedule_dense),
            name="dense.tiled",
            plevel=15,
        )
    return result


# 2. A new operator: a name, a type relation and a compute. The compiler chooses its tiles.
def distances_type(types, attrs):
    points, centres = types
    return relay.TensorType((points.shape[0], centres.shape[0]), points.dtype)


relay.op.op.register("my.distances", "The L1 distance of each point from each centre.")
DISTANCES = relay.op.get("my.distances")
DISTANCES.set_num_inputs(2)
DISTANCES.add_type_rel("Distances", distances_type)


@relay.op.register_compute("my.distances")
def distances(attrs, inputs, out_type):
    points, centres = inputs
    k = te.reduce_axis((0, points.shape[1]), "k")
    return [
        te.compute(out_type.shape, lambda i, j: te.sum(te.abs(points[i, k] - centres[j, k]), k))
    ]


relay.op.register_reduce_schedule("my.distances")


# 3. A compute that the AI Core cannot take still runs. The profile says why it is on the AI CPU.
@relay.op.register_compute("argmin")
def first_least(attrs, inputs, out_type):
    return [topi.argmin(inputs[0], attrs.axis, attrs.keepdims)]


x = relay.var("x", shape=X.shape)
points = relay.nn.dense(x, relay.const(WEIGHTS))
far = relay.Call(DISTANCES, [points, relay.const(CENTRES)])
model = tvm_ascend.compile(tvm.IRModule.from_expr(relay.argmin(far, axis=1)))

(nearest,) = model.run({"x": X}).values()
expected = np.abs((X @ WEIGHTS.T)[:, None] - CENTRES).sum(2).argmin(1)
print(f"{(nearest == expected).sum()} of {len(expected)} points have NumPy's nearest centre")
for kernel in model.profile().kernels:
    print(f"{kernel.unit:7} {kernel.name:13} {kernel.reason or kernel.implementation}")
    if kernel.tiling:
        print(f"{'':21} {kernel.tiling}")
