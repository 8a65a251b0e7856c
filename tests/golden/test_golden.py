"""A change to a kernel shows as a change to its text."""

import pytest

from tests.golden.kernels import FOLDER, KERNELS, text_of


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_as_it_was(name):
    expected = (FOLDER / f"{name}.txt").read_text()
    assert text_of(name) == expected, "If the change is meant, run `make golden`."
