import numpy as np
import pytest

from op_strategies import Attr, OpDef, Port, register
from op_strategies.plugin.cpu_kernel.blocks import run_kernel
from op_strategies.prototype import Node, TensorDesc, get_op
from relay_passes import load_plugin
from tests.custom_ops import own_registry  # noqa: F401
from tests.tvm_ascend.cann.compiler import plugin
from tvm_ascend import AscendError

KERNELS = r"""
#include <atomic>
#include <chrono>
#include <thread>
#include "cpu_kernel.h"
using namespace aicpu;
#define KERNEL(name, settings) \
  struct name : CpuKernel { uint32_t Compute(CpuKernelContext&) override; }; \
  REGISTER_CPU_KERNEL(#name, name) settings; \
  uint32_t name::Compute(CpuKernelContext& ctx)

KERNEL(CppMeet, .BlockDimByIndex(0)) {
  static std::atomic<int> arrived;
  ++arrived;
  for (int n = 0; n < 60000 && arrived < ctx.GetAttr("block_num")->GetInt(); ++n) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::thread([&] { CUST_KERNEL_LOG_INFO(ctx, "met %d", arrived.load()); }).join();
  return 0;
}
KERNEL(CppHalf, ) {
  const auto* x = static_cast<float*>(ctx.Input(0)->GetData());
  auto* y = static_cast<float*>(ctx.Output(0)->GetData());
  for (int64_t n = 0; n < ctx.Input(0)->NumElements(); ++n) y[n] = Eigen::half(x[n]);
  return 0;
}
KERNEL(CppCases, .WorkspaceSize(256)) {
  const std::string mode = ctx.GetAttr("mode")->GetString();
  Tensor* y = ctx.Output(0);
  if (ctx.Input(1) || ctx.Output(1) || ctx.GetAttr("none")) return 9;
  if (mode == "throw") throw std::runtime_error("out of luck");
  if (mode == "type") ctx.GetAttr("mode")->GetInt();
  if (mode == "early") {
    auto* data = static_cast<float*>(y->GetData());
    for (int n = 0; n < 99999; ++n) data[n] = static_cast<float>(n);
    y->GetTensorShape()->SetDimSizes({100000});
    data[99999] = 99999;
    return y->GetData() != data;
  }
  if (mode == "forget") return 0;
  if (mode == "status") {
    CUST_KERNEL_LOG_ERROR(ctx, "bad %s", "luck");
    return KERNEL_STATUS_PARAM_INVALID;
  }
  y->GetTensorShape()->SetDimSizes(ctx.GetAttr("dims")->GetListInt());
  for (int n = 0; n < y->NumElements(); ++n) {
    static_cast<float*>(y->GetData())[n] = static_cast<float>(n);
    CUST_KERNEL_LOG_DEBUG(ctx, "wrote %d", n);
  }
  return 0;
}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return plugin(tmp_path_factory.mktemp("kernels") / "kernels.cc", KERNELS, "-pthread")


@pytest.fixture
def library(built):
    for name in ("CppMeet", "CppHalf"):
        register(OpDef(name, [Port("x")], [Port("y", follow="x")]))
    y = Port("y", follow="x", shape_depends_on_compute=True)
    attrs = [Attr("mode", "string", ""), Attr("dims", "list_int", (3,))]
    register(OpDef("CppCases", [Port("x")], [y], attrs=attrs))
    load_plugin(built)
    return built


def launch(name, x, shape=None, **attrs):
    op, desc = get_op(name), TensorDesc(x.shape, x.dtype.name)
    result = TensorDesc(shape or x.shape, x.dtype.name)
    return run_kernel(Node(op, (desc,), (result,), op.complete(attrs)), "node", [x])


def test_blocks_run_at_the_same_time_and_any_thread_may_log(library):
    logs = launch("CppMeet", np.zeros((4, 9), "float32")).logs
    assert [log.split(" ", 2)[2] for log in logs] == ["met 4\n"] * 4
    assert logs[0].startswith("[INFO] kernels.cc:")


def test_half_rounds_as_numpy_does(library):
    every = np.arange(2**16, dtype="uint16").view("float16").astype("float32")
    with np.errstate(all="ignore"):
        ties = np.append((every[1:] + every[:-1]) / 2, np.float32([65520, 1e30]))
        x = np.concatenate([every, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        np.testing.assert_array_equal(launch("CppHalf", x).outputs[0], x.astype("float16"))


def test_an_open_output_gets_its_memory_with_its_shape_and_the_log_has_its_size(library):
    outcome = launch("CppCases", np.zeros(1, "float32"), (None,), dims=[50])
    np.testing.assert_array_equal(outcome.outputs[0], np.arange(50))
    assert outcome.logs[0].endswith("workspace_size is 256.\n")


@pytest.mark.parametrize("inferred", [(None,), (1,)])
def test_an_open_output_may_be_written_before_its_shape_is_set(library, inferred):
    outcome = launch("CppCases", np.zeros(1, "float32"), inferred, mode="early")
    assert outcome.failure is None
    np.testing.assert_array_equal(outcome.outputs[0], np.arange(100000))


def test_writing_past_the_end_of_an_output_is_an_error(library):
    failure = launch("CppHalf", np.ones(5000, "float32"), (10,)).failure
    assert "wrote past the end of its output 'y', float32[10]" in str(failure)


@pytest.mark.parametrize(
    ("attrs", "cause"),
    [
        ({"mode": "throw"}, "kernels.so' threw an exception: out of luck"),
        ({"mode": "type"}, "'mode' was read as a type"),
        ({"mode": "forget"}, "did not call SetDimSizes for 'y'"),
        ({"dims": [2, 2]}, r"inferred as \(None,\), not \(2, 2\)"),
        ({"mode": "status"}, r"(?s)status 1 \(PARAM_INVALID\).*bad luck.*kernels.so"),
    ],
)
def test_a_failure_names_its_cause(library, attrs, cause):
    with pytest.raises(AscendError, match=cause):
        raise launch("CppCases", np.zeros(1, "float32"), (None,), **attrs).failure


def test_a_kernel_needs_its_prototype(library, tmp_path):
    (tmp_path / "other.so").write_bytes(library.read_bytes().replace(b"CppMeet\0", b"CppMiss\0"))
    with pytest.raises(AscendError, match=r"other\.so.*'CppMiss'.*prototype first"):
        load_plugin(tmp_path / "other.so")
