"""An operator's record, as the passes read it, and its removal."""

import subprocess
import sys

import numpy as np
import pytest
import tvm
from tvm import relax, tirx

import relay_passes
import tvm_ascend
from op_strategies import Trait, get_op, unregister
from op_strategies.prototype import Cann, facts_of, find_op
from tests.custom_ops import model_of, own_registry, tensor, unary  # noqa: F401
from tvm_ascend import AscendError, OverflowWarning
from tvm_ascend.cann.atc.keep_dtype import read_keep_dtype

X = np.array([1, 2, 3, 300], "float32")


def module_of(make, *params):
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            result = builder.emit_output(make(*params))
        builder.emit_func_output(result)
    return builder.get()


def reasons(body):
    model = tvm_ascend.compile(model_of("(float[4] x) => (float[4] y)", body), precision="fp16")
    return set(model.profile().kept_fp32.values())


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, set()),
        ({"traits": Trait.PERIODIC}, {"a large angle loses its phase in float16"}),
        ({"needs_fp32": "it is fragile"}, {"it is fragile"}),
    ],
)
def test_a_users_record_decides_what_stays_in_float32(fields, expected):
    unary(formula=lambda attrs, x: x * x, **fields)
    assert reasons("y = my.Mine (x)") == expected


def test_a_running_total_stays_in_float32_from_onnx_too():
    body = "axis = Constant <value_int = 0> () y = CumSum (x, axis)"
    assert reasons(body) == {"a running total drifts in float16"}


def test_a_users_operator_that_grows_reports_its_overflow_on_the_ai_cpu():
    op = unary(traits=Trait.GROWS)

    @op.ai_cpu_kernel
    def square(ctx):
        ctx.outputs[0][...] = ctx.inputs[0] ** 2

    with pytest.warns(OverflowWarning):
        (y,) = tvm_ascend.run_op(op, X.astype("float16")).outputs
    np.testing.assert_array_equal(y, [1, 4, 9, np.inf])


def test_a_rule_finds_a_trait_on_a_call_that_no_prototype_reads():
    x = tensor("float32", (tirx.Var("n", "int64"), 4))
    total = relax.op.cumsum(x, 0)
    mod = relay_passes.ToFloat16()(module_of(lambda x: relax.op.tril(total), x))
    assert "float16" not in mod.script()
    assert "float16" in relay_passes.ToFloat16()(module_of(relax.op.tril, x)).script()


@pytest.mark.parametrize(
    ("move", "moved"),
    [
        (lambda x: relax.op.flip(x, 0), lambda x: x[::-1]),
        (lambda x: relax.op.take(x, relax.const([1, 0, 0]), 0), lambda x: x[[1, 0, 0]]),
    ],
)
def test_an_infinity_is_traced_through_any_move_on_a_chip_without_one(move, moved):
    mask = np.float32([-np.inf, 0, 0, 0])
    mod = module_of(lambda x: relax.op.isinf(move(x + relax.const(mask))), tensor("float32"))
    (found,) = tvm_ascend.compile(mod, soc="310p3", precision="fp16").run({"x": X}).values()
    np.testing.assert_array_equal(found, moved(np.isinf(mask)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"traits": "moves"}, "members of Trait"),
        ({"traits": Trait.MOVES | Trait.POOL}, "POOL is for built-in operators"),
        ({"needs_fp32": True}, "the reason in words"),
        ({"cann": Cann(["Other"])}, "are for built-in operators"),
        ({"traits": Trait.GROWS, "dtypes": ["float16"]}, "has to take float32"),
    ],
)
def test_a_record_that_the_passes_could_not_use_is_refused(fields, message):
    with pytest.raises(AscendError, match=message):
        unary(**fields)


def test_keep_dtype_knows_a_type_by_each_of_the_vendors_names(tmp_path):
    (file := tmp_path / "keep.cfg").write_text("OpType::Maximum\nOpType::MatMulV2\n")
    types = {"a": "Max", "b": "Gemm", "c": "MatMul", "d": "Min"}
    assert read_keep_dtype(file, types) == {"a", "b", "c"}


def test_a_removed_operator_is_gone_and_may_come_back_as_another():
    first = unary(formula=lambda attrs, x: x + x, traits=Trait.GROWS)
    call = first(tensor("float32"))
    np.testing.assert_array_equal(tvm_ascend.run_op(first, X).outputs[0], 2 * X)
    unregister(first)
    assert find_op("Mine") is None and not facts_of(call.op.name).traits
    with pytest.raises(AscendError, match="not registered"):
        first(tensor("float32"))
    with pytest.raises(AscendError, match="no longer registered"):
        relax.BlockBuilder().normalize(call)
    second = unary(formula=lambda attrs, x: x * x)
    np.testing.assert_array_equal(tvm_ascend.run_op(second, X).outputs[0], X * X)
    on_cpu = tvm.compile(module_of(second, tensor("float32")), "llvm")
    result = relax.VirtualMachine(on_cpu, tvm.cpu())["main"](tvm.runtime.tensor(X))
    np.testing.assert_array_equal(result.numpy(), X * X)


def test_only_a_users_operator_can_be_removed():
    built_in = get_op("Relu")
    unregister(unary("Relu"))
    assert find_op("custom.Relu") is None
    with pytest.raises(AscendError, match="built in"):
        unregister("Relu")
    with pytest.raises(AscendError, match="No operator of type 'Mine'"):
        unregister("Mine")
    assert get_op("Relu") is built_in


PLUGIN = """from op_strategies import OpDef, Port, register
register(OpDef("Mine", [Port("x")], [Port("y", follow="x")]))
"""


def test_a_plugin_whose_operator_was_removed_loads_again(tmp_path):
    (file := tmp_path / "mine.py").write_text(PLUGIN)
    relay_passes.load_plugin(file)
    unregister("Mine")
    relay_passes.load_plugin(file)
    assert get_op("Mine").is_custom


def test_a_fresh_process_finds_built_in_and_vendors_operators(tmp_path, monkeypatch):
    (folder := tmp_path / "vendors/v/tvm_ascend_ops").mkdir(parents=True)
    (folder / "mine.py").write_text(PLUGIN)
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))
    code = "from op_strategies import get_op; print(get_op('Conv').type, get_op('Mine').type)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Conv Mine\n"
