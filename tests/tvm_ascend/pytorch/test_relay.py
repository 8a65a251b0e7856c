"""`relay.frontend`."""

import numpy as np
import pytest
import torch
import tvm
from torch import nn
from tvm import relay
from tvm.contrib import graph_executor

import tvm_ascend
from tests.small_models import assert_matches, dense, normal
from tests.tvm_ascend.pytorch import networks
from tests.tvm_ascend.pytorch.networks import assert_close, assert_on_the_cube
from tvm_ascend import AscendError
from tvm_ascend.runtime.regions import launch_count

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore::torch.jit.TracerWarning")


def imported(script, infos, **options):
    return tvm_ascend.compile(relay.frontend.from_pytorch(script, infos, **options)[0])


def test_a_trace_builds_and_runs_as_in_relay():
    module, x, products = networks.resnet()
    mod, params = relay.frontend.from_pytorch(torch.jit.trace(module, x), [("input0", x.shape)])
    runner = graph_executor.GraphModule(
        relay.build(mod, "ascend", params=params)["default"](tvm.cpu())
    )
    runner.run(input0=x.numpy())
    assert_close(runner.get_output(0).numpy(), module(x), 1e-4)
    assert_on_the_cube(tvm_ascend.compile(mod).profile(), products)


@pytest.mark.parametrize("norm_first", [False, True])
def test_a_trace_of_a_transformers_fast_path_is_taken(norm_first):
    module = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 6, 32), torch.arange(6) > torch.tensor([[3], [9]])
    mask = torch.zeros(6, 6, dtype=torch.bool)
    with torch.no_grad():
        traced = torch.jit.trace(module, (x, mask, padding), check_trace=False)
    assert "_transformer_encoder_layer_fwd" in str(traced.graph)
    model = imported(traced, [("x", x.shape), ("mask", (6, 6)), ("padding", ((2, 6), "bool"))])
    y = model.run({"x": x, "mask": mask, "padding": padding})["output"]
    assert_close(y, module(x, mask, padding), 1e-4)


def test_a_trace_made_in_training_mode_is_imported_for_inference():
    module, x = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()), torch.randn(4, 3)
    traced = torch.jit.trace(module, x, check_trace=False).eval()
    assert_close(imported(traced, [("x", (4, 3))]).run({"x": x})["output"], module.eval()(x), 1e-5)


def test_a_script_keeps_the_branch_that_its_data_decides():
    @torch.jit.script
    def function(x, unused):
        return x * 2 if bool(x.sum() > 0) else x - 1

    model = imported(function, [("a", ((3,), "int")), ("b", [])], default_dtype="float64")
    assert [(x.name, x.dtype) for x in model.inputs] == [("a", "int32"), ("b", "float64")]
    assert model.run({"a": [1, 2, 3], "b": 0})["output"].tolist() == [2, 4, 6]
    assert model.run({"a": [1, 2, -9], "b": 0})["output"].tolist() == [0, 1, -10]


def test_a_trace_keeps_a_size_that_its_data_decides():
    traced = torch.jit.trace(lambda x: x[: x.nonzero().shape[0]] + 1, torch.ones(4))
    assert imported(traced, [("x", [4])]).run({"x": [3, 0, 0, 1]})["output"].tolist() == [4, 1]


def test_a_tuple_of_inputs_is_flattened():
    a, b = torch.tensor([7, 9]), torch.tensor([2])
    traced = torch.jit.trace(lambda pair: (pair[0] // pair[1], pair[1]), ((a, b),))
    outputs = imported(traced, [("pair", (((2,), (1,)), "long"))]).run({"pair.0": a, "pair.1": b})
    assert {name: y.tolist() for name, y in outputs.items()} == {
        "output.0": [3, 4],
        "output.1": [2],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([("x", (5,))],), r"traced with the shape \(4,\)"),
        (([],), "has 1 input"),
        (({"x": (4,)},), "is a list of"),
        (([("x", (-1,))],), "does not describe"),
        (([("x", (4,))], {"my::op": print}), "custom_convert_map"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(AscendError, match=message):
        relay.frontend.from_pytorch(torch.jit.trace(nn.ReLU(), torch.ones(4)), *arguments)


@pytest.mark.parametrize(("name", "converter"), [("tflite", "tf2onnx"), ("paddle", "paddle2onnx")])
def test_another_frontend_names_its_converter(name, converter):
    with pytest.raises(AscendError, match=f"{converter}.*from_onnx"):
        getattr(relay.frontend, f"from_{name}")(object(), shape={})


@pytest.mark.parametrize("shape", [(-1, 32), (relay.Any(), -1), None])
@pytest.mark.filterwarnings("ignore:Input 'input.1' has free sizes")
def test_from_onnx_leaves_a_size_free(shape):
    mod, _ = relay.frontend.from_onnx(model := dense("batch"), shape and {"input.1": shape})
    assert "Tensor[(?, 32), float32]" in mod.astext()
    main, before = relay.create_executor("vm", mod, tvm.cpu(), "ascend").evaluate(), launch_count()
    for x in (normal(3, 32), normal(5, 32)):
        assert_matches({"out:0": np.asarray(main(x).numpy())}, model, {"input.1": x})
    assert launch_count() > before
