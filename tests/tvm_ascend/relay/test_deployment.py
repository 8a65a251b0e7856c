"""The older ways to build, save and run: three files, and Relay's virtual machine."""

import json

import numpy as np
import pytest
import tvm
from tvm import relax, relay
from tvm.contrib import graph_executor
from tvm.relay.backend import te_compiler
from tvm.relay.backend.executor import Executor
from tvm.relay.backend.runtime import Runtime
from tvm.runtime import vm
from tvm.runtime.container import ADT

import tvm_ascend
from tests.tvm_ascend.relay.programs import function_of, normal, run
from tvm_ascend import AscendError
from tvm_ascend.runtime.regions import launch_count

X, W = normal(4, 32), normal(16, 32)
Y = np.maximum(X @ W.T, 0)


def layer(rows=4):
    x, w = relay.var("x", shape=(rows, 32)), relay.var("w", shape=W.shape)
    return tvm.IRModule.from_expr(relay.nn.relu(relay.nn.dense(x, w)))


def close(tensor, expected):
    np.testing.assert_allclose(tensor.asnumpy(), expected, rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def built():
    te_compiler.get().clear()
    target = tvm.target.Target("ascend", host="llvm")
    with relay.build_config(opt_level=3):
        return relay.build(
            layer(), target, None, Executor("graph"), Runtime("cpp"), params={"w": W}
        )


@pytest.fixture(scope="module")
def exe():
    return relay.vm.compile(layer(), "ascend", params={"w": W})


def test_a_model_is_deployed_as_three_files(built, tmp_path):
    graph, lib, params = built
    lib.export_library(str(tmp_path / "net.so"), fcompile=False, options=["-O2"])
    loaded = tvm.runtime.load_module(str(tmp_path / "net.so"))
    module = graph_executor.create(json.dumps(json.loads(graph)), loaded, tvm.cpu())
    module.load_params(bytearray(relay.save_param_dict(params)))
    module.set_input("x", X, **params)
    before = launch_count()
    module.run()
    close(module.get_output(0), Y)
    assert launch_count() == before + 1
    assert tvm_ascend.load(tmp_path / "net.so").profile().latency_us > 0


def test_the_graph_names_the_inputs_launches_and_outputs(built):
    graph = json.loads(built.get_graph_json())
    assert [graph["nodes"][at]["name"] for at in graph["arg_nodes"]] == ["x"]
    ((node, index, _),) = graph["heads"]
    assert graph["attrs"]["shape"][1][graph["node_row_ptr"][node] + index] == [4, 16]
    (launch,) = json.loads(graph["nodes"][node]["attrs"]["launches"])
    assert launch["nodes"] == ["gemm_0", "relu_0"]


def test_files_that_do_not_belong_together_are_refused(built, exe):
    graph, lib, _ = built
    with pytest.raises(AscendError, match="does not belong to this library"):
        graph_executor.create(graph.replace('"x"', '"y"'), lib, tvm.cpu())
    with pytest.raises(AscendError, match="the text of its JSON"):
        graph_executor.create("net.json", lib, tvm.cpu())
    with pytest.raises(AscendError, match=r"not from relay\.save_param_dict"):
        graph_executor.create(graph, lib, tvm.cpu()).load_params(b"weights")
    with pytest.raises(AscendError, match=r"not from relay\.vm\.compile"):
        vm.VirtualMachine(lib, tvm.cpu())
    code, lib = exe.save()
    with pytest.raises(AscendError, match="is damaged"):
        vm.Executable.load_exec(code[:-3], lib)
    with pytest.raises(AscendError, match="another library"):
        vm.Executable.load_exec(relay.vm.compile(layer(), "ascend").save()[0], lib)


def test_a_saved_executable_runs_in_each_of_the_machines_ways(exe, tmp_path):
    code, lib = exe.save()
    lib.export_library(tmp_path / "net.so")
    lib = tvm.runtime.load_module(str(tmp_path / "net.so"))
    machine = vm.VirtualMachine(vm.Executable.load_exec(code, lib), tvm.cpu())
    with pytest.raises(AscendError, match="'x' is missing"):
        machine.run()
    before = launch_count()
    close(machine.run(x=X, w=W), Y)
    close(machine.invoke("main", tvm.nd.array(2 * X)), 2 * Y)
    machine.set_input("main", 3 * X)
    machine.invoke_stateful("main")
    close(*machine.get_outputs(), 3 * Y)
    assert launch_count() == before + 3
    assert "Estimated latency" in str(machine.benchmark(tvm.cpu(), X))


def test_free_sizes_reach_the_ai_core_and_a_saved_executable_serves_them_all():
    exe = relay.vm.compile(layer(relay.Any()), "ascend", params={"w": W})
    direct, saved = (vm.VirtualMachine(each, tvm.cpu()) for each in (exe, exe.mod))
    for rows in (1, 3):
        before = launch_count()
        close(direct.run(X[:rows]), Y[:rows])
        assert launch_count() > before
        close(saved.run(X[:rows]), Y[:rows])


def test_tuples_and_branches_keep_their_nesting(tmp_path):
    pair = relay.var("pair", relay.TupleType([relay.TensorType(X.shape)] * 2))
    flag = relay.var("flag", "bool")
    chosen = relay.If(flag, pair[0] + pair[1], pair[0] * pair[1])
    body = relay.Tuple([chosen, relay.Tuple([-pair[0]])])
    compiler = relay.backend.vm.VMCompiler()
    compiler.lower(tvm.IRModule.from_expr(relay.Function([pair, flag], body)), "ascend")
    compiler.codegen()
    compiler.get_exec().mod.export_library(tmp_path / "net.so")
    machine = vm.VirtualMachine(tvm.runtime.load_module(str(tmp_path / "net.so")), tvm.cpu())
    before = launch_count()
    for state, expected in ((True, 3 * X), (False, 2 * X * X)):
        result = machine.run(state, pair=(X, 2 * X))
        assert isinstance(result, ADT) and isinstance(result[1], ADT)
        close(result[0], expected)
        close(result[1][0], -X)
    assert launch_count() > before


def test_relaxs_machine_is_as_it_was():
    x = relax.Var("x", relax.TensorType(X.shape, "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(x + x))
    machine = vm.VirtualMachine(tvm.compile(builder.get(), "llvm"), tvm.cpu())
    assert type(machine) is relax.VirtualMachine
    close(machine["main"](tvm.nd.array(X)), 2 * X)


def test_optimize_binds_and_folds():
    x, w = relay.var("x", shape=X.shape), relay.var("w", shape=W.shape)
    mod, params = relay.optimize(relay.Function([x, w], relay.nn.dense(x, -w)), "ascend", {"w": W})
    assert "negative" not in str(mod["main"])
    close(relay.vm.VMExecutor(mod, tvm.cpu(), "ascend").evaluate()(X, **params), -X @ W.T)


@pytest.mark.parametrize(
    "name", ["cpu", 1, "llvm -mcpu=x", "ascend/910b2", tvm.target.Target("llvm")]
)
def test_a_device_is_named_as_it_was(name):
    assert tvm.nd.device(dev_type=name, dev_id=0) == tvm.nd.cpu(dev_id=0) == tvm.device(name, 0)
    assert tvm.device(str(tvm.target.Target("ascend")), 0) == tvm.cpu()


@pytest.mark.parametrize("targets", [["llvm", "ascend"], {"cpu": "llvm", "ext_dev": "ascend"}])
def test_of_several_targets_one_is_the_device(targets):
    x = normal(4, 8)
    y, launched = run(function_of(relay.exp, x), x, target=targets)
    assert launched and np.allclose(y, np.exp(x), 1e-5)
    with pytest.raises(AscendError, match="one device and its host"):
        run(function_of(relay.exp, x), x, target=["ascend/310p3", "ascend/910b2"])
