// The prototype and the tiling function of SoftsignCustom.
#include <algorithm>

#include "../op_kernel/softsign_custom_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

static ge::graphStatus Tile(gert::TilingContext* context) {
  SoftsignTiling* tiling = context->GetTilingData<SoftsignTiling>();
  tiling->size = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
  tiling->tileLength = *context->GetAttrs()->GetInt(0);
  tiling->buffers = *context->GetAttrs()->GetInt(1);
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  const uint64_t tiles = (tiling->size + tiling->tileLength - 1) / tiling->tileLength;
  return context->SetBlockDim(std::min<uint64_t>(tiles, platform.GetCoreNumAiv()));
}

}  // namespace optiling

namespace ops {

class SoftsignCustom : public OpDef {
 public:
  explicit SoftsignCustom(const char* name) : OpDef(name) {
    Input("x").DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
    Output("y").Follow("x");
    Attr("tile_length").AttrType(OPTIONAL).Int(4096);
    Attr("buffers").AttrType(OPTIONAL).Int(2);
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
  }
};
OP_ADD(SoftsignCustom);

}  // namespace ops
