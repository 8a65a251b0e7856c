// Declares the template parameters of a kernel, for the host side and the kernel alike.
#pragma once

#include "tvm_ascend/c_types.h"

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8

#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2

#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_AICORE 8

// In a declaration these stand for the dtypes of a port. The selections list them.
#define ASCENDC_TPL_INPUT(port) (port)
#define ASCENDC_TPL_OUTPUT(port) (port)

#ifdef ASCENDC_TPL_KERNEL

// The kernel is called with the arguments that the host side has chosen.
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)

#else

#include "tvm_ascend/op_host/templates.h"
#include "tvm_ascend/op_host/unique_name.h"

// clang-format off
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) {#name, "type", 8, {__VA_ARGS__}}
#define ASCENDC_TPL_DTYPE_DECL(name, ...) {#name, "number", 8, {__VA_ARGS__}}
#define ASCENDC_TPL_FORMAT_DECL(name, ...) {#name, "number", 8, {__VA_ARGS__}}
#define ASCENDC_TPL_BOOL_DECL(name, ...) {#name, "number", 1, {__VA_ARGS__}}
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) {#name, "cores", 8, {__VA_ARGS__}}
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) \
  {#name, "listed", bits, ::tvm_ascend::op_host::Listed({__VA_ARGS__})}

#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DATATYPE_DECL
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_FORMAT_DECL
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_BOOL_DECL
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL ASCENDC_TPL_KERNEL_TYPE_DECL
#define ASCENDC_TPL_UINT_SEL(name, ...) \
  {#name, "listed", 0, ::tvm_ascend::op_host::Listed({__VA_ARGS__})}
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) {"", "cores", 0, {__VA_ARGS__}}
#define ASCENDC_TPL_DETERMINISTIC_SEL(...) {"", "note", 0, {}}
#define ASCENDC_TPL_TILING_STRUCT_SEL(...) {"", "note", 0, {}}
#define ASCENDC_TPL_ARGS_SEL(...) \
  std::vector<::tvm_ascend::op_host::TemplateParameter>{__VA_ARGS__}
// clang-format on

#define ASCENDC_TPL_ARGS_DECL(name, ...) \
  static ::tvm_ascend::op_host::Template tvm_ascend_template(#name, {__VA_ARGS__})
#define ASCENDC_TPL_SEL(...) TVM_ASCEND_AT_START = &(tvm_ascend_template.selections = {__VA_ARGS__})

#define GET_TPL_TILING_KEY(...) tvm_ascend_template.Key(__VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))

#endif
