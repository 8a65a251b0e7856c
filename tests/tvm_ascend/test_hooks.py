import os

import numpy as np
import pytest
import tvm
from tvm import relax

import tvm_ascend
from op_strategies.platform.soc import soc_names
from relay_passes import ToFloat16
from tests.small_models import in_new_process, normal
from tvm_ascend import AscendError
from tvm_ascend.runtime.regions import launch_count

W = normal(32, 16)


def matmul_relu(dtype="float32"):
    x = relax.Var("x", relax.TensorType((4, 32), dtype))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(relax.op.nn.relu(relax.op.matmul(x, relax.const(W, dtype))))
        builder.emit_func_output(y)
    return builder.get()


def launches_of(executable, tolerance=1e-5):
    x, before = normal(4, 32, seed=3), launch_count()
    y = relax.VirtualMachine(executable, tvm.cpu())["main"](tvm.runtime.tensor(x))
    np.testing.assert_allclose(y.numpy(), np.maximum(x @ W, 0), atol=tolerance)
    return launch_count() - before


def test_importing_tvm_loads_next_to_nothing_and_supplies_relay_on_demand():
    printed = in_new_process(
        "import sys, threading, tvm\n"
        "ours = ('tvm_ascend.', 'relay_passes', 'onnx')\n"
        "print(sorted(m for m in sys.modules if m.startswith(ours)))\n"
        "print(threading.active_count(), 'libtvm_ascend' in open('/proc/self/maps').read())\n"
        "import tvm.relay.frontend, tvm_ascend.relay.frontend\n"
        "print(tvm.relay.frontend is tvm_ascend.relay.frontend, tvm.nd.array([1.0]).shape[0])"
    )
    loaded = [f"tvm_ascend.{name}" for name in ("hooks", "hooks.relay", "hooks.versions", "tags")]
    assert printed.splitlines() == [str(loaded), "1 False", "True 1"]


def test_relay_can_be_hidden_and_an_untested_ffi_gets_a_message():
    printed = in_new_process(
        "import tvm, tvm_ffi, tvm_ascend\n"
        "print(hasattr(tvm, 'relay'), hasattr(tvm, 'nd'), tvm.target.Target('ascend').keys[0])\n"
        "tvm_ffi.__version__ = '0.1.16'\n"
        "try: tvm_ascend.compile\n"
        "except tvm_ascend.AscendError as error: print(error)",
        env={**os.environ, "TVM_ASCEND_RELAY": "0"},
    )
    assert printed.startswith("False False ascend\n")
    assert "not tested with" in printed and "apache-tvm-ffi==0.1.16" in printed


def test_every_soc_has_a_target():
    assert tvm.target.Target("ascend").features.soc == "910b2"
    for soc in soc_names():
        assert tvm.target.Target(f"ascend/{soc}").features.soc == soc


@pytest.mark.parametrize(
    "build",
    [
        lambda mod: tvm.compile(mod, "ascend"),
        lambda mod: relax.build(mod, "ascend/910b4", relax_pipeline="default_build"),
        lambda mod: tvm.compile(
            mod, "ascend", relax_pipeline=relax.get_default_pipeline(tvm_ascend.target())
        ),
        lambda mod: tvm.compile(tvm_ascend.partition_for_ascend(mod), "ascend"),
        lambda mod: tvm.compile(
            relax.transform.RunCodegen()(tvm_ascend.partition_for_ascend(mod)), "llvm"
        ),
    ],
    ids=["compile", "build", "default pipeline", "partitioned", "RunCodegen"],
)
def test_each_of_tvms_ways_to_build_reaches_the_ai_core(build):
    assert launches_of(build(matmul_relu())) > 0


def test_a_target_carries_its_soc_and_precision():
    with pytest.raises(AscendError, match="fp16"):
        tvm.compile(matmul_relu(), tvm_ascend.target("310p3"))
    executable = tvm.compile(matmul_relu(), tvm_ascend.target("310p3", precision="fp16"))
    assert launches_of(executable, tolerance=2e-2) > 0
    assert executable.jit().same_as(executable.mod)  # no call of the system's compiler


def test_another_target_is_built_as_tvm_builds_it():
    stock = tvm.compile(
        matmul_relu(), "llvm", relax_pipeline=relax.pipeline.default_build_pipeline()
    )
    ours = tvm.compile(matmul_relu(), "llvm")
    assert ours.as_text() == stock.as_text()
    assert launches_of(ours) == 0


def test_regions_cut_for_one_soc_are_refused_for_another():
    mod = tvm_ascend.partition_for_ascend(matmul_relu(), soc="910b4")
    with pytest.raises(AscendError, match="partitioned for 910b4 and is compiled for 910b2"):
        tvm.compile(mod, "ascend")


def test_regions_cut_in_float32_are_not_passed_off_as_fp16():
    target = tvm_ascend.target(precision="fp16")
    with pytest.raises(AscendError, match="partitioned in float32"):
        tvm.compile(tvm_ascend.partition_for_ascend(matmul_relu()), target)
    narrow = tvm_ascend.partition_for_ascend(ToFloat16()(matmul_relu()))
    tvm.compile(narrow, target)


def test_an_exported_executable_loads_again(tmp_path):
    tvm.compile(matmul_relu(), "ascend").export_library(str(tmp_path / "net.so"))
    assert launches_of(tvm.runtime.load_module(str(tmp_path / "net.so"))) > 0
