"""The manual is true to the code. `python -m tests.manual` renews it."""

import re

import pytest

from op_strategies import KernelBuilder
from op_strategies.platform import isa
from tests.manual import listings, reference


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


def test_the_reference_has_an_entry_for_each_instruction():
    calls = re.findall(r"^k\.(\w+)\(", reference.page(), re.M)
    assert sorted(calls) == sorted(i.mnemonic.lower() for i in isa.INSTRUCTIONS.values())


@pytest.mark.parametrize("page", listings.pages(), ids=lambda page: page.name)
def test_listings_are_copies_of_their_files(page):
    text = page.read_text(encoding="utf-8")
    assert len(listings.LISTING.findall(text)) == text.count("<!-- listing:")
    assert text == listings.renewed(text)


def test_the_manual_names_all_that_a_kernel_can_call_and_nothing_else():
    pages = ("kernels.md", "cube-kernels.md")
    text = "".join((listings.ROOT / "docs" / page).read_text(encoding="utf-8") for page in pages)
    named = set(re.findall(r"\bk\.(\w+)", text))
    methods = {name for name in vars(KernelBuilder) if not name.startswith("_")} - {"finish"}
    mnemonics = {instruction.mnemonic.lower() for instruction in isa.INSTRUCTIONS.values()}
    assert methods <= named <= methods | mnemonics | {"soc", "inputs", "outputs"}
