"""RNN, GRU and LSTM: one product with the whole input sequence, then one product a step."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.control import scan
from tvm_ascend.frontend.converters import arithmetic
from tvm_ascend.frontend.table import converter
from tvm_ascend.frontend.tensor import Tensor, arange, full, op, stack, where
from tvm_ascend.frontend.weights import Unsupported

Activation = Callable[[Tensor], Tensor]

# Each function, and the defaults of the parameters that it takes from the node's lists.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "relu": (lambda x: op("Relu", x), {}),
    "tanh": (lambda x: op("Tanh", x), {}),
    "sigmoid": (lambda x: op("Sigmoid", x), {}),
    "softplus": (lambda x: op("Softplus", x), {}),
    "softsign": (arithmetic.softsign, {}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: op("Tanh", x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "leakyrelu": (lambda x, alpha: op("LeakyRelu", x, alpha=alpha), {"alpha": 0.01}),
    "thresholdedrelu": (arithmetic.thresholded_relu, {"alpha": 1}),
    "hardsigmoid": (arithmetic.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (arithmetic.elu, {"alpha": 1}),
}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class Cell:
    """One direction of a layer."""

    direction: int
    weights: Tensor  # (gates * hidden, hidden)
    bias: Tensor | None  # of the product with the state, if the step has to add it itself
    activations: Sequence[Activation]
    clip: float | None

    def activate(self, which: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else arithmetic.clip(x, -self.clip, self.clip)
        return self.activations[which](clipped)


# step(cell, the input's product with its bias, *state) gives the next state.
Transition = Callable[..., Sequence[Tensor]]


def _activations(names: Sequence[str], **lists: Sequence[float]) -> Iterator[Activation]:
    given = {name: iter(values) for name, values in lists.items()}
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise Unsupported(f"Its activation {name!r} is not supported.")
        function, defaults = _ACTIVATIONS[name.lower()]
        yield functools.partial(function, **{k: next(given[k], v) for k, v in defaults.items()})


def _hidden_size(r: Tensor, gates: int) -> int:
    r.require_shape("recurrence weights", None, None, None)
    r.require_shape("recurrence weights", None, gates * r.shape[2], None)
    return int(r.shape[2])


def _layer(
    step: Transition,
    usual: Sequence[str],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    *more_state: Tensor | None,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    hidden_size: int | None = None,
    layout: int = 0,
    separate_bias: bool = False,
) -> tuple[Tensor, ...]:
    initial = [h, *more_state]
    if (backward := _BACKWARD.get(direction)) is None:
        raise AscendError(f"It has no direction {direction!r}.")
    if r.shape[0] != len(backward) or hidden_size not in (None, r.shape[2]):
        raise AscendError(f"Its weights, {r}, do not fit its direction and hidden_size.")
    names = activations or [*usual] * len(backward)
    functions = list(_activations(names, alpha=activation_alpha, beta=activation_beta))
    if layout:
        x, initial = x.move_axis(1, 0), [s and s.move_axis(1, 0) for s in initial]
    steps, batch, features = x.shape
    gates, hidden = r.shape[1:]
    w.require_shape("weights", len(backward), gates, features)

    def run(index: int) -> list[Tensor]:
        own, recurrent = (
            (None, None) if biases is None else biases.at(0, index).split(0, [gates] * 2)
        )
        if own is not None and not separate_bias:
            own, recurrent = own + recurrent, None
        cell = Cell(index, r.at(0, index), recurrent, functions[index * len(usual) :], clip)
        projected = op("Gemm", x.reshape(steps * batch, features), w.at(0, index), own, transB=1)
        scanned = [projected.reshape(steps, batch, gates)]
        if lengths is not None:
            scanned.append(arange(steps).along(0, 3) < lengths.cast("int64").unsqueeze(1))

        def advance(state: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
            after = step(cell, rows[0], *state)
            if lengths is None:
                return [*after, after[0]]
            kept = (where(rows[1], new, old) for new, old in zip(after, state, strict=True))
            return [*kept, where(rows[1], after[0], 0)]

        def ordered(sequence: Tensor) -> Tensor:
            return sequence.flip(0) if backward[index] else sequence

        start = [
            full((batch, hidden), 0, x.dtype) if s is None else s.at(0, index) for s in initial
        ]
        last, (outputs,) = scan(advance, start, list(map(ordered, scanned)))
        if lengths is not None:
            last = [where(lengths.unsqueeze(1) > 0, state, 0) for state in last]
        return [ordered(outputs), *last]

    outputs, *states = zip(*map(run, range(len(backward))), strict=True)
    y = stack(outputs, 1)
    return y.move_axis(2, 0) if layout else y, *(stack(state, layout) for state in states)


def _product(state: Tensor, weights: Tensor, added: Tensor | None) -> Tensor:
    return op("Gemm", state, weights, added, transB=1)


@converter("RNN")
def rnn(x: Tensor, w: Tensor, r: Tensor, *optional: Tensor, **attrs: Any) -> tuple[Tensor, ...]:
    _hidden_size(r, 1)

    def step(cell: Cell, given: Tensor, h: Tensor) -> list[Tensor]:
        return [cell.activate(0, _product(h, cell.weights, given))]

    return _layer(step, ["Tanh"], x, w, r, *optional, **attrs)


@converter("GRU")
def gru(
    x: Tensor, w: Tensor, r: Tensor, *optional: Tensor, linear_before_reset: int, **attrs: Any
) -> tuple[Tensor, ...]:
    hidden = _hidden_size(r, 3)
    parts = [2 * hidden, hidden]
    split_weights = [r.at(0, direction).split(0, parts) for direction in range(r.shape[0])]

    def step(cell: Cell, given: Tensor, h: Tensor) -> list[Tensor]:
        for_gates, for_new = given.split(1, parts)
        if linear_before_reset:
            from_gates, from_new = _product(h, cell.weights, cell.bias).split(1, parts)
            update, reset = cell.activate(0, for_gates + from_gates).split(1, [hidden] * 2)
            new = cell.activate(1, reset * from_new + for_new)
        else:
            of_gates, of_new = split_weights[cell.direction]
            gates = cell.activate(0, _product(h, of_gates, for_gates))
            update, reset = gates.split(1, [hidden] * 2)
            new = cell.activate(1, _product(reset * h, of_new, for_new))
        return [(1 - update) * new + update * h]

    attrs["separate_bias"] = bool(linear_before_reset)
    return _layer(step, ["Sigmoid", "Tanh"], x, w, r, *optional, **attrs)


@converter("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attrs: Any,
) -> tuple[Tensor, ...]:
    hidden = _hidden_size(r, 4)

    def step(cell: Cell, given: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        sums = _product(h, cell.weights, given).split(1, [hidden] * 4)

        def gate(which: int, memory: Tensor) -> Tensor:
            if peepholes is None:
                return cell.activate(0, sums[which])
            weight = peepholes.at(0, cell.direction).slice(0, which * hidden, hidden)
            return cell.activate(0, sums[which] + memory * weight)

        admitted = gate(0, c)
        retained = 1 - admitted if input_forget else gate(2, c)
        c = retained * c + admitted * cell.activate(1, sums[3])
        return [gate(1, c) * cell.activations[2](c), c]

    return _layer(step, ["Sigmoid", "Tanh", "Tanh"], x, w, r, biases, lengths, h, c, **attrs)
