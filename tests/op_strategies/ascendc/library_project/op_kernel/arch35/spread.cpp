// This is for the 950 alone.
__global__ __aicore__ void spread() {}
