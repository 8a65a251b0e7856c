"""What the tests of the vendor's dialect share."""

import numpy as np

import tvm_ascend
from relay_passes.report import recording, summary
from tests.small_models import assert_matches, normal
from tvm_ascend.cann.stand_ins.ge import passes
from tvm_ascend.cann.stand_ins.ge.es import GraphBuilder
from tvm_ascend.cann.stand_ins.ge.graph import Tensor
from tvm_ascend.cann.stand_ins.ge.graph.types import data_type_of
from tvm_ascend.cann.stand_ins.ge.session import Session


def tensor(array):
    array = np.asarray(array)
    return Tensor(array, data_type=data_type_of(array.dtype.name))


def run(graph, *arrays):
    (session := Session()).add_graph(0, graph)
    return [result._array for result in session.run_graph(0, list(map(tensor, arrays)))]


def built(outputs, count):
    """The graph of `outputs(*inputs)`, whose inputs have no types yet."""
    builder = GraphBuilder()
    results = outputs(*builder.create_inputs(count))
    return builder.build_and_reset(
        list(results) if isinstance(results, list | tuple) else [results]
    )


def graph_pass(function, stage=passes.PassStage.BEFORE_INFER_SHAPE):
    """Register `function(graph)` as a pass of the vendor's."""

    @passes.register_fusion_pass(name=function.__name__, stage=stage)
    class Pass(passes.FusionBasePass):
        def run(self, graph, context):
            return function(graph)


def feeds(model):
    shapes = {x.name: x.type.tensor_type.shape.dim for x in model.graph.input}
    return {
        name: normal(*(dim.dim_value for dim in dims), seed=seed)
        for seed, (name, dims) in enumerate(shapes.items())
    }


def checked(model, name):
    """Compile and hold against ONNX Runtime. Returns the summary of the pass `name`."""
    with recording() as reports:
        compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(feeds(model)), model, feeds(model), 1e-4)
    assert {kernel.unit for kernel in compiled.profile().kernels} - {"aicpu"}
    return summary(report for report in reports if report.name == name)
