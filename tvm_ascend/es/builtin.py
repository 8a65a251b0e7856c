"""The built-in operators. Written by `python -m tvm_ascend.es`; do not edit."""

# ruff: noqa
# fmt: off
from collections.abc import Sequence

import numpy as np

from tvm_ascend.es.builder import GraphBuilder, Several, TensorHolder, TensorLike, call
from tvm_ascend.es.builder import alike
from typing import TYPE_CHECKING


def Abs(X: TensorHolder | TensorLike) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Abs(X)`."""
    return call('Abs', {'X': X})


def Add(A: TensorHolder | TensorLike, B: TensorHolder | TensorLike) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Add(A, B)`."""
    return call('Add', {'A': A, 'B': B})


def ArgMax(data: TensorHolder | TensorLike, *, axis: int = 0, keepdims: int = 1) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ArgMax(data)`."""
    return call('ArgMax', {'data': data}, {'axis': axis, 'keepdims': keepdims}, {'axis': 0, 'keepdims': 1})


def AveragePool(X: TensorHolder | TensorLike, *, kernel_shape: Sequence[int], strides: Sequence[int] | None = None, pads: Sequence[int] | None = None, dilations: Sequence[int] | None = None, ceil_mode: int = 0, count_include_pad: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.AveragePool(X, kernel_shape=...)`."""
    return call('AveragePool', {'X': X}, {'kernel_shape': kernel_shape, 'strides': strides, 'pads': pads, 'dilations': dilations, 'ceil_mode': ceil_mode, 'count_include_pad': count_include_pad}, {'strides': None, 'pads': None, 'dilations': None, 'ceil_mode': 0, 'count_include_pad': 0})


def Bernoulli(input: TensorHolder | TensorLike, *, dtype: str | None = None, seed: float | None = None, stream: str = '') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Bernoulli(input)`."""
    return call('Bernoulli', {'input': input}, {'dtype': dtype, 'seed': seed, 'stream': stream}, {'dtype': None, 'seed': None, 'stream': ''})


def BitCast(input: TensorHolder | TensorLike, *, to: str) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.BitCast(input, to=...)`."""
    return call('BitCast', {'input': input}, {'to': to}, {})


def Clip(X: TensorHolder | TensorLike, *, min: float = float('-inf'), max: float = float('inf')) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Clip(X)`."""
    return call('Clip', {'X': X}, {'min': min, 'max': max}, {'min': float('-inf'), 'max': float('inf')})


def Concat(inputs: Sequence[TensorHolder | TensorLike], *, axis: int, owner_builder: GraphBuilder | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Concat(inputs, axis=...)`."""
    return call('Concat', {'inputs': Several(inputs)}, {'axis': axis}, {}, builder=owner_builder)


def Conv(X: TensorHolder | TensorLike, W: TensorHolder | TensorLike, *, strides: Sequence[int] | None = None, pads: Sequence[int] | None = None, dilations: Sequence[int] | None = None, group: int = 1, layouts: str = '') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Conv(X, W)`."""
    return call('Conv', {'X': X, 'W': W}, {'strides': strides, 'pads': pads, 'dilations': dilations, 'group': group, 'layouts': layouts}, {'strides': None, 'pads': None, 'dilations': None, 'group': 1, 'layouts': ''})


def ConvInteger(x: TensorHolder | TensorLike, w: TensorHolder | TensorLike, x_zero_point: TensorHolder | TensorLike | None = None, w_zero_point: TensorHolder | TensorLike | None = None, *, strides: Sequence[int] | None = None, pads: Sequence[int] | None = None, dilations: Sequence[int] | None = None, group: int = 1, pad_value: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ConvInteger(x, w)`."""
    return call('ConvInteger', {'x': x, 'w': w, 'x_zero_point': x_zero_point, 'w_zero_point': w_zero_point}, {'strides': strides, 'pads': pads, 'dilations': dilations, 'group': group, 'pad_value': pad_value}, {'strides': None, 'pads': None, 'dilations': None, 'group': 1, 'pad_value': 0})


def ConvTranspose(X: TensorHolder | TensorLike, W: TensorHolder | TensorLike, *, strides: Sequence[int] | None = None, pads: Sequence[int] | None = None, dilations: Sequence[int] | None = None, group: int = 1, output_padding: Sequence[int] | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ConvTranspose(X, W)`."""
    return call('ConvTranspose', {'X': X, 'W': W}, {'strides': strides, 'pads': pads, 'dilations': dilations, 'group': group, 'output_padding': output_padding}, {'strides': None, 'pads': None, 'dilations': None, 'group': 1, 'output_padding': None})


def CumProd(x: TensorHolder | TensorLike, *, axis: int = 0, exclusive: int = 0, reverse: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.CumProd(x)`."""
    return call('CumProd', {'x': x}, {'axis': axis, 'exclusive': exclusive, 'reverse': reverse}, {'axis': 0, 'exclusive': 0, 'reverse': 0})


def Expand(input: TensorHolder | TensorLike, *, shape: Sequence[int]) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Expand(input, shape=...)`."""
    return call('Expand', {'input': input}, {'shape': shape}, {})


def Flatten(data: TensorHolder | TensorLike, *, axis: int = 1) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Flatten(data)`."""
    return call('Flatten', {'data': data}, {'axis': axis}, {'axis': 1})


def Gather(data: TensorHolder | TensorLike, indices: TensorHolder | TensorLike, *, axis: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Gather(data, indices)`."""
    return call('Gather', {'data': data, 'indices': indices}, {'axis': axis}, {'axis': 0})


def GatherND(data: TensorHolder | TensorLike, indices: TensorHolder | TensorLike, *, batch_dims: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.GatherND(data, indices)`."""
    return call('GatherND', {'data': data, 'indices': indices}, {'batch_dims': batch_dims}, {'batch_dims': 0})


def Gelu(X: TensorHolder | TensorLike, *, approximate: str = 'none') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Gelu(X)`."""
    return call('Gelu', {'X': X}, {'approximate': approximate}, {'approximate': 'none'})


def Gemm(A: TensorHolder | TensorLike, B: TensorHolder | TensorLike, C: TensorHolder | TensorLike | None = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Gemm(A, B)`."""
    return call('Gemm', {'A': A, 'B': B, 'C': C}, {'alpha': alpha, 'beta': beta, 'transA': transA, 'transB': transB}, {'alpha': 1.0, 'beta': 1.0, 'transA': 0, 'transB': 0})


def GridSample(X: TensorHolder | TensorLike, grid: TensorHolder | TensorLike, *, mode: str = 'linear', padding_mode: str = 'zeros', align_corners: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.GridSample(X, grid)`."""
    return call('GridSample', {'X': X, 'grid': grid}, {'mode': mode, 'padding_mode': padding_mode, 'align_corners': align_corners}, {'mode': 'linear', 'padding_mode': 'zeros', 'align_corners': 0})


def GroupNormalization(X: TensorHolder | TensorLike, scale: TensorHolder | TensorLike, bias: TensorHolder | TensorLike, *, num_groups: int, epsilon: float = 1e-05) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.GroupNormalization(X, scale, bias, num_groups=...)`."""
    return call('GroupNormalization', {'X': X, 'scale': scale, 'bias': bias}, {'num_groups': num_groups, 'epsilon': epsilon}, {'epsilon': 1e-05})


def InstanceNormalization(X: TensorHolder | TensorLike, scale: TensorHolder | TensorLike, B: TensorHolder | TensorLike, *, epsilon: float = 1e-05) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.InstanceNormalization(X, scale, B)`."""
    return call('InstanceNormalization', {'X': X, 'scale': scale, 'B': B}, {'epsilon': epsilon}, {'epsilon': 1e-05})


def LayerNormalization(X: TensorHolder | TensorLike, Scale: TensorHolder | TensorLike, B: TensorHolder | TensorLike, *, axis: int = -1, epsilon: float = 1e-05) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.LayerNormalization(X, Scale, B)`."""
    return call('LayerNormalization', {'X': X, 'Scale': Scale, 'B': B}, {'axis': axis, 'epsilon': epsilon}, {'axis': -1, 'epsilon': 1e-05})


def LeakyRelu(X: TensorHolder | TensorLike, *, alpha: float = 0.01) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.LeakyRelu(X)`."""
    return call('LeakyRelu', {'X': X}, {'alpha': alpha}, {'alpha': 0.01})


def LogSoftmax(input: TensorHolder | TensorLike, *, axis: int = -1) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.LogSoftmax(input)`."""
    return call('LogSoftmax', {'input': input}, {'axis': axis}, {'axis': -1})


def MatMulInteger(A: TensorHolder | TensorLike, B: TensorHolder | TensorLike, a_zero_point: TensorHolder | TensorLike | None = None, b_zero_point: TensorHolder | TensorLike | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.MatMulInteger(A, B)`."""
    return call('MatMulInteger', {'A': A, 'B': B, 'a_zero_point': a_zero_point, 'b_zero_point': b_zero_point})


def MaxPool(X: TensorHolder | TensorLike, *, kernel_shape: Sequence[int], strides: Sequence[int] | None = None, pads: Sequence[int] | None = None, dilations: Sequence[int] | None = None, ceil_mode: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.MaxPool(X, kernel_shape=...)`."""
    return call('MaxPool', {'X': X}, {'kernel_shape': kernel_shape, 'strides': strides, 'pads': pads, 'dilations': dilations, 'ceil_mode': ceil_mode}, {'strides': None, 'pads': None, 'dilations': None, 'ceil_mode': 0})


def Multinomial(input: TensorHolder | TensorLike, *, sample_size: int = 1, dtype: str = 'int32', seed: float | None = None, stream: str = '') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Multinomial(input)`."""
    return call('Multinomial', {'input': input}, {'sample_size': sample_size, 'dtype': dtype, 'seed': seed, 'stream': stream}, {'sample_size': 1, 'dtype': 'int32', 'seed': None, 'stream': ''})


def PRelu(X: TensorHolder | TensorLike, slope: TensorHolder | TensorLike) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.PRelu(X, slope)`."""
    return call('PRelu', {'X': X, 'slope': slope})


def Pad(data: TensorHolder | TensorLike, *, pads: Sequence[int], mode: str = 'constant', constant_value: float = 0.0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Pad(data, pads=...)`."""
    return call('Pad', {'data': data}, {'pads': pads, 'mode': mode, 'constant_value': constant_value}, {'mode': 'constant', 'constant_value': 0.0})


def Quantize(X: TensorHolder | TensorLike, *, scale: float = 1.0, zero_point: int = 0, to: str = 'int8') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Quantize(X)`."""
    return call('Quantize', {'X': X}, {'scale': scale, 'zero_point': zero_point, 'to': to}, {'scale': 1.0, 'zero_point': 0, 'to': 'int8'})


def RMSNormalization(X: TensorHolder | TensorLike, scale: TensorHolder | TensorLike, *, axis: int = -1, epsilon: float = 1e-05) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RMSNormalization(X, scale)`."""
    return call('RMSNormalization', {'X': X, 'scale': scale}, {'axis': axis, 'epsilon': epsilon}, {'axis': -1, 'epsilon': 1e-05})


def RandomNormal(*, shape: Sequence[int], dtype: str = 'float32', mean: float = 0.0, scale: float = 1.0, seed: float | None = None, stream: str = '', owner_builder: GraphBuilder | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RandomNormal(shape=...)`."""
    return call('RandomNormal', {}, {'shape': shape, 'dtype': dtype, 'mean': mean, 'scale': scale, 'seed': seed, 'stream': stream}, {'dtype': 'float32', 'mean': 0.0, 'scale': 1.0, 'seed': None, 'stream': ''}, builder=owner_builder)


def RandomNormalLike(input: TensorHolder | TensorLike, *, dtype: str | None = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None, stream: str = '') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RandomNormalLike(input)`."""
    return call('RandomNormalLike', {'input': input}, {'dtype': dtype, 'mean': mean, 'scale': scale, 'seed': seed, 'stream': stream}, {'dtype': None, 'mean': 0.0, 'scale': 1.0, 'seed': None, 'stream': ''})


def RandomUniform(*, shape: Sequence[int], dtype: str = 'float32', low: float = 0.0, high: float = 1.0, seed: float | None = None, stream: str = '', owner_builder: GraphBuilder | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RandomUniform(shape=...)`."""
    return call('RandomUniform', {}, {'shape': shape, 'dtype': dtype, 'low': low, 'high': high, 'seed': seed, 'stream': stream}, {'dtype': 'float32', 'low': 0.0, 'high': 1.0, 'seed': None, 'stream': ''}, builder=owner_builder)


def RandomUniformLike(input: TensorHolder | TensorLike, *, dtype: str | None = None, low: float = 0.0, high: float = 1.0, seed: float | None = None, stream: str = '') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RandomUniformLike(input)`."""
    return call('RandomUniformLike', {'input': input}, {'dtype': dtype, 'low': low, 'high': high, 'seed': seed, 'stream': stream}, {'dtype': None, 'low': 0.0, 'high': 1.0, 'seed': None, 'stream': ''})


def ReduceMax(data: TensorHolder | TensorLike, *, axes: Sequence[int] | None = None, keepdims: int = 1) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ReduceMax(data)`."""
    return call('ReduceMax', {'data': data}, {'axes': axes, 'keepdims': keepdims}, {'axes': None, 'keepdims': 1})


def Requantize(sums: TensorHolder | TensorLike, bias: TensorHolder | TensorLike, scale: TensorHolder | TensorLike, *, exponent: int = 0, zero_point: int = 0, to: str = 'int8', bias_bits: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Requantize(sums, bias, scale)`."""
    return call('Requantize', {'sums': sums, 'bias': bias, 'scale': scale}, {'exponent': exponent, 'zero_point': zero_point, 'to': to, 'bias_bits': bias_bits}, {'exponent': 0, 'zero_point': 0, 'to': 'int8', 'bias_bits': 0})


def Reshape(data: TensorHolder | TensorLike, *, shape: Sequence[int]) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Reshape(data, shape=...)`."""
    return call('Reshape', {'data': data}, {'shape': shape}, {})


def Resize(X: TensorHolder | TensorLike, *, sizes: Sequence[int], scales: Sequence[float] | None = None, mode: str = 'nearest', coordinate_transformation_mode: str = 'half_pixel', nearest_mode: str = 'round_prefer_floor') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Resize(X, sizes=...)`."""
    return call('Resize', {'X': X}, {'sizes': sizes, 'scales': scales, 'mode': mode, 'coordinate_transformation_mode': coordinate_transformation_mode, 'nearest_mode': nearest_mode}, {'scales': None, 'mode': 'nearest', 'coordinate_transformation_mode': 'half_pixel', 'nearest_mode': 'round_prefer_floor'})


def RoiAlign(X: TensorHolder | TensorLike, rois: TensorHolder | TensorLike, batch_indices: TensorHolder | TensorLike, *, mode: str = 'avg', coordinate_transformation_mode: str = 'half_pixel', output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0, spatial_scale: float = 1.0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.RoiAlign(X, rois, batch_indices)`."""
    return call('RoiAlign', {'X': X, 'rois': rois, 'batch_indices': batch_indices}, {'mode': mode, 'coordinate_transformation_mode': coordinate_transformation_mode, 'output_height': output_height, 'output_width': output_width, 'sampling_ratio': sampling_ratio, 'spatial_scale': spatial_scale}, {'mode': 'avg', 'coordinate_transformation_mode': 'half_pixel', 'output_height': 1, 'output_width': 1, 'sampling_ratio': 0, 'spatial_scale': 1.0})


def Saturate(X: TensorHolder | TensorLike, other: TensorHolder | TensorLike | None = None, *, factors: Sequence[float], zeros: Sequence[int], zero_point: int = 0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Saturate(X, factors=..., zeros=...)`."""
    return call('Saturate', {'X': X, 'other': other}, {'factors': factors, 'zeros': zeros, 'zero_point': zero_point}, {'zero_point': 0})


def ScatterElements(data: TensorHolder | TensorLike, indices: TensorHolder | TensorLike, updates: TensorHolder | TensorLike, *, axis: int = 0, reduction: str = 'none') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ScatterElements(data, indices, updates)`."""
    return call('ScatterElements', {'data': data, 'indices': indices, 'updates': updates}, {'axis': axis, 'reduction': reduction}, {'axis': 0, 'reduction': 'none'})


def ScatterND(data: TensorHolder | TensorLike, indices: TensorHolder | TensorLike, updates: TensorHolder | TensorLike, *, reduction: str = 'none') -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.ScatterND(data, indices, updates)`."""
    return call('ScatterND', {'data': data, 'indices': indices, 'updates': updates}, {'reduction': reduction}, {'reduction': 'none'})


def Slice(data: TensorHolder | TensorLike, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None, steps: Sequence[int] | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Slice(data, starts=..., ends=...)`."""
    return call('Slice', {'data': data}, {'starts': starts, 'ends': ends, 'axes': axes, 'steps': steps}, {'axes': None, 'steps': None})


def Softplus(X: TensorHolder | TensorLike, *, beta: float = 1.0, threshold: float = 20.0) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Softplus(X)`."""
    return call('Softplus', {'X': X}, {'beta': beta, 'threshold': threshold}, {'beta': 1.0, 'threshold': 20.0})


def Split(input: TensorHolder | TensorLike, *, axis: int = 0, split: Sequence[int]) -> list[TensorHolder]:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Split(input, split=...)`."""
    return call('Split', {'input': input}, {'axis': axis, 'split': split}, {'axis': 0}, outputs=(-1,))


def Squeeze(data: TensorHolder | TensorLike, *, axes: Sequence[int] | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Squeeze(data)`."""
    return call('Squeeze', {'data': data}, {'axes': axes}, {'axes': None})


def Tile(input: TensorHolder | TensorLike, *, repeats: Sequence[int]) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Tile(input, repeats=...)`."""
    return call('Tile', {'input': input}, {'repeats': repeats}, {})


def TopK(X: TensorHolder | TensorLike, *, k: int | None = None, axis: int = -1, largest: int = 1) -> tuple[TensorHolder, TensorHolder]:
    """Add a node to the graph of its inputs; keywords are attributes: `es.TopK(X)`."""
    return call('TopK', {'X': X}, {'k': k, 'axis': axis, 'largest': largest}, {'k': None, 'axis': -1, 'largest': 1}, outputs=(None, None))


def Transpose(data: TensorHolder | TensorLike, *, perm: Sequence[int] | None = None) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Transpose(data)`."""
    return call('Transpose', {'data': data}, {'perm': perm}, {'perm': None})


def Unsqueeze(data: TensorHolder | TensorLike, *, axes: Sequence[int]) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Unsqueeze(data, axes=...)`."""
    return call('Unsqueeze', {'data': data}, {'axes': axes}, {})


def Where(condition: TensorHolder | TensorLike, X: TensorHolder | TensorLike, Y: TensorHolder | TensorLike) -> TensorHolder:
    """Add a node to the graph of its inputs; keywords are attributes: `es.Where(condition, X, Y)`."""
    return call('Where', {'condition': condition, 'X': X, 'Y': Y})


Acos = alike(Abs, 'Acos')
Acosh = alike(Abs, 'Acosh')
And = alike(Add, 'And')
ArgMin = alike(ArgMax, 'ArgMin')
Asin = alike(Abs, 'Asin')
Asinh = alike(Abs, 'Asinh')
Atan = alike(Abs, 'Atan')
Atanh = alike(Abs, 'Atanh')
BitwiseAnd = alike(Add, 'BitwiseAnd')
BitwiseNot = alike(Abs, 'BitwiseNot')
BitwiseOr = alike(Add, 'BitwiseOr')
BitwiseXor = alike(Add, 'BitwiseXor')
Cast = alike(BitCast, 'Cast')
Ceil = alike(Abs, 'Ceil')
Cos = alike(Abs, 'Cos')
Cosh = alike(Abs, 'Cosh')
CumSum = alike(CumProd, 'CumSum')
Det = alike(Abs, 'Det')
Div = alike(Add, 'Div')
Equal = alike(Add, 'Equal')
Erf = alike(Abs, 'Erf')
Exp = alike(Abs, 'Exp')
Floor = alike(Abs, 'Floor')
FloorDiv = alike(Add, 'FloorDiv')
FloorMod = alike(Add, 'FloorMod')
GatherElements = alike(Gather, 'GatherElements')
GlobalAveragePool = alike(Abs, 'GlobalAveragePool')
Greater = alike(Add, 'Greater')
GreaterOrEqual = alike(Add, 'GreaterOrEqual')
IsFinite = alike(Abs, 'IsFinite')
IsInf = alike(Abs, 'IsInf')
IsNaN = alike(Abs, 'IsNaN')
Less = alike(Add, 'Less')
LessOrEqual = alike(Add, 'LessOrEqual')
Log = alike(Abs, 'Log')
MatMul = alike(Add, 'MatMul')
Max = alike(Add, 'Max')
Min = alike(Add, 'Min')
Mul = alike(Add, 'Mul')
Neg = alike(Abs, 'Neg')
Not = alike(Abs, 'Not')
NotEqual = alike(Add, 'NotEqual')
Or = alike(Add, 'Or')
Pow = alike(Add, 'Pow')
ReduceMean = alike(ReduceMax, 'ReduceMean')
ReduceMin = alike(ReduceMax, 'ReduceMin')
ReduceProd = alike(ReduceMax, 'ReduceProd')
ReduceSum = alike(ReduceMax, 'ReduceSum')
Relu = alike(Abs, 'Relu')
Round = alike(Abs, 'Round')
Rsqrt = alike(Abs, 'Rsqrt')
Sigmoid = alike(Abs, 'Sigmoid')
Sign = alike(Abs, 'Sign')
Silu = alike(Abs, 'Silu')
Sin = alike(Abs, 'Sin')
Sinh = alike(Abs, 'Sinh')
Softmax = alike(LogSoftmax, 'Softmax')
Sqrt = alike(Abs, 'Sqrt')
Square = alike(Abs, 'Square')
Sub = alike(Add, 'Sub')
Tan = alike(Abs, 'Tan')
Tanh = alike(Abs, 'Tanh')
Trunc = alike(Abs, 'Trunc')
TruncateMod = alike(Add, 'TruncateMod')
Xor = alike(Add, 'Xor')

if not TYPE_CHECKING:  # a type checker would take a computed list for an empty one
    __all__ = [name for name, f in globals().items() if getattr(f, '__module__', '') == __name__]
