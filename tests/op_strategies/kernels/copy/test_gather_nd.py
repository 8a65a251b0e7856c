import numpy as np
import pytest

import tvm_ascend
from tests.small_models import assert_matches, normal, parse

INPUTS = {"x": normal(3, 4, 5)}


def gathering(indices):
    body = "a = Relu (x) b = GatherND (a, at) y = Neg (b)"
    return parse(f"g (float[3, 4, 5] x) => (float[] y) {{ {body} }}", at=np.array(indices))


@pytest.mark.parametrize(
    ("indices", "gathers"),
    [
        ([[2], [-3]], True),
        ([[[0, -1], [2, 1]], [[-1, 0], [2, 1]]], True),
        ([1, 2, -2], True),
        (np.moveaxis(np.indices((3, 4)), 0, -1)[:, None], False),
    ],
)
def test_constant_indices_stay_on_the_ai_core(indices, gathers):
    model = gathering(indices)
    compiled = tvm_ascend.compile(model)
    assert_matches(compiled.run(INPUTS), model, INPUTS)
    kernels = compiled.profile().kernels
    assert {kernel.unit for kernel in kernels} == {"vector"}
    assert any("gather" in kernel.name for kernel in kernels) == gathers


@pytest.mark.parametrize("indices", [[[0, 4]], [[-4, 0]]])
def test_a_constant_index_out_of_range_is_an_error(indices):
    with pytest.raises(tvm_ascend.AscendError, match="out of range"):
        tvm_ascend.compile(gathering(indices)).run(INPUTS)
