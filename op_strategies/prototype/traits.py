"""What the graph passes know of an operator. They ask for a trait, and keep no list of names."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


class Trait(enum.Flag):
    """A promise about an operator. Without any, the passes assume nothing and leave it alone.

    Example:
        OpDef("Cube", [Port("x")], [Port("y", follow="x")], traits=Trait.GROWS | Trait.KEEPS_NAN)
    """

    NONE = 0

    # How large and how exact its results are, which decides what may run in float16.
    MOVES = enum.auto()  # it only moves or picks the values of its first input: Transpose
    ARITHMETIC = enum.auto()  # one exact step on each element, in any dtype: Add, Abs, Where
    MIXES = enum.auto()  # it sums, averages or picks among its operands' values: Resize, MaxPool
    LAYER = enum.auto()  # a product or a norm, whose operands have to fit float16 anyway
    ROUNDS = enum.auto()  # it jumps at whole numbers: Floor, FloorMod
    RANKS = enum.auto()  # its result depends on the order of values: Less, ArgMax, TopK
    BOUNDED = enum.auto()  # its results are near 1 in size, or the model has to keep them so: Tanh
    VANISHES = enum.auto()  # results too small for float16 can still matter: Sigmoid
    PERIODIC = enum.auto()  # it needs every digit of a large argument: Sin
    DECODES = enum.auto()  # detectors turn a layer's result into a place or a size with it: Exp
    KEEPS_NAN = enum.auto()  # it is element-wise, and a NaN in an operand is one in the result

    # With these, the AI CPU computes a float16 call in float32, and rounds the result.
    GROWS = enum.auto()  # a result can exceed the operands, so is checked for overflow
    ACCUMULATES = enum.auto()  # as GROWS, and its code keeps a total in the dtype of its input

    # The rest are for built-in operators: passes rely on their operands and Relax attributes.
    RESHAPE = enum.auto()
    JOIN = enum.auto()  # it moves the values of all its inputs: Concat
    COMPARISON = enum.auto()
    FLOAT_TEST = enum.auto()  # for NaN or infinity
    COMMUTATIVE = enum.auto()
    RECTIFIER = enum.auto()  # element-wise, and f(s * x) = s * f(x) for s > 0
    POOL = enum.auto()
    KEEPS_CHANNELS = enum.auto()  # it moves pixels from channel (group, any part, c) to (group, c)
    MATMUL = enum.auto()
    CONVOLUTION = enum.auto()
    NO_BFLOAT16 = enum.auto()  # TVM cannot build its CPU code for bfloat16
    NO_FLOATS = enum.auto()  # nor for any float
    RANDOM = enum.auto()  # each call draws afresh, so none is folded, merged or repeated

    # On tensors that have room for a range of sizes.
    MARKS = enum.auto()  # its result is its input, whose padding it names
    APPENDS = enum.auto()  # it writes into the padding of its first input, which is its result
    FILLS = enum.auto()  # it gives a value to the padding that its second input leaves out

    # What the AI CPU is charged for.
    PICKS = enum.auto()  # it reads one element of its first input for each that it writes: Gather
    PADDED = enum.auto()  # its results have room for the worst case, and its last is their count
    CHECKS = enum.auto()  # its result is its first input, unless its second stops the run
    SIZES = enum.auto()  # it gives sizes as a tensor, and reads no data


BUILT_IN_TRAITS = ~Trait(Trait.RESHAPE.value - 1)


@dataclass(frozen=True)
class Cann:
    """An operator in the vendor's words, where they are not ONNX's."""

    aliases: Sequence[str] = ()  # types by which users' passes may find and make it
    attrs: Mapping[str, str] = field(default_factory=dict)  # each with our name for it
    # By alias, the names of its inputs where they are not x, or x1, x2, …
    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    becomes: Sequence[str] = ()  # other types that ATC may give such a node, for --keep_dtype
    # Each a `CannForm`: the vendor's operators that it computes, for code written against CANN.
    forms: Sequence[Any] = ()
    # As `attrs`, but only for the forms, so that code in ONNX's words never meets these names.
    renamed: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Facts:
    """The part of an operator's record that holds for each call, whatever its shapes.

    `OpDef` has these fields. An operator of TVM's that has no prototype has only them.
    """

    traits: Trait = Trait.NONE
    needs_fp32: str = ""  # why it stays in float32 under precision="fp16"
    coordinates: int | None = None  # the input that holds places in an image
    cann: Cann = Cann()
    # onnx_form(out: OnnxWriter, *inputs) writes a node that the standard has otherwise, or lacks.
    onnx_form: Callable[..., str | None] | None = None
