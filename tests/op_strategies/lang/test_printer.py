"""The text of a tile program. `tests/golden` holds whole kernels."""

import itertools
import re

import pytest
from tvm import tirx

from op_strategies import Memory
from op_strategies.lang.builder import KernelBuilder
from op_strategies.lang.index import maximum, minimum, select
from op_strategies.lang.printer import format_kernel
from op_strategies.lang.program import Kernel, Let
from op_strategies.platform.soc import get_soc
from op_strategies.prototype import TensorDesc
from tvm_ascend.codegen.lower import lower


def scaling(buffer="a", loop="i", name="scale"):
    desc = TensorDesc((2, 3, 100), "float16")
    k = KernelBuilder(get_soc("310p3"), [desc], [desc])
    core = k.cores(2)
    with k.loop(3, loop) as i:
        start = k.let(core * 300 + i * 100, "start")
        tile = k.tile(Memory.UB, "float16", (1, 100), slots=2, name=buffer)
        k.tload(tile, k.inputs[0].matrix(start, 1, 100, 100))
        k.tmuls(tile, tile, scalar=0.1)
        k.tstore(k.outputs[0].matrix(start, 1, 100, 100), tile)
    return lower(k.finish(), k.soc, name)


def test_a_kernel_reads_as_it_was_written_with_its_flags_added():
    tile = "a_0<UB float16 ND [1, 100] of [1, 112]>"
    view = "[start]<float16 ND [1, 100] by [100, 1]>"
    lines = format_kernel(scaling()).splitlines()
    assert [line for line in lines if "_flag" not in line and "acquire" not in line] == [
        "kernel scale(soc='310p3', cores=2):",
        "  input in0: 1200 bytes",
        "  output out0: 1200 bytes",
        "  buffer a_0: UB at 0, 2 x 224 bytes",
        "  core:",
        "    for i in range(3):",
        "      start = core * 300 + i * 100",
        f"      MTE2: TLOAD({tile}, in0{view})",
        f"      V: TMULS({tile}, {tile}, scalar=0.1)",
        f"      MTE3: TSTORE(out0{view}, {tile})",
    ]
    load = next(n for n, line in enumerate(lines) if "TLOAD" in line)
    assert lines[load + 1].startswith("      set_flag(source=MTE2, target=V, id=")
    assert "      acquire(a_0, slot=i % 2)" in lines[:load]


def test_sources_name_the_file_and_not_its_folder():
    assert re.search(
        r"TMULS\(.*\)  # test_printer.py:\d+\n", format_kernel(scaling(), sources=True)
    )


def test_a_name_cannot_start_a_line_or_hide_another():
    text = format_kernel(scaling(buffer="a\n  b", loop="core", name="two words"))
    assert len(text.splitlines()) == len(format_kernel(scaling()).splitlines())
    assert text.startswith("kernel 'two words'(") and r"buffer 'a\n  b_0':" in text
    assert "start = core * 300 + core_2 * 100" in text


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a - (b - 3),
        lambda a, b: a * (b // 2) - (a + b) % 3 * -4,
        lambda a, b: a // (b * 2 + 1) // 2,
        lambda a, b: select(a < b, minimum(a, 2), maximum(b, 3)) * 2,
    ],
)
def test_python_gives_a_printed_index_its_value(formula):
    core, subcore, x = (tirx.Var(name, "int64") for name in ("core", "subcore", "x"))
    body = (Let(x, formula(core, subcore)),)
    kernel = Kernel("k", get_soc("910b2"), 1, core, subcore, (), (), (), {"vector": body})
    text = format_kernel(kernel).partition("x = ")[2]
    for a, b in itertools.product(range(7), repeat=2):
        assert eval(text, {"core": a, "subcore": b}) == formula(a, b)
