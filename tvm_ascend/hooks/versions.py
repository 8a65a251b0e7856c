"""The releases of TVM that the hooks and the native library are tested with."""

import contextlib
from collections.abc import Iterator

from op_strategies.base import forks
from op_strategies.base.errors import AscendError

TESTED = "apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.14.post1"


@contextlib.contextmanager
def first_use() -> Iterator[None]:
    """Surrounds a deferred import. A TVM with another C++ interface would end in a segfault."""
    with forks.held_off():
        import tvm
        import tvm_ffi

        found = f"apache-tvm=={tvm.__version__} apache-tvm-ffi=={tvm_ffi.__version__}"
        if found != TESTED:
            raise AscendError(
                f"tvm-ascend is not tested with {found}.\n"
                f"Install the versions it needs: pip install {TESTED}"
            )
        yield
