"""What the top of the package hands down for later: `import tvm` must not load the operators."""

from collections.abc import Callable
from typing import Any

open_catalogue: Callable[[], Any]
