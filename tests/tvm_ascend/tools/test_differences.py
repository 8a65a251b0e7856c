"""The verdict tells a few outliers from a broken tensor."""

import numpy as np
import pytest

from tests.small_models import normal
from tvm_ascend.tools.compare.differences import difference

TOLERANCE = 1e-2


def reference():
    """As a transformer's states: one channel is far larger than the rest."""
    states = normal(1, 1500, 384)
    states[..., 17] *= 5
    return states


def verdict(ours, expected):
    found = difference(ours, expected, is_output=True, forgiving=TOLERANCE)
    assert found.error > TOLERANCE
    return found


def test_a_few_mild_outliers_pass():
    ours = reference() + normal(1, 1500, 384, seed=1) * 2e-3
    ours[0, 100:1500:100, 17] += 1.5
    found = verdict(ours, reference())
    assert found.passes(TOLERANCE) and found.outliers == 14
    assert not difference(ours, reference(), is_output=True).passes(TOLERANCE)


@pytest.mark.parametrize(
    ("place", "spoil"),
    [
        (np.s_[0, 7, 3], lambda x: x + 10),
        (np.s_[0, 7, 3], lambda x: np.inf),
        (np.s_[0, 7, 3], lambda x: np.nan),
        (np.s_[0, 7, 20:], lambda x: 0),
        (np.s_[0, 7, 20:], lambda x: x[::-1] / 4),
        (np.s_[0, :400, 3], lambda x: 0),
        (np.s_[0, ::10, ::10], lambda x: x + 0.2),
        (np.s_[0, ::50, ::50], lambda x: x + 2),
    ],
    ids=["gross", "infinite", "NaN", "zero row", "wrong row", "column", "many", "the whole"],
)
def test_a_broken_tensor_fails(place, spoil):
    ours = reference()
    ours[place] = spoil(ours[place])
    assert not verdict(ours, reference()).passes(TOLERANCE)


def test_a_small_tensor_has_no_outliers():
    expected = np.ones(999, np.float32)
    assert not verdict(np.append(expected[1:], 1.02), expected).passes(TOLERANCE)


def test_integers_have_no_outliers():
    expected = np.arange(10_000) + 10**6
    assert not verdict(expected + (expected % 50 == 0), expected).passes(TOLERANCE)
