import re
from pathlib import Path

import numpy as np
import pytest

import tvm_ascend
from op_strategies import OpDef, Port, get_op, register, unregister
from op_strategies.plugin.project import compiling
from op_strategies.prototype import all_ops
from op_strategies.prototype.registry import source_of
from relay_passes import load_plugin
from tests.custom_ops import model_of, node_of, own_registry, tensor  # noqa: F401
from tvm_ascend import AscendError

PAGE = Path(__file__).parents[3] / "docs" / "aicpu-projects.md"
MANUAL = dict(re.findall(r"`above/(\S+)`:\n\n```\w+\n(.*?)```", PAGE.read_text("utf-8"), re.S))
INI = "cpukernel/op_info_cfg/aicpu_kernel/more.ini"

PROTOTYPES = """
#include "op_log.h"
namespace ge {
REG_OP(Total)
    .DYNAMIC_INPUT(x, "T")
    .OPTIONAL_INPUT(bias, "T")
    .OUTPUT(y, "T")
    .OUTPUT(blocks, TensorType({DT_INT64}))
    .DATATYPE(T, TensorType({DT_INT32, DT_FLOAT, DT_QINT8}))
    .REQUIRED_ATTR(factors, ListInt)
    .ATTR(mode, String, "plain")
    .OP_END_FACTORY_REG(Total)
IMPLEMT_VERIFIER(Total, TotalVerify) {
  if (op.get_attr_factors().size() == size_t(op.GetDynamicInputNum("x"))) return GRAPH_SUCCESS;
  OP_LOGE(op.GetName().c_str(), "%d inputs", op.GetDynamicInputNum("x"));
  return GRAPH_FAILED;
}
IMPLEMT_COMMON_INFERFUNC(TotalInfer) {
  string mode;
  op.GetAttr("mode", mode);
  if (mode == "typo") return op.UpdateOutputDesc("z", TensorDesc());
  if (mode == "nothing") return GRAPH_SUCCESS;
  TensorDesc y = op.GetOutputDescByName("y"), blocks = op.GetOutputDesc(1);
  y.SetShape(op.GetInputDescByName("x0").GetShape());
  if (mode == "open") y.SetShape(Shape(UNKNOWN_SHAPE));
  if (mode == "rank") y.SetShape(Shape(UNKNOWN_RANK));
  Operator(op).UpdateOutputDesc("y", y);
  op.SetAttr("biased", op.GetInputDescByName("bias").GetDataType() != DT_UNDEFINED);
  return op.UpdateOutputDesc("blocks", blocks);
}
COMMON_INFER_FUNC_REG(Total, TotalInfer);
VERIFY_FUNC_REG(Total, TotalVerify);

REG_OP(Count)
    .INPUT(n, TensorType::IndexNumberType())
    .OUTPUT(y, TensorType({DT_INT64}))
    .OUTPUT(odd, TensorType({DT_INT64}))
    .ATTR(most, Int, -1)
    .OP_END_FACTORY_REG(Count)
IMPLEMT_INFERFUNC(Count, CountInfer) {
  Tensor n;
  if (op.GetInputConstData("n", n) != GRAPH_SUCCESS) return GRAPH_FAILED;
  TensorDesc desc(Shape({*reinterpret_cast<int64_t*>(n.GetData())}), FORMAT_ND, DT_INT64);
  op.update_output_desc_y(desc);
  desc.SetShape(Shape({UNKNOWN_DIM}));
  desc.SetShapeRange({{0, op.get_attr_most()}});
  return op.update_output_desc_odd(desc);
}
INFER_FUNC_REG(Count, CountInfer);

REG_OP(Same).INPUT(x, TensorType::ALL()).OUTPUT(y, TensorType::ALL()).OP_END_FACTORY_REG(Same)
COMMON_INFER_FUNC_REG(Same, ELMTWISE_INFER_SHAPEANDTYPE("x", "y"));

REG_OP(Outer)
    .INPUT(a, TensorType({DT_FLOAT})).INPUT(b, TensorType({DT_FLOAT}))
    .OUTPUT(y, TensorType({DT_FLOAT}))
    .OP_END_FACTORY_REG(Outer)
COMMON_INFER_FUNC_REG(Outer, BROADCAST_INFER("a", "b", "y"));
}
"""
KERNELS = """
#include "cpu_kernel_utils.h"
#include "cpu_tensor_shape.h"
#include "log.h"
#include "odd.h"
#include "securec.h"
#include "status.h"
using namespace aicpu;
#define KERNEL(name) \\
  struct name : CpuKernel { uint32_t Compute(CpuKernelContext&) override; }; \\
  REGISTER_CPU_KERNEL(#name, name); \\
  uint32_t name::Compute(CpuKernelContext& ctx)
template <class T> T* Data(Tensor* tensor) { return static_cast<T*>(tensor->GetData()); }

KERNEL(Total) {
  const auto factors = ctx.GetAttr("factors")->GetListInt();
  const int64_t id = ctx.GetAttr("block_id")->GetInt(), num = ctx.GetAttr("block_num")->GetInt();
  const bool biased = ctx.GetAttr("biased")->GetBool();
  for (int64_t n = id; n < ctx.Output(0)->NumElements(); n += num) {
    int32_t sum = biased ? *Data<int32_t>(ctx.Input(factors.size())) : 0;
    for (size_t k = 0; k < factors.size(); ++k) sum += factors[k] * Data<int32_t>(ctx.Input(k))[n];
    Data<int32_t>(ctx.Output(0))[n] = sum;
  }
  if (id == 0) *Data<int64_t>(ctx.Output(1)) = num;
  return KERNEL_STATUS_OK;
}
KERNEL(Count) {
  const int64_t size = ctx.Output(0)->NumElements();
  KERNEL_CHECK_FALSE(size != 13, KERNEL_STATUS_PARAM_INVALID, "%ld is unlucky", size)
  int64_t *y = Data<int64_t>(ctx.Output(0)), *odd = Data<int64_t>(ctx.Output(1)), found = 0;
  KERNEL_HANDLE_ERROR(CpuKernelUtils::ParallelFor(ctx, size, 1, [&](int64_t n, int64_t end) {
    for (; n < end; ++n) y[n] = n;
  }), "no shards")
  for (int64_t n = 0; n < size; ++n) if (IsOdd(n)) odd[found++] = n;
  for (Tensor* output : {ctx.Output(0), ctx.Output(1)}) {
    if (output->GetTensorShape()->GetUnknownRank()) output->GetTensorShape()->SetDimSizes({found});
  }
  return KERNEL_STATUS_OK;
}
KERNEL(Same) {
  Tensor *x = ctx.Input(0), *y = ctx.Output(0);
  return memcpy_s(y->GetData(), y->GetDataSize(), x->GetData(), x->GetDataSize());
}
KERNEL(Outer) { return KERNEL_STATUS_INNER_ERROR; }
"""
INFO = """[Total]
opInfo.functionName=RunCpuKernelWithBlock
opInfo.flagSupportBlockDim=True
opInfo.blockDimByIndex=0
dynamic_input0.type=DT_INT32
[Count]
opInfo.subTypeOfInferShape=4
opInfo.workspaceSize=300
input0.name=n
input0.type=DT_INT64,DT_INT8
[Same]
[Outer]
"""
FILES = {
    **MANUAL,
    "op_proto/above.cc": MANUAL["op_proto/above.cc"] + PROTOTYPES,
    "op_proto/for_tbe.cc": '#include "absent.h"\nCOMMON_INFER_FUNC_REG(ForTbe, Infer);',
    "op_proto/util/unused.cc": '#include "absent.h"',
    "cpukernel/impl/above_kernels.cc": MANUAL["cpukernel/impl/above_kernels.cc"] + KERNELS,
    "cpukernel/impl/._above_kernels.cc": "what an archive from macOS holds",
    "cpukernel/impl/utils/odd.h": "bool IsOdd(long n);",
    "cpukernel/impl/utils/odd.cpp": '#include "odd.h"\n#include "../../../rest.h"\n'
    "bool IsOdd(long n) { return n % 2 == REST; }",
    "rest.h": "#define REST 1",
    INI: INFO,
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("projects")


@pytest.fixture
def project(home, monkeypatch):
    """All tests share one folder and one cache, so that little is compiled."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("CXXFLAGS", "-O0")
    folder = home / "my #1 project"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def loaded(project):
    load_plugin(project)
    return project


def run(signature, body, **inputs):
    outputs = tvm_ascend.compile(model_of(signature, body)).run(inputs)
    return [array.tolist() for array in outputs.values()]


def count(n, attrs=""):
    signature = "(int64 n) => (int64[?] y, int64[?] odd)"
    return run(signature, f"y, odd = my.Count{attrs}(n)", n=np.array(n))


def test_the_manuals_project_runs_from_onnx_and_feeds_other_operators(loaded):
    x = np.float32([[0, 3, 0.5], [2, -1, 0.75]])
    body = "a = my.Above(x)\n b = my.Same(a)\n y = Neg(b)\n z = Above<limit=2.5>(x)"
    y, z = run("(float[2, 3] x) => (float[?] y, float[?] z)", body, x=x)
    assert (y, z) == ((-x[x > 0.5]).tolist(), [3])


def test_the_record_has_the_prototypes_ports_as_the_ini_file_narrows_them(loaded):
    total, counting = get_op("Total"), get_op("Count")
    assert [(p.name, p.param_type.value, p.dtype_list) for p in total.inputs] == [
        ("x", "dynamic", ("int32",)),
        ("bias", "optional", ("int32", "float32", "qint8")),
    ]
    assert [(a.name, a.type, a.default, a.required) for a in total.attrs[:2]] == [
        ("factors", "list_int", None, True),
        ("mode", "string", "plain", False),
    ]
    assert [(p.dtype_list, p.value_depend) for p in counting.inputs] == [(("int64",), "required")]
    assert counting.kernels.ai_cpu.workspace_size == 300 and source_of(total) == str(loaded)
    assert "ForTbe" not in [op.type for op in all_ops()]


@pytest.mark.parametrize(("inputs", "bias"), [("a, b, c", 100), ("a, b", 0)])
def test_dynamic_and_optional_inputs_run_in_blocks_along_an_axis(loaded, inputs, bias):
    a, b = np.arange(40, dtype="int32").reshape(2, 4, 5)
    signature = "(int32[4, 5] a, int32[4, 5] b, int32 c) => (int32[4, 5] y, int64 blocks)"
    body = f"y, blocks = my.Total<factors=[2, -3], x_num=2>({inputs})"
    outputs = run(signature, body, a=a, b=b, c=np.array(100, "int32"))
    assert outputs == [(2 * a - 3 * b + bias).tolist(), 4]


def test_a_value_gives_one_shape_and_the_kernel_sets_the_other(loaded):
    assert count(20) == [list(range(20)), list(range(1, 20, 2))]
    y, odd = node_of(get_op("Count")(np.array(5))).outputs
    assert y.shape == (5,) and not odd.is_static


def test_a_kernel_fails_with_its_log_and_may_not_exceed_its_range(loaded):
    with pytest.raises(AscendError, match=r"(?s)PARAM_INVALID.*above_kernels.cc:\d+ 13 is unlucky"):
        count(13)
    assert count(6, "<most=3>")[1] == [1, 3, 5]
    with pytest.raises(
        AscendError, match=r"'odd' the shape \(4,\), and its range ends at int64\[3"
    ):
        count(8, "<most=3>")


def test_the_stock_inference_broadcasts(loaded):
    outer = get_op("Outer")
    call = outer(tensor("float32", (3, 1)), tensor("float32", (2, 1, 5)))
    assert node_of(call).output.shape == (2, 3, 5)
    with pytest.raises(AscendError, match="BROADCAST_INFER"):
        node_of(outer(tensor("float32", (3,)), tensor("float32", (5,))))


@pytest.mark.parametrize(
    ("attrs", "bias", "cause"),
    [
        ({"factors": [1, 2]}, None, r"(?s)TotalVerify returned GRAPH_FAILED for \(x: .*1 inputs"),
        ({"mode": "typo"}, None, "the output 'z', which the call does not have"),
        ({"mode": "nothing"}, None, "TotalInfer gave the output 'y' no shape"),
        ({"mode": "open"}, None, "needs opInfo.subTypeOfInferShape=3"),
        ({"mode": "rank"}, None, "left the rank of 'y' open"),
        ({}, "float32", "T is int32, and the input 'bias' is float32"),
        ({}, "int8", "no combination"),
    ],
)
def test_a_call_that_cannot_be_typed_says_why(loaded, attrs, bias, cause):
    with pytest.raises(AscendError, match=cause):
        inputs = [tensor("int32")], bias and tensor(bias)
        node_of(get_op("Total")(*inputs, **{"factors": [1], **attrs}))


def test_only_what_a_change_reaches_is_compiled_again(loaded, monkeypatch):
    commands, original = [], compiling._Build._run

    def record(build, arguments):
        commands.extend(Path(each).name for each in arguments if str(each).endswith(("cc", "cpp")))
        return original(build, arguments)

    monkeypatch.setattr(compiling._Build, "_run", record)
    before = get_op("Count")
    load_plugin(loaded)
    assert get_op("Count") is before
    (loaded / "rest.h").write_text("#define REST 0")
    load_plugin(loaded)
    assert commands == ["odd.cpp"] and count(5)[1] == [0, 2, 4]


def test_an_ini_file_may_be_saved_in_any_usual_way(project):
    text = "; ours\n\n" + INFO.upper().replace("=", " = ").replace("\n", "  # why\n  ")
    text = re.sub(r"\[(\w+)\]", lambda found: f"[{found[1].title()}]", text).replace("= N", "= n")
    (project / INI).write_text(text, encoding="utf-8-sig", newline="\r\n")
    load_plugin(project)
    assert get_op("Total").kernels.ai_cpu.split_by == 0
    assert get_op("Count").inputs[0].dtype_list == ("int64",)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[Total]\n", "", r"more.ini, line 1: no \[OperatorType\]"),
        ("Size=300", "Size 300", "line 8: 'opInfo.workspaceSize 300' is not key=value"),
        ("=300", "=2KB", r"\[Count\]: opInfo.workspaceSize is a whole number .* not '2KB'"),
        ("=True", "=Ture", "flagSupportBlockDim: 'Ture' is not True or False"),
        ("blockDimBy", "blockDimsBy", "Did you mean 'opInfo.blockDimByIndex'"),
        ("name=n", "name=m", "has an input 'm', and REG_OP has none"),
        ("DT_INT64,", "", "share no dtype for 'n'"),
        ("[Same]", "[Same]\ninput0.format=NC1HWC0", "row-major tensors here, and no NC1HWC0"),
        ("[Same]", "[Above]", r"above.ini and .*more.ini differ about Above"),
    ],
)
def test_a_fault_in_an_ini_file_is_named(project, old, new, cause):
    (project / INI).write_text(INFO.replace(old, new))
    with pytest.raises(AscendError, match=cause):
        load_plugin(project)


def test_an_operator_with_no_reg_op_takes_a_prototype_from_python(project):
    (project / "op_proto/above.cc").write_text(MANUAL["op_proto/above.cc"])
    with pytest.warns(UserWarning, match="no REG_OP for Total, Count, Same, Outer"):
        load_plugin(project)
    register(OpDef("Same", [Port("x")], [Port("y", follow="x")]))
    with pytest.warns(UserWarning, match="no REG_OP for Total, Count, Outer"):
        load_plugin(project)
    assert run("(float[1] x) => (float[1] y)", "y = my.Same(x)", x=np.float32([7])) == [[7]]


def test_a_kernel_that_no_ini_file_lists_is_skipped_with_a_warning(project):
    (project / INI).write_text(INFO.replace("[Outer]", ""))
    with pytest.warns(UserWarning, match=r"no \.ini file has a section for Outer"):
        load_plugin(project)
    assert "Outer" not in [op.type for op in all_ops()]


def test_the_compilers_errors_are_shown(project):
    (project / "cpukernel/impl/utils/odd.cpp").write_text("\nbool IsOdd(long) { return typo; }")
    with pytest.raises(AscendError, match=r"(?s)not link.*IsOdd.*odd.cpp:2:.*typo"):
        load_plugin(project)
    (project / "op_proto/above.cc").write_text("REG_OP(Above) nonsense")
    with (
        pytest.warns(UserWarning, match="no REG_OP for Total"),
        pytest.raises(AscendError, match=r"(?s)above.cc does not compile:.*above.cc:1:"),
    ):
        load_plugin(project)


def test_a_missing_compiler_and_a_folder_that_is_no_project_are_named(project, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(AscendError, match="there is no 'no-such-compiler'"):
        load_plugin(project)
    with pytest.raises(AscendError, match=r"no cpukernel/impl/.* Did you mean .*my #1 project"):
        load_plugin(project.parent)


def test_a_vendor_folder_may_hold_a_project(project, tmp_path, monkeypatch):
    (tmp_path / "tvm_ascend_ops").mkdir()
    (tmp_path / "tvm_ascend_ops" / "linked").symlink_to(project)
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path))
    assert count(4) == [[0, 1, 2, 3], [1, 3]]
    unregister("Count")
    assert count(2) == [[0, 1], [1]]
