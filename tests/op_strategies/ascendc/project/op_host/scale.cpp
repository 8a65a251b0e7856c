// y = x * factor + 3, for at most 1024 elements. The rest of y keeps its initial value.
#include "../op_kernel/scale/scale_key.h"
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(Terms)
TILING_DATA_FIELD_DEF_ARR(int16_t, 3, values);
TILING_DATA_FIELD_DEF(float, factor);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(TermsOp, Terms)

BEGIN_TILING_DATA_DEF(TilingData)
TILING_DATA_FIELD_DEF(uint8_t, blocks);
TILING_DATA_FIELD_DEF_STRUCT(Terms, terms);
TILING_DATA_FIELD_DEF(uint64_t, size);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Scale, TilingData)

static ge::graphStatus Tile(gert::TilingContext* context) {
  const float factor = *context->GetAttrs()->GetFloat(0);
  const int16_t values[] = {1, 2, 3};
  TilingData data;
  data.set_blocks(2);
  data.terms.set_values(values);
  data.terms.set_factor(factor);
  data.set_size(std::min<int64_t>(context->GetInputTensor(0)->GetShapeSize(), 1024));
  gert::TilingData* raw = context->GetRawTilingData();
  data.SaveToBuffer(raw->GetData(), raw->GetCapacity());
  if (factor != 0) raw->SetDataSize(data.GetDataSize());
  ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), factor < 0 ? 6 : 9);
  return context->SetBlockDim(data.get_blocks());
}

static ge::graphStatus TileNothing(gert::TilingContext* context) { return context->SetBlockDim(1); }

}  // namespace optiling

namespace ops {

struct Scale : OpDef {
  explicit Scale(const char* name) : OpDef(name) {
    Input("x").DataType({ge::DT_FLOAT});
    Output("y").Follow("x").InitValue({ScalarType::FLOAT32, -1.5});
    Attr("factor").AttrType(OPTIONAL).Float(2);
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
  }
};
OP_ADD(Scale);

// Its kernel lacks a parameter, and has the name of a function of the C library.
struct Erf : OpDef {
  explicit Erf(const char* name) : OpDef(name) {
    Input("x");
    Output("y").Follow("x");
    AICore().SetTiling(optiling::TileNothing);
  }
};
OP_ADD(Erf);

}  // namespace ops
