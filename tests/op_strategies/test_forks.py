"""A child of `fork` works, whatever the parent's other threads were doing."""

from tests.small_models import in_new_process

PRELUDE = """
import faulthandler, os, sys, tempfile, threading, warnings
import tvm_ascend
from tests.small_models import mixed, normal
warnings.simplefilter("ignore", DeprecationWarning)
folder = tempfile.TemporaryDirectory()

def work(model, rows):
    path = os.path.join(folder.name, f"{os.getpid()}.so")
    inputs = {"x": normal(rows, 32)}
    expected = model.run(inputs)["y"]
    model.save(path)
    assert (tvm_ascend.load(path).run(inputs)["y"] == expected).all()

def in_child(task):
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(100, exit=True)
        task()
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


def test_a_fork_during_the_first_compilation_and_its_imports():
    code = """
importing = threading.Event()
class Watch:
    def find_spec(self, name, *_):
        if name == "op_strategies.ops.conv":
            importing.set()
sys.meta_path.insert(0, Watch())
threading.Thread(target=lambda: tvm_ascend.compile(mixed())).start()
importing.wait()
in_child(lambda: work(tvm_ascend.compile(mixed()), 4))
"""
    assert in_new_process(PRELUDE + code) == "0\n"


def test_a_fork_that_a_thread_waits_for_while_it_holds_the_model():
    code = """
import tvm
from op_strategies.base import forks
forks.PATIENCE_SECONDS = 0.1
inside, forked = threading.Event(), threading.Event()

@tvm.instrument.pass_instrument
class Waits:
    def run_before_pass(self, *_):
        if threading.current_thread().name == "compiling":
            inside.set()
            forked.wait()

with tvm.transform.PassContext(instruments=[Waits()]):
    model = tvm_ascend.compile(mixed("batch"))
threading.Thread(target=work, args=(model, 3), name="compiling").start()
inside.wait()
in_child(lambda: work(model, 5))
forked.set()
"""
    assert in_new_process(PRELUDE + code) == "0\n"


def test_a_fork_after_an_operator_that_tvm_writes_with_a_parallel_loop():
    code = """
import numpy as np
from tvm import relax
os.environ["TVM_NUM_THREADS"] = "2"
builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((2, 8), "float64"))
with builder.function("main", [x]):
    builder.emit_func_output(relax.op.scatter_nd(x, relax.const([[1], [0]], "int64"), x))
model, rows = tvm_ascend.compile(builder.get()), np.arange(16.0).reshape(2, 8)

def swap():
    np.testing.assert_array_equal(*model.run({"x": rows}).values(), rows[::-1])

swap()
in_child(swap)
"""
    assert in_new_process(PRELUDE + code) == "0\n"


def test_a_compilation_finishes_while_a_fork_waits_for_it():
    code = """
import time, tvm
from op_strategies.base import forks
forks.PATIENCE_SECONDS = 1000
inside = threading.Event()

@tvm.instrument.pass_instrument
class Waits:
    def run_before_pass(self, *_):
        inside.set()
        while threading.current_thread().name == "compiling" and not forks._forking:
            time.sleep(0.01)

with tvm.transform.PassContext(instruments=[Waits()]):
    model = tvm_ascend.compile(mixed("batch"))
tvm_ascend.compile(mixed())
inside.clear()
threading.Thread(target=model.run, args=({"x": normal(3, 32)},), name="compiling").start()
inside.wait()
in_child(lambda: work(model, 3))
"""
    assert in_new_process(PRELUDE + code) == "0\n"


def test_a_thread_compiles_after_the_main_one_has_ended():
    code = """
def later():
    threading.main_thread().join()
    print(tvm_ascend.compile(mixed()).output_names[0])

tvm_ascend.compile(mixed())
threading.Thread(target=later).start()
"""
    assert in_new_process(PRELUDE + code) == "y\n"
