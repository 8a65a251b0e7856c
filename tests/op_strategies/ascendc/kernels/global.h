// A GlobalTensor in one expression.
#pragma once

#include "kernel_operator.h"

template <class T>
AscendC::GlobalTensor<T> Global(T* start) {
  AscendC::GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(start);
  return tensor;
}
