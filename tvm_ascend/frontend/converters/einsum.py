"""Einsum, as transposes, sums and batched matrix products."""

from collections import Counter
from dataclasses import dataclass

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.converters.products import matmul
from tvm_ascend.frontend.converters.reductions import total
from tvm_ascend.frontend.symbolic import Size, common_shape, product
from tvm_ascend.frontend.table import converter
from tvm_ascend.frontend.tensor import Tensor, arange, from_sizes

# The axes under "..." get these labels, the last axis the last one.
_BROADCAST = "".join(map(chr, range(0x100, 0x140)))


@dataclass(frozen=True)
class _Term:
    value: Tensor
    labels: str

    def arranged(self, *groups: str) -> Tensor:
        """With one axis for each group of labels."""
        moved = self.value.transpose(*map(self.labels.index, "".join(groups)))
        return moved.reshape(*(product(map(self.size, group)) for group in groups))

    def size(self, label: str) -> Size:
        return self.value.shape[self.labels.index(label)]

    def keeping(self, wanted: str) -> "_Term":
        """Summed over every other label."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(total(self.value, axes, False), _among(self.labels, wanted))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _apart(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _term(value: Tensor, spelled: str) -> _Term:
    """A label that occurs twice selects the diagonal."""
    hidden = value.rank - len(spelled.replace("...", ""))
    labels = spelled.replace("...", _BROADCAST[len(_BROADCAST) - hidden :])
    if len(labels) != value.rank:
        raise AscendError(f"The term {spelled!r} of its equation does not fit {value}.")
    while repeated := [label for label, count in Counter(labels).items() if count > 1]:
        first, second = labels.index(repeated[0]), labels.rindex(repeated[0])
        rest = [axis for axis in range(len(labels)) if axis not in (first, second)]
        side, moved = value.shape[first], value.transpose(*rest, first, second)
        value = moved.reshape(*moved.shape[:-2], side * side).take(
            arange(side) * from_sizes(side + 1), -1
        )
        labels = "".join(labels[axis] for axis in (*rest, first))
    return _Term(value, labels)


def _contracted(a: _Term, b: _Term, wanted: str, dtype: str) -> _Term:
    """Factors for the cube return to the node's `dtype`: a chip may multiply nothing wider."""
    a, b = a.keeping(wanted + b.labels), b.keeping(wanted + a.labels)
    shared = _among(a.labels, b.labels)
    batch, summed = _among(shared, wanted), _apart(shared, wanted)
    rows, columns = _apart(a.labels, shared), _apart(b.labels, shared)
    a, b = _stretched(a, b, summed), _stretched(b, a, summed)
    left, right = a.arranged(*batch, rows, summed), b.arranged(*batch, summed, columns)
    if summed:
        result = matmul(left.cast(dtype), right.cast(dtype)).cast(left.dtype)
    else:
        result = left * right
    shape = (*result.shape[:-2], *map(a.size, rows), *map(b.size, columns))
    return _Term(result.reshape(*shape), batch + rows + columns)


def _stretched(term: _Term, other: _Term, labels: str) -> _Term:
    """With each of `labels` that has size 1 broadcast to its size in `other`."""
    sizes = [other.size(label) if label in labels else 1 for label in term.labels]
    return _Term(term.value.expand(*common_shape(term.value.shape, sizes)), term.labels)


@converter("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    given, arrow, result = equation.replace(" ", "").partition("->")
    if len(spelled := given.split(",")) != len(inputs):
        raise AscendError(f"Its equation {equation!r} does not have {len(inputs)} terms.")
    terms = [
        _term(x.widened() if len(inputs) > 2 else x, s)
        for x, s in zip(inputs, spelled, strict=True)
    ]
    if not arrow:
        counts = Counter(given.replace(",", "").replace(".", ""))
        result = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    present = "".join(term.labels for term in terms)
    result = result.replace("...", _among(_BROADCAST, present))
    if _apart(result, present) or len(set(result)) < len(result):
        raise AscendError(f"The result of its equation {equation!r} is not made of its terms.")
    done, *rest = terms
    while rest:
        term = rest.pop(0)
        wanted = result + "".join(later.labels for later in rest)
        done = _contracted(done, term, wanted, inputs[0].dtype)
    return done.keeping(result).arranged(*result).cast(inputs[0].dtype)
