"""The forms of an instruction in words, for errors and for the manual's reference."""

from collections import defaultdict
from collections.abc import Iterable

from op_strategies.platform import isa
from op_strategies.platform.soc import Soc


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def call_form(instruction: isa.Instruction) -> str:
    """As in `k.tcmps(dst, src, scalar=…, mode=…)`. A parameter that has a default shows it."""
    arguments = [operand.name for operand in instruction.operands]
    arguments += ["scalar=…"] * instruction.takes_scalar
    for name, default in instruction.params.items():
        shown = (
            default if default is None or name not in isa.CHOICES else isa.CHOICES[name][default]
        )
        arguments.append(f"{name}={'…' if shown is None else repr(shown)}")
    return f"k.{instruction.mnemonic.lower()}({', '.join(arguments)})"


def operand_forms(instruction: isa.Instruction) -> list[str]:
    """As in `dst, src: UB ND, r × c`."""
    names = defaultdict(list)
    for operand in instruction.operands:
        layouts = either(layout.name for layout in operand.layouts)
        shape = "scratch" if operand.access == "s" else " × ".join(operand.shape)
        names[f"{operand.memory.name} {layouts}, {shape.replace('*', 'any')}"].append(operand.name)
    return [f"{', '.join(alike)}: {form}" for form, alike in names.items()]


def dtype_forms(instruction: isa.Instruction, soc: Soc) -> list[str]:
    """As in `dst: int32 with src: float16 or float32`, one for each set of choices on the chip."""
    names = [operand.name for operand in instruction.operands if operand.access != "s"]
    rows = [dict(zip(names, dtypes, strict=True)) for dtypes in instruction.dtypes]
    others = [name for name in names if any(row[name] != row["dst"] for row in rows)]
    taken = [row for row in rows if _chip_takes(soc, instruction, row)]
    results = defaultdict(list)
    for dtype in isa.ANY:
        if matching := [row for row in taken if row["dst"] == dtype]:
            sources = {row[name] for row in matching for name in others}
            results[tuple(sorted(sources, key=isa.ANY.index))].append(dtype)
    like_dst = ", ".join(name for name in names if name not in others)
    return [
        f"{like_dst}: {either(dtypes)}"
        + (f" with {', '.join(others)}: {either(sources)}" if others else "")
        for sources, dtypes in results.items()
    ]


def _chip_takes(soc: Soc, instruction: isa.Instruction, dtypes: dict[str, str]) -> bool:
    if "bfloat16" in dtypes.values() and not soc.has_bfloat16:
        return False
    if "cube_dtype" in instruction.rules:
        return dtypes["left"] in soc.cube_dtypes
    if "chip_converts" in instruction.rules:
        return soc.converts(dtypes["src"], dtypes["dst"])
    return "chip_compares" not in instruction.rules or soc.compares(dtypes["src"])


def usage(instructions: Iterable[isa.Instruction], soc: Soc) -> str:
    """Lines to append to an error: those of the instructions that the chip has, or nothing."""
    lines = []
    for instruction in instructions:
        if instruction.operands and instruction.available(soc):
            lines += [f"  {call_form(instruction)}", f"    {'; '.join(operand_forms(instruction))}"]
            lines += [f"    {form}" for form in dtype_forms(instruction, soc)]
    return "\n".join(["", f"On {soc.name} it takes:", *lines]) if lines else ""
