"""`tvm-ascend profile --prompt-tokens N --new-tokens M`."""

from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from tvm_ascend.cli.models import Compilation, is_saved_model
from tvm_ascend.cli.terminal import say
from tvm_ascend.emit.report.memory import footprint
from tvm_ascend.emit.report.wording import size
from tvm_ascend.runtime.latency import estimate_document, format_latency, format_time, two_digits
from tvm_ascend.tools.generation import (
    Generation,
    decoder_of,
    estimate_generation,
    require_room,
    step_ranges,
    with_fixed_switches,
)


class Tokens(NamedTuple):
    prompt: int
    new: int


def generation_of(work: Compilation, tokens: Tokens, warm: bool) -> Generation:
    options = work.options
    if options.listed_shapes:
        raise AscendError("--prompt-tokens decides the sizes itself. Drop the --dynamic option.")
    if is_saved_model(options.path):
        model = work.model()
        decoder = decoder_of(model, options.shapes, options.dims)
    else:
        decoder = decoder_of(source := work.source(), options.shapes, options.dims)
        require_room(decoder, sum(tokens), work.chosen)
        model = work.compiled(with_fixed_switches(source), step_ranges(decoder, *tokens))
    return estimate_generation(model, decoder, *tokens, warm)


def generation_document(found: Generation) -> dict[str, Any]:
    return {
        "batch": found.batch,
        "prompt_tokens": found.prompt_tokens,
        "new_tokens": found.new_tokens,
        "first_token": estimate_document(found.prompt),
        "step_us": found.step_us,
        "tokens_per_second": found.tokens_per_second,
        "tokens_per_second_range": found.tokens_per_second_range,
        "steps": [{"cached_tokens": n, **estimate_document(p)} for n, p in found.steps.items()],
        "cache_bytes": sum(found.cache_bytes.values()),
        "cache_dtypes": list(found.cache_bytes),
        "cache_in_place": found.is_in_place,
        "prompt_memory": vars(footprint(found.prompt)),
    }


def generation_lines(found: Generation) -> list[str]:
    low, high = map(two_digits, found.tokens_per_second_range)
    lengths = ", ".join(map(str, found.steps))
    held = " and ".join(f"{size(nbytes)} in {dtype}" for dtype, nbytes in found.cache_bytes.items())
    kept = "appended in place" if found.is_in_place else "copied in each step"
    return [
        f"Estimated time to the first token: {format_latency(found.prompt)}",
        f"Estimated tokens a second: {two_digits(found.tokens_per_second)}; "
        f"with the vendor's compiler likely {low} to {high}",
        f"A step takes an estimated {format_time(found.step_us)} on average, "
        f"going by those with {lengths} tokens in the cache.",
        f"KV cache for {found.prompt_tokens + found.new_tokens:,} tokens: {held}, {kept}",
    ]


def print_generation(found: Generation) -> None:
    prompt, new = f"{found.prompt_tokens:,}", f"{found.new_tokens:,}"
    say(f"Tokens: {prompt} in the prompt and {new} new, in a batch of {found.batch:,}")
    for line in generation_lines(found):
        say(line)
    say()
