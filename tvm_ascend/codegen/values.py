"""The tensors of a region, each in as many formats as its readers want."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from op_strategies.platform.dtypes import numpy_dtype
from op_strategies.platform.formats import ND
from op_strategies.platform.soc import Soc
from op_strategies.prototype import Attrs, TensorDesc, Workload, get_op, select_implementation
from op_strategies.prototype.placeholders import is_without_weights
from tvm_ascend.codegen.memory import Storage
from tvm_ascend.codegen.plan import Space

Names = tuple[str, ...]


@dataclass(eq=False)
class Value:
    desc: TensorDesc  # as its producer leaves it
    stored: list[tuple[TensorDesc, Storage]] = field(default_factory=list)
    array: np.ndarray | None = None
    # A reshape or cast that is deferred until a reader says which format it wants.
    source: "Value | None" = None
    nodes: Names = ()  # of the user's model, that compute it

    @property
    def is_view(self) -> bool:
        return self.source is not None and self.source.desc.dtype == self.desc.dtype


def in_nd(desc: TensorDesc, shape: tuple[int, ...] | None = None) -> TensorDesc:
    return TensorDesc(desc.shape if shape is None else shape, desc.dtype)


def _is_plain(desc: TensorDesc) -> bool:
    return desc.format.is_plain(desc.shape, desc.dtype)


def _serves(have: TensorDesc, wanted: TensorDesc) -> bool:
    if have.dtype != wanted.dtype:
        return False
    if _is_plain(have) and _is_plain(wanted):
        return True
    padded_enough = have.zero_padded or not wanted.zero_padded or not have.has_padding
    return (have.format, have.shape) == (wanted.format, wanted.shape) and padded_enough


def _packed(array: np.ndarray, wanted: TensorDesc) -> np.ndarray:
    converted = array.astype(numpy_dtype(wanted.dtype), copy=False).reshape(wanted.shape)
    return np.require(wanted.format.pack(converted), requirements=["C", "W"])


class Converter:
    """Packs constants, and adds a TransData launch for any other change of format."""

    def __init__(self, soc: Soc, launch: Callable[[Workload, list[Storage], Names], None]) -> None:
        self.soc, self.launch = soc, launch
        self.packers: list[Callable[[], np.ndarray]] = []  # one for each weight

    def fetch(self, value: Value, wanted: TensorDesc, reader: Names) -> Storage:
        for have, storage in value.stored:
            if _serves(have, wanted):
                return storage
        if value.array is not None:
            storage = self.pack(value.array, wanted)
        elif value.source is None:
            storage = self.convert(*value.stored[0], wanted, reader)
        elif value.is_view:
            plain = self.fetch(value.source, in_nd(value.source.desc), reader)
            storage = self.convert(in_nd(value.desc), plain, wanted, reader)
        elif wanted.dtype == value.desc.dtype:
            source = self.fetch(value.source, value.source.desc, reader)
            storage = self.convert(value.source.desc, source, wanted, value.nodes)
        else:
            storage = self.convert(
                value.desc, self.fetch(value, value.desc, reader), wanted, reader
            )
        value.stored.append((wanted, storage))
        return storage

    def pack(self, array: np.ndarray, wanted: TensorDesc) -> Storage:
        if is_without_weights():
            self.packers.append(functools.partial(np.empty, 0, np.uint8))
        else:
            self.packers.append(functools.partial(_packed, array, wanted))
        return Storage(wanted.nbytes, Space.WEIGHT, len(self.packers) - 1)

    def convert(
        self, have: TensorDesc, storage: Storage, wanted: TensorDesc, nodes: Names
    ) -> Storage:
        if _serves(have, wanted):
            return storage
        if _is_plain(have):
            have = in_nd(have, wanted.shape)
        if _is_plain(wanted):
            wanted = in_nd(wanted, have.shape)
        direct = have.shape == wanted.shape and self.can_copy(have, wanted)
        if not direct:
            # Change the format in ND, and the dtype in a step of its own.
            middle = in_nd(have) if have.format != ND else replace(have, dtype=wanted.dtype)
            if middle not in (have, wanted):
                storage = self.convert(have, storage, middle, nodes)
                return self.convert(middle, storage, wanted, nodes)
        return self.copy(have, storage, wanted, nodes)

    def can_copy(self, have: TensorDesc, wanted: TensorDesc) -> bool:
        return not isinstance(select_implementation(self.workload(have, wanted)), str)

    def copy(self, have: TensorDesc, storage: Storage, wanted: TensorDesc, nodes: Names) -> Storage:
        result = Storage(wanted.nbytes, bounds=storage.bounds)
        workload = replace(self.workload(have, wanted), bounds=storage.bounds)
        self.launch(workload, [storage, result], nodes)
        return result

    def workload(self, have: TensorDesc, wanted: TensorDesc) -> Workload:
        source, result = (replace(d, constant=False, scalar=None) for d in (have, wanted))
        return Workload(get_op("TransData"), (source,), (result,), Attrs(), self.soc)
