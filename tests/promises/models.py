"""The models that the stored files were made from. They cannot change without those files."""

import numpy as np
import onnx


def _model(graph, **weights):
    head = '<ir_version: 9, opset_import: ["" : 17, "my" : 1]>'
    model = onnx.parser.parse_model(f"{head}\n{graph}")
    for name, weight in weights.items():
        array = values(weight) if isinstance(weight, tuple) else np.asarray(weight)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def values(shape, dtype="float32"):
    """Between -1 and 1, and the same in every version of NumPy."""
    return np.sin(np.arange(np.prod(shape)) * 1.7 + 1).reshape(shape).astype(dtype)


def inputs_of(model):
    """Floats between -1 and 1, and integers from 0 to 3."""
    inputs = {}
    for given in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        shape = tuple(size.dim_value for size in given.type.tensor_type.shape.dim)
        numbers = values(shape) if dtype.kind == "f" else values(shape) * 1.9 + 2
        inputs[given.name] = numbers.astype(dtype)
    return inputs


def every_tiling():
    """Separate operators, which between them have every kind of tiling and of packed weight."""
    return _model(
        """tilings (
            float[256, 384] a, float[4, 64, 96] left, float[4, 96, 80] right, int8[128, 256] whole,
            float[1, 32, 56, 56] image, float[1, 3, 96, 96] photo, float[512, 1024] rows,
            float[1, 4, 256, 64] q, float[1, 4, 64, 256] k, float[1, 4, 256, 64] v, int64[4096] ids
        ) => (
            float[256, 192] dense, float[4, 64, 80] batched, int32[128, 96] exact,
            float[1, 48, 56, 56] filtered, float[1, 16, 48, 48] stem,
            float[1, 32, 56, 56] depthwise, float[1, 32, 28, 28] pooled, float[1, 32, 28, 28] mean,
            float[512, 1024] tanh, float[512, 1024] softmax, float[512, 1024] normed,
            float[512] sums, float[1024, 512] transposed, float[512, 600] part,
            float[516, 1028] padded, float[1, 4, 256, 64] attended, float[4096, 256] found
        ) {
            [product] product = MatMul (a, w)
            [bias] biased = Add (product, c)
            [relu] dense = Relu (biased)
            [batched] batched = MatMul (left, right)
            [exact] exact = MatMulInteger (whole, w_whole)
            [filtered] filtered = Conv <pads = [1, 1, 1, 1]> (image, w_filter)
            [stem] stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (photo, w_stem)
            [depthwise] depthwise = Conv <group = 32, pads = [1, 1, 1, 1]> (image, w_depth)
            [pooled] pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (image)
            [mean] mean = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (image)
            [tanh] tanh = Tanh (rows)
            [softmax] softmax = Softmax (rows)
            [normed] normed = LayerNormalization (rows, gamma, gamma)
            [sums] sums = ReduceSum <keepdims = 0> (rows, one)
            [transposed] transposed = Transpose (rows)
            [part] part = Slice (rows, one, end, one)
            [padded] padded = Pad (rows, pads)
            [scores] scores = MatMul (q, k)
            [weights] weights = Softmax (scores)
            [attended] attended = MatMul (weights, v)
            [found] found = Gather (table, ids)
        }""",
        w=(384, 192),
        c=(192,),
        w_whole=(values((256, 96)) * 100).astype("int8"),
        w_filter=(48, 32, 3, 3),
        w_stem=(16, 3, 3, 3),
        w_depth=(32, 1, 3, 3),
        gamma=(1024,),
        one=[1],
        end=[601],
        pads=[2, 2, 2, 2],
        table=(50, 256),
    )


def network():
    """The cube, the vector unit, copies and the AI CPU, with comparisons and roundings."""
    return _model(
        """network (float[1, 3, 8, 8] image, int64[3] ids) => (
            float[1, 10] scores, float[3, 16] rows, int32[3, 16] whole, double[1, 10] cosines
        ) {
            [conv] filtered = Conv <pads = [1, 1, 1, 1]> (image, filters, bias)
            [relu] positive = Relu (filtered)
            [pool] pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (positive)
            [flatten] flat = Flatten (pooled)
            [dense] logits = Gemm (flat, weights, offsets)
            [softmax] scores = Softmax (logits)
            [embed] found = Gather (table, ids)
            [less] negative = Less (found, zero)
            [tanh] squashed = Tanh (found)
            [where] rows = Where (negative, found, squashed)
            [scale] large = Mul (found, four)
            [floor] floor = Floor (large)
            [cast] whole = Cast <to = 6> (floor)
            [widen] wide = Cast <to = 11> (scores)
            [cos] cosines = Cos (wide)
        }""",
        filters=(8, 3, 3, 3),
        bias=(8,),
        weights=(32, 10),
        offsets=(10,),
        table=(5, 16),
        zero=np.float32(0),
        four=np.float32(4),
    )


def with_own_operators():
    """The operators of the generated projects: each adds its inputs."""
    return _model(
        """own (float[4, 40] x, float[4, 40] y) => (float[4, 40] z) {
            [core] sum = my.CoreAdd <scale = 2.0> (x, y)
            [cpu] z = my.CpuAdd (sum, y)
        }"""
    )


def for_the_plugin():
    """What the C++ tutorial's pass and its blending kernel work on."""
    return _model(
        """plugin (float[4, 32] x, float16[7, 143] a) => (float[4, 16] y, float16[7, 143] z) {
            [product] product = MatMul (x, w)
            [bias] y = Add (c, product)
            [negate] b = Neg (a)
            [blend] z = my.BlendBlocks <weight = 0.25> (a, b)
        }""",
        w=(32, 16),
        c=(16,),
    )
