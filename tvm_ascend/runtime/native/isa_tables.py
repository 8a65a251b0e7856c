"""Run by the build: writes the instruction table as a C++ header."""

import sys
from collections.abc import Iterable
from pathlib import Path

from op_strategies.platform import intrinsics, isa, units

INSTRUCTIONS = intrinsics.EVERY_INSTRUCTION
PARAMS = list(dict.fromkeys(name for i in INSTRUCTIONS.values() for name in i.params))
CHOICES = {
    **isa.CHOICES,
    **intrinsics.CHOICES,
    **dict.fromkeys(("source", "target", "pipe"), isa.PIPES),
    "unit": isa.UNITS,
}


def braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def enumeration(name: str, members: Iterable[str]) -> str:
    members = list(members)
    spellings = braces(f'"{member}"' for member in members)
    return (
        f"enum class {name} : std::uint8_t {braces(members)};\n"
        f"inline constexpr int k{name}Count = {len(members)};\n"
        f"inline constexpr std::string_view k{name}Names[] = {spellings};\n"
        f"constexpr std::span<const std::string_view> names({name}) {{ return k{name}Names; }}\n"
    )


def array(element: str, name: str, items: Iterable[object]) -> str:
    items = list(items)
    return f"inline constexpr std::array<{element}, {len(items)}> {name}{{{braces(items)}}};"


def tables(instruction: isa.Instruction) -> str:
    def operand(spec: isa.Operand) -> str:
        layouts = sum(1 << list(units.Layout).index(layout) for layout in spec.layouts)
        access = ("r" in spec.access, spec.access != "r", spec.access == "s")
        flags = (str(flag).lower() for flag in access)
        letters = braces(f"'{letter}'" for letter in spec.shape)
        maxima = braces(instruction.maxima.get(letter, "kLargest") for letter in spec.shape)
        memory = f"Memory::{spec.memory.name}"
        return braces((f'"{spec.name}"', *flags, memory, layouts, letters, maxima))

    def param(name: str) -> str:
        largest = len(CHOICES[name]) - 1 if name in CHOICES else instruction.maxima.get(name)
        return braces((f"Param::{name}", "kLargest" if largest is None else largest))

    def signature(dtypes: tuple[str, ...]) -> int:
        return sum(isa.ANY.index(dtype) << (8 * place) for place, dtype in enumerate(dtypes))

    opcode = instruction.opcode
    return "\n".join(
        (
            array("OperandSpec", f"{opcode}_operands", map(operand, instruction.operands)),
            array("ParamSpec", f"{opcode}_params", map(param, instruction.params)),
            array("std::uint64_t", f"{opcode}_dtypes", sorted(map(signature, instruction.dtypes))),
        )
    )


def row(instruction: isa.Instruction) -> str:
    opcode = instruction.opcode
    head = (f"Opcode::{opcode}", f'"{instruction.mnemonic}"', f"Pipe::{instruction.pipe.name}")
    spans = (f"tables::{opcode}_{part}" for part in ("operands", "params", "dtypes"))
    return braces((*head, *spans, str(instruction.takes_scalar).lower()))


def header() -> str:
    instructions = INSTRUCTIONS.values()
    widths = [int("".join(filter(str.isdigit, dtype))) // 8 for dtype in isa.ANY]
    enumerations = {
        "Opcode": INSTRUCTIONS,
        "Param": PARAMS,
        "Dtype": isa.ANY,
        "Rounding": isa.ROUNDINGS,
        "Comparison": isa.COMPARISONS,
        "PadValue": isa.PAD_VALUES,
        "Combination": intrinsics.COMBINATIONS,
        "Order": intrinsics.ORDERS,
        "Function": intrinsics.FUNCTIONS,
        "Pipe": (pipe.name for pipe in isa.PIPES),
        "Unit": (unit.name for unit in isa.UNITS),
        "Memory": (memory.name for memory in units.Memory),
        "Layout": (layout.name for layout in units.Layout),
    }
    constants = {
        "kBlockBytes": units.BLOCK_BYTES,
        "kFractalRows": units.FRACTAL_ROWS,
        "kRepeatBytes": units.REPEAT_BYTES,
        "kFbBytes": units.FB_BYTES,
        "kScaleMantissaBits": isa.SCALE_MANTISSA_BITS,
        "kZeroPointBit": isa.ZERO_POINT_BIT,
        "kSignedBit": isa.SIGNED_BIT,
        "kFlagIds": isa.FLAG_IDS,
        "kMaxUnansweredSets": isa.MAX_UNANSWERED_SETS,
        "kQueueDepth": isa.QUEUE_DEPTH,
        "kBankGroups": isa.UB_BANK_GROUPS,
        "kSafeFractals": isa.SAFE_FRACTALS,
        "kCrossCoreFlagIds": isa.CROSS_CORE_FLAG_IDS,
        "kMaxRepeats": isa.MAX_REPEATS,
        "kScalarRegisters": intrinsics.SCALAR_REGISTERS,
        "kMaxRank": isa.MAX_VIEW_RANK,
        "kMinBurstBytes": isa.MIN_BURST_BYTES,
        "kMaxBurstBytes": isa.MAX_BURST_BYTES,
        "kRequestBytes": isa.REQUEST_BYTES,
        "kMaxOperands": max(len(instruction.operands) for instruction in instructions),
    }
    lines = (
        "// Generated from op_strategies/platform. Include isa.h instead.",
        "#if TVM_ASCEND_ISA_PART == 1",
        *(enumeration(name, members) for name, members in enumerations.items()),
        *(f"inline constexpr int {name} = {value};" for name, value in constants.items()),
        array("int", "kItemsizes", widths),
        array("int", "kCubeDepths", (isa.CUBE_DEPTH.get(width, 0) for width in widths)),
        array("int", "kAlignments", (memory.alignment for memory in units.Memory)),
        "#else",
        "namespace tables {",
        *map(tables, instructions),
        "}",
        array("InstructionSpec", "kInstructions", map(row, instructions)),
        "#endif",
    )
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    path, text = Path(sys.argv[1]), header()
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")
