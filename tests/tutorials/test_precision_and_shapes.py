import re
import runpy
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest

from tvm_ascend.model import variants_of

TUTORIALS = Path(__file__).parents[2] / "tutorials"


def test_the_overflow_is_found_and_fixed(capsys):
    runpy.run_path(str(TUTORIALS / "fix_fp16_overflow.py"))
    printed, remarks = capsys.readouterr()
    assert re.findall(r"exit status (\d+)", printed) == ["0", "1", "0", "0"]
    assert remarks.count("Warning: ") == 1 and "'grow'" in remarks
    assert "goes wrong is 'grow'. It overflows" in printed
    assert "keep.cfg holds: ['grow', 'pool', 'shrink']" in printed


@pytest.mark.filterwarnings("error::UserWarning")
def test_one_compilation_of_the_sentence_encoder_agrees_with_onnx_runtime(capsys):
    try:
        for name in ("onnx/model.onnx", "tokenizer.json"):
            huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except OSError:
        pytest.skip("encode_sentences.py is NOT TESTED: its model could not be downloaded.")
    script = runpy.run_path(str(TUTORIALS / "encode_sentences.py"))
    printed = capsys.readouterr().out
    assert "Best answer: The workshop" in printed and "agrees: True" in printed
    inputs = script["tokens"](script["PASSAGES"])
    (states,) = onnxruntime.InferenceSession(script["path"]).run(None, inputs)
    sums = (states * inputs["attention_mask"][..., None]).sum(axis=1)
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_allclose(script["passages"], expected, atol=2e-3)
    assert any(kernel.unit == "cube" for kernel in script["model"].profile().kernels)
    assert len(variants_of(script["model"])) == 1
    times = re.findall(r"\((\d), \d+\): estimated latency ([\d.]+) µs", printed)
    assert [batch for batch, _ in sorted(times, key=lambda pair: float(pair[1]))] == ["1", "2", "3"]
