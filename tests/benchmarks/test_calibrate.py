"""The published error counts only if nothing that was held out reaches the fit."""

from dataclasses import replace

from benchmarks import calibrate


def row(group, op, shapes, tiling, time_us):
    given = {"group": group, "op": op, "shapes": shapes, "tiling": tiling, "time_us": time_us}
    rest = dict.fromkeys(("attrs", "implementation", "pipe_busy_us", "layout"), "")
    return {"soc": "910B2", "dtype": "fp16", "out_dtype": "fp16", **given, **rest}


def held_out_estimates(add_us=30, sigmoid_us=5, shipped=1):
    """Of the add, and of the copy. The times are made up."""
    rows = [
        row("known_tiling", "add", "256x512;256x512", "cores=2 tile=4096 single buffered", add_us),
        row("known_tiling", "copy_gm_to_ub", "256x1024", "cores=2 tile=32x1024", 9),
        row("vendor", "matmul", "64x64;64x64", "", 2),
        row("vendor", "sigmoid", "1024x1024", "", sigmoid_us),
    ]
    cases = []
    for case in calibrate.kernel_cases(rows):
        fitted = (*calibrate.PRIORS, "launch_us", "launch_us_per_core")
        timing = {**case.soc.timing, **{name: case.soc.timing[name] * shipped for name in fitted}}
        cases.append(replace(case, soc=replace(case.soc, timing=timing)))
    errors = calibrate.held_out(cases, [], rows)
    return [round(case.time_us * (1 + errors[case]), 6) for case in cases]


def test_a_family_is_predicted_from_the_others_alone():
    add, copy = held_out_estimates()
    assert held_out_estimates(shipped=0.5) == [add, copy]
    same, other = held_out_estimates(add_us=60, sigmoid_us=7)
    assert same == add
    assert other != copy
