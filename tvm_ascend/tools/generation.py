"""Estimates a decoder's time for a prompt, and for the tokens that it then generates one by one."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from op_strategies.base.errors import AscendError
from op_strategies.platform.dtypes import itemsize, numpy_dtype
from op_strategies.prototype.placeholders import is_without_weights
from tvm_ascend.model import Model, RunNeededError, profile_at, variants_of
from tvm_ascend.options import Options
from tvm_ascend.prepare.dims import Place, with_sizes
from tvm_ascend.runtime.profile import Profile
from tvm_ascend.runtime.signature import Input, show_shape
from tvm_ascend.runtime.variant import Variant
from tvm_ascend.sources import Source

MAX_TOKENS = 1 << 20
_LENGTHS = 5  # of the cache, at which a step is estimated
_TOKENS = re.compile(r"(decoder_)?(input_ids|inputs_embeds)")
_POSITIONS = re.compile(r"(decoder_)?position_ids|cache_position")
_MASK = re.compile(r"(decoder_)?attention_mask")


@dataclass(frozen=True)
class Decoder:
    """What each free dimension of a model's inputs stands for."""

    inputs: Sequence[Input]  # with all sizes but those at the places below
    batch: int
    past: frozenset[Place]  # the tokens in the cache
    added: frozenset[Place]  # those of this run
    total: frozenset[Place]  # both
    switches: Sequence[str]  # true once there is a cache

    def shapes(self, past: Any, added: Any, total: Any) -> dict[str, tuple[Any, ...]]:
        sizes = dict.fromkeys(self.past, past) | dict.fromkeys(self.added, added)
        sizes |= dict.fromkeys(self.total, total)
        return {
            x.name: tuple(sizes.get((x.name, at), size) for at, size in enumerate(x.shape or ()))
            for x in self.inputs
        }

    def states(self, past: int) -> dict[str, np.ndarray]:
        shapes = self.shapes(0, 0, 0)
        return {
            x.name: np.full(shapes[x.name], past > 0, numpy_dtype(x.dtype))
            for x in self.inputs
            if x.name in self.switches
        }

    def cache_bytes(self, tokens: int, dtypes: Mapping[str, str]) -> Counter[str]:
        """By dtype. Cross-attention's caches count: they do not grow, but are named alike."""
        growing = {name for name, _ in self.past}
        stems = {match[0] for name in growing if (match := re.match(r"\D+(?=\d)", name))}
        found = Counter[str]()
        for name, shape in self.shapes(tokens, 1, tokens + 1).items():
            if name in growing or name.startswith(tuple(stems)):
                found[dtypes[name]] += math.prod(shape) * itemsize(dtypes[name])
        return found


@dataclass(frozen=True)
class Generation:
    batch: int
    prompt_tokens: int
    new_tokens: int
    prompt: Profile
    steps: Mapping[int, Profile]  # by the tokens in the cache, in rising order
    cache_bytes: Mapping[str, int]  # by dtype, at the end
    is_in_place: bool  # otherwise each step copies the cache

    @property
    def last_step(self) -> Profile:
        return self.steps[max(self.steps)]

    @property
    def step_us(self) -> float:
        return self._mean(lambda step: step.latency_us)

    @property
    def tokens_per_second(self) -> float:
        """Of the whole batch."""
        return self.batch * 1e6 / self.step_us

    @property
    def tokens_per_second_range(self) -> tuple[float, float]:
        fast, slow = self._mean(lambda s: s.range_us[0]), self._mean(lambda s: s.range_us[1])
        return self.batch * 1e6 / slow, self.batch * 1e6 / fast

    def _mean(self, time_of: Callable[[Profile], float]) -> float:
        """Over all steps. Those that were not estimated lie on a line between their neighbours."""
        lengths = np.arange(self.prompt_tokens, self.prompt_tokens + self.new_tokens)
        times = list(map(time_of, self.steps.values()))
        return float(np.interp(lengths, list(self.steps), times).mean())


def decoder_of(
    model: Source | Model, shapes: Mapping[str, Any], dims: Mapping[str, Any]
) -> Decoder:
    """`shapes` and `dims` give the batch and any other free sizes, but not the lengths."""
    past, switches = _caches_and_switches(model)
    declared = {(x.name, at): n for x in model.inputs for at, n in enumerate(x.shape or ())}
    caches = {name for name, _ in past}
    others = [x for x in model.inputs if x.name not in caches and x.shape]
    added = _alike(declared, {_token_axis(others), *_last_axes(others, _POSITIONS)})
    past = _alike(declared, past)
    past_names = {name for place in past if isinstance(name := declared[place], str)}
    sums = {
        place
        for place, name in declared.items()
        if isinstance(name, str) and ("total" in name or past_names & {*re.findall(r"\w+", name)})
    }
    masks = _last_axes(others, _MASK)
    # A mask spans the cache too, even where its axis has the name of the tokens'.
    total = (sums - past) | (_alike(declared, masks) - ((past | added) - masks))
    past, added = past - total, added - total
    lengths = past | added | total
    if clash := sorted(dims.keys() & {declared[place] for place in lengths}):
        raise AscendError(
            f"--prompt-tokens and --new-tokens decide {clash[0]!r}. Drop --dim {clash[0]}."
        )
    sized = with_sizes(model.inputs, shapes, dims)
    if ranged := sorted(sized.spans.keys() - lengths):
        name, at = ranged[0]
        raise AscendError(
            f"With --prompt-tokens, dimension {at} of input {name!r} needs one size, not a range."
        )
    sizes = {(x.name, at): n for x in sized.inputs for at, n in enumerate(x.shape or ())}
    rows = {(name, 0) for name, at in lengths if at}
    rows |= _alike(declared, rows)
    batch = _batch([sizes[place] for place in rows])
    by_name = {declared.get(place): n for place, n in sizes.items() if isinstance(n, int)}

    def size_at(place: Place) -> Any:
        if place in lengths or isinstance(size := sizes[place], int):
            return sizes[place]
        return batch if place in rows else size and by_name.get(size, size)

    inputs = [
        dataclasses.replace(
            x, shape=x.shape and tuple(size_at((x.name, at)) for at in range(len(x.shape)))
        )
        for x in sized.inputs
    ]
    _require_the_rest(inputs, lengths, switches)
    return Decoder(inputs, batch, frozenset(past), frozenset(added), frozenset(total), switches)


def with_fixed_switches(source: Source) -> Source:
    """So that each compilation holds only the branch that it takes."""
    inputs = (
        dataclasses.replace(x, decides_shape=x.decides_shape or x.name in source.switches)
        for x in source.inputs
    )
    return dataclasses.replace(source, inputs=tuple(inputs))


def require_room(decoder: Decoder, tokens: int, options: Options) -> None:
    """Refuses, before anything is compiled, a cache that cannot fit even at its narrowest."""
    dtypes = {
        x.name: "float16" if options.precision == "fp16" and x.dtype == "float32" else x.dtype
        for x in decoder.inputs
    }
    nbytes, soc = decoder.cache_bytes(tokens, dtypes).total(), options.soc
    if nbytes > soc.memory_bytes and not is_without_weights():
        raise AscendError(
            f"The KV cache needs {nbytes / 2**30:,.1f} GiB for {tokens:,} tokens, and {soc.name} "
            f"has {soc.memory_bytes / 2**30:,.1f} GiB. Ask for fewer."
        )


def step_ranges(decoder: Decoder, prompt_tokens: int, new_tokens: int) -> dict[str, Any]:
    """The `shapes` to compile with. The prompt's tokens are left free, for a variant of its own."""
    first, last = prompt_tokens, prompt_tokens + max(new_tokens - 1, 1)
    return decoder.shapes((first, last), -1, (first + 1, last + 1))


def estimate_generation(
    model: Model, decoder: Decoder, prompt_tokens: int, new_tokens: int, warm: bool
) -> Generation:
    def at(past: int, added: int) -> tuple[Profile, Variant]:
        shapes = decoder.shapes(past, added, past + added)
        try:
            return profile_at(model, shapes, decoder.states(past), warm, exact=not past)
        except RunNeededError:
            raise AscendError(
                "The model's data decides its sizes or its branches, so only a run shows its "
                "launches. Profile one step with --inputs, in place of --prompt-tokens."
            ) from None

    first, last = prompt_tokens, prompt_tokens + new_tokens - 1
    prompt, _ = at(0, prompt_tokens)
    final, variant = at(last, 1)
    count = _LENGTHS if variant.dimensions else 2
    lengths = sorted({round(length) for length in np.linspace(first, last, count)})
    steps = {length: final if length == last else at(length, 1)[0] for length in lengths}
    held = {spec.name: spec.dtype for spec in variant._params}
    cache_bytes = decoder.cache_bytes(last + 1, held)
    is_in_place = bool(variant.dimensions and variant.dimensions.caches)
    return Generation(
        decoder.batch, prompt_tokens, new_tokens, prompt, steps, cache_bytes, is_in_place
    )


def _caches_and_switches(model: Source | Model) -> tuple[set[Place], Sequence[str]]:
    if isinstance(model, Source):
        if not model.caches:
            raise AscendError(
                "--prompt-tokens is for a decoder with a KV cache, and the model has none: no "
                "input with a free length comes out again with more behind it. Export it with its "
                "past keys and values, or give its sizes with --shape."
            )
        return {(cache.input, cache.axis) for cache in model.caches}, model.switches
    variants = variants_of(model)
    places = {
        (variant.inputs[cache.input].name, cache.axis)
        for variant in variants
        for cache in (variant.dimensions.caches if variant.dimensions else ())
    }
    if not places:
        raise AscendError(
            "The saved model was not compiled for a range of lengths of a KV cache. "
            "For --prompt-tokens, give the ONNX file."
        )
    by_value = {name for variant in variants for name in variant.values}
    return places, [x.name for x in model.inputs if x.name in by_value and x.dtype == "bool"]


def _token_axis(inputs: Sequence[Input]) -> Place:
    """In the input with the usual name, or else in the first of integers."""
    rows = [x for x in inputs if len(x.shape or ()) > 1 and not _MASK.fullmatch(x.name)]
    named = [x for x in rows if _TOKENS.fullmatch(x.name)]
    tokens = next(iter(named or [x for x in rows if "int" in x.dtype] or rows), None)
    if tokens is None or tokens.shape is None:
        raise AscendError("No input of the model has the form of tokens, (batch, length).")
    if isinstance(tokens.shape[1], int):
        raise AscendError(
            f"Input {tokens.name!r} has the shape {show_shape(tokens.shape)}, so it cannot take "
            "both a prompt and a single token. Give a model in which its length is free."
        )
    return tokens.name, 1


def _last_axes(inputs: Sequence[Input], names: re.Pattern[str]) -> set[Place]:
    return {(x.name, len(x.shape or ()) - 1) for x in inputs if names.fullmatch(x.name)}


def _alike(declared: Mapping[Place, Any], places: set[Place]) -> set[Place]:
    """Those of `places` that are free, and all others with the same name."""
    free = {place for place in places if not isinstance(declared[place], int)}
    names = {declared[place] for place in free} - {None}
    return free | {place for place, name in declared.items() if name in names}


def _batch(sizes: Sequence[Any]) -> int:
    given = sorted({size for size in sizes if isinstance(size, int)}) or [1]
    if len(given) > 1 or not given[0]:
        raise AscendError(f"The batch needs one size, of 1 or more, and is given as {given}.")
    return given[0]


def _require_the_rest(
    inputs: Sequence[Input], lengths: set[Place], switches: Sequence[str]
) -> None:
    options = []
    for x in inputs:
        if x.decides_shape and x.name not in switches:
            raise AscendError(
                f"The value of input {x.name!r} decides a shape, and --prompt-tokens cannot work "
                "it out. Profile one step with --inputs."
            )
        for at, size in enumerate((None,) if x.shape is None else x.shape):
            if not isinstance(size, int) and (x.name, at) not in lengths:
                options.append(f"--dim {size}=SIZE" if size else f"--shape {x.name}:SIZES")
    if options:
        raise AscendError(
            "The numbers of tokens leave some of the model's sizes open. "
            f"Give {' '.join(dict.fromkeys(options))}"
        )
