"""Speak a sentence with a Piper voice: a model with noise, whose data decides its output's length.

    pip install huggingface_hub
    python synthesise_speech.py [VOICE.onnx]

It writes speech.wav. By default it downloads 63 MB: en_US-ljspeech-medium of rhasspy/piper-voices.
A voice of your own has one speaker, and its VOICE.onnx.json beside it.

The model predicts how long each phoneme lasts. The graph is cut there, and what follows is compiled
for the lengths that turn up, so its convolutions run on the AI Core too.
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import tvm_ascend
from tvm_ascend.emit.report import format_latency

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "Hello, world." For other text, `espeak-ng -q --ipa "TEXT"` prints the phonemes.
PHONEMES = "həlˈəʊ, wˈɜːld."

if sys.argv[1:]:
    path, config_path = sys.argv[1], f"{sys.argv[1]}.json"
else:
    path, config_path = (hf_hub_download("rhasspy/piper-voices", VOICE + x) for x in ("", ".json"))
config = json.loads(Path(config_path).read_bytes())
sample_rate = config["audio"]["sample_rate"]


def inputs_for(phonemes: str, noise: float = 1) -> dict[str, np.ndarray]:
    """Piper marks the start with ^ and the end with $, and puts _ between the symbols."""
    ids = [i for symbol in "_".join(f"^{phonemes}$") for i in config["phoneme_id_map"][symbol]]
    usual = config["inference"]
    # The noise in the sound, the length of a phoneme, and the noise in that length.
    scales = [noise * usual["noise_scale"], usual["length_scale"], noise * usual["noise_w"]]
    return {
        "input": np.array([ids], "int64"),
        "input_lengths": np.array([len(ids)], "int64"),
        "scales": np.array(scales, "float32"),
    }


def speak(noise: float = 1, seed: int | None = None) -> np.ndarray:
    return model.run(inputs_for(PHONEMES, noise), seed=seed)["output"].ravel()


# With no sizes given, this only reads the file. Each stage is compiled when a run reaches it.
model = tvm_ascend.compile(path)

# Without a seed each run draws new noise, and so may have another length.
audio = speak(seed=7)
print("The same seed gives the same audio:", np.array_equal(speak(seed=7), audio))

# The profile is that of the last run, through all its stages.
profile, seconds = model.profile(), len(audio) / sample_rate
print(f"{seconds:.2f} s of audio: estimated {format_latency(profile)}")
print(f"That is an estimated {seconds * 1e6 / profile.latency_us:.0f} times as fast as real time.")

# Other runtimes draw other numbers from a seed. To compare with one, hold the noise at zero.
plain = speak(noise=0)
print("With no noise the seed does not matter:", np.array_equal(speak(noise=0, seed=8), plain))

with wave.open("speech.wav", "wb") as file:
    file.setnchannels(1)
    file.setsampwidth(2)
    file.setframerate(sample_rate)
    file.writeframes(np.round(audio.clip(-1, 1) * 32767).astype("int16").tobytes())
print("Wrote speech.wav")
