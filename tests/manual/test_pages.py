"""The manual is true to the code. `python -m tests.manual` renews it."""

import re
import runpy
import shutil

import pytest

from op_strategies import KernelBuilder
from op_strategies.base.errors import KernelError
from op_strategies.platform import isa
from tests.custom_ops import own_registry  # noqa: F401
from tests.manual import cann_types, chips, listings, reference
from tvm_ascend.cli import main

TUTORIALS = listings.ROOT / "tutorials" / "custom_ops"
GUIDE = (listings.ROOT / "docs" / "kernels.md").read_text(encoding="utf-8")


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


def test_the_table_of_chips_is_current():
    text = chips.PAGE.read_text(encoding="utf-8")
    assert text == chips.renewed(text) and "| `910b2` |" in text


def test_the_list_of_the_vendors_types_is_current():
    text = cann_types.PAGE.read_text(encoding="utf-8")
    assert text == cann_types.renewed(text) and "`ZerosLike`" in text


def test_each_instruction_and_rule_of_the_table_is_put_in_words():
    assert set(reference.MEANINGS) == set(isa.INSTRUCTIONS)
    assert set(reference.LIMITS) == {rule for i in isa.INSTRUCTIONS.values() for rule in i.rules}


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
    assert methods <= named <= methods | mnemonics | {"soc", "inputs", "outputs", "bounds"}


def test_the_program_that_the_manual_shows_is_what_its_command_writes(tmp_path, monkeypatch):
    section = GUIDE.partition("## Seeing the program")[2]
    script, command, excerpt, *_ = re.findall(r"```\w+\n(.*?)```", section, re.S)
    monkeypatch.chdir(tmp_path)
    shutil.copy(TUTORIALS / "add_rms_norm.py", tmp_path)
    exec(script, {})
    with pytest.raises(SystemExit, match="0"):
        main(command.split()[1:])
    written = (tmp_path / "model.txt").read_text(encoding="utf-8")
    for part in re.split(r" *\.\.\.\n", excerpt):
        assert part in written


def error_of(tutorial, without, folder):
    source = (TUTORIALS / tutorial).read_text(encoding="utf-8")
    assert source.count(without) == 1
    (folder / tutorial).write_text(source.replace(without, ""), encoding="utf-8")
    with pytest.raises(KernelError) as caught:
        runpy.run_path(str(folder / tutorial), run_name="__main__")
    return str(caught.value)


def test_the_error_that_the_manual_shows_is_the_real_one(tmp_path):
    message = error_of("add_rms_norm.py", ", scratch", tmp_path)
    assert message in GUIDE


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("k.cross_wait(READY, Unit.VECTOR)", "race on workspace0"),
        ("k.cross_set(Pipe.FIX, READY, Unit.CUBE)", "deadlock"),
        ("k.cross_wait(FREE, Unit.CUBE)  # every set needs its wait", "left raised"),
    ],
)
def test_a_missing_cross_core_flag_is_reported(line, fault, tmp_path):
    assert fault in error_of("matmul_silu.py", line, tmp_path)
