"""Where the data decides a size, what follows is compiled for the sizes that turn up."""

import pytest

import tvm_ascend
from tests import cut_models
from tests.cut_models import inputs_keeping
from tests.small_models import assert_matches
from tvm_ascend import AscendError
from tvm_ascend.model import variants_of

pytestmark = pytest.mark.filterwarnings("ignore:The model is compiled for each size")


def on_ai_core(model):
    kernels = model.profile().kernels
    return {node for kernel in kernels if kernel.unit != "aicpu" for node in kernel.nodes}


@pytest.mark.parametrize(
    ("make", "nodes"),
    [
        (cut_models.second_stage, {"conv", "pool", "head"}),
        (cut_models.vocoder, {"conv", "upsample"}),
        (cut_models.crop, {"resize", "conv"}),
        (cut_models.padded_to_a_count, {"pad"}),
        (cut_models.one_against_many, {"difference"}),
        (cut_models.squeezed, {"relu"}),
        (cut_models.listed, {"product"}),
        (cut_models.pasted, {"resize"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_follows_runs_on_the_ai_core(make, nodes):
    model = tvm_ascend.compile(source := make())
    for count in (3, 1, 5, 2):
        inputs = inputs_keeping(source, count)
        assert_matches(model.run(inputs), source, inputs, 1e-4)
        assert nodes <= on_ai_core(model)


def test_a_count_that_keeps_changing_is_widened_and_the_estimate_follows_it():
    model, flops = tvm_ascend.compile(source := cut_models.second_stage()), {}
    for count in (2, 7, 5, 3, 8, 4, 6):
        inputs = inputs_keeping(source, count)
        assert_matches(model.run(inputs), source, inputs, 1e-4)
        flops[count] = max(k.flops for k in model.profile().kernels if "head" in k.nodes)
    assert flops == {count: count * 2 * 32 * 5 for count in flops}
    assert len(variants_of(model)) == 4


@pytest.mark.parametrize(
    ("make", "shape"), [(cut_models.second_stage, (0, 5)), (cut_models.pasted, (0, 4, 1, 1))]
)
def test_a_count_of_zero_gives_an_empty_output(make, shape):
    assert tvm_ascend.compile(make()).run(inputs_keeping(make(), 0))["y"].shape == shape


def test_only_a_run_shows_the_launches():
    with pytest.raises(AscendError, match="Call run first"):
        tvm_ascend.compile(cut_models.second_stage()).profile()


@pytest.mark.filterwarnings("error")
def test_a_saved_model_leaves_new_counts_to_the_ai_cpu(tmp_path):
    model = tvm_ascend.compile(source := cut_models.second_stage())
    model.run(inputs_keeping(source, 3))
    model.save(tmp_path / "net.so")
    loaded = tvm_ascend.load(tmp_path / "net.so")
    for count in (3, 4):
        inputs = inputs_keeping(source, count)
        assert_matches(loaded.run(inputs), source, inputs, 1e-4)
        assert ("conv" in on_ai_core(loaded)) == (count == 3)


def test_a_saved_model_that_cannot_says_so(tmp_path):
    model = tvm_ascend.compile(source := cut_models.vocoder())
    with pytest.raises(AscendError, match="Run it on real inputs before saving"):
        model.save(tmp_path / "net.so")
    model.run(inputs := inputs_keeping(source, 3))
    with pytest.warns(match="serves only those that turned up"):
        model.save(tmp_path / "net.so")
    loaded = tvm_ascend.load(tmp_path / "net.so")
    assert_matches(loaded.run(inputs), source, inputs, 1e-4)
    with pytest.raises(AscendError, match=r"(?s)These inputs lead to others: .*Run the ONNX file"):
        loaded.run(inputs_keeping(source, 6))
