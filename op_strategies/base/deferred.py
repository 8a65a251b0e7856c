"""What is handed down from above for later: `import tvm` must not load the operators."""

from collections.abc import Callable
from typing import Any

open_catalogue: Callable[[], Any]
# The folder with `include/` and `fallback/`, against which operator projects are built.
headers_home: str | None = None
# Gives the path of the library that Ascend C kernels link.
recorder_library: Callable[[], Any]
