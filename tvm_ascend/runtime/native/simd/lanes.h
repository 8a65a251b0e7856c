// Host vectors, and the loading and storing of the chip's element types as 32-bit lanes.
//
// The linker keeps one copy of an inline function, whatever extension it was compiled for. So all
// code in this folder lives in that extension's namespace and calls no library template.
#pragma once

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include <type_traits>
#include <utility>

#include "simd.h"

namespace ascend::TVM_ASCEND_SIMD {

using std::byte, std::int8_t, std::int16_t, std::int32_t, std::int64_t;
using std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t;

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
inline constexpr const char* kName = "avx512";
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
inline constexpr const char* kName = "avx2";
#else
inline constexpr int kLanes = 4;
inline constexpr const char* kName = "portable";
#endif

template <typename Element, int Count>
struct VectorOf {
  typedef Element Type __attribute__((vector_size(sizeof(Element) * Count)));
};
template <typename Element, int Count = kLanes>
using Vector = typename VectorOf<Element, Count>::Type;

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
using Shorts = Vector<uint16_t>;

enum class Half : uint16_t {};
enum class WideHalf : uint16_t {};  // see overflow.h
enum class BrainFloat : uint16_t {};

template <typename T>
using Lanes = std::conditional_t<std::is_integral_v<T>, Ints, Floats>;
template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, WideHalf>;
template <typename V>
inline constexpr int kCount = sizeof(V) / sizeof(V{}[0]);

inline constexpr float kInfinity = __builtin_inff(), kNan = __builtin_nanf("");

inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

template <typename V>
inline V read(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof(V));
  return value;
}

template <typename V>
inline void write(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof(V));
}

// Copies fewer than 64 bytes, and touches no others.
inline void copy_few(void* to, const void* from, int64_t bytes) {
#ifdef __AVX512F__
  const __mmask64 mask = (uint64_t{1} << bytes) - 1;
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  __builtin_memcpy(to, from, bytes);
#endif
}

// Writes the first `count` lanes, or all if it has no more.
template <typename V>
inline void write(void* to, V value, int64_t count) {
  if (count >= kCount<V>) return write(to, value);
  const int64_t bytes = count * sizeof(value[0]);
#ifdef __AVX512F__
  const uint64_t mask = (uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(V) == 64) {
    if (bytes == 32) return write(to, read<Vector<uint32_t, 8>>(&value));
    return _mm512_mask_storeu_epi8(to, mask, (__m512i)value);
  }
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi8(to, mask, (__m256i)value);
#endif
  const V spilled = value;
  copy_few(to, &spilled, bytes);
}

// Lane i of the result is lane `Pick(i)` of a followed by b.
template <auto Pick, typename V>
inline V shuffle(V a, V b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, Pick(I)...);
  }(std::make_integer_sequence<int, kCount<V>>{});
}

// Subtracting zero keeps the sign of a zero.
template <typename V, typename Scalar>
inline V splat(Scalar value) {
  return value - V{};
}

inline Ints lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return read<Ints>(kNumbers);
}

inline uint32_t bits_of(Ints truths) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)truths);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)truths);
#else
  return (truths[0] & 1) | (truths[1] & 2) | (truths[2] & 4) | (truths[3] & 8);
#endif
}

inline Floats magnitude(Floats x) { return (Floats)((Words)x & 0x7fffffff); }
inline Floats with_sign(Floats size, Floats of) {
  return (Floats)((Words)size | ((Words)of & 0x80000000));
}

// NaN passes through.
template <typename V, typename Scalar>
inline V clamp(V x, Scalar low, Scalar high) {
  x = x < low ? splat<V>(low) : x;
  return x > high ? splat<V>(high) : x;
}

template <typename V>
inline V relu(V x) {
  return x <= 0 ? V{} : x;
}

inline Floats from_halves(Shorts halves) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, (__m256i)halves);
#elif defined(__AVX2__)
  return _mm256_cvtph_ps((__m128i)halves);
#else
  const Words bits = __builtin_convertvector(halves, Words), size = (bits & 0x7fff) << 13;
  const Floats normal = (Floats)(size + (112 << 23));
  const Floats subnormal = (Floats)(size + (113 << 23)) - 0x1p-14f;
  const Floats finite = (Ints)size < (1 << 23) ? subnormal : normal;
  const Floats value = (Ints)size >= (31 << 23) ? (Floats)(size | 0x7f800000) : finite;
  return with_sign(value, (Floats)(bits << 16));
#endif
}

inline Shorts to_halves(Floats x) {
#if defined(__AVX512F__)
  return (Shorts)_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
  return (Shorts)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
  const Floats size = magnitude(x);
  const Words bits = (Words)size;
  // Adding a half leaves a subnormal's rounded bits at the bottom of the sum.
  const Words subnormal = (Words)(size + 0.5f) - 0x3f000000;
  const Words normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  Words half = size < 0x1p-14f ? subnormal : normal;
  half = size >= 65536.0f ? splat<Words>(0x7c00u) : half;
  half = size != size ? splat<Words>(0x7e00u) : half;
  return __builtin_convertvector(half | ((Words)x >> 16 & 0x8000), Shorts);
#endif
}

template <typename H>
inline Floats decode(Shorts halves) {
  if constexpr (std::is_same_v<H, Half>) return from_halves(halves);
  const Ints bits = __builtin_convertvector(halves, Ints), size = bits & 0x7fff;
  const Ints payload = size == wide::kLargestBits ? splat<Ints>(wide::kPayloadOfLargest)
                                                  : size - wide::kInfinityBits;
  const Floats large = (Floats)(wide::kBase + (payload << wide::kShift));
  return (payload > 0) & (payload <= wide::kMaxPayload) ? with_sign(large, (Floats)(bits << 16))
                                                        : from_halves(halves);
}

// Whether a lane is finite, and too large for float16.
inline Ints overflows(Floats x) {
  return (magnitude(x) >= kHalfOverflow) & (magnitude(x) < kInfinity);
}

// Large values round away from zero, so that none comes close to 65504.
inline Shorts to_wide_halves(Floats x) {
  const Ints steps = (((Ints)magnitude(x) - wide::kBase - 1) >> wide::kShift) + 1;
  const Ints large =
      wide::kInfinityBits | clamp(steps, 1, wide::kMaxPayload) | ((Ints)x >> 16 & 0x8000);
  return __builtin_convertvector(overflows(x) ? large : __builtin_convertvector(to_halves(x), Ints),
                                 Shorts);
}

// Whether one of the first `count` lanes is at or past the end of float16. It is on the fast path.
inline bool reaches_overflow(Floats x, int64_t count) {
#ifdef __AVX512F__
  const uint32_t lanes = _mm512_cmp_ps_mask(magnitude(x), splat<Floats>(kHalfOverflow), _CMP_GE_OQ);
#else
  const uint32_t lanes = bits_of(magnitude(x) >= kHalfOverflow);
#endif
  return count >= kLanes ? lanes : lanes & ((1u << count) - 1);
}

template <typename T>
inline Lanes<T> load(const byte* from) {
  if constexpr (kIsHalf<T>) {
    return decode<T>(read<Shorts>(from));
  } else if constexpr (std::is_same_v<T, BrainFloat>) {
    return (Floats)(__builtin_convertvector(read<Shorts>(from), Words) << 16);
  } else {
    return __builtin_convertvector(read<Vector<T>>(from), Lanes<T>);
  }
}

// The element at `from` in every lane.
template <typename T>
inline Lanes<T> load_one(const byte* from) {
  if constexpr (kIsHalf<T>) {
    return decode<T>(splat<Shorts>(read<uint16_t>(from)));
  } else if constexpr (std::is_same_v<T, float>) {
    return (Floats)splat<Words>(read<uint32_t>(from));
  } else {
    return splat<Ints>(int32_t{read<T>(from)});
  }
}

// Floats round to nearest even, and integers wrap.
template <typename T>
inline void store(byte* to, Lanes<T> x, int64_t count, Overflow overflow) {
  if constexpr (std::is_same_v<T, Half>) {
    if (reaches_overflow(x, count)) [[unlikely]] {
      *overflow.flag |= bits_of(overflows(x) & (lane_numbers() < int32_t(count))) != 0;
    }
  }
  if constexpr (!std::is_integral_v<T>) {
    constexpr float kFinite = kIsHalf<T>                      ? kLargestHalf
                              : std::is_same_v<T, BrainFloat> ? 0x1.fep127f
                                                              : __FLT_MAX__;
    if (overflow.saturates) x = x == x ? clamp(x, -kFinite, kFinite) : Floats{};
  }
  if constexpr (std::is_same_v<T, Half>) {
    write(to, to_halves(x), count);
  } else if constexpr (std::is_same_v<T, WideHalf>) {
    write(to, to_wide_halves(x), count);
  } else if constexpr (std::is_same_v<T, BrainFloat>) {
    const Words bits = (Words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    write(to, __builtin_convertvector((x == x ? rounded : bits | 0x400000) >> 16, Shorts), count);
  } else {
    write(to, __builtin_convertvector(x, Vector<T>), count);
  }
}

// Rows that follow one another without a gap are better walked as one.
inline Region flattened(Region region, bool is_dense) {
  return is_dense ? Region{1, region.rows * region.cols, region.overflow} : region;
}

template <typename T>
inline bool is_dense(Rows rows, Region region) {
  return rows.pitch == region.cols * int64_t{sizeof(T)};
}

// Calls `step(column, count)` for each vector of a row.
template <typename Body>
[[gnu::always_inline]] inline void along(int64_t cols, Body step) {
  int64_t col = 0;
  for (; col + kLanes <= cols; col += kLanes) step(col, kLanes);
  if (col < cols) step(col, cols - col);
}

template <typename To, typename From, typename Function>
[[gnu::flatten]] void transform(Rows dst, Rows src, Region region, Function function) {
  const auto [rows, cols, overflow] =
      flattened(region, is_dense<To>(dst, region) && is_dense<From>(src, region));
  for (int64_t row = 0; row < rows; ++row) {
    along(cols, [=, to = dst.row(row), from = src.row(row), handling = overflow](int64_t col,
                                                                                 int64_t count) {
      store<To>(to + col * sizeof(To), function(load<From>(from + col * sizeof(From))), count,
                handling);
    });
  }
}

// Calls `work` with a value of the type that holds float16.
template <typename Work>
inline auto by_range(bool is_wide, Work work) {
  return is_wide ? work(WideHalf{}) : work(Half{});
}

// Calls `work` with a value of the unsigned type that has `itemsize` bytes.
template <typename Work>
inline void by_itemsize(int itemsize, Work work) {
  itemsize == 1 ? work(uint8_t{}) : itemsize == 2 ? work(uint16_t{}) : work(uint32_t{});
}

}  // namespace ascend::TVM_ASCEND_SIMD
