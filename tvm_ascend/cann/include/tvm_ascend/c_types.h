/* Element types and formats, with the vendor's numbers. */
#pragma once

/* X(enumerator, number, our name, bytes) */
#define TVM_ASCEND_DATA_TYPES(X)         \
  X(DT_FLOAT, 0, "float32", 4)           \
  X(DT_FLOAT16, 1, "float16", 2)         \
  X(DT_INT8, 2, "int8", 1)               \
  X(DT_INT32, 3, "int32", 4)             \
  X(DT_UINT8, 4, "uint8", 1)             \
  X(DT_INT16, 6, "int16", 2)             \
  X(DT_UINT16, 7, "uint16", 2)           \
  X(DT_UINT32, 8, "uint32", 4)           \
  X(DT_INT64, 9, "int64", 8)             \
  X(DT_UINT64, 10, "uint64", 8)          \
  X(DT_DOUBLE, 11, "float64", 8)         \
  X(DT_BOOL, 12, "bool", 1)              \
  X(DT_COMPLEX64, 16, "complex64", 8)    \
  X(DT_COMPLEX128, 17, "complex128", 16) \
  X(DT_BF16, 27, "bfloat16", 2)          \
  X(DT_UNDEFINED, 28, "", 0)

/* Only formats that name the axes of a row-major tensor: users' code sees no other. */
#define TVM_ASCEND_FORMATS(X) \
  X(FORMAT_NCHW, 0)           \
  X(FORMAT_NHWC, 1) X(FORMAT_ND, 2) X(FORMAT_HWCN, 16) X(FORMAT_NDHWC, 27) X(FORMAT_NCDHW, 30)

#define TVM_ASCEND_C_TYPE(name, number, text, bytes) C_##name = number,
#define TVM_ASCEND_C_FORMAT(name, number) C_##name = number,
typedef enum { TVM_ASCEND_DATA_TYPES(TVM_ASCEND_C_TYPE) C_DT_MAX = 255 } C_DataType;
typedef enum { TVM_ASCEND_FORMATS(TVM_ASCEND_C_FORMAT) C_FORMAT_MAX = 255 } C_Format;
#undef TVM_ASCEND_C_TYPE
#undef TVM_ASCEND_C_FORMAT
