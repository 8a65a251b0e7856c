"""The inputs that a model takes, and the check of those that it is given."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tvm

from op_strategies.base.errors import AscendError, suggestion
from op_strategies.platform.dtypes import numpy_dtype

Size = int | str | None  # a free dimension is its name, or None
MAX_RANK = 64  # as in NumPy
_SIZES_SHOWN = 6


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    shape: tuple[Size, ...] | None  # None if even the rank is free
    decides_shape: bool = False  # its value does, so each value needs a variant of its own
    indexes: int | None = None  # the length of the shortest axis that it is known to index

    def __post_init__(self) -> None:
        check_rank(f"Input {self.name!r}", len(self.shape or ()))

    @property
    def has_fixed_shape(self) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)

    def fits(self, shape: Sequence[int]) -> bool:
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(a == b for a, b in zip(self.shape, shape, strict=True) if isinstance(a, int))
        )

    def check_shape(self, shape: Sequence[int]) -> None:
        check_rank(f"Input {self.name!r}", len(shape))
        if self.shape is not None and not self.fits(shape):
            raise AscendError(
                f"Input {self.name!r} has the shape {show_shape(shape)}, "
                f"and the model takes {show_shape(self.shape)}."
            )

    def array_from(self, value: Any, order: Literal["C", "K"] = "C") -> np.ndarray:
        """Only Python's numbers and lists, which have no dtype, are cast."""
        dtype = numpy_dtype(self.dtype)
        try:
            array = np.asarray(value.numpy() if isinstance(value, tvm.runtime.Tensor) else value)
            if isinstance(value, int | float | list | tuple) and (
                array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind")
            ):
                array = np.asarray(value, dtype)
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            raise AscendError(f"Input {self.name!r} is no array of {dtype}: {error}") from None
        if array.dtype.name != dtype.name:
            raise AscendError(
                f"Input {self.name!r} has the dtype {array.dtype.name}, and the model takes "
                f"{self.dtype}. Convert it with .astype({self.dtype!r})."
            )
        self.check_shape(array.shape)
        return np.asarray(array, dtype, order=order)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Input":
        shape = None if fields["shape"] is None else tuple(fields["shape"])
        return cls(
            fields["name"], fields["dtype"], shape, fields["decides_shape"], fields["indexes"]
        )


def check_rank(what: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise AscendError(f"{what} has {rank} dimensions, and a tensor has at most {MAX_RANK}.")


def show_shape(shape: Iterable[Size]) -> str:
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"


def show_sizes(inputs: Sequence[Input], shapes: Mapping[str, Sequence[int]]) -> str:
    shown = [f"{x.name!r} {show_shape(shapes[x.name])}" for x in inputs[:_SIZES_SHOWN]]
    return ", ".join(shown + ["and more"] * (len(inputs) > _SIZES_SHOWN))


def free_dimension(name: str, shape: Sequence[Size] | None) -> str:
    """What to tell someone who has left an input without a size."""
    lack = "has no shape" if shape is None else f"has a free dimension: {show_shape(shape)}"
    given = shape or (None,) * 4
    usual = {2: (1, 128), 4: (1, 3, 224, 224)}.get(len(given), (1, *[64] * (len(given) - 1)))
    if len(given) == 4 and given[1] != 3 and isinstance(given[3], int):  # channels last, or a cache
        usual = (1, 224, 224, 3)
    sizes = (size if isinstance(size, int) else n for size, n in zip(given, usual, strict=True))
    return (
        f"Input {name!r} {lack}.\n"
        f"Give it a size, for example --shape {name}:{','.join(map(str, sizes))}"
    )


def require_sizes(inputs: Sequence[Input]) -> None:
    """Refuse inputs for which only real values can say what to compile."""
    for spec in inputs:
        if not spec.has_fixed_shape:
            message = f"{free_dimension(spec.name, spec.shape)}, or give --inputs FILE.npz"
            if name := next((size for size in spec.shape or () if isinstance(size, str)), None):
                message += f"\n--dim {name}=1 fixes it in all inputs, and {name}=1~8 is a range."
            raise AscendError(message)
        if spec.decides_shape:
            raise AscendError(
                f"The value of input {spec.name!r} decides a shape.\nGive it with --inputs FILE.npz"
            )


def refuse_unknown_names(given: Iterable[Any], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known)
            listed = f"Its inputs are {', '.join(map(repr, known))}." if known else "It takes none."
            raise AscendError(f"The model has no input {name!r}.{hint} {listed}")


def arrays_for(inputs: Sequence[Input], given: Mapping[str, Any]) -> list[np.ndarray]:
    """The checked value of each input, in order, and where it lies."""
    names = [spec.name for spec in inputs]
    if not isinstance(given, Mapping):
        raise AscendError(
            f"Give the inputs as a dict with the keys {names}, not as {type(given).__name__}."
        )
    refuse_unknown_names(given, names)
    if missing := [name for name in names if name not in given]:
        raise AscendError(f"An input is missing: {', '.join(map(repr, missing))}.")
    return [spec.array_from(given[spec.name], "K") for spec in inputs]
