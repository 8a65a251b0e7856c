// An operator whose functions print what they see, and fail as the attribute "fault" says.
#include "register/op_def_registry.h"
#include "register/op_impl_registry.h"
#include "tiling/tiling_api.h"

namespace optiling {

// scale.cpp has another class of this name.
BEGIN_TILING_DATA_DEF(TilingData)
TILING_DATA_FIELD_DEF_STRUCT(TCubeTiling, cube);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Probe, TilingData)

}  // namespace optiling

namespace {

struct Cores {
  uint32_t cube;
};

ge::graphStatus Parse(gert::TilingParseContext* context) {
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  context->GetCompiledInfo<Cores>()->cube = platform.GetCoreNumAic();
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus Shapes(gert::InferShapeContext* context) {
  const gert::Tensor* sizes = context->GetRequiredInputTensor(2);
  for (int64_t n = 0; n < sizes->GetShapeSize(); ++n) {
    context->GetOutputShape(0)->AppendDim(sizes->GetData<int64_t>()[n]);
  }
  *context->GetOutputShape(1) = {context->GetDynamicInputShape(1, 0)->GetShapeSize()};
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus Dtypes(gert::InferDataTypeContext* context) {
  return context->SetOutputDataType(0, context->GetDynamicInputDataType(1, 0));
}

// The attribute "numbers" holds M, N, K, the cores, and the fixed base M, N and K.
ge::graphStatus PrintProduct(const int64_t* numbers) {
  using namespace matmul_tiling;
  MultiCoreMatmulTiling product(*platform_ascendc::PlatformAscendCManager::GetInstance());
  product.SetAType(TPosition::GM, CubeFormat::ND, DataType::DT_FLOAT16);
  product.SetBType(TPosition::GM, CubeFormat::ND, DataType::DT_FLOAT16);
  product.SetCType(TPosition::VECIN, CubeFormat::ND, DataType::DT_FLOAT);
  product.EnableBias(true);
  product.SetOrgShape(numbers[0], numbers[1], numbers[2]);
  product.SetShape(numbers[0], numbers[1], numbers[2]);
  product.SetDim(numbers[3]);
  product.SetFixSplit(numbers[4], numbers[5], numbers[6]);
  optiling::TilingData data;
  if (product.GetTiling(data.cube) == -1) return ge::GRAPH_FAILED;
  TCubeTiling t;
  data.SaveToBuffer(&t, sizeof t);
  printf("%d %d %d %d %d %d %d %d\n", t.usedCoreNum, t.singleCoreM, t.singleCoreN, t.baseM, t.baseN,
         t.baseK, t.dbL0A, t.dbL0B);
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus Tile(gert::TilingContext* context) {
  const gert::RuntimeAttrs* attrs = context->GetAttrs();
  const std::string fault = attrs->GetStr(0);
  if (fault == "status") return context->GetInputShape(9) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
  if (fault == "value") return *context->GetDynamicInputTensor(1, 0)->GetData<int32_t>();
  if (fault == "type") return *attrs->GetAttrPointer<float>(1);
  if (fault == "blocks") return ge::GRAPH_SUCCESS;
  while (fault == "loop") fflush(stdout);

  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  context->SetBlockDim(context->GetCompileInfo<Cores>()->cube);
  context->SetTilingKey(~0ull);
  context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 96;
  if (attrs->GetListInt(1)->GetSize() > 0) return PrintProduct(attrs->GetListInt(1)->GetData());

  uint64_t l1, ub;
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ub);
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::L1, l1);
  std::cout << "inputs=" << context->GetComputeNodeInputNum()
            << " first=" << context->GetInputShape(0)->GetStorageShape().GetDim(0)
            << " optional=" << (context->GetOptionalInputShape(0) != nullptr)
            << " listed=" << context->GetIrInputInstanceInfo(1)->GetInstanceNum()
            << " rate=" << *attrs->GetFloat(2) << " l1=" << l1 << " ub=" << ub
            << " is_910b=" << (platform.GetSocVersion() == platform_ascendc::SocVersion::ASCEND910B)
            << "\n";
  return ge::GRAPH_SUCCESS;
}

struct Probe : ops::OpDef {
  explicit Probe(const char* name) : OpDef(name) {
    Input("maybe").ParamType(ops::OPTIONAL);
    Input("many").ParamType(ops::DYNAMIC);
    Input("sizes").DataType({ge::DT_INT64});
    Output("sized");
    Output("flat").DataType({ge::DT_INT32});
    Attr("fault").AttrType(ops::OPTIONAL).String();
    Attr("numbers").AttrType(ops::OPTIONAL).ListInt();
    Attr("rate").AttrType(ops::OPTIONAL).Float(0.5);
  }
};

}  // namespace

OP_ADD(Probe);
IMPL_OP_INFERSHAPE(Probe).InferShape(Shapes).InferDataType(Dtypes).InputsDataDependency({2});
IMPL_OP_OPTILING(Probe).Tiling(Tile).TilingParse<Cores>(Parse);
