"""A second Python object for one of TVM's, which speaks Relay while the first speaks Relax."""

from typing import Any

import tvm

_ITEM = tvm.get_global_func("ffi.ArrayGetItem")


def attach(view: Any, node: Any) -> None:
    """TVM hands back the first wrapper that a node had. Holding on to it keeps views out of TVM."""
    view.__init_handle_by_constructor__(_ITEM, [node], 0)
    view.node = node  # set last, it is freed first, while views still hold its parts


def view_of(cls: type, node: Any, **fields: Any) -> Any:
    view: Any = cls.__new__(cls)  # type: ignore[call-overload]
    attach(view, node)
    vars(view).update(fields)
    return view


def node_of(value: Any) -> Any:
    return getattr(value, "__dict__", {}).get("node", value)


def stored(name: str) -> Any:
    """A field that a view keeps itself, in place of TVM's field of that name."""
    return property(lambda view: vars(view)[name])
