"""ConvertLayout: some operators get a new layout, and those behind them follow where they can."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import tvm
from tvm.ir.transform import Pass

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import Call, Tuple, TupleGetItem, post_order, rebuilt
from tvm_ascend.relay.function import Function
from tvm_ascend.relay.layouts import axes_of, laid_out, logical_sizes
from tvm_ascend.relay.operators import elementwise
from tvm_ascend.relay.operators.shapes import listed
from tvm_ascend.relay.regions import open_parts
from tvm_ascend.relay.table import OPERATORS, make
from tvm_ascend.relay.transform.passes import expression_pass
from tvm_ascend.relay.ty import TupleType, dimension

__all__ = ["ConvertLayout", "LayoutConfig"]

_BLOCKED_CONV = "nn.contrib_conv2d_NCHWc"
_ALSO_POINTWISE = """full_like ones_like zeros_like annotation.stop_fusion nn.dropout qnn.abs
    qnn.add qnn.erf qnn.exp qnn.hardswish qnn.leaky_relu qnn.log qnn.mul qnn.rsqrt qnn.sigmoid
    qnn.sqrt qnn.subtract qnn.tanh"""
_POINTWISE = set(_ALSO_POINTWISE.split()) | {
    name
    for name, operator in OPERATORS.items()
    if operator.lower.__module__ == elementwise.__name__
    and not {"axis", "dtype_like"} & set(operator.signature.parameters)
}
# Their result has the axes of their first input, of which the attribute `axis` names some.
_ALONG_AN_AXIS = """argsort concatenate cumprod cumsum repeat reverse sort split topk nn.batch_norm
    nn.fast_softmax nn.group_norm nn.instance_norm nn.l2_normalize nn.layer_norm nn.log_softmax
    nn.lrn nn.prelu nn.softmax qnn.concatenate qnn.dequantize qnn.quantize qnn.requantize
    qnn.softmax"""
_REDUCTIONS = "all any argmax argmin max mean min prod std sum variance"


class LayoutConfig:
    """Inside `with LayoutConfig(skip_layers=[0])`, ConvertLayout leaves the first convolution."""

    current: ClassVar["LayoutConfig | None"] = None

    def __init__(self, skip_layers: Sequence[int] | None = None) -> None:
        self.skip_counter, self.skip_layers = 0, list(skip_layers or ())

    def check_skip(self) -> bool:
        self.skip_counter += 1
        return self.skip_counter - 1 in self.skip_layers

    def reset(self) -> None:
        self.skip_counter, self.skip_layers = 0, []

    def __enter__(self) -> "LayoutConfig":
        self._outer, LayoutConfig.current = LayoutConfig.current, self
        return self

    def __exit__(self, *_: Any) -> None:
        LayoutConfig.current = self._outer


def ConvertLayout(desired_layouts: Mapping[str, Sequence[str]]) -> Pass:
    """Give operators new layouts, with as few calls of `layout_transform` as they need.

    Args:
        desired_layouts: For an operator's name, the layout of its data, and for a convolution
            also that of its weights, which may be "default".

    Example:
        >>> mod = ConvertLayout({"nn.conv2d": ["NHWC", "default"]})(mod)
    """
    if not isinstance(desired_layouts, Mapping):
        raise AscendError('ConvertLayout takes a dict such as {"nn.conv2d": ["NHWC", "default"]}.')
    desired = {str(name): _wish(str(name), each) for name, each in desired_layouts.items()}
    return expression_pass("ConvertLayout", 3, lambda f, _mod: _Converting(desired).function(f))


def _wish(name: str, layouts: Any) -> list[str]:
    parameters = OPERATORS[name].signature.parameters if name in OPERATORS else {}
    count = 2 if "kernel_layout" in parameters else 1
    if isinstance(layouts, str) or len(layouts) < count or layouts[0] == "default":
        wanted = "that of its data, and that of its weights or 'default'" if count == 2 else "one"
        raise AscendError(f"ConvertLayout needs a list of layouts for {name}: {wanted}.")
    return list(map(str, layouts))


@dataclass(frozen=True)
class _Move:
    """A tensor that lay as `old`, and now lies as `new`."""

    old: str
    new: str

    @property
    def is_blocked(self) -> bool:
        return not (self.old + self.new).isupper()

    def axis(self, axis: int) -> int:
        return self.new.index(self.old[axis])

    def reordered(self, values: Sequence[Any]) -> list[Any]:
        return [values[self.old.index(letter)] for letter in self.new]

    def without(self, axes: Sequence[int]) -> "_Move":
        gone = str.maketrans("", "", "".join(self.old[axis] for axis in axes))
        return _Move(self.old.translate(gone), self.new.translate(gone))


# An expression's replacement, and its move. That of a tuple is a list, with one for each field.
_Converted = tuple[Any, Any]


def _sizes(expr: Any) -> list[Any]:
    return list(map(dimension, expr.checked_type.shape))


def _fits(expr: Any, move: _Move) -> bool:
    """Whether the blocks of the new layout divide the tensor's sizes."""
    sizes = logical_sizes(_sizes(expr), move.old)
    blocks = [(sizes[letter], block) for letter, block in axes_of(move.new) if block]
    return all(isinstance(size, int) and size % block == 0 for size, block in blocks)


class _Converting:
    def __init__(self, desired: Mapping[str, Sequence[str]]) -> None:
        self._desired = desired
        self._new: dict[Any, _Converted] = {}
        self._made: dict[tuple[Any, _Move | None], Any] = {}

    def function(self, function: Function) -> Any:
        for expr in post_order(function, open_parts):
            parts = open_parts(expr)
            self._new[expr] = self._converted(expr) or (
                rebuilt(expr, list(map(self._restored, parts))) if parts else expr,
                None,
            )
        return self._new[function][0]

    def _move(self, expr: Any) -> Any:
        return self._new[expr][1]

    def _restored(self, expr: Any) -> Any:
        """In the layout that it had."""
        new, move = self._new[expr]
        if move is not None and (expr, None) not in self._made:
            is_literal = isinstance(expr, Tuple)
            restored = Tuple(map(self._restored, expr.fields)) if is_literal else _back(new, move)
            self._made[expr, None] = restored
        return self._made.get((expr, None), new)

    def _moved(self, expr: Any, move: _Move) -> Any:
        if isinstance(expr, Tuple):
            return Tuple(self._moved(field, move) for field in expr.fields)
        new, present = self._new[expr]
        if (expr, move) not in self._made:
            if isinstance(present, _Move) and present.old == move.old:
                self._made[expr, move] = _transformed(new, present.new, move.new)
            else:
                new = self._restored(expr)
                if missing := len(axes_of(move.old)) - len(_sizes(expr)):
                    new = make("expand_dims", new, 0, missing)
                self._made[expr, move] = _transformed(new, move.old, move.new)
        return self._made[expr, move]

    def _converted(self, expr: Any) -> _Converted | None:
        """None if it is to have its operands as they were."""
        if isinstance(expr, Tuple) and any(map(self._move, expr.fields)):
            fields, moves = zip(*(self._new[field] for field in expr.fields), strict=True)
            return Tuple(fields), list(moves)
        if isinstance(expr, TupleGetItem) and (moves := self._move(expr.tuple_value)):
            return TupleGetItem(self._new[expr.tuple_value][0], expr.index), moves[expr.index]
        name = (
            str(expr.op.name) if isinstance(expr, Call) and isinstance(expr.op, tvm.ir.Op) else ""
        )
        if name not in OPERATORS or not expr.args:
            return None
        attrs = expr.attrs or {}
        if "kernel_layout" in attrs:
            return self._convolution(expr) if name in self._desired else None
        if "layout" in attrs:
            return self._image_operator(expr, name)
        if name in _POINTWISE:
            return self._pointwise(expr)
        if name in ("concatenate", "qnn.concatenate"):
            fields = expr.args[0].fields if isinstance(expr.args[0], Tuple) else ()
            move = next(filter(None, map(self._move, fields)), None)
            if move and not all(_fits(field, move) for field in fields):
                return None
        else:
            move = self._move(expr.args[0])
        if not isinstance(move, _Move):
            return None
        if name == "nn.bias_add":
            return self._bias_add(expr, move)
        if name == "slice_like" and self._move(expr.args[1]) != move:
            return None
        follow = _FOLLOWERS.get(name)
        return (found := follow and follow(expr, move)) and self._call(expr, [move], *found)

    def _call(
        self, call: Call, moves: Sequence[_Move | None], attrs: Mapping[str, Any], result: Any
    ) -> _Converted:
        """`moves` are those of its first operands."""
        moves = [*moves, *moves] if call.op.name == "slice_like" else moves
        args = [
            self._moved(arg, move) if move else self._restored(arg)
            for arg, move in zip(call.args, [*moves, *[None] * len(call.args)], strict=False)
        ]
        op, is_blocked = call.op, not attrs.get("data_layout", "").isupper()
        if op.name == "nn.conv2d" and is_blocked:
            op = OPERATORS[_BLOCKED_CONV].op
        if isinstance(result, _Move) and result.old == result.new:
            result = None
        if result and isinstance(ty := call.checked_type, TupleType):
            rank = len(axes_of(result.old))
            is_whole = [len(field.shape) == rank for field in ty.fields]
            result = [result if whole else None for whole in is_whole]
        return Call(op, args, {**(call.attrs or {}), **attrs}, None, call.span), result

    def _convolution(self, call: Call) -> _Converted | None:
        name, attrs, config = call.op.name, call.attrs, LayoutConfig.current
        if name in ("nn.conv2d", "nn.deformable_conv2d") and config and config.check_skip():
            return None
        data, kernel = self._desired[name][:2]
        kernel = _default_kernel(call, data) if kernel == "default" else kernel
        moves = [
            _checked(name, attrs["data_layout"], data),
            _checked(name, attrs["kernel_layout"], kernel),
        ]
        moves = [moves[0], *moves] if name == "nn.deformable_conv2d" else moves
        result = _Move(attrs.get("out_layout") or attrs["data_layout"], data)
        if not all(map(_fits, call.args, moves)) or not _fits(call, result):
            return None
        if name.startswith("qnn.") and any(move.is_blocked for move in moves):
            return None
        changed = {"data_layout": data, "kernel_layout": kernel}
        if attrs.get("out_layout"):
            changed["out_layout"] = data
        return self._call(call, moves, changed, result)

    def _image_operator(self, call: Call, name: str) -> _Converted | None:
        old, present = call.attrs["layout"], self._move(call.args[0])
        if name in self._desired:
            move = _checked(name, old, self._desired[name][0])
        elif present and present.old == old and not name.startswith("vision."):
            move = present
        else:
            return None
        result = _Move(call.attrs.get("out_layout") or old, move.new)
        if not (_fits(call.args[0], move) and _fits(call, result)):
            return None
        changed = {"layout": move.new}
        if "out_layout" in call.attrs and (name in self._desired or call.attrs["out_layout"]):
            changed["out_layout"] = move.new
        return self._call(call, [move] * (2 if name == "nn.correlation" else 1), changed, result)

    def _pointwise(self, call: Call) -> _Converted | None:
        if (move := next(filter(None, map(self._move, call.args)), None)) is None:
            return None
        rank, ranks = len(axes_of(move.old)), [len(_sizes(arg)) for arg in call.args]
        has_channels = call.op.name.startswith("qnn.") and any(ranks[2:])
        if max(ranks) > rank or has_channels:
            return None
        moves = [move if each else None for each in ranks]
        if move.is_blocked:
            tensors = [arg for arg, each in zip(call.args, ranks, strict=True) if each]
            if not all(_broadcasts_in_blocks(_sizes(arg), move) for arg in tensors):
                return None
        return self._call(call, moves, {}, move)

    def _bias_add(self, call: Call, move: _Move) -> _Converted:
        data, bias = call.args
        rank = len(_sizes(data))
        bias, behind = self._restored(bias), rank - 1 - call.attrs["axis"] % rank
        if behind:
            bias = make("expand_dims", bias, 1, behind)
        if rank - 1 - behind:
            bias = make("expand_dims", bias, 0, rank - 1 - behind)
        sizes = [size if at == rank - 1 - behind else 1 for at, size in enumerate(_sizes(data))]
        if move.is_blocked and not _broadcasts_in_blocks(sizes, move):
            return make("add", self._restored(data), bias), None
        return make("add", self._new[data][0], _transformed(bias, move.old, move.new)), move


def _transformed(expr: Any, old: str, new: str) -> Any:
    return expr if old == new else make("layout_transform", expr, old, new)


def _back(expr: Any, move: Any) -> Any:
    if isinstance(move, list):
        return Tuple(_back(TupleGetItem(expr, at), each) for at, each in enumerate(move))
    return expr if move is None else _transformed(expr, move.new, move.old)


def _checked(name: str, old: str, new: str) -> _Move:
    letters = [
        sorted(letter for letter, block in axes_of(each) if not block) for each in (old, new)
    ]
    if letters[0] != letters[1]:
        raise AscendError(f"ConvertLayout cannot give {name} the layout {new}: it has {old}.")
    return _Move(old, new)


def _broadcasts_in_blocks(sizes: Sequence[Any], move: _Move) -> bool:
    """An axis of length one cannot be split into blocks."""
    if not move.old.isupper():
        return False
    padded = [*[1] * (len(move.old) - len(sizes)), *sizes]
    try:
        laid_out(logical_sizes(padded, move.old), move.new)
    except AscendError:
        return False
    return True


def _default_kernel(call: Call, data_layout: str) -> str:
    sides = "".join(letter for letter in "DHW" if letter in data_layout)
    attrs, is_transposed = call.attrs, "transpose" in call.op.name
    if not data_layout.isupper():
        raise AscendError(f"ConvertLayout has no default layout of the weights for {data_layout}.")
    if "O" not in attrs["kernel_layout"]:
        return "I" + sides if data_layout.startswith("NC") else sides + "I"
    if data_layout.startswith("NC"):
        return ("IO" if is_transposed else "OI") + sides
    channels = logical_sizes(_sizes(call.args[0]), attrs["data_layout"])["C"]
    is_depthwise = len(sides) == 2 and not is_transposed and 1 < attrs["groups"] == channels
    return sides + ("OI" if is_depthwise or not data_layout.startswith("N") else "IO")


# Each gives a call's changed attributes and its result's move, for a move of its first operand.
_Followed = tuple[dict[str, Any], _Move | None] | None


def _along_an_axis(call: Call, move: _Move) -> _Followed:
    name, axis = call.op.name, call.attrs["axis"]
    if move.is_blocked:
        return _along_blocks(call, move) if name in ("concatenate", "split") else None
    keeps_batch = name not in ("nn.group_norm", "nn.instance_norm") or move.axis(0) == 0
    if axis is None or not keeps_batch:
        return None
    return {"axis": list(map(move.axis, axis)) if isinstance(axis, list) else move.axis(axis)}, move


def _along_blocks(call: Call, move: _Move) -> _Followed:
    if not move.old.isupper():
        return None
    letter, axes = move.old[call.attrs["axis"]], axes_of(move.new)
    attrs: dict[str, Any] = {"axis": axes.index((letter, None))}
    if call.op.name == "split":
        block = next((block for each, block in axes if each == letter and block), 1)
        if not all(
            _fits(TupleGetItem(call, at), move) for at in range(len(call.checked_type.fields))
        ):
            return None
        if isinstance(cuts := call.attrs["indices_or_sections"], list):
            attrs["indices_or_sections"] = [cut // block for cut in cuts]
    return attrs, move


def _reduction(call: Call, move: _Move) -> _Followed:
    rank, given, exclude = len(move.old), call.attrs["axis"], call.attrs["exclude"]
    is_all = given is None or (given == [] and not exclude)
    named = set() if is_all else {axis % rank for axis in listed(given)}
    axes = [axis for axis in range(rank) if is_all or (axis in named) != exclude]
    moved = list(map(move.axis, axes))
    if not axes or (call.op.name.startswith("arg") and moved != sorted(moved)):
        return None  # a position counts through the axes in their order
    result = move if call.attrs["keepdims"] else move.without(axes)
    return {} if is_all else {"axis": sorted(moved), "exclude": False}, result


def _squeeze(call: Call, move: _Move) -> _Followed:
    ones = [
        at for at, size in enumerate(_sizes(call.args[0])) if isinstance(size, int) and size == 1
    ]
    axes = ones if call.attrs["axis"] is None else listed(call.attrs["axis"])
    return {"axis": sorted(map(move.axis, axes))}, move.without(axes)


def _transpose(call: Call, move: _Move) -> _Followed:
    axes = call.attrs["axes"] or range(len(move.old))[::-1]
    return {"axes": list(map(move.axis, axes))}, None


def _strided_slice(call: Call, move: _Move) -> _Followed:
    attrs, sizes = call.attrs, _sizes(call.args[0])
    if attrs["axes"] is not None:
        return {"axes": list(map(move.axis, attrs["axes"]))}, move
    strides = attrs["strides"] or []
    if not all(isinstance(size, int) for size in sizes) or any(step < 0 for step in strides):
        return None
    whole = {"begin": [0] * len(sizes), "end": sizes, "strides": [1] * len(sizes)}
    lists = {
        name: [*(attrs[name] or ()), *rest[len(attrs[name] or ()) :]]
        for name, rest in whole.items()
    }
    if attrs["slice_mode"] == "size":
        lists["end"][len(attrs["end"]) :] = [-1] * (len(sizes) - len(attrs["end"]))
    return {name: move.reordered(values) for name, values in lists.items()}, move


def _slice_like(call: Call, move: _Move) -> _Followed:
    axes = call.attrs["axes"]
    return {"axes": axes and list(map(move.axis, axes))}, move


def _pad(call: Call, move: _Move) -> _Followed:
    return {"pad_width": move.reordered(call.attrs["pad_width"])}, move


def _unblocked(follow: Callable[[Call, _Move], _Followed]) -> Callable[[Call, _Move], _Followed]:
    return lambda call, move: None if move.is_blocked else follow(call, move)


_FOLLOWERS: dict[str, Callable[[Call, _Move], _Followed]] = {
    **dict.fromkeys(_ALONG_AN_AXIS.split(), _along_an_axis),
    **dict.fromkeys(_REDUCTIONS.split(), _unblocked(_reduction)),
    **dict.fromkeys(("nn.pad", "nn.mirror_pad"), _unblocked(_pad)),
    "cast_like": lambda call, move: ({}, move),
    "slice_like": _unblocked(_slice_like),
    "squeeze": _unblocked(_squeeze),
    "strided_slice": _unblocked(_strided_slice),
    "transpose": _unblocked(_transpose),
}
