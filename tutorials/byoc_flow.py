"""Relay's BYOC flow, in one call and then pass by pass: python byoc_flow.py"""

import tempfile
from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.contrib import graph_executor
from tvm.relay.dataflow_pattern import is_constant, is_op, wildcard
from tvm.relay.op.contrib.ascend import partition_for_ascend

import tvm_ascend

random = np.random.default_rng(0)
IMAGE = random.standard_normal((1, 3, 32, 32), "float32")
PARAMS = {
    name: random.normal(0, 0.1, shape).astype("float32")
    for name, shape in {"filters": (16, 3, 3, 3), "bias": (16,), "weights": (10, 1024)}.items()
}


def network():
    data = relay.var("data", shape=(1, 3, 32, 32))
    net = relay.nn.conv2d(data, relay.var("filters"), kernel_size=(3, 3), channels=16, padding=1)
    net = relay.nn.relu(relay.nn.bias_add(net, relay.var("bias")))
    net = relay.nn.max_pool2d(net, pool_size=(4, 4), strides=(4, 4))
    net = relay.nn.dense(relay.nn.batch_flatten(net), relay.var("weights"), units=10)
    mod = tvm.IRModule.from_expr(relay.nn.softmax(net))
    mod["main"] = relay.build_module.bind_params_by_name(mod["main"], PARAMS)
    return mod


def run(lib):
    module = graph_executor.GraphModule(lib["default"](tvm.cpu()))
    module.run(data=IMAGE)
    return module.get_output(0).numpy()


def report(title, mod):
    """A module with regions for "ascend" builds for "llvm" as its host."""
    lib = relay.build(mod, target="llvm")
    error = np.abs(run(lib) - EXPECTED).max()
    print(f"{title}: regions {len(mod.functions) - 1}, error {error:.1e}")
    with tempfile.TemporaryDirectory() as folder:
        lib.export_library(Path(folder, "net.so"))
        profile = tvm_ascend.load(Path(folder, "net.so")).profile()
    for kernel in profile.kernels:
        print(f"  {kernel.unit:7} {', '.join(kernel.nodes)}")


EXPECTED = run(relay.build(network(), target="llvm"))

# 1. One call moves all that the AI Core takes into functions with Compiler="ascend".
partitioned = partition_for_ascend(network())
print(partitioned.astext(show_meta_data=False))
report("built in", partitioned)

# 2. The same by hand. A composite named "ascend.…" goes to Ascend whole.
convolution = is_op("nn.conv2d")(wildcard(), is_constant())
block = is_op("nn.relu")(is_op("nn.bias_add")(convolution, is_constant()))
TABLE = [("ascend.my_block", block, lambda relu: relu.checked_type.dtype == "float32")]


# 3. For any other call, the operator's attribute decides. This one replaces the built-in check.
@tvm.ir.register_op_attr("nn.max_pool2d", "target.ascend")
def small_windows_only(call):
    return max(call.attrs.pool_size) <= 3


passes = [
    relay.transform.MergeComposite(TABLE),
    relay.transform.AnnotateTarget("ascend"),
    relay.transform.MergeCompilerRegions(),
    relay.transform.PartitionGraph(),
]
report("by hand", tvm.transform.Sequential(passes)(network()))
