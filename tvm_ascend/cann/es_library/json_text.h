// Values as tvm_ascend/es/graph_file.py spells them.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>

#include "es_funcs.h"
#include "tvm_ascend/types.h"

namespace eager {

constexpr int64_t kMaxBytes = int64_t{1} << 32;  // in base64, it still fits a graph file

inline std::string literal(std::string_view text) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string out = "\"";
  for (const unsigned char letter : text) {
    if (letter < 0x20) {
      out += {'\\', 'u', '0', '0', kDigits[letter >> 4], kDigits[letter & 15]};
    } else {
      if (letter == '"' || letter == '\\') out += '\\';
      out += static_cast<char>(letter);
    }
  }
  return out + '"';
}

// The shortest text that gives the number back, whatever the locale.
template <class Real>
std::string real(Real value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  char digits[32];
  const std::string text(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

inline tvm_ascend::types::DataTypeRow row_of(C_DataType type) {
  const auto row = tvm_ascend::types::RowOf(static_cast<tvm_ascend::types::DataType>(type));
  if (row.bytes == 0) throw std::invalid_argument(std::to_string(type) + " is not a dtype.");
  return row;
}

inline std::string shape(const int64_t* dims, int64_t rank) {
  if (rank < 0 || (rank > 0 && !dims)) throw std::invalid_argument("A shape has no dimensions.");
  std::string out = "[";
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (dims[axis] < 0)
      throw std::invalid_argument("A shape must be fixed sizes, not " + std::to_string(dims[axis]) +
                                  ".");
    out.append(axis ? ", " : "").append(std::to_string(dims[axis]));
  }
  return out + "]";
}

inline std::string base64(const unsigned char* data, size_t size) {
  constexpr char kLetters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string out;
  out.reserve(size / 3 * 4 + 4);
  for (size_t start = 0; start < size; start += 3) {
    const size_t count = std::min<size_t>(size - start, 3);
    uint32_t group = 0;
    for (size_t n = 0; n < count; ++n) group |= uint32_t{data[start + n]} << (16 - 8 * n);
    for (size_t n = 0; n < 4; ++n) out += n <= count ? kLetters[group >> (18 - 6 * n) & 63] : '=';
  }
  return out;
}

inline std::string array(const EsCTensor& tensor) {
  const auto row = row_of(tensor.data_type);
  const std::string dims = shape(tensor.dims, tensor.dim_num);
  int64_t bytes = row.bytes;
  for (int64_t axis = 0; axis < tensor.dim_num; ++axis) {
    if (__builtin_mul_overflow(bytes, tensor.dims[axis], &bytes) || bytes > kMaxBytes) {
      throw std::invalid_argument("A constant of shape " + dims + " is larger than 4 GiB.");
    }
  }
  if (bytes > 0 && !tensor.data)
    throw std::invalid_argument("A constant lacks the values for its shape " + dims + ".");
  return "{\"dtype\": " + literal(row.name) + ", \"shape\": " + dims + ", \"data\": \"" +
         base64(static_cast<const unsigned char*>(tensor.data), bytes) + "\"}";
}

}  // namespace eager
