"""Pooling in one to three dimensions. It is computed with the channels first."""

from typing import Any

from tvm import relax
from tvm.relax import Expr
from tvm.relax import op as rx

from relay_passes.simplify.rounding import is_float, limits
from tvm_ascend.relay.layouts import relayout
from tvm_ascend.relay.operators.convolutions import SIDES, per_side, window_forms, with_signature
from tvm_ascend.relay.table import dtype_of, emit, make, operator, reader, scalar, shape


def _declare_window(kind: str, rank: int) -> None:
    name, usual = f"nn.{kind}_pool{rank}d", "NC" + SIDES[rank]
    more = {"count_include_pad": False} if kind == "avg" else {}

    def lower(data: Expr, layout: str, out_layout: str, **attrs: Any) -> Expr:
        pool = getattr(rx.nn, f"{kind}_pool{rank}d")
        result = pool(relayout(data, layout, usual), **attrs)
        sides = zip(attrs["padding"], attrs["pool_size"] * 2, strict=True)
        if kind == "max" and is_float(dtype := dtype_of(data)) and any(p >= n for p, n in sides):
            # A window may hold padding alone. Relay then gives the lowest finite value.
            result = rx.maximum(result, scalar(-limits(dtype)[2], dtype))
        return relayout(result, usual, out_layout or layout)

    ones = (1,) * rank
    window = {"pool_size": ones, "strides": ones, "dilation": ones, "padding": (0,) * rank}
    operator(name, forms=window_forms(rank))(
        with_signature(
            lower, "data", **window, layout=usual, out_layout="", ceil_mode=False, **more
        )
    )

    @reader(name)
    def read(call: relax.Call, data: Any) -> Any:
        attrs = {a: getattr(call.attrs, a) for a in (*window, "layout", "ceil_mode", *more)}
        return make(name, data, **attrs) if call.attrs.out_layout == call.attrs.layout else None


def _adaptive(kind: str, data: Expr, sizes: list[Any]) -> Expr:
    """One axis at a time, since both the mean and the maximum of a box separate."""
    if kind == "avg" and not is_float(dtype := dtype_of(data)):  # rounded once, not for each axis
        wide = emit(rx.astype(data, "int64"))
        total, terms = (emit(_adaptive("sum", x, sizes)) for x in (wide, rx.ones_like(wide)))
        return rx.astype(rx.divide(total, terms), dtype)
    reduce = {"avg": rx.mean, "max": rx.max, "sum": rx.sum}[kind]
    if all(isinstance(size, int) and size == 1 for size in sizes):
        return reduce(data, list(range(2, 2 + len(sizes))), True)
    for axis, count in enumerate(sizes, 2):
        old = list(shape(data := emit(data)))
        size = old[axis]
        if not isinstance(size, int) or size % count == 0:
            old[axis : axis + 1] = [count, size // count]
            data = reduce(rx.reshape(data, old), [axis + 1])
            continue
        spans = [([at * size // count], [-(-(at + 1) * size // count)]) for at in range(count)]
        boxes = (rx.strided_slice(data, [axis], *span) for span in spans)
        data = rx.concat([reduce(box, [axis], True) for box in boxes], axis)
    return data


def _declare_adaptive(kind: str, rank: int) -> None:
    usual = "NC" + SIDES[rank]

    @operator(f"nn.adaptive_{kind}_pool{rank}d")
    def adaptive(
        data: Expr, output_size: Any = None, layout: str = usual, out_layout: str = ""
    ) -> Expr:
        if output_size:
            pooled = _adaptive(kind, relayout(data, layout, usual), per_side(output_size, rank))
            return relayout(pooled, usual, out_layout or layout)
        return relayout(data, layout, out_layout or layout)

    @operator(f"nn.global_{kind}_pool{rank}d")
    def whole(data: Expr, layout: str = usual, out_layout: str = "") -> Expr:
        return adaptive(data, 1, layout, out_layout)


for _rank in SIDES:
    for _kind in ("max", "avg"):
        _declare_window(_kind, _rank)
        _declare_adaptive(_kind, _rank)
