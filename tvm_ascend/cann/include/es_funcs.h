/* Eager Style in C: the builder. It only records calls; types are checked when the file is
 * compiled.
 *
 * A function that fails returns NULL or a non-zero status, and its builder then builds nothing. So
 * it is enough to check EsSaveGraph. A builder owns its tensors, and serves one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tvm_ascend/c_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct EsCGraphBuilder EsCGraphBuilder;
typedef struct EsCTensorHolder EsCTensorHolder;
typedef struct EsCGraph EsCGraph;

/* The value of an attribute of type Tensor. It is copied by the call that is given it. */
typedef struct {
  const void* data;
  const int64_t* dims;
  int64_t dim_num;
  C_DataType data_type;
} EsCTensor;

/* The cause of this thread's last failure. */
const char* EsGetLastError(void);

EsCGraphBuilder* EsCreateGraphBuilder(const char* name);
void EsDestroyGraphBuilder(EsCGraphBuilder* builder);
EsCGraphBuilder* EsGetOwnerBuilder(EsCTensorHolder* tensor);

/* Inputs are numbered from 0. A NULL name gives input_<index>; `type` is NULL or "Data". */
EsCTensorHolder* EsCreateGraphInputWithDetails(EsCGraphBuilder* builder, int64_t index,
                                               const char* name, const char* type,
                                               C_DataType data_type, C_Format format,
                                               const int64_t* shape, int64_t dim_num);
/* A float scalar, until EsSetShape and EsSetDataType change it. */
EsCTensorHolder* EsCreateGraphInput(EsCGraphBuilder* builder, int64_t index);
uint32_t EsSetShape(EsCTensorHolder* input, const int64_t* shape, int64_t dim_num);
uint32_t EsSetDataType(EsCTensorHolder* input, C_DataType data_type);

/* The values are copied. */
EsCTensorHolder* EsCreateConst(EsCGraphBuilder* builder, const void* values, const int64_t* dims,
                               int64_t dim_num, C_DataType data_type);
EsCTensorHolder* EsCreateConstFloat(EsCGraphBuilder* builder, const float* values,
                                    const int64_t* dims, int64_t dim_num);
EsCTensorHolder* EsCreateConstInt64(EsCGraphBuilder* builder, const int64_t* values,
                                    const int64_t* dims, int64_t dim_num);
EsCTensorHolder* EsCreateVectorInt64(EsCGraphBuilder* builder, const int64_t* values, int64_t size);
EsCTensorHolder* EsCreateScalarFloat(EsCGraphBuilder* builder, float value);
EsCTensorHolder* EsCreateScalarInt32(EsCGraphBuilder* builder, int32_t value);
EsCTensorHolder* EsCreateScalarInt64(EsCGraphBuilder* builder, int64_t value);

/* Outputs are numbered from 0, and one without a name is output<index>. */
uint32_t EsSetGraphOutput(EsCTensorHolder* tensor, int64_t index);
uint32_t EsSetNamedGraphOutput(EsCTensorHolder* tensor, int64_t index, const char* name);

/* The builder can afterwards only be destroyed. The graph outlives it. */
EsCGraph* EsBuildGraphAndReset(EsCGraphBuilder* builder);
/* A failure leaves an earlier file as it was. */
uint32_t EsSaveGraph(const EsCGraph* graph, const char* path);
void EsDestroyGraph(EsCGraph* graph);

/* What generated functions are made of. A call names each input and attribute, and follows the
 * name with one value, so a binary depends on no prototype's list of them. */
typedef struct EsCCall EsCCall;
EsCCall* EsCallBegin(const char* op_type, EsCGraphBuilder* builder_or_null);
void EsCallInput(EsCCall* call, const char* name, bool is_optional);
void EsCallAttr(EsCCall* call, const char* name, bool is_default);
void EsCallHolder(EsCCall* call, EsCTensorHolder* value);
void EsCallNull(EsCCall* call);
void EsCallInt(EsCCall* call, int64_t value);
void EsCallFloat(EsCCall* call, float value);
void EsCallDouble(EsCCall* call, double value);
void EsCallBool(EsCCall* call, bool value);
void EsCallString(EsCCall* call, const char* value);
void EsCallType(EsCCall* call, C_DataType value);
void EsCallTensor(EsCCall* call, const EsCTensor* value);
/* Returns how many values are to follow: `size`, or 0 if `items` cannot hold as many. */
int64_t EsCallOpenList(EsCCall* call, const void* items, int64_t size);
void EsCallCloseList(EsCCall* call);
#define ES_MOST_OUTPUTS 65536
/* Takes the next `count` outputs. After a failure it gives NULL. */
EsCTensorHolder** EsCallOutputs(EsCCall* call, int64_t count);
EsCTensorHolder* EsCallOutput(EsCCall* call);
void EsCallEnd(EsCCall* call);
/* Fails the builder for a cause that its caller has found. */
void EsFail(EsCGraphBuilder* builder, const char* cause);
bool EsSameText(const char* first, const char* second);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
