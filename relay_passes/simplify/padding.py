"""A pad in front of a convolution or a pooling, which can pad by itself."""

import dataclasses
import functools
import re
from typing import Any

import numpy as np
import tvm
from tvm import relax

from relay_passes.ir.terms import Term, call
from relay_passes.rewrite.patterns import anything, number, op
from relay_passes.rewrite.rules import Declined, Match, Outcome, Rule, rule
from relay_passes.simplify.rounding import is_float, is_integer, limits

_KINDS = ("conv", "max_pool", "avg_pool")
_WINDOWS = [f"{p}nn.{kind}{n}d" for p in ("", "relay.") for kind in _KINDS for n in (1, 2, 3)]
_STOCK_ATTRS = {
    "conv": "strides padding dilation groups data_layout kernel_layout out_layout out_dtype",
    "pool": "pool_size strides padding dilation ceil_mode count_include_pad layout out_layout",
}

x = anything()
pad = op("nn.pad", x, where=lambda term: term.attrs.pad_mode == "constant")


def _attributes(window: Term) -> dict[str, Any]:
    if window.op.startswith("relay."):
        return dict(window.attrs.items())
    names = _STOCK_ATTRS["conv" if "conv" in window.op else "pool"].split()
    return {name: getattr(window.attrs, name) for name in names}


def _pads_with(window: Term, value: float) -> bool:
    if window.op == "relay.qnn.conv2d":
        return value == number(window.args[2])
    if "max_pool" not in window.op:
        return value == 0
    if is_float(window.dtype):
        return value <= -limits(window.dtype)[2]
    return is_integer(window.dtype) and value == np.iinfo(window.dtype).min


@rule(op(" ".join([*_WINDOWS, "relay.qnn.conv2d"]), pad), shares=True)
def pad_window(match: Match) -> Term:
    """conv(pad(x, p), padding=q)  →  conv(x, padding=p + q)"""
    window, attrs = match.root, _attributes(match.root)
    if not _pads_with(window, match[pad].attrs.pad_value):
        raise Declined("it pads with another value")
    if attrs.get("ceil_mode"):
        raise Declined("in ceil mode, padding is not the same as data")
    axes = re.findall("[A-Za-z]", attrs.get("data_layout") or attrs["layout"])
    widths = [int(width) for width in match[pad].attrs.pad_width]
    sides = [axes.index(side) for side in "DHW" if side in axes]
    added = [widths[2 * axis + end] for end in (0, 1) for axis in sides]
    if min(widths) < 0:
        raise Declined("it crops")
    if sum(added) != sum(widths):
        raise Declined("the batch or the channels are padded too")
    own = np.resize(np.array(attrs["padding"], int), len(added))
    if "avg_pool" in window.op and not attrs["count_include_pad"]:
        if own.any():
            raise Declined("its own padding does not count towards the average")
        attrs["count_include_pad"] = True
    # ONNX forbids this, and runtimes differ on a window that holds nothing but padding.
    if (
        "pool" in window.op
        and not match.as_relay
        and any(own + added >= np.resize(attrs["pool_size"], len(added)))
    ):
        raise Declined("the padding would be as wide as the window")
    attrs["padding"] = (own + added).tolist()
    operands = (match[x], *window.args[1:])
    if not window.op.startswith("relay."):
        return call(getattr(relax.op.nn, window.op.removeprefix("nn.")), *operands, **attrs)
    return call(lambda *args: relax.Call(window.op, args, tvm.ir.DictAttrs(attrs)), *operands)


def sparing(keep_fp32: frozenset[str]) -> Rule:
    """`pad_window`, unless the pad would take the window into float32, which a cube may lack."""

    @functools.wraps(pad_window.apply)
    def apply(match: Match) -> Outcome:
        if keep_fp32.intersection(match[pad].nodes) and keep_fp32.isdisjoint(match.root.nodes):
            raise Declined("keep_fp32 names the pad alone")
        return pad_window.apply(match)

    return dataclasses.replace(pad_window, apply=apply)


RULES = (pad_window,)
