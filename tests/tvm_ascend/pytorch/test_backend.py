"""`torch.compile(backend="ascend")`."""

import copy

import pytest
import torch
from torch import nn

import tvm_ascend
from tests.small_models import in_new_process
from tests.tvm_ascend.pytorch import networks
from tests.tvm_ascend.pytorch.networks import assert_close, assert_on_the_cube
from tvm_ascend import AscendError
from tvm_ascend.torch_backend import profile


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    torch.compiler.reset()
    made, real = [], tvm_ascend.model.compile
    monkeypatch.setattr(
        tvm_ascend.model, "compile", lambda *a, **k: made.append(real(*a, **k)) or made[-1]
    )
    return made


def on_ascend(function, dynamic=None, **options):
    return torch.compile(function, backend="ascend", dynamic=dynamic, options=options)


@pytest.mark.parametrize("network", [networks.resnet, networks.encoder_layer, networks.llama])
def test_a_module_matches_pytorch_in_fp16_with_its_products_on_the_cube(network):
    module, x, products = network()
    compiled = on_ascend(module, precision="fp16", soc="910b4")
    with torch.no_grad():
        assert_close(compiled(x), module(x))
        found = profile(compiled, x)
    assert found.soc == "910b4"
    assert_on_the_cube(found, products)


def test_it_needs_no_import_of_ours(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # which hides torch from new processes
    code = """import torch
print(torch.compile(lambda x: x * 2, backend="ascend")(torch.arange(3.0)).tolist())
from tvm_ascend.runtime.regions import launch_count
print(launch_count())"""
    assert in_new_process(code) == "[0.0, 2.0, 4.0]\n1\n"


def test_weights_are_constants_and_never_stale(compilations):
    module = nn.Sequential(nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16)).eval()
    compiled, x, first = on_ascend(module), torch.randn(1, 16, 4, 4), copy.deepcopy(module)
    changes = (
        lambda: None,
        lambda: module[0].weight.data.mul_(2),  # which PyTorch's version counter does not see
        lambda: module.load_state_dict(first.state_dict()),
        lambda: module[1].running_mean.add_(1),
    )
    for count, change in enumerate(changes, 1):
        change()
        assert_close(compiled(x), module(x), 1e-5)
        assert_close(compiled(x), module(x), 1e-5)
        assert len(compilations) == count
    assert [len(model.inputs) for model in compilations] == [1, 1, 1, 2]


def test_graphs_between_breaks_are_profiled_in_turn_each_with_its_own_weights(compilations):
    class Broken(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(16, 16)

        def forward(self, x):
            y = self.fc(x)
            torch._dynamo.graph_break()
            return y.tanh()

    module, x = nn.Sequential(Broken(), Broken()), torch.randn(2, 16)
    compiled = on_ascend(module)
    assert_close(compiled(x), module(x), 1e-5)
    count = len(compilations)
    assert [k.nodes for k in profile(compiled, x).kernels] == [("fc",), ("Tanh",)] * 2
    assert len(compilations) == count


def test_symbolic_sizes_are_exported_once(compilations):
    module = nn.Sequential(nn.Linear(16, 8), nn.LayerNorm(8))

    def function(x):
        return module(x).reshape(x.shape[0] * 2, 4).t(), x.shape[0] + 1

    compiled = on_ascend(function, dynamic=True)
    for rows in (3, 5, 9):
        (y, size), (expected, _) = compiled(x := torch.randn(rows, 16)), function(x)
        assert_close(y, expected, 1e-5)
        assert (size, y.stride()) == (rows + 1, (1, 4))
    assert len(compilations) == 1


def test_numbers_that_change_are_honoured():
    compiled, x = on_ascend(lambda x, n, scale: x[:n] * scale, dynamic=True), torch.randn(8)
    for n, scale in ((3, 0.5), (3, 1.5), (5, 1.5)):
        assert_close(compiled(x, n, scale), x[:n] * scale, 1e-6)


def test_changes_in_place_reach_inputs_and_buffers(compilations):
    module = nn.BatchNorm1d(3)
    twin, x = copy.deepcopy(module), torch.randn(4, 3)
    compiled, same = on_ascend(lambda x: module(x.mul_(2))), x.clone()
    with torch.no_grad():
        for _ in range(3):
            assert_close(compiled(x), twin(same.mul_(2)), 1e-4)
    assert torch.equal(x, same) and module.num_batches_tracked == 3 and len(compilations) == 1
    assert_close(module.running_var, twin.running_var, 1e-5)


def test_results_share_memory_as_in_pytorch():
    def function(x):
        y = x + 1
        return x[1], y, y[0].expand(2, 3)

    row, y, repeated = on_ascend(function)((whole := torch.zeros(3, 3))[1:])
    row += 5
    y *= 2
    assert whole[:, 0].tolist() == [0, 0, 5] and repeated.tolist() == [[2] * 3] * 2
    assert on_ascend(lambda x: x.t())(whole).data_ptr() == whole.data_ptr()


def test_a_change_to_one_of_two_views_of_the_same_memory_is_refused():
    compiled, x = on_ascend(lambda a, b: a.add_(1) + b), torch.zeros(4)
    assert compiled(x[:2], x[2:]).tolist() == [1, 1]
    with pytest.raises(AscendError, match="another view of the same memory"):
        compiled(x[:2], x[1:3])


def test_a_gradient_through_it_is_an_error_and_not_a_zero():
    module, x = nn.Linear(16, 16), torch.randn(2, 16)
    y, frozen = on_ascend(lambda x: (module(x), module(x).detach() * 2))(x)
    assert not frozen.requires_grad
    with pytest.raises(AscendError, match="for inference"):
        (y + module(x)).sum().backward()


def test_it_runs_in_inference_mode_and_under_autocast():
    module, x = nn.Linear(16, 16), torch.randn(2, 16)
    with torch.inference_mode(), torch.autocast("cpu"):
        y, expected = on_ascend(module)(x + 0), module(x)
    assert y.dtype == expected.dtype == torch.bfloat16
    assert_close(y, expected)


def test_mistakes_are_named():
    x = torch.ones(2, 2)
    with pytest.raises(AscendError, match=r"no option 'precison'. Did you mean 'precision'"):
        on_ascend(lambda x: x + 1, precison="fp16")(x)
    with pytest.raises(AscendError, match="linalg_eigh"):
        on_ascend(lambda x: torch.linalg.eigvalsh(x))(x)
    with pytest.raises(AscendError, match="ran nothing on the chip"):
        profile(torch.relu, x)
