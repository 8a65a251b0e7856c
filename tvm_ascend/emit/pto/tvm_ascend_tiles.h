// Short names for the PTO types and sequences that tvm-ascend's kernels use.
#pragma once

#include <cstdint>
#include <pto/pto-inst.hpp>

using namespace pto;

// Tiles, by layout. R × C is the capacity, and VR × VC the valid region.
template <TileType In, class T, int R, int C, int VR = R, int VC = C, PadValue Pad = PadValue::Null>
using TileND = Tile<In, T, R, C, BLayout::RowMajor, VR, VC, SLayout::NoneBox, 512, Pad>;
template <TileType In, class T, int R, int C, int VR = R, int VC = C>
using TileDN = Tile<In, T, R, C, BLayout::ColMajor, VR, VC>;
template <TileType In, class T, int R, int C, int VR = R, int VC = C>
using TileNZ = Tile<In, T, R, C, BLayout::ColMajor, VR, VC, SLayout::RowMajor>;
template <TileType In, class T, int R, int C, int VR = R, int VC = C>
using TileZN = Tile<In, T, R, C, BLayout::RowMajor, VR, VC, SLayout::ColMajor>;

// A feature map in L1, made from its C1, H and W.
template <class T, int Bytes>
using TileMap = ConvTile<TileType::Mat, T, Bytes, Layout::NC1HWC0,
                         ConvTileShape<1, DYNAMIC, DYNAMIC, DYNAMIC, 32 / sizeof(T)>>;

AICORE inline int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
AICORE inline int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
AICORE inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
AICORE inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

// An immediate that no literal spells.
template <class T>
AICORE inline T from_bits(uint32_t bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof(T));
  return value;
}

struct Sides {
  int64_t top, bottom, left, right;
};
struct Extent2d {
  int64_t h, w;
};

// Sets the registers that TIMG2COL reads.
template <class Map>
AICORE inline void set_window(Map& map, Extent2d kernel, Extent2d stride, Extent2d dilation,
                              Sides pads, typename Map::DType padding) {
  map.SetFmapH(map.GetShape(2));
  map.SetFmapW(map.GetShape(3));
  map.SetChannelSize(map.GetShape(1) * map.GetShape(4));
  map.SetFilterH(kernel.h);
  map.SetFilterW(kernel.w);
  map.SetStrideH(stride.h);
  map.SetStrideW(stride.w);
  map.SetDilationH(dilation.h);
  map.SetDilationW(dilation.w);
  map.SetPadList(0, pads.left);
  map.SetPadList(1, pads.right);
  map.SetPadList(2, pads.top);
  map.SetPadList(3, pads.bottom);
  map.SetPadValue(padding);
  SETFMATRIX(map);
  SET_IMG2COL_PADDING(map);
  SET_IMG2COL_RPT(map);
}

// Counters between a cube core and its two vector cores, which is mode 2 of the hardware.
#define cross_set(pipe, id) ffts_cross_core_sync(pipe, 1 | 2 << 4 | (id) << 8)
#define cross_wait(id) wait_flag_dev(id)
