"""Generate text with SmolLM2-135M and its KV cache, from one compilation, in fp16.

    pip install optimum-onnx tokenizers
    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct \
        --task text-generation-with-past smollm
    python generate_text.py smollm [QUESTION]

The export writes 650 MB (Apache-2.0, by Hugging Face). Its file leaves the number of new tokens and
the cache's length free. With a range for each, one compilation serves the prompt and each step.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import tvm_ascend
from tvm_ascend.emit.report import format_latency

MAX_PROMPT, MAX_CACHED, MAX_ANSWER = 64, 512, 24  # in tokens

if len(sys.argv) < 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
question = sys.argv[2] if sys.argv[2:] else "What is the capital of France?"

tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
if hasattr(tokenizer, "compile"):  # from tokenizers 1.0 on
    tokenizer = tokenizer.compile()
prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
end_of_turn = tokenizer.token_to_id("<|im_end|>")


def inputs_for(tokens: list[int], cached: int, cache: dict[str, np.ndarray]) -> dict:
    """The model is given only the tokens that the cache does not hold yet."""
    return cache | {
        "input_ids": np.array([tokens[cached:]], "int64"),
        "attention_mask": np.ones((1, len(tokens)), "int64"),
        "position_ids": np.arange(cached, len(tokens), dtype="int64")[None],
    }


def blank_cache(model: tvm_ascend.Model, length: int) -> dict[str, np.ndarray]:
    """Each layer's keys and values are (batch, heads, tokens, the size of a head)."""
    specs = (spec for spec in model.inputs if spec.name.startswith("past_key_values"))
    return {x.name: np.zeros((1, x.shape[1], length, x.shape[3]), x.dtype) for x in specs}


def generate(model: tvm_ascend.Model, prompt: list[int]) -> list[int]:
    """The likeliest token, again and again."""
    tokens, cached, cache = list(prompt), 0, blank_cache(model, 0)
    while len(tokens) < len(prompt) + MAX_ANSWER and tokens[-1] != end_of_turn:
        outputs = model.run(inputs_for(tokens, cached, cache))
        cached = len(tokens)
        tokens.append(int(outputs.pop("logits")[0, -1].argmax()))
        # Fed back as they are, these arrays are appended to in place. A copy would be copied in.
        cache = {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
    return tokens[len(prompt) :]


# The names are the file's. The mask's length is named as their sum, so its range follows.
dims = {
    "batch_size": 1,
    "sequence_length": (1, MAX_PROMPT),
    "past_sequence_length": (0, MAX_CACHED),
}
model = tvm_ascend.compile(folder / "model.onnx", dims=dims, precision="fp16")
answer = generate(model, prompt)
print("Answer:", tokenizer.decode(answer))

# The profile is that of the last run, at its real sizes and not at the largest of the ranges.
print(f"The last step: estimated {format_latency(model.profile())}")

# Other sizes need no run. In so small a model, launches take most of the time at any size.
for count, cached in ((len(prompt), 0), (MAX_PROMPT, 0), (1, MAX_CACHED)):
    inputs = inputs_for([0] * (cached + count), cached, blank_cache(model, cached))
    profile = model.profile(shapes={name: x.shape for name, x in inputs.items()})
    print(f"{count} new after {cached} cached: estimated {format_latency(profile)}")

# A saved model serves the whole of its ranges. It cannot compile, so it refuses other sizes.
with tempfile.TemporaryDirectory() as temporary:
    model.save(Path(temporary, "decoder.so"))
    loaded = tvm_ascend.load(Path(temporary, "decoder.so"))
print("The saved model agrees:", generate(loaded, prompt) == answer)
try:
    generate(loaded, prompt[-1:] * (MAX_PROMPT + 1))
except tvm_ascend.AscendError as error:
    print(error)
