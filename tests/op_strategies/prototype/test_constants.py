import numpy as np
import pytest

from op_strategies.prototype import array_of, constant
from tests.small_models import normal


@pytest.mark.parametrize("dtype", [None, "float16"])
@pytest.mark.parametrize("shape", [(), (5, 3), (1, 1, 401, 333), (3, 50_001)])
def test_a_constant_of_any_size_is_a_copy_with_numpys_rounding(shape, dtype):
    source = np.asarray(normal(*shape)).T
    expected = source.astype(dtype or "float32")
    made = constant(source, dtype)
    source[...] = 0
    np.testing.assert_array_equal(array_of(made), expected, strict=True)


@pytest.mark.parametrize("place", [0, -1])
def test_an_error_in_either_half_of_a_large_constant_reaches_the_caller(place):
    source = np.zeros(200_000, object)
    source[place] = "text"
    with pytest.raises(ValueError, match="text"):
        constant(source, "float32")
