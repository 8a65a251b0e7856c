import pytest

import tvm_ascend
from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc, get_soc
from tests.small_models import assert_matches, dense, normal

HEAD = 'version = 1\nlike = "Ascend910B2"\n'


def test_a_described_chip_is_compiled_for_timed_and_saved(tmp_path):
    path, inputs = tmp_path / "910b2.toml", {"input.1": normal(4, 32)}
    small = f"{HEAD}cube_cores = 2\nub_bytes = 65536\nl1_bytes = 131072\n[timing]\n"
    latencies = []
    for launch_us in (1, 101):
        path.write_text(f"{small}launch_us = {launch_us}\n")
        model = tvm_ascend.compile(dense(), soc=path)
        latencies.append(model.profile().latency_us)
    assert latencies[1] - latencies[0] == pytest.approx(100 * len(model.profile().kernels))
    model.save(tmp_path / "net.so")
    path.unlink()
    loaded = tvm_ascend.load(tmp_path / "net.so")
    assert_matches(loaded.run(inputs), dense(), inputs)
    profile = loaded.profile()
    assert (profile.soc, profile.calibrated) == ("910b2-own", False)
    assert profile.latency_us == latencies[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('like = "910b2"', "version = 1"),
        ("version = 2\nwings = 4", "format version 2.*Upgrade"),
        ("version = 1", "like ="),
        ('version = 1\nlike = "310B4"', "nearest is 310b1"),
        (HEAD + "cube_core = 4", "Did you mean 'cube_cores'"),
        (HEAD + "cube_cores = 4.0", "whole number"),
        (HEAD + "ub_bytes = 192", "multiple of 512 from 65536"),
        (HEAD + "cube_cores = 4\nvector_cores = 4", "must be 8"),
        (HEAD + "[timing]\nmemory_read_gb_s = 0", "memory_read_gb_s must be a number"),
        (HEAD + "[timing]\nlaunch_us = nan", "launch_us must be a number"),
        (HEAD + "[timing]\nclock_mhz = 1", "no timing constant 'clock_mhz'"),
        (HEAD + "clock_mhz: 1", "not TOML.*line 3"),
    ],
)
def test_a_faulty_description_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(AscendError, match=message):
        get_soc(tmp_path / "chip.toml")


def test_a_description_saved_without_a_timing_constant_gets_the_default():
    fields = vars(get_soc("310p3"))
    timing = {name: value for name, value in fields["timing"].items() if name != "core_start_bytes"}
    loaded = Soc.from_fields({**fields, "timing": timing})
    assert (loaded.timing["core_start_bytes"], loaded.timing["l2_read_rate"]) == (3072, 114)
