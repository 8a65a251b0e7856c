"""`tvm_ascend.compile` on modules and on exported programs."""

import collections
import dataclasses
import importlib.util

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import tvm_ascend
from tests.small_models import dense
from tests.tvm_ascend.pytorch import networks
from tests.tvm_ascend.pytorch.networks import Calls, assert_close, assert_on_the_cube
from tvm_ascend import AscendError
from tvm_ascend.model import variants_of


@pytest.mark.parametrize("network", [networks.resnet, networks.encoder_layer, networks.llama])
def test_a_program_matches_pytorch_in_fp16_with_its_products_on_the_cube(network, capfd):
    module, x, products = network()
    model = tvm_ascend.compile(torch.export.export(module, (x,)), precision="fp16")
    assert_close(model.run({model.inputs[0].name: x})["output"], module(x))
    assert_on_the_cube(model.profile(), products)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("batch_first", "shape", "need_weights", "copies"),
    [(True, (3, 20, 64), False, 0), (False, (20, 3, 64), False, 2), (True, (1, 20, 64), True, 0)],
)
def test_multihead_attention_reads_its_heads_in_place(batch_first, shape, need_weights, copies):
    torch.manual_seed(0)
    attention = nn.MultiheadAttention(64, 4, batch_first=batch_first).eval()
    nn.init.normal_(attention.in_proj_bias), nn.init.normal_(attention.out_proj.bias)
    module, x = (
        Calls(lambda x: attention(x, x, x, need_weights=need_weights)[0]),
        torch.randn(shape),
    )
    model = tvm_ascend.compile(module, example_inputs=(x,))
    assert_close(model.run({"x": x})["output"], module(x), 1e-4)
    assert len(model.profile().kernels) == 3 + copies


def test_inputs_and_outputs_have_the_users_names():
    Pair = collections.namedtuple("Pair", "low high")

    @dataclasses.dataclass
    class Result:
        logits: torch.Tensor
        more: tuple
        input: torch.Tensor
        cache: object

    class Nested(nn.Module):
        def forward(self, input, Rest, *, scale, unused):
            y = input * scale + Rest["a"][0]
            return Result(y, (None, Pair(y, -y), 3), input, object())

    x, a = torch.randn(4, requires_grad=True), torch.randn(4)
    with pytest.warns(UserWarning, match="'cache' is a object"):
        model = tvm_ascend.compile(
            Nested().eval(),
            example_inputs=(x, {"a": [x]}),
            example_kwargs={"scale": 2, "unused": x},
        )
    outputs = model.run({"input": x, "Rest.a.0": a, "unused": a})
    assert list(outputs) == ["logits", "more.1.low", "more.1.high", "output.input"]
    for found, expected in zip(
        outputs.values(), (2 * x + a, 2 * x + a, -2 * x - a, x), strict=True
    ):
        assert_close(found, expected, 1e-6)


def test_a_programs_constant_results_are_left_out():
    x = torch.randn(4)
    program = torch.export.export(Calls(lambda x: (3, {"twice": x * 2}, None, "text")), (x,))
    assert_close(tvm_ascend.compile(program).run({"x": x})["output.1.twice"], x * 2, 0)
    assert program.module()(x)[0] == 3


def test_one_compilation_serves_the_range_of_a_dim_and_nothing_beyond_it():
    module, x, products = networks.llama()
    program = torch.export.export(module, (x,), dynamic_shapes=[{1: Dim("length", max=24)}])
    model = tvm_ascend.compile(program, precision="fp16", dims={"length": (1, 32)})
    for length in (1, 7, 24):
        ids = torch.randint(96, (1, length))
        assert_close(model.run({"input_ids": ids})["output"], module(ids))
    assert len(variants_of(model)) == 1
    assert_on_the_cube(model.profile(), products)
    with pytest.raises(AscendError, match=r"'length' is 25 .* exported for at most 24"):
        model.run({"input_ids": torch.zeros(1, 25, dtype=torch.int64)})


def test_a_module_in_training_mode_is_compiled_for_inference_and_left_as_it_was():
    module = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Dropout())
    with pytest.warns(UserWarning, match="training mode"):
        model = tvm_ascend.compile(module, torch.randn(1, 16), dynamic_shapes=[{0: Dim.DYNAMIC}])
    assert module[2].training and not module._forward_hooks and not module[1].running_mean.any()
    assert model.inputs[0].shape == ("input_dim0", 16)
    assert_close(model.run({"input": (x := torch.randn(3, 16))})["output"], module.eval()(x), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_module_keeps_its_narrow_dtype(dtype):
    module, x = nn.Linear(64, 32).to(dtype).eval(), torch.randn(4, 64).to(dtype)
    model = tvm_ascend.compile(module, (x,))
    y = model.run({"input": x})["output"]
    assert f"torch.{y.dtype}" == str(dtype)
    assert_close(y, module(x))
    assert_on_the_cube(model.profile(), ["Gemm"])


def test_attention_with_a_learned_mask_is_exported():
    class Biased(nn.Module):
        def __init__(self):
            super().__init__()
            self.bias = nn.Parameter(torch.randn(1, 2, 6, 6))

        def forward(self, x):
            heads = x.unflatten(-1, (2, 16)).transpose(1, 2)
            y = nn.functional.scaled_dot_product_attention(heads, heads, heads, self.bias * 2)
            return y.transpose(1, 2).reshape(x.shape)

    module, x = Biased().eval(), torch.randn(2, 6, 32)
    assert_close(tvm_ascend.compile(module, x).run({"x": x})["output"], module(x), 1e-4)


def test_a_change_in_place_is_never_dropped_in_silence():
    x = torch.randn(4, 3)
    with pytest.raises(AscendError, match=r"changes 'running_mean'.* keeps no state"):
        tvm_ascend.compile(torch.export.export(nn.BatchNorm1d(3), (x,)))
    with pytest.warns(UserWarning, match="changes its input 'x' in place"):
        model = tvm_ascend.compile(Calls(lambda x: x.add_(1) * 2), x)
    assert_close(model.run({"x": x})["output"], (x + 1) * 2, 0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "torch.export cannot capture.*data-dependent"),
        (lambda x: torch.linalg.eigvalsh(x), "cannot export the model to ONNX.*linalg_eigh"),
        (lambda x: None, "returns no tensor"),
    ],
)
def test_what_pytorch_cannot_export_is_refused_with_its_cause(function, message, capfd):
    with pytest.raises(AscendError, match=message):
        tvm_ascend.compile(Calls(function), np.eye(2, dtype="float32"))
    assert capfd.readouterr() == ("", "")


def test_examples_go_with_a_module_and_with_nothing_else():
    with pytest.raises(AscendError, match="needs examples"):
        tvm_ascend.compile(nn.ReLU(), {"input": (4,)})
    with pytest.raises(AscendError, match=r"Only a torch\.nn\.Module"):
        tvm_ascend.compile(dense(), example_inputs=torch.ones(4, 32))


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(AscendError, match=r"needs onnxscript.*tvm-ascend\[torch\]"):
        tvm_ascend.compile(nn.ReLU(), torch.ones(4))
