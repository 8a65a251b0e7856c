// Prototypes with no kernels. test_prototypes.py has their twins in Python.
#include "register/op_def_registry.h"

namespace ops {

using namespace ge;

#define OPERATOR(Type, ...)                                        \
  struct Type : OpDef {                                            \
    explicit Type(const char* name) : OpDef(name) { __VA_ARGS__; } \
  };                                                               \
  OP_ADD(Type)

OPERATOR(Paired, {
  Input("a").DataType({DT_FLOAT16, DT_INT32}).Format({FORMAT_ND, FORMAT_NCHW}).AutoContiguous();
  Input("b").ParamType(OPTIONAL).DataTypeList({DT_INT64, DT_BOOL}).FormatList({FORMAT_ND});
  Input("b").ValueDepend(REQUIRED);
  Output("c").DataType({DT_BF16, DT_DOUBLE}).UnknownShapeFormat({FORMAT_ND, FORMAT_ND});
  Output("d").ParamType(DYNAMIC).Follow("a").OutputShapeDependOnCompute();
  Attr("axis").AttrType(REQUIRED).Int(7);
  Attr("rate").AttrType(OPTIONAL).Float(0.1);
  Attr("mode").AttrType(OPTIONAL).String("edge");
  Attr("pads").AttrType(OPTIONAL).ListListInt({{1, 2}, {}});
  Attr("flags").AttrType(OPTIONAL).ListBool({true, false});
});

OPERATOR(PerChip, {
  Input("a").DataType({DT_FLOAT16}).Format({FORMAT_NCHW});
  Output("b").Follow("a");
  OpAICoreConfig config;
  config.DynamicShapeSupportFlag(true).Input("a").ParamType(OPTIONAL).DataType({DT_INT8});
  AICore().AddConfig("ascend910b").AddConfig("ascend310p", config).AddConfig("ascend950");
  config.Input("a").DataType({DT_FLOAT});
  AICore().AddConfig("ascend310b", config);
});

OPERATOR(Following, {
  Input("a").DataTypeList({DT_FLOAT16, DT_FLOAT});
  Input("b").Follow("a");
  Output("c").DataTypeList({DT_BOOL}).Follow("b", FollowType::SHAPE);
});

}  // namespace ops
