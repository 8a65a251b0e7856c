import re
from collections import Counter

import pytest
import tvm
from tvm import relax

import tvm_ascend
from op_strategies.platform.soc import get_soc
from relay_passes import Stage, custom_pass, unregister_pass
from relay_passes.ir import module
from relay_passes.ir.passes import sequence
from tests.small_models import dense, normal
from tvm_ascend.codegen.byoc import Codegen
from tvm_ascend.frontend import from_onnx
from tvm_ascend.options import Options
from tvm_ascend.pipeline import ai_core_passes


@pytest.fixture
def kept():
    """The graphs that a pass was given, which puts an Abs in front of the Relu."""
    graphs = []

    @custom_pass("AbsBeforeRelu", stage=Stage.AFTER_INFER_SHAPE)
    def add_abs(graph, context):
        relu = graph.find_node("relu")
        graph.set_input(relu, 0, graph.add_node("Abs", relu.inputs).outputs[0])
        graphs.append(graph)

    yield graphs
    unregister_pass("AbsBeforeRelu")


def test_the_passes_and_the_partition_read_relax_once_and_write_it_once(kept, monkeypatch):
    counts = Counter()
    for name in ("read", "write"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda x, n=name, f=real: counts.update([n]) or f(x))
    options = Options(get_soc("910b2"), "fp16")
    text = sequence(ai_core_passes(options, Codegen(options.soc)))(from_onnx(dense())).script()
    assert counts == {"read": 1, "write": 1}
    assert text.count("call_dps_packed") == 1


def test_a_function_that_tvm_has_fused_still_reaches_the_ai_core():
    pattern = relax.dpl.is_op("relax.nn.relu")(relax.dpl.wildcard())
    mod = relax.transform.FuseOpsByPattern([("mine.relu", pattern)])(from_onnx(dense()))
    assert any("Primitive" in function.attrs for function in mod.functions.values())
    model = tvm_ascend.compile(mod)
    model.run({"input.1": normal(4, 32)})
    assert "aicpu" not in {kernel.unit for kernel in model.profile().kernels}


def test_a_graph_that_a_pass_kept_is_whole_after_the_compilation(kept):
    tvm_ascend.compile(dense())
    (graph,) = kept
    assert graph.find_node("relu").inputs[0].producer.op_type == "Abs"
    assert [node.op_type for node in graph.to_onnx().graph.node] == ["MatMul", "Add", "Abs", "Relu"]


def test_an_instrument_sees_each_pass_change_the_module_and_may_skip_one():
    seen = {}

    @tvm.instrument.pass_instrument
    class Watch:
        def should_run(self, mod, info):
            return info.name != "ToFloat16"

        def run_after_pass(self, mod, info):
            seen[info.name] = mod

    with tvm.transform.PassContext(instruments=[Watch()]):
        watched = tvm_ascend.compile(dense(), precision="fp16")
    assert "gemm" not in seen["SimplifyExpr"].script() and "gemm" in seen["FuseGemm"].script()
    inputs = {"input.1": normal(4, 32)}
    assert (watched.run(inputs)["out:0"] == tvm_ascend.compile(dense()).run(inputs)["out:0"]).all()


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_each_debug_level_adds_to_the_one_before(level, monkeypatch, capsys):
    monkeypatch.setenv("TVM_ASCEND_DEBUG", str(level))
    tvm_ascend.compile(dense())
    out, err = capsys.readouterr()
    shown = [
        bool(re.search(text, err)) for text in (r"\d ms  FuseGemm", "@R.function", "(?i)tmatmul")
    ]
    assert (out, shown) == ("", [level >= least for least in (1, 2, 3)])


def test_a_wrong_debug_level_is_refused(monkeypatch):
    monkeypatch.setenv("TVM_ASCEND_DEBUG", "all")
    with pytest.raises(tvm_ascend.AscendError, match="TVM_ASCEND_DEBUG is 'all'"):
        tvm_ascend.compile(dense())
