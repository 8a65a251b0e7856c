#include "vector_bench.h"

__global__ __aicore__ void bench(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR numbers) {
  InUb(x, y, numbers, [](const Numbers& given) {
    TENSORS(float);
    if (n[0]) ReduceSum(t, a, t, n[0]), Duplicate(t, 0, 8);
    Duplicate(y, GetReduceRepeatSumSpr<float>() + GetAccVal<float>(), 8);
  });
}
