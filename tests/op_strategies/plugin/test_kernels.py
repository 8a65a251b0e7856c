import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from op_strategies import KernelStatus, Node, OpDef, Port, TensorDesc, register
from op_strategies.plugin.cpu_kernel.blocks import run_kernel
from op_strategies.plugin.cpu_kernel.log import KernelLog
from tests.custom_ops import own_registry, unary  # noqa: F401
from tvm_ascend import AscendError, run_op


def launched(op, x):
    desc = TensorDesc(x.shape, x.dtype.name)
    return run_kernel(Node(op, (desc,), (desc,), op.complete({})), "node", [x])


@settings(max_examples=60)
@given(st.lists(st.integers(0, 15), min_size=1, max_size=3), st.sampled_from(["elements", 0, 1, 2]))
def test_the_blocks_cover_each_element_once(shape, split_by):
    op, ids = unary(dtypes=["int32"]), []
    split_by = split_by if split_by == "elements" else split_by % len(shape)

    @op.ai_cpu_kernel(split_by=split_by)
    def compute(ctx):
        ids.append((ctx.attrs["block_id"], ctx.attrs["block_num"]))
        ctx.part(ctx.outputs[0])[...] += ctx.part(ctx.inputs[0])

    x = np.arange(1, np.prod(shape) + 1, dtype="int32").reshape(shape)
    outcome = launched(op, x)
    assert outcome.failure is None and np.array_equal(outcome.outputs[0], x)
    count = np.clip(x.size if split_by == "elements" else shape[split_by], 1, 6)
    assert sorted(ids) == [(number, count) for number in range(count)]


def test_the_blocks_run_at_once_and_leave_no_thread():
    op, meeting, before = unary(), threading.Barrier(6, timeout=60), threading.active_count()
    op.ai_cpu_kernel(split_by=0)(lambda ctx: meeting.wait() * 0)
    assert launched(op, np.ones(6, "float16")).failure is None
    assert threading.active_count() == before


def warned(ctx):
    ctx.log.warning("%d is odd", ctx.inputs[0].size)
    return KernelStatus.INNER_ERROR


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (warned, r"status 2 \(INNER_ERROR\). Its log:\n\[WARNING\] test_kernels.py:\d+ 3 is odd"),
        (lambda ctx: 77, "status 77"),
        (lambda ctx: ctx.check(ctx.input(1) is not None, "no input"), "(?s)INVALID.*no input"),
        (lambda ctx: ctx.dispatch({"half": warned}), "(?s)INVALID.*float32 is none of float16"),
        (lambda ctx: 1 // 0, r"ZeroDivisionError.*test_kernels.py:\d+"),
        (lambda ctx: ctx.inputs[0].fill(0), "read-only"),
        (lambda ctx: ctx.inputs[0], "returned a ndarray"),
        (lambda ctx: ctx.set_output_shape(0, [2]), "not shape_depends_on_compute"),
    ],
)
def test_a_failure_names_the_operator_and_gives_the_log(compute, message):
    op = unary()
    op.ai_cpu_kernel()(compute)
    with pytest.raises(AscendError, match=message) as error:
        run_op(op, np.ones(3, "float32"))
    assert "Node 'Mine'" in str(error.value) and "The kernel of Mine" in str(error.value)


@pytest.mark.parametrize(
    ("shape", "message"), [(None, "did not call"), ((2,), "inferred as"), ((2, 4), "inferred as")]
)
def test_a_computed_shape_must_be_set_and_fit_what_was_inferred(shape, message):
    outputs = [Port("y", follow="x", shape_depends_on_compute=True)]
    op = register(OpDef("Boxes", [Port("x")], outputs, infer_shape=lambda node: (-1, 3)))
    op.ai_cpu_kernel()(lambda ctx: shape and ctx.set_output_shape("y", shape).fill(1))
    with pytest.raises(AscendError, match=message):
        run_op(op, np.ones(3, "float32"))


def test_the_log_keeps_to_its_workspace_and_marks_an_overflow():
    op = unary()

    def chatter(ctx):
        for number in range(1000):
            ctx.log.debug("é line %d", number)
        ctx.check(False, "the last word")

    op.ai_cpu_kernel()(chatter)
    outcome = launched(op, np.ones(1, "float32"))
    (log,) = outcome.logs
    assert 2000 < len(log.encode()) <= 2048 and "line 0\n" in log
    assert log.splitlines()[-1].startswith("[OVERFLOW]") and "last word" in str(outcome.failure)
    op.ai_cpu_kernel(workspace_size=2**16)(chatter)
    assert len(launched(op, np.ones(1, "float32")).logs[0].splitlines()) == 1001


def test_a_log_that_just_fits_has_no_mark():
    log = KernelLog(len("[INFO] 100%\n"))
    log.write("INFO", "", "100%")
    assert log.text == "[INFO] 100%\n"
