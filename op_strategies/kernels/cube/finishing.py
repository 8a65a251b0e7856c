"""Parts an epilogue into what the cube does on its way, and what is left for the vector unit."""

from dataclasses import dataclass, replace

from op_strategies.kernels.vector.broadcast import aligned
from op_strategies.platform import isa
from op_strategies.platform.dtypes import accumulator_dtype
from op_strategies.prototype import Epilogue, TensorDesc, Workload
from op_strategies.prototype.epilogue import Source

_RESULT = Source(0)


@dataclass(frozen=True)
class Finishing:
    total: str  # the dtype in L0C
    bias: int | None  # the operand that the sum starts from, counted from the kernel's last input
    relu: bool
    rest: Epilogue

    @classmethod
    def of(cls, workload: Workload, cols: int, column_axis: int) -> "Finishing":
        """The product's columns lie along `column_axis`, unless it has one and no axis for it."""
        output = workload.output
        rest = workload.epilogue or Epilogue(output.dtype, (), ())
        total = accumulator_dtype(workload.input(0).dtype)
        bias = None
        if workload.soc.has_bias_table and _starts_with(rest, "Add"):
            other = [source for source in rest.steps[0].arguments if source.is_operand]
            later = [source for step in rest.steps[1:] for source in step.arguments]
            desc = rest.operands[other[0].index] if other and other[0] not in later else None
            if desc and _is_bias(desc, output, cols, column_axis, total):
                bias = other[0].index - len(rest.operands)
                operands = list(rest.operands)
                operands[bias] = replace(desc, scalar=0)  # so that it is not loaded again
                rest = replace(_after_first(rest), operands=tuple(operands))
        if relu := _starts_with(rest, "Relu"):
            rest = _after_first(rest)
        # A last cast rounds the sum only once; for a later step it must round as the model does.
        casts = _starts_with(rest, "Cast") and (rest.dtype == total or len(rest.steps) == 1)
        if casts and (rest.steps[0].dtype, total) in isa.INSTRUCTIONS["STORE_ACC"].dtypes:
            rest = _after_first(rest)
        return cls(total, bias, relu, rest)


def _is_bias(operand: TensorDesc, output: TensorDesc, cols: int, axis: int, total: str) -> bool:
    if operand.scalar is not None or not output.shape:
        return False
    along = aligned(operand.shape, len(output.shape))[axis]
    fits_table = (total, operand.dtype) in isa.INSTRUCTIONS["MOVE_BIAS"].dtypes
    return fits_table and operand.size == along == cols


def _starts_with(epilogue: Epilogue, op_type: str) -> bool:
    """Whether the first step is of this type, and alone reads the result."""
    if not epilogue.steps or epilogue.steps[0].op.type != op_type:
        return False
    return all(_RESULT not in step.arguments for step in epilogue.steps[1:])


def _after_first(epilogue: Epilogue) -> Epilogue:
    first, *later = epilogue.steps
    steps = [
        replace(
            step,
            arguments=tuple(s if s.is_operand else Source(s.index - 1) for s in step.arguments),
        )
        for step in later
    ]
    return Epilogue(first.dtype, tuple(steps), epilogue.operands)
