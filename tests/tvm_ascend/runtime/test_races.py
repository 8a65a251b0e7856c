import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from op_strategies.base.errors import KernelError
from op_strategies.lang.builder import KernelBuilder
from op_strategies.platform.soc import get_soc
from op_strategies.platform.units import Layout, Memory, Pipe, Unit
from op_strategies.prototype.tensors import TensorDesc
from tvm_ascend.codegen.image import encode
from tvm_ascend.codegen.lower import lower
from tvm_ascend.runtime.timing import check_kernel

SOC = get_soc("910b2")


def builder(size=1 << 16, soc=SOC):
    desc = TensorDesc((size,), "float16")
    k = KernelBuilder(soc, [desc], [desc])
    return k, *k.tensors


def image_of(k):
    return encode(lower(k.finish(), k.soc, "probe"))


def without(image, unwanted):
    def kept(body):
        return [
            {**s, "body": kept(s["body"])} if "body" in s else s for s in body if not unwanted(s)
        ]

    document = json.loads(image)
    return json.dumps({**document, "programs": kept(document["programs"])})


def flag_between(source, target):
    pair = [list(Pipe).index(pipe) for pipe in (source, target)]
    return lambda s: [s.get("params", {}).get(end) for end in ("source", "target")] == pair


def is_barrier(statement):
    return statement.get("op") == "BARRIER"


def streaming(chunks=16, soc=SOC):
    k, x, y = builder(chunks * 256, soc)
    with k.share(chunks, 2) as chunk:
        source, result = (k.tile(Memory.UB, "float16", (1, 256), slots=2) for _ in range(2))
        k.tload(source, x.matrix(chunk * 256, 1, 256, 256))
        k.texp(result, source)
        k.tmuls(result, result, scalar=2.0)
        k.tstore(y.matrix(chunk * 256, 1, 256, 256), result)
    return image_of(k)


@pytest.mark.parametrize("soc", ["910b2", "310p3"])
@pytest.mark.parametrize(
    ("source", "target"),
    [(Pipe.MTE2, Pipe.V), (Pipe.V, Pipe.MTE2), (Pipe.V, Pipe.MTE3), (Pipe.MTE3, Pipe.V)],
)
def test_every_flag_of_a_pipeline_is_needed(soc, source, target):
    chip = get_soc(soc)
    image = streaming(soc=chip)
    check_kernel(image, chip)
    with pytest.raises(KernelError, match=r"Kernel probe.*(race|set twice)"):
        check_kernel(without(image, flag_between(source, target)), chip)


def test_a_race_names_both_instructions_and_their_lines():
    with pytest.raises(KernelError) as caught:
        check_kernel(without(streaming(2), flag_between(Pipe.MTE2, Pipe.V)), SOC)
    assert "TEXP at test_races.py:" in str(caught.value)
    assert "TLOAD at test_races.py:" in str(caught.value)


def test_dependent_vector_instructions_need_a_barrier():
    with pytest.raises(KernelError, match=r"TMULS.*TEXP.*no barrier"):
        check_kernel(without(streaming(), is_barrier), SOC)


def test_a_fault_is_found_in_a_loop_too_long_to_walk():
    image = streaming(1 << 24)
    check_kernel(image, SOC)
    with pytest.raises(KernelError, match="no barrier"):
        check_kernel(without(image, is_barrier), SOC)


@pytest.mark.parametrize(("side", "races"), [(48, True), (64, False)])
def test_only_small_matmuls_into_one_tile_need_a_barrier(side, races):
    k, x, _ = builder()
    staged = k.tile(Memory.L1, "float16", (side, side), Layout.NZ)
    k.tload(staged, x.matrix(0, side, side, side))
    left, right = (k.tile(m, "float16", (side, side)) for m in (Memory.L0A, Memory.L0B))
    total = k.tile(Memory.L0C, "float32", (side, side))
    k.textract(left, staged)
    k.textract(right, staged)
    k.tmatmul(total, left, right)
    k.tmatmul_acc(total, left, right)
    image = without(image_of(k), is_barrier)
    if races:
        with pytest.raises(KernelError, match=r"TMATMUL_ACC.*no barrier"):
            check_kernel(image, SOC)
    else:
        check_kernel(image, SOC)


windows = st.tuples(
    st.integers(0, 200), st.integers(1, 3), st.integers(1, 4), st.integers(1, 12),
    st.sampled_from([12, 16, 40]), st.sampled_from([0, 70]),
)  # fmt: skip


@given(windows, windows, st.booleans())
def test_stores_race_exactly_when_they_share_a_byte(first, second, on_two_cores):
    k, _, y = builder()
    core = k.cores(2) if on_two_cores else None
    tile = k.tile(Memory.UB, "float16", (12, 16))
    k.texpands(tile, scalar=0.0)
    touched = []
    for number, (offset, planes, rows, cols, pitch, gap) in enumerate((first, second)):
        shape, strides = (planes, rows, cols), (rows * pitch + gap, pitch, 1)
        with k.when(core is None or core == number):
            k.tstore(y.view(offset, shape, strides), tile.sized(planes * rows, cols))
        touched.append(offset + np.tensordot(strides, np.indices(shape), 1))
    if np.intersect1d(*touched).size:
        with pytest.raises(KernelError, match="race on out0"):
            check_kernel(image_of(k), SOC)
    else:
        check_kernel(image_of(k), SOC)


def handed_over(rounds, signal=True, answer=True):
    """The cube fills a workspace, and the vector cores copy it out."""
    k, x, y = builder()
    middle = k.workspace("float16", rounds * 256)
    with k.loop(rounds) as i:
        staged = k.tile(Memory.L1, "float16", (16, 16), Layout.NZ)
        k.tload(staged, x.matrix(0, 16, 16, 16))
        left, right = (k.tile(m, "float16", (16, 16)) for m in (Memory.L0A, Memory.L0B))
        total = k.tile(Memory.L0C, "float32", (16, 16))
        k.textract(left, staged)
        k.textract(right, staged)
        k.tmatmul(total, left, right)
        k.tstore(middle.matrix(i * 256, 16, 16, 16), total)
        if signal:
            k.cross_set(Pipe.FIX, 0, Unit.CUBE)
            k.cross_wait(0, Unit.VECTOR)
        half = k.tile(Memory.UB, "float16", (1, 128))
        k.tload(half, middle.matrix(i * 256 + k.subcore * 128, 1, 128, 128))
        k.tstore(y.matrix(i * 256 + k.subcore * 128, 1, 128, 128), half)
        if answer:
            k.cross_set(Pipe.MTE2, 1, Unit.VECTOR)
            k.cross_wait(1, Unit.CUBE)
    return image_of(k)


def test_cube_and_vector_cores_need_a_flag_to_meet_in_memory():
    check_kernel(handed_over(40), SOC)
    with pytest.raises(KernelError, match=r"race on workspace0.*no cross-core flag"):
        check_kernel(handed_over(1, signal=False, answer=False), SOC)


def test_fifteen_cross_core_sets_may_go_unanswered_but_not_sixteen():
    check_kernel(handed_over(15, answer=False), SOC)
    with pytest.raises(KernelError, match="more than 15 times"):
        check_kernel(handed_over(16, answer=False), SOC)


def test_a_cross_core_wait_with_no_set_is_a_deadlock():
    image = without(handed_over(1, answer=False), lambda s: s.get("op") == "CROSS_SET")
    with pytest.raises(KernelError, match=r"deadlock.*cross_wait at test_races.py"):
        check_kernel(image, SOC)


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("w", "deadlock"),
        ("s", "left raised"),
        ("ssww", "set twice"),
        ("swsw", "set twice"),  # nothing keeps the second set behind the first wait
        ("w" + "v" * 40 + "s", "deadlock"),  # the full queue stops the set from being issued
        ("wvs", None),
        ("swbsw", None),
    ],
)
def test_flags_set_by_hand(script, fault):
    k, _, _ = builder()
    tile = k.tile(Memory.UB, "float16", (1, 16))
    steps = {
        "s": lambda: k.set_flag(Pipe.MTE2, Pipe.V, 0),
        "w": lambda: k.wait_flag(Pipe.MTE2, Pipe.V, 0),
        "v": lambda: k.texpands(tile, scalar=0.0),
        "b": lambda: k.pipe_barrier(Pipe.ALL),
    }
    for step in script:
        steps[step]()
    if fault is None:
        check_kernel(image_of(k), SOC)
    else:
        with pytest.raises(KernelError, match=fault):
            check_kernel(image_of(k), SOC)


def test_computing_on_a_tile_that_was_never_written_is_a_fault():
    k, _, _ = builder()
    tile = k.tile(Memory.UB, "float16", (1, 64), name="empty")
    k.texp(tile, tile)
    with pytest.raises(KernelError, match=r"TEXP.*empty.*never written"):
        check_kernel(image_of(k), SOC)


def test_storing_a_tile_that_was_half_written_is_a_fault():
    k, x, y = builder()
    tile = k.tile(Memory.UB, "float16", (2, 64))
    k.tload(tile.sized(1, 64), x.matrix(0, 1, 64, 64))
    k.tstore(y.matrix(0, 2, 64, 64), tile)
    with pytest.raises(KernelError, match=r"TSTORE.*never written"):
        check_kernel(image_of(k), SOC)


def test_a_fault_on_the_last_core_alone_is_found():
    k, _, _ = builder()
    with k.when(k.cores(48) > 46):
        k.set_flag(Pipe.MTE2, Pipe.V, 0)
    with pytest.raises(KernelError, match=r"core 47.*left raised"):
        check_kernel(image_of(k), SOC)
