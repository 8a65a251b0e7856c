"""Builds small ONNX models, and holds what we compute for them against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import tvm_ascend


def rand(seed, *shape):
    return np.asarray(np.random.default_rng(seed).normal(size=shape), np.float32)


def f16(values):
    return np.array(values, np.float16)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def op(kind, inputs, outputs, **attributes):
    """A node. Value names are separated by spaces."""
    return helper.make_node(kind, inputs.split(), outputs.split(), **attributes)


def info(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def build(nodes, feeds, constants, outputs="y", *, opset=17, dims=None, functions=()):
    """Wrap nodes in a model. dims gives declared shapes that differ from the feeds'.

    Outputs take their inferred types, unless dims names them (then float32).
    """
    dims = dims or {}
    inputs = [
        info(k, dims.get(k, v.shape), helper.np_dtype_to_tensor_dtype(v.dtype))
        for k, v in feeds.items()
    ]
    weights = [numpy_helper.from_array(v, k) for k, v in constants.items()]
    weight_types = [info(w.name, w.dims, w.data_type) for w in weights]
    opsets = [helper.make_opsetid("", opset)]
    ir_version = helper.find_min_ir_version_for(opsets)
    if ir_version < 4:
        inputs += weight_types
    opsets += [helper.make_opsetid(d, 1) for d in sorted({f.domain for f in functions})]
    graph = helper.make_graph(nodes, "case", inputs, [], weights)
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=ir_version, functions=functions
    )
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    known = {v.name: v for v in [*inferred.value_info, *weight_types, *inputs]}
    for name in outputs.split():
        model.graph.output.append(info(name, dims[name]) if name in dims else known[name])
    return model, feeds


def reference(model, feeds, optimised=False):
    """ONNX Runtime's outputs, by default with its graph optimisations off."""
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def check(model, *feeds, tolerance=1e-5, **options):
    """Shapes, dtypes and the places of inf and NaN count too. Returns the compiled model."""
    compiled = tvm_ascend.compile(model, **options)
    for given in feeds:
        outputs = compiled.run(given)
        assert list(outputs) == [value.name for value in model.graph.output]
        for actual, expected in zip(outputs.values(), reference(model, given), strict=True):
            if expected.dtype.kind != "f":
                np.testing.assert_array_equal(actual, expected, strict=True)
                continue
            share = max(tolerance, 2e-3 if expected.dtype == np.float16 else 0)
            margin = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            np.testing.assert_allclose(actual, expected, rtol=0, atol=margin, strict=True)
    return compiled


def units(compiled, node):
    """Where the kernels of the last run that stand for `node` ran."""
    return {kernel.unit for kernel in compiled.profile().kernels if node in kernel.nodes}


def placement(compiled):
    """The nodes of the last run that ran on the AI Core, and those with work on the AI CPU."""
    kernels = compiled.profile().kernels
    on_ai_cpu = {node for kernel in kernels if kernel.unit == "aicpu" for node in kernel.nodes}
    return {node for kernel in kernels for node in kernel.nodes} - on_ai_cpu, on_ai_cpu


def assert_placed(compiled, *, core="", cpu=""):
    """The nodes in `core` ran wholly on the AI Core, and only those in `cpu` used the AI CPU.

    Names are separated by spaces. A node without one is called by its type and place, as Relu_0.
    """
    on_ai_core, on_ai_cpu = placement(compiled)
    assert on_ai_cpu == set(cpu.split()), f"on the AI CPU: {sorted(on_ai_cpu)}"
    assert on_ai_core >= set(core.split()), f"on the AI Core: {sorted(on_ai_core)}"


def runs_on_cube(compiled, node):
    return bool(units(compiled, node) & {"cube", "mix"})
