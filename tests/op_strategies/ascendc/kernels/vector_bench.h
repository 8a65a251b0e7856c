// Four tensors in UB, which come from the input and go to the output after one named case has run.
#pragma once

#include "kernel_operator.h"

using namespace AscendC;

struct Numbers {
  char name[32];
  uint64_t bits[2];
  int32_t n[12];
};

constexpr uint32_t kBytes = 16384;  // of each tensor

template <class T>
LocalTensor<T> Region(int number) {
  return LocalTensor<uint8_t>(TPosition::VECCALC, number * kBytes, kBytes).ReinterpretCast<T>();
}

template <class Body>
void InUb(GM_ADDR input, GM_ADDR output, GM_ADDR numbers, Body body) {
  GlobalTensor<uint8_t> from, to;
  from.SetGlobalBuffer(input), to.SetGlobalBuffer(output);
  for (int i = 0; i < 4; ++i) DataCopy(Region<uint8_t>(i), from[i * kBytes], kBytes);
  PipeBarrier<PIPE_ALL>();
  body(*reinterpret_cast<const Numbers*>(numbers));
  PipeBarrier<PIPE_ALL>();
  for (int i = 0; i < 4; ++i) DataCopy(to[i * kBytes], Region<uint8_t>(i), kBytes);
}

#define TENSORS(T)                                                                   \
  const auto y = Region<T>(0), a = Region<T>(1), b = Region<T>(2), t = Region<T>(3); \
  const auto n = given.n
#define ON(case) if (__builtin_strcmp(given.name, #case) == 0)
