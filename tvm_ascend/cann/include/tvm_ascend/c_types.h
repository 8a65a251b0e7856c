/* Element types and formats, with the vendor's numbers. */
#pragma once

/* X(enumerator, number, our name, bytes). The bytes are 0 where they are no whole number. */
#define TVM_ASCEND_DATA_TYPES(X)                \
  X(DT_FLOAT, 0, "float32", 4)                  \
  X(DT_FLOAT16, 1, "float16", 2)                \
  X(DT_INT8, 2, "int8", 1)                      \
  X(DT_INT32, 3, "int32", 4)                    \
  X(DT_UINT8, 4, "uint8", 1)                    \
  X(DT_INT16, 6, "int16", 2)                    \
  X(DT_UINT16, 7, "uint16", 2)                  \
  X(DT_UINT32, 8, "uint32", 4)                  \
  X(DT_INT64, 9, "int64", 8)                    \
  X(DT_UINT64, 10, "uint64", 8)                 \
  X(DT_DOUBLE, 11, "float64", 8)                \
  X(DT_BOOL, 12, "bool", 1)                     \
  X(DT_STRING, 13, "string", 0)                 \
  X(DT_DUAL_SUB_INT8, 14, "dual_sub_int8", 1)   \
  X(DT_DUAL_SUB_UINT8, 15, "dual_sub_uint8", 1) \
  X(DT_COMPLEX64, 16, "complex64", 8)           \
  X(DT_COMPLEX128, 17, "complex128", 16)        \
  X(DT_QINT8, 18, "qint8", 1)                   \
  X(DT_QINT16, 19, "qint16", 2)                 \
  X(DT_QINT32, 20, "qint32", 4)                 \
  X(DT_QUINT8, 21, "quint8", 1)                 \
  X(DT_QUINT16, 22, "quint16", 2)               \
  X(DT_RESOURCE, 23, "resource", 8)             \
  X(DT_STRING_REF, 24, "string_ref", 0)         \
  X(DT_DUAL, 25, "dual", 5)                     \
  X(DT_VARIANT, 26, "variant", 8)               \
  X(DT_BF16, 27, "bfloat16", 2)                 \
  X(DT_UNDEFINED, 28, "", 0)                    \
  X(DT_INT4, 29, "int4", 0)                     \
  X(DT_UINT1, 30, "uint1", 0)                   \
  X(DT_INT2, 31, "int2", 0)                     \
  X(DT_UINT2, 32, "uint2", 0)                   \
  X(DT_COMPLEX32, 33, "complex32", 4)           \
  X(DT_HIFLOAT8, 34, "hifloat8", 1)             \
  X(DT_FLOAT8_E5M2, 35, "float8_e5m2", 1)       \
  X(DT_FLOAT8_E4M3FN, 36, "float8_e4m3fn", 1)   \
  X(DT_FLOAT8_E8M0, 37, "float8_e8m0fnu", 1)    \
  X(DT_FLOAT6_E3M2, 38, "float6_e3m2fn", 0)     \
  X(DT_FLOAT6_E2M3, 39, "float6_e2m3fn", 0)     \
  X(DT_FLOAT4_E2M1, 40, "float4_e2m1fn", 0)     \
  X(DT_FLOAT4_E1M2, 41, "float4_e1m2", 0)       \
  X(DT_HIFLOAT4, 42, "hifloat4", 0)

/* X(enumerator, number). A format is only a label: the tensors that users' code sees are row-major.
 */
#define TVM_ASCEND_FORMATS(X)                   \
  X(FORMAT_NCHW, 0)                             \
  X(FORMAT_NHWC, 1)                             \
  X(FORMAT_ND, 2)                               \
  X(FORMAT_NC1HWC0, 3)                          \
  X(FORMAT_FRACTAL_Z, 4)                        \
  X(FORMAT_NC1C0HWPAD, 5)                       \
  X(FORMAT_NHWC1C0, 6)                          \
  X(FORMAT_FSR_NCHW, 7)                         \
  X(FORMAT_FRACTAL_DECONV, 8)                   \
  X(FORMAT_C1HWNC0, 9)                          \
  X(FORMAT_FRACTAL_DECONV_TRANSPOSE, 10)        \
  X(FORMAT_FRACTAL_DECONV_SP_STRIDE_TRANS, 11)  \
  X(FORMAT_NC1HWC0_C04, 12)                     \
  X(FORMAT_FRACTAL_Z_C04, 13)                   \
  X(FORMAT_CHWN, 14)                            \
  X(FORMAT_FRACTAL_DECONV_SP_STRIDE8_TRANS, 15) \
  X(FORMAT_HWCN, 16)                            \
  X(FORMAT_NC1KHKWHWC0, 17)                     \
  X(FORMAT_BN_WEIGHT, 18)                       \
  X(FORMAT_FILTER_HWCK, 19)                     \
  X(FORMAT_HASHTABLE_LOOKUP_LOOKUPS, 20)        \
  X(FORMAT_HASHTABLE_LOOKUP_KEYS, 21)           \
  X(FORMAT_HASHTABLE_LOOKUP_VALUE, 22)          \
  X(FORMAT_HASHTABLE_LOOKUP_OUTPUT, 23)         \
  X(FORMAT_HASHTABLE_LOOKUP_HITS, 24)           \
  X(FORMAT_C1HWNCoC0, 25)                       \
  X(FORMAT_MD, 26)                              \
  X(FORMAT_NDHWC, 27)                           \
  X(FORMAT_FRACTAL_ZZ, 28)                      \
  X(FORMAT_FRACTAL_NZ, 29)                      \
  X(FORMAT_NCDHW, 30)                           \
  X(FORMAT_DHWCN, 31)                           \
  X(FORMAT_NDC1HWC0, 32)                        \
  X(FORMAT_FRACTAL_Z_3D, 33)                    \
  X(FORMAT_CN, 34)                              \
  X(FORMAT_NC, 35)                              \
  X(FORMAT_DHWNC, 36)                           \
  X(FORMAT_FRACTAL_Z_3D_TRANSPOSE, 37)          \
  X(FORMAT_FRACTAL_ZN_LSTM, 38)                 \
  X(FORMAT_FRACTAL_Z_G, 39)                     \
  X(FORMAT_RESERVED, 40)                        \
  X(FORMAT_ALL, 41)                             \
  X(FORMAT_NULL, 42)                            \
  X(FORMAT_ND_RNN_BIAS, 43)                     \
  X(FORMAT_FRACTAL_ZN_RNN, 44)                  \
  X(FORMAT_NYUV, 45)                            \
  X(FORMAT_NYUV_A, 46)                          \
  X(FORMAT_NCL, 47)                             \
  X(FORMAT_FRACTAL_Z_WINO, 48)                  \
  X(FORMAT_C1HWC0, 49)                          \
  X(FORMAT_FRACTAL_NZ_C0_16, 50)                \
  X(FORMAT_FRACTAL_NZ_C0_32, 51)                \
  X(FORMAT_FRACTAL_NZ_C0_2, 52)                 \
  X(FORMAT_FRACTAL_NZ_C0_4, 53)                 \
  X(FORMAT_FRACTAL_NZ_C0_8, 54)                 \
  X(FORMAT_END, 55)

#define TVM_ASCEND_C_TYPE(name, number, text, bytes) C_##name = number,
#define TVM_ASCEND_C_FORMAT(name, number) C_##name = number,
typedef enum { TVM_ASCEND_DATA_TYPES(TVM_ASCEND_C_TYPE) C_DT_MAX = 255 } C_DataType;
typedef enum { TVM_ASCEND_FORMATS(TVM_ASCEND_C_FORMAT) C_FORMAT_MAX = 255 } C_Format;
#undef TVM_ASCEND_C_TYPE
#undef TVM_ASCEND_C_FORMAT
