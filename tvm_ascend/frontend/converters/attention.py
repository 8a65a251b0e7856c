"""The attention operators of com.microsoft, decomposed as exporters do. FuseAttention joins them.

Heads are (batch, heads, positions, size) throughout.
"""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np
from tvm import relax

from op_strategies.base.errors import AscendError
from op_strategies.lang.index import expression
from op_strategies.platform.dtypes import numpy_dtype
from tvm_ascend.frontend.converters.products import matmul, scaled_matmul
from tvm_ascend.frontend.ranges import active_ranges
from tvm_ascend.frontend.sizes import entries, ints, known
from tvm_ascend.frontend.symbolic import Size, is_static, same, same_shape, simplified
from tvm_ascend.frontend.table import MICROSOFT, converter
from tvm_ascend.frontend.tensor import (
    Tensor,
    arange,
    call,
    concat,
    from_sizes,
    full,
    op,
    stack,
    tensor,
    where,
)
from tvm_ascend.frontend.weights import Unsupported
from tvm_ascend.runtime.dimensions import ASSUMPTION

_MASKS = "a mask of lengths, or of 2 or 3 axes"


def _heads(x: Tensor, count: int) -> Tensor:
    if x.rank != 3 or count < 1 or x.shape[2] % count:
        raise AscendError(f"{x} does not part into {count} heads.")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).transpose(0, 2, 1, 3)


def _merged(x: Tensor) -> Tensor:
    batch, heads, positions, size = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, positions, heads * size)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, masks: Sequence[Tensor | None], scale: float, cap: float = 0
) -> Tensor:
    scores = scaled_matmul(q, k.transpose(0, 1, 3, 2), scale or 1 / math.sqrt(q.shape[3]))
    if cap:
        scores = op("Tanh", scores / cap) * cap
    if given := [mask for mask in masks if mask is not None]:
        scores = scores + sum(given[1:], given[0])
    return _merged(call(relax.op.nn.softmax, scores, -1) @ v)


def _hiding(is_seen: Tensor, dtype: str, fill: float = -math.inf) -> Tensor:
    """What to add to the scores. Half the lowest number leaves room to add a second mask."""
    lowest = float(ml_dtypes.finfo(numpy_dtype(dtype)).min)
    return where(is_seen, full((), 0, dtype), max(fill, lowest / 2))


def _causal(q: Tensor, k: Tensor, past: Size) -> Tensor:
    if is_static((q.shape[2], k.shape[2], past)):
        return _hiding(tensor(np.tri(q.shape[2], k.shape[2], past, dtype=bool)), q.dtype)
    places = arange(q.shape[2]) + from_sizes(past)
    return _hiding(arange(k.shape[2]) <= places.unsqueeze(1), q.dtype)


def _padding(mask: Tensor, k: Tensor, fill: float) -> Tensor:
    batch, keys = k.shape[0], k.shape[2]
    if same_shape(mask.shape, (batch,)):  # the number of keys that count
        mask = arange(keys).cast(mask.dtype) < mask.unsqueeze(1)
    elif mask.rank in (2, 3):
        mask = mask > 0
    else:
        raise Unsupported(f"It supports {_MASKS}, not {mask}.")
    return _hiding(mask.reshape(batch, 1, -1, mask.shape[-1]), k.dtype, fill)


@converter("Attention", domain=MICROSOFT, limits=f"{_MASKS}; no shared cache or rotary embedding")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    added: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    mask_filter_value: float = -1e4,
    scale: float = 0,
) -> tuple[Tensor, ...]:
    projected = matmul(x, weights) if bias is None else matmul(x, weights) + bias
    q, k, v = projected.split(2, qkv_hidden_sizes or [weights.shape[1] // 3] * 3)
    y, k, v = multi_head_attention(
        q,
        k,
        v,
        mask=mask,
        added=added,
        past_keys=past and past.at(0, 0),
        past_values=past and past.at(0, 1),
        num_heads=num_heads,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
        scale=scale,
    )
    return (y, stack([k, v])) if same_shape(k.shape, v.shape) else (y,)


@converter("MultiHeadAttention", domain=MICROSOFT, limits=f"{_MASKS}; no packed or shared inputs")
def multi_head_attention(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    added: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    mask_filter_value: float = -1e4,
    scale: float = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    if k is None or v is None:
        raise Unsupported("It needs its queries, keys and values as three inputs.")
    if bias is not None:
        width = q.shape[2]
        q = q + bias.slice(0, 0, width)
        if k.rank == 3:  # keys and values that come as heads have their bias already
            k, v = k + bias.slice(0, width, width), v + bias.slice(0, 2 * width, v.shape[2])
    q, k, v = (x if x.rank == 4 else _heads(x, num_heads) for x in (q, k, v))
    past = 0
    if past_keys is not None and past_values is not None:
        k, v, past = concat([past_keys, k], 2), concat([past_values, v], 2), past_keys.shape[2]
    masks = [
        mask and _padding(mask, k, mask_filter_value),
        _causal(q, k, past) if unidirectional and not same(q.shape[2], 1) else None,
        added,
    ]
    return _attend(q, k, v, masks, scale), k, v


def _rotated(x: Tensor, places: Tensor, cosines: Tensor, sines: Tensor, interleaved: int) -> Tensor:
    """`places` is (batch, positions). Each row of the tables turns as many pairs as it is long."""
    pairs = cosines.shape[1]
    cos, sin = (table.take(places).unsqueeze(1) for table in (cosines, sines))
    step, second = (2, 1) if interleaved else (1, pairs)
    a, b = x.slice(3, 0, pairs, step), x.slice(3, second, pairs, step)
    parts = [a * cos - b * sin, b * cos + a * sin]
    turned = stack(parts, 4).reshape(*x.shape[:3], 2 * pairs) if interleaved else concat(parts, 3)
    return concat([turned, x.slice(3, 2 * pairs, x.shape[3] - 2 * pairs)], 3)


@converter("RotaryEmbedding", domain=MICROSOFT, limits="no scale or packed batches")
def rotary_embedding(
    x: Tensor,
    places: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
) -> Tensor:
    if scale != 1 or is_packed_batching:
        raise Unsupported("It supports neither a scale nor packed batches.")
    if rotary_embedding_dim:
        cosines, sines = (t.slice(1, 0, rotary_embedding_dim // 2) for t in (cosines, sines))
    heads = x if x.rank == 4 else _heads(x, num_heads or x.shape[2] // (2 * cosines.shape[1]))
    if places.rank < 2:  # the first position
        places = places.reshape(1, 1) + arange(heads.shape[2])
    y = _rotated(heads, places, cosines, sines, interleaved)
    return y if x.rank == 4 else _merged(y)


def _appended(past: Tensor | None, new: Tensor, starts: Tensor, room: int) -> Tensor:
    """In each batch, `starts` positions of `past`, then `new`, then zeros up to `room`."""
    batch, heads, count, size = new.shape
    kept = 0 if past is None else past.shape[2]
    zeros = full((batch, heads, 1, size), 0, new.dtype)
    if (given := known(starts)) is not None and not given.any():
        return concat([new, zeros.expand(batch, heads, room - count, size)], 2)
    places, starts = arange(room), starts.reshape(-1, 1, 1)
    later = where(places < starts + count, places - starts + kept, kept + count)
    firsts = tensor(np.arange(batch * heads).reshape(batch, heads, 1) * (kept + count + 1))
    rows = concat([new, zeros] if past is None else [past, new, zeros], 2).reshape(-1, size)
    return rows.take(firsts + where(places < starts, places, later))


def _starts(last_places: Tensor, total: int, kept: int, q: Tensor) -> Tensor:
    """After the first prompt, the batches may have pasts of different lengths."""
    batch, _, count, _ = q.shape
    if not q.is_static:
        raise Unsupported("It needs fixed sizes.")
    if count == total:
        return tensor(np.zeros((batch, 1), "int64"))
    starts = last_places.cast("int64").reshape(batch, 1) + (1 - count)
    fits = (starts >= 0) & (starts <= min(kept, max(total, kept) - count))
    return op("Require", starts, fits, message="A length in seqlens_k is out of range.")


def _full_cache(last_places: Tensor, longest: Tensor, kept: Size, count: Size) -> Tensor:
    """For a range of sizes, where the new positions start: behind the whole of the past."""
    ranges, (total,) = active_ranges(), entries(longest)
    if ranges is None or total is None:
        raise Unsupported("It needs a total length that follows from the shapes of the inputs.")
    if not same(total := expression(total), kept + count):
        ranges.require_equal(total, kept + count)
    starts = from_sizes(kept).reshape(1, 1)
    if same(kept, 0):
        return starts
    is_full = (
        last_places.cast("int64").equals(from_sizes(kept + count - 1)) | starts.equals(0).reshape()
    )
    message = f"A row of the batch does not fill its cache, {ASSUMPTION}."
    return op("Require", starts, is_full, message=message)


@converter(
    "GroupQueryAttention",
    domain=MICROSOFT,
    deciding=[6],
    limits="no head sinks, quantised cache or normalised queries",
)
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_keys: Tensor | None,
    past_values: Tensor | None,
    last_places: Tensor,
    longest: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    rotary_places: Tensor | None = None,
    added: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    if smooth_softmax == 1:
        raise Unsupported("Its attribute 'smooth_softmax' is not supported.")
    if k is None or v is None:
        size = q.shape[2] // (num_heads + 2 * kv_num_heads)
        q, k, v = q.split(2, [size * n for n in (num_heads, kv_num_heads, kv_num_heads)])
    q, k, v = _heads(q, num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    batch, _, count, size = q.shape
    kept, is_ranged = 0 if past_keys is None else past_keys.shape[2], active_ranges() is not None
    if is_ranged:
        total, starts = simplified(kept + count), _full_cache(last_places, longest, kept, count)
    else:
        (total,) = ints(longest)
        room, starts = max(total, kept), _starts(last_places, total, kept, q)
    places = starts + arange(count)
    if do_rotary:
        if cosines is None or sines is None:
            raise AscendError("Its rotary embedding needs the tables of cosines and sines.")
        turns = places if rotary_places is None else rotary_places
        q, k = (_rotated(x, turns, cosines, sines, rotary_interleaved) for x in (q, k))
    k, v = (
        concat([past, x] if past else [x], 2) if is_ranged else _appended(past, x, starts, room)
        for past, x in ((past_keys, k), (past_values, v))
    )
    ages = places.reshape(places.shape[0], 1, count, 1) - arange(total)
    is_seen = ages >= 0 if local_window_size < 0 else (ages >= 0) & (ages < local_window_size)

    def for_each_query_head(x: Tensor) -> Tensor:
        grouped = (batch, kv_num_heads, num_heads // kv_num_heads, total, size)
        repeated = x.slice(2, 0, total).unsqueeze(2).expand(*grouped)
        return repeated.reshape(batch, num_heads, total, size)

    masks = [_hiding(is_seen, q.dtype), added]
    return _attend(q, for_each_query_head(k), for_each_query_head(v), masks, scale, softcap), k, v
