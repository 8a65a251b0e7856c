#include <initializer_list>

#include "vector_bench.h"

// Each call in both forms, for the first 200 elements. A mask of 40 covers them in five repeats.
#define UNARY(Name, ...)                   \
  ON(Name) Name(y, a, ##__VA_ARGS__, 200); \
  ON(Name##Masked) Name(y, a, ##__VA_ARGS__, 40, 5, {1, 1, 5, 5})
#define BINARY(Name)           \
  ON(Name) Name(y, a, b, 200); \
  ON(Name##Masked) Name(y, a, b, 40, 5, {1, 1, 1, 5, 5, 5})

void Arithmetic(const Numbers& given) {
  TENSORS(float);
  UNARY(Abs);
  UNARY(Exp);
  UNARY(Ln);
  UNARY(Reciprocal);
  UNARY(Relu);
  UNARY(Rsqrt);
  UNARY(Sqrt);
  UNARY(Adds, 3);
  UNARY(Muls, 3);
  UNARY(Maxs, 3);
  UNARY(Mins, 3);
  UNARY(LeakyRelu, 3);
  UNARY(Axpy, 3);
  BINARY(Add);
  BINARY(Sub);
  BINARY(Mul);
  BINARY(Div);
  BINARY(Max);
  BINARY(Min);
  BINARY(AddRelu);
  BINARY(SubRelu);
  BINARY(MulAddDst);
  BINARY(FusedMulAdd);
  BINARY(FusedMulAddRelu);
  BINARY(MulAddRelu);
  ON(Duplicate) Duplicate(y, 3, 200);
  ON(DuplicateMasked) Duplicate(y, 3, 40, 5, 1, 5);
  ON(AxpyOfHalves) Axpy(y, Region<half>(1), 1000, 200);
  ON(MulAddDstOfHalves)
  MulAddDst<float, half>(y, Region<half>(1), Region<half>(2), 40, 2, {1, 1, 1, 5, 0, 0});
  ON(CountAsSet) {
    SetMaskCount(), SetVectorMask<float, MaskMode::COUNTER>(200);
    Adds<float, false>(y, a, 3, 1), Muls<float, float, false>(y, y, 2, 1);
  }
  ON(Overlapping)
  Add(y[n[0]], y[n[1]], y[n[2]], n[3], n[4], BinaryRepeatParams(1, 1, 1, n[5], n[6], n[7]));
  ON(OverlappingCount) Abs(y[n[0]], y[n[1]], n[2]);
}

void Logic(const Numbers& given) {
  TENSORS(int16_t);
  ON(And) And(y, a, b, 200);
  ON(Or) Or(y, a, b, 100, 1, {}), Or(y[96], a[96], b[96], 104);
  ON(Not) Not(y, a, 200);
  ON(AndOfWords) And(Region<int32_t>(0), Region<int32_t>(1), Region<int32_t>(2), 200);
  ON(ShiftLeft) ShiftLeft<int16_t, int16_t>(y, a, n[0], 200);
  ON(ShiftRight) ShiftRight(y, a, 3, 200);
  ON(ShiftRightUnsigned) ShiftRight(Region<uint16_t>(0), Region<uint16_t>(1), 3, 200);
  ON(ShiftRightRounded)
  ShiftRight(y, a, 3, 128, 1, {}, true), ShiftRight(y[128], a[128], 3, 72, 1, {}, true);
}

#define CAST(from, to) ON(from##_##to) Cast(Region<to>(0), Region<from>(1), RoundMode(n[0]), 200)

void Casts(const Numbers& given) {
  TENSORS(half);
  CAST(float, half);
  CAST(float, bfloat16_t);
  CAST(float, float);
  CAST(float, int16_t);
  CAST(float, int32_t);
  CAST(float, int64_t);
  CAST(half, float);
  CAST(half, int32_t);
  CAST(half, int16_t);
  CAST(half, int8_t);
  CAST(half, uint8_t);
  CAST(half, int4b_t);
  CAST(bfloat16_t, float);
  CAST(bfloat16_t, int32_t);
  CAST(int4b_t, half);
  CAST(int8_t, half);
  CAST(uint8_t, half);
  CAST(int16_t, half);
  CAST(int16_t, float);
  CAST(int32_t, float);
  CAST(int32_t, half);
  CAST(int32_t, int16_t);
  CAST(int32_t, int64_t);
  CAST(int64_t, float);
  CAST(int64_t, int32_t);
  CAST(float, int8_t);
  ON(Dequantize) SetDeqScale(half(0.25)), Cast(y, Region<int32_t>(1), RoundMode::CAST_NONE, 200);
  ON(NarrowInPlace) Cast(y, Region<float>(0), RoundMode::CAST_NONE, 200);
  ON(WidenUpperHalf) Cast(Region<float>(0), y[256], RoundMode::CAST_NONE, 256);
  ON(WidenInPlace) Cast(Region<float>(0), y, RoundMode::CAST_NONE, n[0]);
}

void Selection(const Numbers& given) {
  TENSORS(float);
  const auto bits = Region<uint8_t>(3), result = Region<uint8_t>(0);
  const auto mode = CMPMODE(n[0]);
  constexpr auto kSame = SELMODE::VSEL_CMPMASK_SPR, kScalar = SELMODE::VSEL_TENSOR_SCALAR_MODE,
                 kTensor = SELMODE::VSEL_TENSOR_TENSOR_MODE;
  ON(Compare) Compare(result, a, b, mode, n[1]);
  ON(CompareMasked) Compare(result, a, b, mode, 1, 3, {});
  ON(Compares) Compares(result, a, 1, mode, n[1]);
  ON(CompareScalarMasked) CompareScalar(result, a, 1, mode, 1, 3, {});
  ON(CompareIntegers) Compare(result, Region<int32_t>(1), Region<int32_t>(2), mode, 64);
  ON(GetCmpMask) Compare(Region<half>(1), Region<half>(2), mode, 128, {}), GetCmpMask(result);
  ON(SelectSame) Select(y, bits, a, b, kSame, 200);
  ON(SelectScalar) Select(y, bits, a, 7, kScalar, 200);
  ON(SelectTensor) Select(y, bits, a, b, kTensor, 200);
  ON(SelectWrongMode) Select(y, bits, a, b, kScalar, 200);
  SetMaskCount(), SetVectorMask<float, MaskMode::COUNTER>(200);
  ON(SelectSameByRegister) SetCmpMask(bits), Select<float, kSame>(y, a, b, 1, {});
  ON(SelectScalarByRegister) SetCmpMask(b), Select(y, bits, a, 1, {});
  ON(SelectByAddress) SetCmpMask(bits), Select<float, kTensor>(y, a, b, 1, {});
  ON(CompareKeepsMask) Compare(bits, a, b, CMPMODE::LT, 64), Adds<float, false>(y, a, 0, 1);
  SetMaskNorm(), ResetMask();
  ON(StaleRegister) SetCmpMask(bits), Select(y, bits, a, 7, kScalar, 8), GetCmpMask(bits);
}

// n: how the mask is given, a length or a count, the repeats, and then block and repeat strides.
#define MASKED(Name, ...)                                          \
  ON(Name) {                                                       \
    const auto call = [&](auto is_set, auto mask) {                \
      constexpr bool kSet = is_set;                                \
      __VA_ARGS__;                                                 \
    };                                                             \
    if (n[0] >= 4) SetMaskCount();                                 \
    if (n[0] == 2) SetVectorMask<T>(n[1]);                         \
    if (n[0] == 3) SetVectorMask<T>(given.bits[1], given.bits[0]); \
    if (n[0] == 4) SetVectorMask<T, MaskMode::COUNTER>(n[1]);      \
    if (n[0] >= 2 && n[0] <= 4)                                    \
      call(std::false_type(), MASK_PLACEHOLDER);                   \
    else if (n[0] == 0)                                            \
      call(std::true_type(), n[1]);                                \
    else                                                           \
      call(std::true_type(), given.bits);                          \
  }

template <class T>
void Masks(const Numbers& given) {
  TENSORS(T);
  const BinaryRepeatParams binary(n[3], n[4], n[5], n[6], n[7], n[8]);
  const UnaryRepeatParams unary(n[3], n[4], n[6], n[7]);
  MASKED(sub, Sub<T, kSet>(y, a, b, mask, n[2], binary))
  MASKED(axpy, Axpy<T, T, kSet>(y, a, 2, mask, n[2], unary))
  MASKED(fill, Duplicate<T, kSet>(y, 7, mask, n[2], n[3], n[6]))
  MASKED(copy, Copy<T, kSet>(y, a, mask, n[2], CopyRepeatParams(n[3], n[4], n[6], n[7])))
  MASKED(cast,
         Cast<int32_t, T, kSet>(Region<int32_t>(0), a, RoundMode::CAST_RINT, mask, n[2], unary))
  MASKED(select, Select<T, uint8_t, kSet>(y, Region<uint8_t>(3), a, b,
                                          SELMODE::VSEL_TENSOR_TENSOR_MODE, mask, n[2], binary))
  MASKED(gather, Gather(y, a, Region<uint32_t>(3), 3 * sizeof(T), mask, n[2], n[6]))
  MASKED(index, CreateVecIndex(y, -5, mask, n[2], n[3], n[6]))
  MASKED(repeat_sum, WholeReduceSum<T, kSet>(y, a, mask, n[2], 2, n[4], n[7]))
  MASKED(block_max, BlockReduceMax<T, kSet>(y, a, n[2], mask, 2, n[4], n[7]))
  MASKED(pair_sum, PairReduceSum<T, kSet>(y, a, n[2], mask, 2, n[4], n[7]))
}

void MaskFaults(const Numbers& given) {
  TENSORS(float);
  ON(LanesWhileCounting) SetMaskCount(), Abs(y, a, 8, 1, {});
  ON(NoCount) SetMaskCount(), Adds<float, false>(y, a, 1, 1);
  ON(SpoiledMask) ReduceMax(y, a, t, 200), Adds<float, false>(y, a, 1, 1);
  ON(NoBlockStride) Abs(y, a, 64, 1, {0, 1, 8, 8});
  ON(Misaligned) Abs(y, a[1], 8);
  ON(TooLong) Abs(y, a, 64, 65, {});
  ON(Negative) Abs(y, a, -1);
  ON(WrongType) Exp(Region<int32_t>(0), Region<int32_t>(1), 8);
}

void Reductions(const Numbers& given) {
  TENSORS(half);
  ON(WholeReduceMax) WholeReduceMax(y[n[1]], a, 128, 3, 1, 1, 8, ReduceOrder(n[0]));
  ON(WholeReduceMin) WholeReduceMin(y[n[1]], a, 128, 3, 1, 1, 8, ReduceOrder(n[0]));
  ON(RepeatReduceSum) RepeatReduceSum(y, a, n[0], 128, 0, 1, 1, 8);
  ON(ReduceRepeat) ReduceRepeat<ReduceType::SUM>(y, a, 128, 3, 1, 1, 8);
  ON(BlockReduceSum) BlockReduceSum(y, a, 3, 128, 1, 1, 8);
  ON(BlockReduceMin) BlockReduceMin(y, a, 3, 128, 1, 1, 8);
  ON(ReduceDataBlock) ReduceDataBlock<ReduceType::MAX>(y, a, 128, 3, 1, 1, 8);
  ON(ReducePairElem) ReducePairElem<ReduceType::SUM>(y, a, 128, 3, 1, 1, 8);
  ON(ReduceSum) ReduceSum(y, a, t, 1000);
  ON(ReduceSumMasked) ReduceSum(y, a, t, 16, 300, 1);
  ON(ReduceMax) ReduceMax(y, a, t[n[1]], 1000, n[0]);
  ON(ReduceMin) ReduceMin(y, a, t, 1000, n[0]);
  ON(ReduceMaxMasked) ReduceMax(y, a, t, 10, 300, 1, n[0]);
  ON(ReduceMinMasked) ReduceMin(y, a, y, 10, 300, 1, n[0]);
}

// The lists transpose 16 rows of two blocks each. n: the repeats, which halves, and a stray block.
template <class T>
void TransposeRows(const Numbers& given) {
  TENSORS(T);
  constexpr int kBlock = 32 / sizeof(T);
  LocalTensor<T> to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
  for (int i = 0; i < 16; ++i) to[i] = y[i * kBlock], from[i] = a[2 * i * kBlock];
  if (n[3]) from[5] = from[0];
  TransDataTo5HD(to, from, TransDataTo5HDParams(n[1], n[2], n[0], 16, 1));
}

void Arranging(const Numbers& given) {
  TENSORS(int16_t);
  const auto offsets = Region<uint32_t>(3);
  uint64_t kept = 0;
  ON(CreateVecIndex) CreateVecIndex(y, -5, n[0]);
  ON(Brcb) Brcb(y, n[2] ? y : a, 3, BrcbRepeatParams(n[0], n[1]));
  ON(BrcbResetsMask) SetVectorMask<half>(1), Brcb(t, a, 1, {}), Adds<int16_t, false>(y, a, 0, 1);
  ON(CopyCounted) {
    SetMaskCount(), SetVectorMask<half, MaskMode::COUNTER>(144);
    Copy<int16_t, false>(y, a, MASK_PLACEHOLDER, 3, {1, 1, 9, 20});
  }
  ON(Gather) Gather(y, a, offsets, n[0], n[1]);
  ON(Gatherb) Gatherb(y, a, offsets, 2, GatherRepeatParams(n[0], 8));
  ON(GatherMask) GatherMask(y, y, n[0], n[1], n[1], {1, 3, 16, 0}, kept), t.SetValue(0, kept);
  ON(GatherMaskByTensor) GatherMask(y, a, Region<uint16_t>(3), false, 0, {1, 1, 8, 0}, kept);
  ON(Transpose) Transpose(y, y);
  ON(TransposeFloats) Transpose(Region<float>(0), Region<float>(1));
  ON(TransposeExt)
  Transpose(y, a, Region<uint8_t>(3), TransposeParamsExt(2, n[1], n[2], 16, TransposeType(n[0])));
  ON(TransDataTo5HD1) TransposeRows<int8_t>(given);
  ON(TransDataTo5HD2) TransposeRows<int16_t>(given);
  ON(TransDataTo5HD4) TransposeRows<int32_t>(given);
}

template <class T>
void Sorting(const Numbers& given) {
  TENSORS(T);
  constexpr int kList = 256 / sizeof(T);
  const uint16_t lengths[] = {32, uint16_t(n[3]), 32, 32};
  ON(Sort32) Sort32(y, a, Region<uint32_t>(2), n[0]);
  ON(MrgSort) {
    Sort32(t, a, Region<uint32_t>(2), 8);
    MrgSort(y, {t, t[kList], t[2 * kList], t[3 * kList]}, MrgSort4Info(lengths, n[2], n[1], n[0]));
  }
}

__global__ __aicore__ void bench(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR numbers) {
  InUb(x, y, numbers, [](const Numbers& given) {
    for (auto cases : {Arithmetic, Logic, Casts, Selection, MaskFaults, Reductions, Arranging})
      cases(given);
    given.n[9] == 2 ? Sorting<half>(given) : Sorting<float>(given);
    given.n[9] == 2 ? Masks<half>(given) : Masks<float>(given);
  });
}
