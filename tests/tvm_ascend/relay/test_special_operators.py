"""Relay's detection, sparse, signal and quantised operators, against NumPy or worked by hand."""

import numpy as np
import pytest
import tvm
from numpy.lib.stride_tricks import sliding_window_view
from tvm import relay
from tvm.relay import nn, qnn, vision

import tvm_ascend
from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend import AscendError

c = relay.const
# A class, a score and two corners. The first two overlap by 0.81, and so do the first and third.
BOXES = np.float32(
    [[0, 0.7, 1, 1, 10, 10], [0, 0.9, 0, 0, 10, 10], [1, 0.8, 0, 0, 10, 10], [0, 0.1, 20, 0, 30, 9]]
)[None]
RAMP = np.arange(64, dtype="float32").reshape(1, 1, 8, 8)
SIGNAL = normal(2, 16)
FRAMES = np.fft.rfft(sliding_window_view(SIGNAL, 8, 1)[:, ::4]).transpose(0, 2, 1)
IDS = np.int32([2, 0, 2, 1])
IMAGE, FILTERS = normal(1, 4, 5, 5), normal(2, 4, 2, 2)
BYTES = (normal(1, 16, 5, 5) * 30).astype("int8")
KERNELS = (normal(16, 16, 2, 2) * 30).astype("int8")


def convolved(x, w):
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(x, (2, 2), (2, 3)), w)


def suppressed(boxes, **options):
    count, valid, places = vision.get_valid_counts(boxes, 0.2)
    return vision.non_max_suppression(valid, count, places, **options)


def by_class(boxes):
    corners = relay.strided_slice(boxes, [2], [6], axes=[2])
    scores = relay.reshape(relay.take(boxes, c(1), 2), (1, 1, 4))
    chosen, count = vision.all_class_non_max_suppression(corners, scores, 4, 0.5, 0.05)
    return relay.Tuple([relay.strided_slice(chosen, [0], [2]), count])


def kept(*rows):
    return np.concatenate([BOXES[:, rows], np.full((1, 4 - len(rows), 6), -1, "float32")], 1)


def distinct(ids):
    values, _, inverse, count, counts = relay.unique(ids, is_sorted=False, return_counts=True)
    first = [relay.strided_slice(each, [0], [3]) for each in (values, counts)]
    return relay.Tuple([*first, inverse, count])


CASES = {
    "valid counts": (
        BOXES,
        lambda x: vision.get_valid_counts(x, 0.75).astuple(),
        [[2], kept(1, 2), [[1, 2, -1, -1]]],
    ),
    "nms": (BOXES, lambda x: suppressed(x).astuple(), [[[1, 2, -1, -1]], [[2]]]),
    "nms across classes": (
        BOXES,
        lambda x: suppressed(x, force_suppress=True, return_indices=False),
        kept(1),
    ),
    "nms by class": (BOXES, by_class, [[[0, 0, 1], [0, 0, 3]], [2]]),
    "roi_align": (  # the mean of a ramp is its value at the middle of each bin
        RAMP,
        lambda x: vision.roi_align(x, c(np.float32([[0, 2, 4, 10, 12]])), 2, 0.5, 2),
        np.float32([[[[26, 28], [42, 44]]]]),
    ),
    "roi_align's maximum": (  # the last sample of a bin is half a pixel beyond its middle
        RAMP,
        lambda x: vision.roi_align(x, c(np.float32([[0, 2, 4, 10, 12]])), 2, 0.5, mode="max"),
        np.float32([[[[26, 28], [42, 44]]]]) + 4.5,
    ),
    "adaptive mean of integers": (  # it rounds once, and its sums do not overflow
        np.int8([[[[1, 1, 127], [0, 3, 127], [1, 4, 126]]]]),
        lambda x: nn.adaptive_avg_pool2d(x, 2),
        np.int8([[[[1, 64], [2, 65]]]]),
    ),
    "cubic line with its corners aligned": (  # Keys's weights at a half are -1, 9, 9, -1 sixteenths
        np.float32([[[0, 16, 0]]]),
        lambda x: relay.image.resize1d(x, 5, None, "NCW", "cubic", "align_corners"),
        np.float32([[[0, 9, 16, 9, 0]]]),
    ),
    "roi_pool": (
        RAMP,
        lambda x: vision.roi_pool(x, c(np.float32([[0, 1, 2, 4, 5]])), 2, 1.0),
        np.float32([[[[26, 28], [42, 44]]]]),
    ),
    "anchors": (
        RAMP[..., :1, :2],
        lambda x: vision.multibox_prior(x, [0.5]),
        np.float32([[[0.125, 0.25, 0.375, 0.75], [0.625, 0.25, 0.875, 0.75]]]),
    ),
    "crop": (
        RAMP,
        lambda x: relay.image.crop_and_resize(
            x, c(np.float32([[0, 0, 1, 0.5]])), c(np.int32([0])), (2, 2), "NCHW"
        ),
        np.float32([[[[0, 3.5], [56, 59.5]]]]),
    ),
    "dilation": (
        RAMP,
        lambda x: relay.image.dilation2d(x, c(np.float32([[[20, 0], [0, 0]]]))),
        RAMP[..., :7, :7] + 20,
    ),
    "deformable": (  # each tap moves one pixel down and one to the right
        IMAGE,
        lambda x: nn.deformable_conv2d(x, relay.ones((1, 8, 4, 4), "float32"), c(FILTERS)),
        convolved(np.pad(IMAGE, [(0, 0), (0, 0), (0, 1), (0, 1)])[..., 1:, 1:], FILTERS),
    ),
    "correlation": (
        IMAGE,
        lambda x: nn.correlation(x, x + c(1.0), 1, 0, 1, 1, (0, 0), True, "NCHW"),
        (IMAGE * (IMAGE + 1)).mean(1, keepdims=True),
    ),
    "stft": (SIGNAL, lambda x: relay.stft(x, 8, 4), np.stack([FRAMES.real, FRAMES.imag], -1)),
    "dft": (
        SIGNAL,
        lambda x: relay.dft(x, -x, inverse=True).astuple(),
        [part(np.fft.ifft(SIGNAL - 1j * SIGNAL)) for part in (np.real, np.imag)],
    ),
    "nll_loss": (
        SIGNAL,
        lambda x: nn.nll_loss(x, c(np.int32([3, 5])), c(np.arange(16, dtype="float32"))),
        -(3 * SIGNAL[0, 3] + 5 * SIGNAL[1, 5]) / 8,
    ),
    "cross entropy": (
        SIGNAL,
        lambda x: nn.cross_entropy(relay.exp(x), x),
        -(SIGNAL**2).sum(1).mean(),
    ),
    "unique": (IDS, distinct, [[2, 0, 1], [2, 1, 1], [0, 1, 0, 2], [3]]),
    "argwhere": (IDS, relay.argwhere, np.int32([[0], [2], [3]])),
    "segments": (
        IDS,
        lambda x: relay.segment_sum(c(np.float32([1, 2, 4, 8])), x),
        np.float32([2, 8, 5]),
    ),
    "unravel": (
        IDS,
        lambda x: relay.unravel_index(x * c(2), c(np.int32([2, 3]))),
        np.int32(np.unravel_index(IDS * 2, (2, 3))),
    ),
    "search": (
        IDS,
        lambda x: relay.searchsorted(c(np.int32([0, 1, 1, 3, 4])), x, right=True),
        np.int32([3, 1, 3, 3]),
    ),
    "to dense": (
        IDS[1:],
        lambda x: relay.sparse_to_dense(x, [4], c(np.int32([7, 8, 9])), c(-1)),
        np.int32([7, 9, 8, -1]),
    ),
    "requantised concatenation": (
        np.int8([-8, 2, 100]),
        lambda x: qnn.concatenate([x, x], [c(1.0), c(2.0)], [c(0), c(2)], c(1.0), c(0), 0),
        np.int8([-8, 2, 100, -20, 0, 127]),
    ),
    "quantised tanh": (
        BYTES,
        lambda x: qnn.tanh(x, c(1 / 32), c(1), c(0.25), c(-3)),
        np.int8(np.round(np.tanh((BYTES - 1.0) / 32) * 4) - 3),
    ),
    "quantised pooling": (
        np.int8([1, 2, 4, 7]).reshape(1, 2, 2, 1),
        lambda x: qnn.avg_pool2d(x, c(1.0), c(0), c(0.5), c(1), (2, 2), (1, 1), (0, 0), (1, 1)),
        np.int8([[[[8]]]]),
    ),
    "quantised products": (
        BYTES[0],
        lambda x: qnn.batch_matmul(x, x, c(3), c(-2), c(1.0), c(1.0)),
        (np.int32(BYTES[0]) - 3) @ (np.int32(BYTES[0]) + 2).swapaxes(1, 2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_computes_what_relay_defines(name):
    given, build, expected = CASES[name]
    found, _ = run(function_of(build, given), given)
    pairs = zip(found, expected, strict=True) if isinstance(expected, list) else [(found, expected)]
    for result, wanted in pairs:
        assert result.shape == np.shape(wanted)
        np.testing.assert_allclose(result, wanted, atol=1e-4)


def test_a_quantised_convolution_runs_on_the_cube_and_pads_with_its_zero_point():
    def build(x):
        return qnn.conv2d(x, c(KERNELS), c(5), c(-2), c(1.0), c(1.0), (2, 2), 16, padding=1)

    model = tvm_ascend.compile(tvm.IRModule.from_expr(function_of(build, BYTES)))
    padded = np.pad(np.int32(BYTES) - 5, [(0, 0), (0, 0), (1, 1), (1, 1)])
    assert np.array_equal(
        model.run({"x0": BYTES})["output0"], convolved(padded, np.int32(KERNELS) + 2)
    )
    assert {"cube", "mix"} & {kernel.unit for kernel in model.profile().kernels}


def test_a_region_of_an_image_that_is_not_there_stops_the_run():
    function = function_of(lambda x, rois: vision.roi_pool(x, rois, 2, 1.0), RAMP, normal(1, 5))
    with pytest.raises(AscendError, match="image of a region of interest is out of range"):
        run(function, RAMP, np.float32([[1, 0, 0, 4, 4]]))
