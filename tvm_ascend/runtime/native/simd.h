// The simulator's inner loops. simd/ is compiled once for each vector extension of the host.
//
// Only `copy` may be given a source in global memory: the others read up to kOverread bytes past
// the end of their sources. None writes outside the region it is given.
#pragma once

#include <cstddef>
#include <cstdint>

#include "isa.h"
#include "overflow.h"

namespace ascend {

inline constexpr int kOverread = 2048;

// Rows of elements, `pitch` bytes apart.
struct Rows {
  std::byte* data;
  std::int64_t pitch;

  [[gnu::always_inline]] std::byte* row(std::int64_t index) const { return data + index * pitch; }
};

struct Region {
  std::int64_t rows, cols;
  Overflow overflow = {};
};

enum class Binary { add, sub, mul, div, div_reversed, max, min, leaky_relu, axpy };
enum class Unary { exp, log, sqrt, rsqrt, reciprocal, abs, relu, neg };

constexpr Binary binary_of(Combination combination) {
  constexpr Binary kBinaries[] = {Binary::add, Binary::max, Binary::min};
  return kBinaries[int(combination)];
}

// Operands in the layouts of L0A, L0B and L0C.
struct Product {
  Dtype dtype;
  bool is_wide;  // if it is float16
  std::int64_t m, k, n;
  const std::byte *left, *right;
  std::byte* sums;
  bool accumulates;
  const std::byte* bias;  // null, or the row that every sum starts from
  std::byte* scratch;     // four times the size of `left`
};

// Sixteen or fewer output pixels of a convolution, and the blocks of K wanted for them.
struct Patches {
  const std::byte* map;
  std::int64_t height, width, kernel_h, kernel_w, dilation_h, dilation_w;
  std::int64_t first_block, blocks;
  int pixels;
  std::int64_t top[kFractalRows], left[kFractalRows];  // of each pixel's window
  std::byte padding[kBlockBytes];
};

namespace loop {

using Copy = void(Rows dst, Rows src, std::int64_t rows, std::int64_t bytes);
// Each row of `dst` is filled with the first element of that row of `values`.
using Fill = void(int itemsize, Rows dst, Rows values, Region);
using Transpose = void(int itemsize, Rows dst, Rows src, Region of_source);
using Img2col = void(std::byte* fractals, const Patches&);
using Multiply = void(const Product&);
// From an accumulator's type to `dtype`, to nearest even.
using Drain = void(Dtype dtype, bool relu, Rows dst, Rows src, Region);
// Returns false, having done nothing, for the rare pairs and roundings that have no vector loop.
using Convert = bool(Dtype to, Dtype from, Rounding, Rows dst, Rows src, Region);
using Map = void(Unary, Dtype, Rows dst, Rows src, Region);
// `per_row`: the first element in each row of `other` stands for the whole row.
using Combine = void(Binary, Dtype, Rows dst, Rows src, Rows other, bool per_row, Region);
using ReduceRows = void(Binary, Dtype, Rows dst, Rows src, Region);
using Compare = void(Comparison, Dtype, Rows mask, Rows src, Rows other, bool per_row, Region);
using Select = void(int itemsize, Rows dst, Rows mask, Rows src, Rows other, Region);

}  // namespace loop

struct Simd {
  const char* name;
  loop::Copy* copy;
  loop::Fill* fill;
  loop::Transpose* transpose;
  loop::Img2col* img2col;
  loop::Multiply* multiply;
  loop::Drain* drain;
  loop::Convert* convert;
  loop::Map* map;
  loop::Combine* combine;
  loop::ReduceRows* reduce_rows;
  loop::Compare* compare;
  loop::Select* select;
};

// The widest set that the host can run, up to the one that TVM_ASCEND_SIMD names.
const Simd& choose_simd();

}  // namespace ascend
