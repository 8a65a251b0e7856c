"""The formats in which a user's AI Core kernel gets its tensors: those of its prototype."""

from collections.abc import Iterator
from dataclasses import replace

from op_strategies.platform.dtypes import itemsize
from op_strategies.platform.formats import NC1HWC0, ND, Fractal
from op_strategies.prototype.ports import Combination, Port
from op_strategies.prototype.spellings import PLAIN_FORMATS
from op_strategies.prototype.strategy import Workload
from op_strategies.prototype.tensors import TensorDesc

_NZ = Fractal(k_axis=-1)


def _stored_as(desc: TensorDesc, name: str, is_input: bool) -> TensorDesc | None:
    if name in PLAIN_FORMATS:
        return replace(desc, format=ND, zero_padded=False)
    if name == NC1HWC0.name and len(desc.shape) == 4 and itemsize(desc.dtype) <= 4:
        return replace(desc, format=NC1HWC0, zero_padded=is_input)
    if name == _NZ.name and len(desc.shape) >= 2 and desc.constant:  # packed at compile time
        return replace(desc, format=_NZ, zero_padded=True)
    return None


def _options(workload: Workload) -> Iterator[list[TensorDesc]]:
    """The operands and outputs under each combination that can be had."""
    signature = workload.op.signature_on(workload.soc)
    assert signature is not None
    given = signature.given(workload.inputs, workload.outputs, workload.attrs)

    def under(combination: Combination) -> Iterator[TensorDesc]:
        picked: dict[Port | None, str] = {}
        for position, (port, desc) in enumerate(given):
            names, followed = combination[port].formats, signature.followed(port)
            if followed in picked and not (port.formats or port.format_list):
                names = (picked[followed],)
            for name in sorted(names, key=lambda name: name != desc.format.name):
                if stored := _stored_as(desc, name, position < len(workload.operands)):
                    picked[port] = name
                    yield stored
                    break

    for combination in signature.fitting(given):
        if len(descs := list(under(combination))) == len(given):
            yield descs


def why_not_stored(workload: Workload) -> str | None:
    if next(_options(workload), None) is not None:
        return None
    return "its formats are not row-major, NC1HWC0 of four dimensions or a constant's FRACTAL_NZ"


def stored(workload: Workload) -> Workload:
    """The combination that needs the fewest conversions."""

    def conversions(descs: list[TensorDesc]) -> int:
        return sum(a.format != b.format for a, b in zip(workload.operands, descs, strict=False))

    best, count = min(_options(workload), key=conversions), len(workload.operands)
    return workload.storing(best[:count], best[count:])
