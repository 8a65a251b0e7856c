"""A sentence encoder with free dimensions: all-MiniLM-L6-v2, in fp16.

    pip install huggingface_hub
    python encode_sentences.py

The file leaves the batch size and the number of tokens free. With a range for each, one compilation
serves every batch, and the estimate follows the real sizes.
"""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import tvm_ascend
from tvm_ascend.emit.report import format_latency

REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # 90 MB
QUESTION = "How do I get my bicycle repaired?"
PASSAGES = [
    "The museum is closed on Mondays, and on other days it opens at ten in the morning.",
    "The workshop by the station mends flat tyres and worn brakes on bikes while you wait.",
    "Simmer the lentils for twenty minutes, then add salt.",
]

path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
tokenizer = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_bytes())
vocabulary = tokenizer["model"]["vocab"]


def word_pieces(text: str) -> list[int]:
    """BERT's tokens for plain English: each word is cut into the longest known pieces."""
    pieces = ["[CLS]"]
    for word in re.findall(r"[a-z0-9]+|[!-~]", text.lower()):
        mark = ""
        while word:
            end = max(n for n in range(1, len(word) + 1) if mark + word[:n] in vocabulary)
            pieces.append(mark + word[:end])
            word, mark = word[end:], "##"
    return [vocabulary[piece] for piece in (*pieces, "[SEP]")]


def tokens(sentences: list[str]) -> dict[str, np.ndarray]:
    """Padded with token 0 to the longest sentence."""
    rows = [word_pieces(text) for text in sentences]
    length = max(map(len, rows))
    ids = np.array([row + [0] * (length - len(row)) for row in rows], "int64")
    mask = (ids != 0).astype("int64")
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def embed(model: tvm_ascend.Model, sentences: list[str]) -> np.ndarray:
    """The mean over the real tokens of each sentence, at unit length."""
    inputs = tokens(sentences)
    states = model.run(inputs)["last_hidden_state"]
    # The profile is that of the last run.
    print(f"{inputs['input_ids'].shape}: estimated latency {format_latency(model.profile())}")
    sums = (states * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


# The names are the file's. Without `dims`, sizes are compiled for as they turn up.
dims = {"batch_size": (1, 8), "sequence_length": (1, 128)}
model = tvm_ascend.compile(path, dims=dims, precision="fp16")
print({spec.name: spec.shape for spec in model.inputs})
question, passages = embed(model, [QUESTION])[0], embed(model, PASSAGES)
print("Best answer:", PASSAGES[np.argmax(passages @ question)])

# A saved model serves the whole of its ranges, also sizes that never ran, and refuses others.
with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder, "encoder.so"))
    loaded = tvm_ascend.load(Path(folder, "encoder.so"))
print("The saved model agrees:", np.allclose(embed(loaded, PASSAGES[1:]), passages[1:], atol=1e-3))
