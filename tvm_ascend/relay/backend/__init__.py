"""`relay.backend`. `relay.vm` adds itself as its `vm`."""

from tvm_ascend.relay.backend import executor, runtime, te_compiler
from tvm_ascend.relay.backend.executor import Executor
from tvm_ascend.relay.backend.runtime import Runtime
from tvm_ascend.relay.missing import explaining

__all__ = ["Executor", "Runtime", "executor", "runtime", "te_compiler"]
__getattr__ = explaining("relay.backend", globals())
