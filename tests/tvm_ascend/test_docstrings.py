import doctest

import numpy as np
import onnx
import pytest
import tvm
from tvm import relay

import tvm_ascend
from tests.small_models import normal, parse
from tvm_ascend import es, frontend, onnx_backend

NET = parse(
    "net (float[n, 32] x) => (float[n, 16] y) { p = MatMul (x, w) y = Relu (p) }", w=normal(32, 16)
)
WITH_EXAMPLES = [
    *(getattr(tvm_ascend, name) for name in tvm_ascend.__all__ if name.islower()),
    *(tvm_ascend.Model.run, tvm_ascend.Model.profile, es.GraphBuilder, es.load),
    *(tvm_ascend.Model.compile_for, tvm_ascend.Model.save),
    *(onnx_backend.prepare, frontend.from_onnx, relay.build, relay.frontend.from_onnx),
]


@pytest.mark.parametrize("public", WITH_EXAMPLES, ids=lambda public: public.__qualname__)
def test_the_example_of_a_public_function_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(NET, "net.onnx")
    mod = frontend.from_onnx(NET, {"x": (4, 32)})
    names = {"np": np, "onnx": onnx, "tvm": tvm, "relay": relay, "tvm_ascend": tvm_ascend, "es": es}
    names |= {"mod": mod, "model": tvm_ascend.compile(mod), "x": normal(4, 32)}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
