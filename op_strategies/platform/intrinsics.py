"""The chip's instructions for which PTO has no tile instruction. Only Ascend C kernels use them.

A mnemonic is the name of the vendor's intrinsic, where there is one. Limits are the 910B's.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from op_strategies.platform import isa
from op_strategies.platform.isa import BF16, F16, F32, I8, I16, I32, U8, Instruction, Operand
from op_strategies.platform.units import Layout, Memory, Pipe

SCALAR_REGISTERS = 256  # that hold tensors' values; the chip has fewer, and spills the rest

# Parameters that name a choice hold its index here.
COMBINATIONS = ("SUM", "MAX", "MIN")
ORDERS = ("VALUE_INDEX", "INDEX_VALUE", "VALUE", "INDEX")
FUNCTIONS = ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN", "SQRT", "ABS", "NEG", "CONVERT")
CHOICES = {
    "combination": COMBINATIONS,
    "order": ORDERS,
    "function": FUNCTIONS,
    **dict.fromkeys(("dtype", "source_dtype"), isa.ANY),
}

_WORDS = (I16, "uint16")
_INTEGERS = (*_WORDS, I32, "uint32")
_REGISTERS = dict.fromkeys(("reg", "first", "second"), SCALAR_REGISTERS - 1)


def _nd(name: str, access: str, shape: str = "rc", memory: Memory = Memory.UB) -> Operand:
    return Operand(name, access, memory, (Layout.ND,), shape)


def _intrinsic(
    names: str,
    pipe: Pipe,
    operands: Iterable[Operand],
    dtypes: Iterable[str | tuple[str, ...]],
    *params: str,
    **more: Any,
) -> Instruction:
    """`names` is the opcode and the mnemonic. One dtype stands for that of all operands."""
    opcode, mnemonic = names.split()
    operands = tuple(operands)
    rows = frozenset((d,) * len(operands) if isinstance(d, str) else d for d in dtypes)
    maxima = {**_REGISTERS, "low": 2**32 - 1, "high": 2**32 - 1, "bits": 32, "lists": 4}
    more["maxima"] = {name: most for name, most in maxima.items() if name in params}
    return Instruction(opcode, mnemonic, pipe, operands, rows, dict.fromkeys(params), **more)


_DST, _SUM, _SRC, _OTHER = _nd("dst", "w"), _nd("dst", "rw"), _nd("src", "r"), _nd("other", "r")
_BITS, _TABLE = _nd("mask", "r", "r*"), _nd("src", "r", "1*")
_WIDER, _NARROWER = _nd("dst", "w", "r*"), _nd("src", "r", "r*")
_SUMS = Operand("src", "r", Memory.L0C, (Layout.NZ,))
_QUANTIZED = ((I8, F32), (I8, I32), (F16, I32))
_TO_GM, _V, _S = _nd("dst", "w", memory=Memory.GM), Pipe.V, Pipe.S

# fmt: off
_MOVES = [
    # Each row comes `left` elements into a row of whole blocks. The scalar fills the rest, or else
    # the row's first element does.
    _intrinsic("LOAD_PADDED copy_gm_to_ubuf_align", Pipe.MTE2,
               (_WIDER, _nd("src", "r", "r*", Memory.GM)), isa.ANY, "left", "repeats_first",
               takes_scalar=True),
    _intrinsic("STORE_ATOMIC copy_ubuf_to_gm_atomic", Pipe.MTE3, (_TO_GM, _SRC),
               (*isa.ARITH, I8, BF16), "combination"),
    # A row is a fractal. To transpose it is a square, which may take two fractals.
    *(_intrinsic(f"FRACTALS_{side} load_cbuf_to_c{side.lower()}", Pipe.MTE1,
                 (_nd("dst", "w", memory=memory), _nd("src", "r", memory=Memory.L1)), isa.CUBE,
                 "transposes")
      for side, memory in (("A", Memory.L0A), ("B", Memory.L0B))),
    # As STORE_ACC_SCALED, also for float32 sums, and with one `scale` for all columns.
    _intrinsic("QUANTIZE_ACC copy_matrix_cc_to_gm", Pipe.FIX, (_TO_GM, _SUMS), _QUANTIZED, "relu",
               "scale"),
    _intrinsic("QUANTIZE_ACC_COLUMNS copy_matrix_cc_to_gm", Pipe.FIX,
               (_TO_GM, _SUMS, _nd("scales", "r", "1c", Memory.FB)),
               ((*pair, isa.U64) for pair in _QUANTIZED), "relu"),
]

_VECTOR = [
    _intrinsic("AND vand", _V, (_DST, _SRC, _OTHER), _WORDS),
    _intrinsic("OR vor", _V, (_DST, _SRC, _OTHER), _WORDS),
    _intrinsic("NOT vnot", _V, (_DST, _SRC), _WORDS),
    _intrinsic("SHIFT_LEFT vshl", _V, (_DST, _SRC), _INTEGERS, "bits"),
    _intrinsic("SHIFT_RIGHT vshr", _V, (_DST, _SRC), _INTEGERS, "bits", "rounds"),
    _intrinsic("ADD_RELU vaddrelu", _V, (_DST, _SRC, _OTHER), (*isa.FLOAT, I16)),
    _intrinsic("SUB_RELU vsubrelu", _V, (_DST, _SRC, _OTHER), (*isa.FLOAT, I16)),
    # dst += src × other
    _intrinsic("MLA vmla", _V, (_SUM, _SRC, _OTHER), (*isa.FLOAT, (F32, F16, F16))),
    _intrinsic("AXPY_WIDE vaxpy", _V, (_SUM, _SRC), [(F32, F16)], takes_scalar=True),
    # The scalar is a float16, by which the source is multiplied.
    _intrinsic("DEQUANTIZE vconv_deq", _V, (_DST, _SRC), [(F16, I32)], takes_scalar=True),
    _intrinsic("MADD vmadd", _V, (_SUM, _SRC, _OTHER), isa.FLOAT, "relu"),  # dst × src + other
    _intrinsic("RECIPROCAL vrec", _V, (_DST, _SRC), isa.FLOAT),
    _intrinsic("COPY vcopy", _V, (_DST, _SRC), isa.BYTES_2_4),
    _intrinsic("CHOOSE vsel", _V, (_DST, _BITS, _SRC, _OTHER), ((d, U8, d, d) for d in isa.FLOAT)),
    _intrinsic("CHOOSES vsel", _V, (_DST, _BITS, _SRC), ((d, U8, d) for d in isa.FLOAT),
               takes_scalar=True),
    # Each element of the source fills a block.
    _intrinsic("BROADCAST vbrcb", _V, (_DST, _NARROWER), isa.BYTES_2_4),
    _intrinsic("TRANSPOSE vtranspose", _V, (_nd("dst", "w", "cr"), _SRC), isa.BYTES_1_2_4),
    # A row of two operands is sixteen blocks, which alternate between them. Of a block of single
    # bytes, one half takes part.
    _intrinsic("TRANSPOSE_BLOCKS scatter_vnchwconv", _V,
               (_DST, _nd("odd_dst", "w"), _SRC, _nd("odd_src", "r")), isa.BYTES_1_2_4, "to_high",
               "from_high"),
    # An offset counts bytes of the source from `base`, and brings an element, or else a block.
    _intrinsic("GATHER_OFFSETS vgather", _V, (_DST, _TABLE, _nd("offsets", "r", "r*")),
               ((d, d, "uint32") for d in isa.BYTES_2_4), "takes_blocks", "base"),
    # Element `phase` of every `period`.
    _intrinsic("PICK vreducev2", _V, (_WIDER, _SRC), isa.BYTES_2_4, "period", "phase"),
    # An entry has a score in its first four bytes and an index in the rest. The greatest comes
    # first, and of equal ones the earlier. MERGE reads only its first `lists` sources.
    _intrinsic("SORT vbitsort", _V, (_WIDER, _SRC, _nd("indices", "r")),
               ((d, d, "uint32") for d in isa.FLOAT)),
    _intrinsic("MERGE vmrgsort4", _V, (_WIDER, *(_nd(f"src{n}", "r", "r*") for n in range(4))),
               isa.FLOAT, "lists"),
    # Two int4 values share a byte, the first in its low half.
    _intrinsic("TO_INT4 vconv_f162s4", _V, (_WIDER, _SRC), [(U8, F16)], "rounding"),
    _intrinsic("FROM_INT4 vconv_s42f16", _V, (_DST, _NARROWER), [(F16, U8)]),
    # One result for each `group` of a row's elements, or with 0 one for all rows. An index counts
    # from the start of its group. Sums are trees of pairs, but a row's repeats are added in turn.
    _intrinsic("REDUCE vreduce", _V, (_nd("dst", "w", "**"), _SRC), isa.FLOAT, "combination",
               "group", "order"),
]

_SCALAR = [
    *(_intrinsic(f"GET_{memory.name} load", _S, [_nd("src", "r", "11", memory)], isa.ANY, "reg")
      for memory in (Memory.UB, Memory.GM)),
    *(_intrinsic(f"PUT_{memory.name} store", _S, [_nd("dst", "w", "11", memory)], isa.ANY, "reg")
      for memory in (Memory.UB, Memory.GM)),
    _intrinsic("SET_REGISTER mov", _S, (), [()], "reg", "low", "high"),
    # On float32, and the first three also on integers. CONVERT takes any dtypes, and cuts a float
    # that becomes an integer.
    _intrinsic("COMPUTE compute", _S, (), [()], "function", "reg", "first", "second", "dtype",
               "source_dtype"),
    # These write to standard output, after the instruction's text. They take no time.
    _intrinsic("PRINT printf", _S, (), [()]),
    _intrinsic("PRINT_REGISTER printf", _S, (), [()], "reg", "dtype"),
    *(_intrinsic(f"DUMP_{memory.name} dump", _S, [_nd("src", "r", "1c", memory)], isa.ANY)
      for memory in (Memory.UB, Memory.GM)),
    # Holds the scalar unit until those of all cores have come this far.
    _intrinsic("SYNC_ALL ffts_cross_core_sync", _S, (), [()]),
]
# fmt: on

INTRINSICS: Mapping[str, Instruction] = {i.opcode: i for i in (*_MOVES, *_VECTOR, *_SCALAR)}
EVERY_INSTRUCTION: Mapping[str, Instruction] = {**isa.INSTRUCTIONS, **INTRINSICS}
