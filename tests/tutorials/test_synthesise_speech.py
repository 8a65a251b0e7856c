"""The tutorial runs on a small voice that has Piper's interface."""

import json
import runpy
import sys
import wave
from pathlib import Path

import numpy as np
import onnx

from tests.small_models import assert_matches, normal, parse

TUTORIAL = Path(__file__).parents[2] / "tutorials" / "synthesise_speech.py"
SYMBOLS = "_^$ ,.dhlwəɜʊˈː"
CONFIG = {
    "audio": {"sample_rate": 8000},
    "inference": {"noise_scale": 0.667, "length_scale": 1, "noise_w": 0.333},
    "phoneme_id_map": {symbol: [number] for number, symbol in enumerate(SYMBOLS)},
}


def voice():
    """As in VITS, each phoneme is repeated for its predicted frames, and those are upsampled."""
    graph = """voice (
        int64[batch_size, phonemes] input, int64[batch_size] input_lengths, float[3] scales
    ) => (float[batch_size, 1, 1, samples] output) {
        sound_noise, pace, length_noise = Split (scales)
        embedded = Gather (table, input)
        text = Transpose <perm = [0, 2, 1]> (embedded)
        [predict] predicted = Conv <pads = [1, 1]> (text, predict_w)
        jitter = RandomNormalLike (predicted)
        scaled_jitter = Mul (jitter, length_noise)
        logarithms = Add (predicted, scaled_jitter)
        unpaced = Exp (logarithms)
        paced = Mul (unpaced, pace)
        durations = Ceil (paced)
        ends = CumSum (durations, two)
        starts = Sub (ends, durations)
        total = ReduceMax <keepdims = 0> (ends)
        count = Cast <to = 7> (total)
        numbers = Range (zero, count, one)
        times = Cast <to = 1> (numbers)
        start_column = Transpose <perm = [0, 2, 1]> (starts)
        end_column = Transpose <perm = [0, 2, 1]> (ends)
        has_started = GreaterOrEqual (times, start_column)
        goes_on = Less (times, end_column)
        is_spoken = And (has_started, goes_on)
        alignment = Cast <to = 1> (is_spoken)
        means = MatMul (text, alignment)
        noise = RandomNormalLike (means)
        scaled_noise = Mul (noise, sound_noise)
        frames = Add (means, scaled_noise)
        [upsample] upsampled = ConvTranspose <strides = [4], pads = [2, 2]> (frames, upsample_w)
        active = LeakyRelu (upsampled)
        [mix_down] mono = Conv <pads = [3, 3]> (active, mix_down_w)
        bounded = Tanh (mono)
        output = Unsqueeze (bounded, second)
    }"""
    return parse(
        graph,
        table=normal(len(SYMBOLS), 16, seed=1),
        predict_w=normal(1, 16, 3, seed=2) / 8,
        upsample_w=normal(16, 16, 8, seed=3) / 6,
        mix_down_w=normal(1, 16, 7, seed=4) / 16,
        zero=np.array(0),
        one=np.array(1),
        two=np.array(2),
        second=np.array([1]),
    )


def test_the_voice_speaks_on_the_ai_core_as_onnx_runtime_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(voice(), "voice.onnx")
    Path("voice.onnx.json").write_text(json.dumps(CONFIG))
    monkeypatch.setattr(sys, "argv", [str(TUTORIAL), "voice.onnx"])
    script = runpy.run_path(str(TUTORIAL))
    printed, audio, plain = capsys.readouterr().out, script["audio"], script["plain"]

    assert script["inputs_for"]("hə")["input"].tolist() == [[1, 0, 7, 0, 10, 0, 2]]
    inputs = script["inputs_for"](script["PHONEMES"], noise=0)
    assert_matches({"output": plain[None, None, None]}, voice(), inputs, tolerance=1e-4)
    on_the_cube = (kernel for kernel in script["profile"].kernels if kernel.unit in ("cube", "mix"))
    assert {"predict", "upsample", "mix_down"} <= {n for k in on_the_cube for n in k.nodes}

    assert "the same audio: True" in printed and "does not matter: True" in printed
    assert not np.array_equal(audio, plain)
    assert f"{len(audio) / 8000:.2f} s of audio: estimated " in printed
    with wave.open("speech.wav") as file:
        assert (file.getnchannels(), file.getframerate()) == (1, 8000)
        written = np.frombuffer(file.readframes(file.getnframes()), "int16")
    np.testing.assert_allclose(written / 32767, audio, atol=1 / 32767)
