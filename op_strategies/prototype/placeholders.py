"""Weights without data, for a compilation that only gives an estimate.

A placeholder is an array that takes no memory. It has a shape, a dtype and a short sample of the
values that it might hold. Arithmetic and reductions work on the sample, and moves keep it, so the
passes ask it what they ask of any weight. What it cannot answer so, it answers by being filled in.
"""

import contextlib
import ctypes
import math
import mmap
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import tvm
import tvm_ffi

SAMPLE_SIZE = 256
_MAX_FILLED = 1 << 14  # elements; up to here a placeholder is an ordinary array
_WITHOUT_WEIGHTS = ContextVar("without_weights", default=False)
_BY_ADDRESS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def without_weights() -> Iterator[None]:
    """What is compiled inside reads no external data and packs no weights, and so cannot run."""
    token = _WITHOUT_WEIGHTS.set(True)
    try:
        yield
    finally:
        _WITHOUT_WEIGHTS.reset(token)


def is_without_weights() -> bool:
    return _WITHOUT_WEIGHTS.get()


class _Sample(np.ndarray):
    """The bytes that a placeholder points into, by which it is known even after `np.asarray`."""


def placeholder(shape: Sequence[int], sample: np.ndarray) -> np.ndarray:
    """An array of the sample's dtype."""
    if math.prod(shape) <= _MAX_FILLED:
        return np.resize(sample, shape)
    owner = _Sample(SAMPLE_SIZE * sample.itemsize, np.uint8)
    owner[:] = np.resize(sample, SAMPLE_SIZE).view(np.uint8)
    array = _Placeholder(shape, sample.dtype, owner, strides=[0] * len(shape))
    array.flags.writeable = False
    return array


def sample_of(array: object) -> np.ndarray | None:
    """None for anything but a placeholder."""
    owner = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if not (isinstance(owner, _Sample) and isinstance(array, np.ndarray)):
        return None
    return np.array(owner).view(array.dtype)


def placeholder_tensor(shape: Sequence[int], sample: np.ndarray) -> tvm.runtime.Tensor:
    """TVM wants memory behind a constant. Pages that cannot be written take only addresses."""
    if math.prod(shape) <= _MAX_FILLED:
        return tvm.runtime.tensor(placeholder(shape, sample))
    nbytes = math.prod(shape) * sample.itemsize
    pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE, mmap.PROT_READ)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    memory = (ctypes.c_byte * nbytes).from_address(address)  # DLPack shares only what is writable
    vars(memory).update(pages=pages, sample=sample)
    _BY_ADDRESS[address] = memory
    flat: Any = tvm_ffi.from_dlpack(np.frombuffer(memoryview(memory), np.uint8))
    return flat._create_view(tuple(shape), sample.dtype.name)


def placeholder_in(tensor: tvm.runtime.Tensor) -> np.ndarray | None:
    """That of a `placeholder_tensor`, or of a view of one."""
    memory = _BY_ADDRESS.get(tensor.data_ptr()) if _BY_ADDRESS else None
    return None if memory is None else placeholder(tuple(tensor.shape), memory.sample)


def filled(value: Any) -> Any:
    """An ordinary array for a placeholder; anything else as it is."""
    if (sample := sample_of(value)) is not None:
        return np.resize(sample, value.shape)
    return np.asarray(value) if isinstance(value, _Placeholder) else value


def _sampled(value: Any) -> Any:
    if (sample := sample_of(value)) is not None:
        return sample
    if not np.ndim(value):
        return value
    array = np.asarray(value)
    return array.flat[np.linspace(0, array.size - 1, SAMPLE_SIZE).astype(int)]


def _elementwise(function: Callable[..., Any], *operands: Any, **options: Any) -> np.ndarray:
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return placeholder(shape, function(*map(_sampled, operands), **options))


def _shadow(array: np.ndarray) -> np.ndarray:
    """Of elements without bytes, on which NumPy works out the shape of a move."""
    return np.empty(array.shape, np.dtype([]))


def _concatenate(arrays: Sequence[np.ndarray], axis: int = 0, **options: Any) -> np.ndarray:
    shape = list(arrays[0].shape)
    shape[axis] = sum(array.shape[axis] for array in arrays)
    samples = np.stack([_sampled(array) for array in arrays if array.size], **options)
    places = np.arange(SAMPLE_SIZE)
    return placeholder(shape, samples[places % len(samples), places])


def _pad(array: np.ndarray, pad_width: Any, *_: Any, **__: Any) -> np.ndarray:
    added = np.broadcast_to(pad_width, (array.ndim, 2)).sum(axis=1)
    return placeholder((array.shape + added).tolist(), _sampled(array))


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(filled(condition))
    return _elementwise(np.where, condition, *choices)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.concatenate: _concatenate,
    np.pad: _pad,
    np.where: _where,
    np.broadcast_to: lambda array, shape: placeholder(shape, _sampled(array)),
    np.array_equal: lambda a, b: np.shape(a) == np.shape(b) and bool((a == b).all()),
}


class _Placeholder(np.ndarray):
    """All its strides are 0. NumPy also gives this class to copies, which have no sample."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_sampled = "out" not in options and any(sample_of(x) is not None for x in inputs)
        if is_sampled and method == "reduce":
            return self._reduced(ufunc, **options)
        if is_sampled and method == "__call__" and ufunc.nout == 1 and not ufunc.signature:
            return _elementwise(ufunc, *inputs, **options)
        if "out" in options:
            options["out"] = tuple(map(filled, options["out"]))
        options = {name: filled(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(filled, inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            return super().__array_function__(function, types, args, options)
        if sample_of(self) is not None:
            return _FUNCTIONS[function](*args, **options)
        plain = (list(map(filled, x)) if isinstance(x, list | tuple) else filled(x) for x in args)
        return function(*plain, **options)

    def _reduced(
        self, ufunc: np.ufunc, axis: Any = 0, keepdims: bool = False, where: Any = True, **more: Any
    ) -> Any:
        value = ufunc.reduce(_sampled(self), where=_sampled(where), **more)
        gone = range(self.ndim) if axis is None else np.atleast_1d(axis) % self.ndim
        kept = [at for at in range(self.ndim) if keepdims or at not in gone]
        shape = [1 if at in gone else self.shape[at] for at in kept]
        return placeholder(shape, np.reshape(value, 1)) if shape else value

    def __getitem__(self, key: Any) -> Any:
        if (sample := sample_of(self)) is None:
            return np.asarray(self)[key]
        if (chosen := sample_of(key)) is not None and chosen.dtype == bool:
            return sample[chosen]
        shape = _shadow(self)[key].shape
        if math.prod(shape) != self.size:
            sample = np.roll(sample, 1)  # or a rule would find that every part is the same
        return placeholder(shape, sample) if shape else sample[0]

    def take(self, indices: Any, axis: int | None = None, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        if axis is None:
            return self.reshape(-1)[indices]
        return self[(*[slice(None)] * (axis % self.ndim), np.asarray(indices))]

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        if (sample := sample_of(self)) is None:
            return np.asarray(self).astype(dtype, *args, **options)
        return placeholder(self.shape, sample.astype(dtype))

    def ravel(self, *_: Any, **__: Any) -> Any:
        return self.reshape(-1)

    def copy(self, *_: Any, **__: Any) -> Any:
        """It is asked for in order to be written to."""
        return np.array(filled(self))
