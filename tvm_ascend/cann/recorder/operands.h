// From the places that a call names to an instruction's operands, which are checked on the way.
#pragma once

#include "intervals.h"
#include "launch.h"

namespace tvm_ascend::kernel {

struct Operand {
  Memory memory;
  int owner;  // a buffer, or a tensor
  Type type;
  Layout layout;
  bool is_strided;
  int64_t sides[2];  // a tile's capacity or strides, or a view's pitch
  int64_t offset, rows, cols;
  Span span;  // in its memory
};

Memory MemoryOf(Place place);
inline Place Shifted(Place place, int64_t bytes) { return place.at += bytes, place; }
inline Place As(Type type, Place place) { return place.type = type, place; }
void RequireAligned(Place place, int64_t bytes, const char* role);

// Strides are bytes: from row to row, and from one block of a row to the next, or outside UB from
// one fractal to the next.
inline constexpr int64_t kDense = -1;
Operand Rows(Place place, int64_t rows, int64_t cols, int64_t row_stride,
             int64_t piece_stride = kDense);
inline Operand Row(Place place, int64_t cols) { return Rows(place, 1, cols, 0); }

struct Sides {
  int64_t rows, cols;
};
Operand Tile(Place place, Layout layout, Sides valid, Sides capacity);

// In global memory. The pitch counts elements.
Operand View(Place place, int64_t rows, int64_t cols, int64_t pitch);
const GlobalTensor* TensorAt(int64_t address);  // the nearest, or null

// Room for what the vendor's library keeps for itself. Asking for it again gives the same buffer.
Place OwnBuffer(Memory memory, int64_t address, int64_t bytes, const char* name, Type type);
int64_t BytesInUse(Memory memory);  // up to the end of this block's last buffer
Place FirstBias();                  // the buffer at the start of the bias table
Value DescribeBuffers();

}  // namespace tvm_ascend::kernel
