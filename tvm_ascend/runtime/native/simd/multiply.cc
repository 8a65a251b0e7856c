// The cube's product. Every sum takes its terms in the order of K, whatever the vector width.
#include "lanes.h"

namespace ascend::TVM_ASCEND_SIMD {
namespace {

// The sums kept in registers, and the depth at which a panel of the right operand stays in cache.
constexpr int kRows = kLanes == 16 ? 8 : 4, kVectors = kLanes == 16 ? 2 : 3, kDepth = 128;
constexpr int kBlockWords = kBlockBytes / 4, kSumBlockBytes = kFractalRows * 4;

inline Floats multiply_add(float a, Floats b, Floats sum) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(_mm512_set1_ps(a), b, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(_mm256_set1_ps(a), b, sum);
#else
  return a * b + sum;
#endif
}

inline Ints multiply_add(int32_t a, Ints b, Ints sum) {
  return (Ints)((Words)(a * b) + (Words)sum);
}

template <typename T>
class Cube {
  using V = Lanes<T>;
  using Scalar = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
  static constexpr int kC0 = kBlockBytes / sizeof(T), kPerWord = 4 / sizeof(T);

 public:
  explicit Cube(const Product& product)
      : p_(product),
        padded_m_((p_.m + kFractalRows - 1) & -kFractalRows),
        padded_k_((p_.k + kC0 - 1) & -kC0),
        padded_n_((p_.n + kFractalRows - 1) & -kFractalRows) {}

  void run() {
    left_ = widen_left();
    for (int64_t col = 0; col < p_.n; col += kVectors * kLanes) run_columns<kVectors>(col);
  }

 private:
  // In the order of L0A.
  const Scalar* widen_left() const {
    if constexpr (std::is_same_v<T, float>) return reinterpret_cast<const Scalar*>(p_.left);
    const byte* from = p_.left;
    Scalar* to = reinterpret_cast<Scalar*>(p_.scratch);
    for (int64_t row = 0; row < p_.m; row += kFractalRows) {
      const int64_t valid = least(kFractalRows, p_.m - row) * kC0,
                    end = (row + kFractalRows) * padded_k_;
      for (int64_t fractal = row * padded_k_; fractal < end; fractal += kFractalRows * kC0) {
        for (int64_t i = fractal; i < fractal + valid; i += kLanes) {
          write(to + i, load<T>(from + i * sizeof(T)));
        }
      }
    }
    return to;
  }

  // Turns kLanes blocks of L0B, one for each column, into a vector for each of their kC0 rows.
  [[gnu::flatten]] static void unpack(const byte* blocks, V* rows, int step) {
    Words words[kBlockWords], next[kBlockWords];
#pragma GCC unroll 8
    for (int i = 0; i < kBlockWords; ++i) words[i] = read<Words>(blocks + i * sizeof(Words));
#pragma GCC unroll 3
    for (int round = 1; round < kBlockWords; round *= 2) {
#pragma GCC unroll 4
      for (int i = 0; i < kBlockWords / 2; ++i) {
        const Words a = words[2 * i], b = words[2 * i + 1];
        next[i] = shuffle<[](int j) { return 2 * j; }>(a, b);
        next[i + kBlockWords / 2] = shuffle<[](int j) { return 2 * j + 1; }>(a, b);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kBlockWords; ++i) words[i] = next[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < kBlockWords; ++i) split(words[i], rows + i * kPerWord * step, step);
  }

  static void split(Words word, V* rows, int step) {
    if constexpr (std::is_same_v<T, float>) {
      rows[0] = (Floats)word;
    } else if constexpr (std::is_same_v<T, BrainFloat>) {
      rows[0] = (Floats)(word << 16);
      rows[step] = (Floats)(word & 0xffff0000);
    } else if constexpr (kIsHalf<T>) {
      rows[0] = decode<T>(__builtin_convertvector(word, Shorts));
      rows[step] = decode<T>(__builtin_convertvector(word >> 16, Shorts));
    } else {
      for (int i = 0; i < kPerWord; ++i) rows[i * step] = (Ints)(word << (24 - 8 * i)) >> 24;
    }
  }

  template <int Vectors>
  void run_columns(int64_t col) {
    if constexpr (Vectors > 1) {
      if (p_.n - col <= (Vectors - 1) * kLanes) return run_columns<Vectors - 1>(col);
    }
    for (int64_t first = 0; first < p_.k; first += kDepth) {
      const int64_t depth = least(kDepth, p_.k - first);
      for (int64_t k = 0; k < depth; k += kC0) {
        const byte* blocks = p_.right + ((first + k) / kC0 * padded_n_ + col) * kBlockBytes;
        for (int v = 0; v < Vectors; ++v) {
          unpack(blocks + v * kLanes * kBlockBytes, panel_ + k * Vectors + v, Vectors);
        }
      }
      run_rows<kRows, Vectors>(0, col, first, depth);
    }
  }

  template <int Height, int Vectors>
  void run_rows(int64_t row, int64_t col, int64_t first, int64_t depth) const {
    for (; row + Height <= p_.m; row += Height) run_tile<Height, Vectors>(row, col, first, depth);
    if constexpr (Height > 1) run_rows<Height / 2, Vectors>(row, col, first, depth);
  }

  template <int Height, int Vectors>
  [[gnu::flatten]] void run_tile(uint64_t row, uint64_t col, int64_t first, int64_t depth) const {
    V sums[Height][Vectors];
    byte* home[Vectors];
#pragma GCC unroll 3
    for (int v = 0; v < Vectors; ++v) {
      const uint64_t at = col + v * kLanes;
      home[v] =
          p_.sums + (at / kFractalRows * padded_m_ + row) * kSumBlockBytes + at % kFractalRows * 4;
      const bool continues = p_.accumulates || first > 0;
      const V start = p_.bias ? read<V>(p_.bias + at * 4) : V{};
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
        sums[i][v] = continues ? read<V>(home[v] + i * kSumBlockBytes) : start;
      }
    }
    const Scalar* left = left_ + row / kFractalRows * kFractalRows * padded_k_ +
                         first * kFractalRows + row % kFractalRows * kC0;
    const V* right = panel_;
    const auto step = [&](int k) {
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 3
        for (int v = 0; v < Vectors; ++v) {
          sums[i][v] = multiply_add(left[i * kC0 + k], right[k * Vectors + v], sums[i][v]);
        }
      }
    };
    for (; depth >= kC0; depth -= kC0, left += kFractalRows * kC0, right += kC0 * Vectors) {
#pragma GCC unroll 2
      for (int k = 0; k < kC0; ++k) step(k);
    }
#pragma GCC unroll 1
    for (int k = 0; k < depth; ++k) step(k);
    const int64_t valid = p_.n - col;
#pragma GCC unroll 3
    for (int v = 0; v < Vectors; ++v) {
      const int64_t count = v + 1 < Vectors ? kLanes : valid - v * kLanes;
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) write(home[v] + i * kSumBlockBytes, sums[i][v], count);
    }
  }

  const Product p_;
  const int64_t padded_m_, padded_k_, padded_n_;
  const Scalar* left_;
  V panel_[kDepth * kVectors];
};

}  // namespace

void multiply(const Product& product) {
  switch (product.dtype) {
    case Dtype::float16:
      return by_range(product.is_wide, [&]<typename H>(H) { Cube<H>(product).run(); });
    case Dtype::bfloat16:
      return Cube<BrainFloat>(product).run();
    case Dtype::float32:
      return Cube<float>(product).run();
    default:
      return Cube<int8_t>(product).run();
  }
}

}  // namespace ascend::TVM_ASCEND_SIMD
