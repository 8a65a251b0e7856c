// y repeats the first 32 bytes of b, in the shape that a and b broadcast to.
#include "infershape_broadcast_util.h"
#include "log/log.h"
#include "register/op_def_registry.h"
#include "util/math_util.h"
#include "util/platform_util.h"

namespace {

ge::graphStatus Shapes(gert::InferShapeContext* context) {
  return Ops::Base::InferShape4Broadcast(context);
}

ge::graphStatus Dtypes(gert::InferDataTypeContext* context) {
  return context->SetOutputDataType(0, context->GetInputDataType(0));
}

ge::graphStatus Tile(gert::TilingContext* context) {
  OP_LOGD(context, "tiling");
  OP_CHECK_NULL_WITH_CONTEXT(context, context->GetOutputShape(0));
  const gert::Shape& shape = context->GetOutputShape(0)->GetStorageShape();
  const int64_t size = Ops::Base::EnsureNotScalar(shape).GetShapeSize();
  OP_CHECK_IF(size > 200, OP_LOGE(context, "%s is large", Ops::Base::ToString(shape).c_str()),
              return ge::GRAPH_FAILED);
  const int64_t elements = Ops::Base::GetUbBlockSize(context) / sizeof(float);
  return context->SetBlockDim(Ops::Base::CeilDiv(size, elements) + *context->GetAttrs()->GetInt(0));
}

struct Spread : ops::OpDef {
  explicit Spread(const char* name) : OpDef(name) {
    Input("a").DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
    Input("b").DataTypeList({ge::DT_FLOAT});
    Output("y").DataTypeList({ge::DT_FLOAT});
    Attr("spare_blocks").AttrType(ops::OPTIONAL).Int(0);
  }
};

}  // namespace

OP_ADD(Spread);
IMPL_OP_INFERSHAPE(Spread).InferShape(Shapes).InferDataType(Dtypes);
IMPL_OP_OPTILING(Spread).Tiling(Tile);
