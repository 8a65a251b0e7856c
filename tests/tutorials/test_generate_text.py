"""The tutorial runs on a small decoder, in a folder such as optimum writes."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.decoders import llama, step_inputs
from tvm_ascend.model import variants_of

TUTORIAL = Path(__file__).parents[2] / "tutorials" / "generate_text.py"
WORDS = ["<|im_start|>", "<|im_end|>", "user", "assistant", *(f"w{n}" for n in range(4, 96))]
QUESTION, PROMPT = "w40 w50 w60", [0, 2, 40, 50, 60, 1, 0, 3]


def tokenizer():
    """A token's number is its place in WORDS."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    return {
        "version": "1.0",
        "added_tokens": [{"id": n, "content": WORDS[n], "special": True, **flags} for n in (0, 1)],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": WORDS[-1]},
    }


def answer_of_onnx_runtime(decoder):
    """With no cache: each step reads the whole text again."""
    session, tokens = onnxruntime.InferenceSession(decoder.SerializeToString()), list(PROMPT)
    while len(tokens) < len(PROMPT) + 24 and WORDS[tokens[-1]] != "<|im_end|>":
        inputs = step_inputs(decoder, 1, len(tokens), 0) | {"input_ids": np.array([tokens])}
        (logits,) = session.run(["logits"], inputs)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(PROMPT) :]


@pytest.mark.filterwarnings("error::UserWarning")
def test_one_compilation_generates_onnx_runtimes_tokens(tmp_path, monkeypatch, capsys):
    onnx.save(decoder := llama(), tmp_path / "model.onnx")
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer()))
    monkeypatch.setattr(sys, "argv", [str(TUTORIAL), str(tmp_path), QUESTION])
    script = runpy.run_path(str(TUTORIAL))
    printed, expected = capsys.readouterr().out, answer_of_onnx_runtime(decoder)

    assert len(set(expected)) > 5, "a decoder that repeats itself would hide a wrong cache"
    assert script["prompt"] == PROMPT and script["answer"] == expected
    assert len(variants_of(script["model"])) == 1
    assert "aicpu" not in {kernel.unit for kernel in script["model"].profile().kernels}

    estimates = dict(re.findall(r"(.+): estimated ([\d.]+) µs", printed))
    assert float(estimates["8 new after 0 cached"]) < float(estimates["64 new after 0 cached"])
    last_step, with_full_cache = script["model"].profile(), script["profile"]
    assert last_step.latency_us < with_full_cache.latency_us
    assert "The saved model agrees: True" in printed
    assert "'sequence_length' is 65 in input 'input_ids', outside 1~64" in printed
