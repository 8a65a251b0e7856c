"""If, Loop and Scan."""

from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.frontend.control import branch, loop, scan
from tvm_ascend.frontend.converters.windows import Ints
from tvm_ascend.frontend.graph import Graph
from tvm_ascend.frontend.table import Site, converter
from tvm_ascend.frontend.tensor import Tensor, stack, tensor
from tvm_ascend.frontend.weights import Unsupported


@converter("If", limits="a branch chosen at run time keeps the ranks of the results")
def if_(
    condition: Tensor, *, site: Site, then_branch: Graph, else_branch: Graph
) -> tuple[Any, ...]:
    if len(then_branch.outputs) != len(else_branch.outputs):
        raise AscendError("Its branches differ in their number of outputs.")
    return tuple(
        branch(condition, lambda: site.run(then_branch, []), lambda: site.run(else_branch, []))
    )


@converter("Loop", deciding=[0], limits="up to `max_trips` trips")
def loop_(
    trips: Tensor | None = None, go: Tensor | None = None, *carried: Any, site: Site, body: Graph
) -> tuple[Any, ...]:
    if len(body.inputs) != len(carried) + 2 or len(body.outputs) <= len(carried):
        raise AscendError(f"Its body does not take and give its {len(carried)} carried values.")
    always = tensor(True)

    def shaped(value: Tensor, port: int) -> Tensor:
        """Some exporters declare the trip's number and the condition as vectors."""
        return value.reshape(*[1] * len(body.inputs[port].shape or ()))

    def trip(number: Tensor, values: list[Any]) -> tuple[Tensor, list[Any], list[Tensor]]:
        goes_on, *results = site.run(body, [shaped(number, 0), shaped(always, 1), *values])
        return goes_on, results[: len(values)], results[len(values) :]

    last, stacked = loop(trip, list(carried), trips, always if go is None else go, site.max_trips)
    return *last, *stacked


@converter("Scan", limits="no `sequence_lens` in opset 8")
def scan_(
    *inputs: Any,
    site: Site,
    body: Graph,
    num_scan_inputs: int,
    directions: Ints = None,
    scan_input_axes: Ints = None,
    scan_input_directions: Ints = None,
    scan_output_axes: Ints = None,
    scan_output_directions: Ints = None,
) -> tuple[Tensor, ...]:
    if not 0 < num_scan_inputs <= len(inputs):
        raise AscendError(f"It cannot scan {num_scan_inputs} of its {len(inputs)} inputs.")

    def one(values: list[Tensor]) -> list[Tensor]:
        state, scanned = values[:-num_scan_inputs], values[-num_scan_inputs:]
        scanned = [x.move_axis(axis, 0) for x, axis in _paired(scanned, scan_input_axes)]
        scanned = _directed(scanned, directions or scan_input_directions)
        last, stacked = scan(lambda state, rows: site.run(body, [*state, *rows]), state, scanned)
        stacked = _directed(stacked, scan_output_directions)
        return [*last, *(x.move_axis(0, axis) for x, axis in _paired(stacked, scan_output_axes))]

    if site.opset > 8:
        return tuple(one(list(inputs)))
    lengths, *batched = inputs
    if lengths is not None:
        raise Unsupported("Its input sequence_lens is not supported.")
    samples = [one([x.at(0, i) for x in batched]) for i in range(batched[0].shape[0])]
    return tuple(stack(results) for results in zip(*samples, strict=True))


def _paired(values: list[Tensor], settings: Ints) -> list[tuple[Tensor, int]]:
    return list(zip(values, settings or [0] * len(values), strict=True))


def _directed(values: list[Tensor], directions: Ints) -> list[Tensor]:
    return [x.flip(0) if backward else x for x, backward in _paired(values, directions)]
