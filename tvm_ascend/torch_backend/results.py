"""Makes a model's arrays into the tensors that PyTorch itself would have returned.

The Python after a graph break may rely on their strides, or change one through a view of it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from op_strategies.base.errors import AscendError

_SYMBOLS = torch.SymInt | torch.SymFloat | torch.SymBool
_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class Results:
    """From Dynamo's examples of a graph's arguments and results: fake tensors and symbols."""

    def __init__(self, arguments: Sequence[Any], results: Sequence[Any]) -> None:
        self._arguments, self._results = arguments, results
        self._symbols = {
            x.node.expr: at for at, x in enumerate(arguments) if isinstance(x, torch.SymInt)
        }
        owners = {_storage(x): at for at, x in enumerate(arguments) if torch.is_tensor(x)}
        self._views = {  # of an argument
            at: owners[_storage(y)]
            for at, y in enumerate(results)
            if torch.is_tensor(y) and _storage(y) in owners and self._is_known(*_layout(y))
        }
        # The positions of those that the model has to give.
        self.computed = [
            at
            for at, y in enumerate(results)
            if at not in self._views and (torch.is_tensor(y) or not self._is_known(y))
        ]

    def _is_known(self, *values: Any) -> bool:
        symbols = (x.node.expr.free_symbols for x in values if isinstance(x, _SYMBOLS))
        return all(each <= self._symbols.keys() for each in symbols)

    def of(
        self, args: Sequence[Any], arrays: Sequence[np.ndarray], changed: Sequence[int]
    ) -> list[Any]:
        """`arrays` ends with the new values of the `changed` arguments, which are written back."""
        sizes = {symbol: args[at] for symbol, at in self._symbols.items()}

        def value(x: Any) -> Any:
            return _TYPES[type(x)](x.node.expr.subs(sizes)) if isinstance(x, _SYMBOLS) else x

        tensors = list(map(_tensor, arrays))
        sources = [x for x in args if torch.is_tensor(x) and x.requires_grad]
        for at, new in zip(changed, tensors[len(self.computed) :], strict=True):
            with torch.set_grad_enabled(self._arguments[at].grad_fn is not None):
                args[at].copy_(_Inference.apply(new.detach, *sources))
        computed = dict(zip(self.computed, tensors, strict=False))
        storages: dict[StorageWeakRef, torch.UntypedStorage] = {}
        found: dict[int, Any] = {id(x): args[at] for at, x in enumerate(self._arguments)}
        for at, example in enumerate(self._results):
            if id(example) in found:
                continue
            if not torch.is_tensor(example):
                result = computed[at].item() if at in computed else None
                result = value(example) if result is None else _TYPES[type(example)](result)
            elif at in self._views:
                owner = self._views[at]
                result = _view(args[owner], self._arguments[owner], example, value)
            elif self._is_known(*_layout(example)):
                storage = storages.setdefault(_storage(example), torch.UntypedStorage())
                result = _laid_out(computed[at], storage, example, value)
            else:
                result = computed[at].to(example.dtype)
            if torch.is_tensor(example) and example.requires_grad:
                with torch.enable_grad():
                    result = _Inference.apply(result.detach, *sources or [_needing_grad()])
            found[id(example)] = result
        return [found[id(example)] for example in self._results]


class _Inference(torch.autograd.Function):
    """Without it a result would be a constant to autograd, and gradients would lack its part."""

    @staticmethod
    def forward(_context: Any, result: Callable[[], torch.Tensor], *_sources: Any) -> torch.Tensor:
        return result()

    @staticmethod
    def backward(_context: Any, *_gradients: Any) -> Any:
        raise AscendError(
            'torch.compile(backend="ascend") is for inference, and has no gradients. Train the '
            "model itself, or call the compiled one under torch.no_grad()."
        )


def _needing_grad() -> torch.Tensor:
    return torch.empty(0, requires_grad=True)


def _storage(example: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(example.untyped_storage())


def _layout(example: torch.Tensor) -> list[Any]:
    return [*example.shape, *example.stride(), example.storage_offset()]


def _tensor(array: np.ndarray) -> torch.Tensor:
    array = np.require(array, requirements=["C", "W"])
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _on(
    storage: torch.UntypedStorage, offset: int, example: torch.Tensor, value: Callable[[Any], int]
) -> torch.Tensor:
    """The storage grows if it has to."""
    shape, strides = ([*map(value, each)] for each in (example.shape, example.stride()))
    return torch.empty(0, dtype=example.dtype).set_(storage, offset, shape, strides)


def _view(
    owner: torch.Tensor, its_example: torch.Tensor, example: torch.Tensor, value: Any
) -> torch.Tensor:
    """Dynamo does not hold an argument to the offset that its example had."""
    shift = (owner.storage_offset() - value(its_example.storage_offset())) * owner.itemsize
    offset = value(example.storage_offset()) + shift // example.itemsize
    return _on(owner.untyped_storage(), offset, example, value)


def _laid_out(
    result: torch.Tensor, storage: torch.UntypedStorage, example: torch.Tensor, value: Any
) -> torch.Tensor:
    tensor = _on(storage, value(example.storage_offset()), example, value)
    once = tuple(slice(None if stride else 1) for stride in tensor.stride())  # of what is expanded
    tensor[once] = result[once]
    return tensor


def refuse_overlaps(arrays: Mapping[int, np.ndarray], changed: Sequence[int]) -> None:
    for at in changed:
        if any(n != at and np.shares_memory(arrays[at], other) for n, other in arrays.items()):
            raise AscendError(
                "The graph changes a tensor in place, and is also given another view of the same "
                "memory. Pass a clone of one of them."
            )
