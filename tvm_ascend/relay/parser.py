"""Reads Relay's text. It is also `tvm.parser`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tvm

from op_strategies.base import forks
from op_strategies.base.errors import AscendError, owning_faults
from tvm_ascend.relay.missing import explaining
from tvm_ascend.relay.modules import lowered

if TYPE_CHECKING:
    from tvm_ascend.relay.text.reader import Reader

__all__ = ["fromtext", "parse", "parse_expr"]
__getattr__ = explaining("relay.parser", globals())


@owning_faults("Parsing")
def parse(
    source: str,
    source_name: str = "from_string",
    init_module: tvm.IRModule | None = None,
    init_meta_table: Mapping[str, Sequence[Any]] | None = None,
) -> tvm.IRModule:
    """The module that the text defines, with its types inferred.

    Args:
        source_name: What an error calls the text.
        init_module: Functions that the text may call. The result has them too.
        init_meta_table: Values for `meta[kind][index]`, by kind. They follow the text's own.

    Example:
        >>> text = "def @main(%x: Tensor[(2), float32]) { add(%x, meta[relay.Constant][0]) }"
        >>> mod = relay.parse(text, init_meta_table={"relay.Constant": [relay.const([1.0, 2.0])]})
    """
    if not isinstance(init_module, tvm.IRModule | None):
        raise AscendError(f"init_module is an IRModule, not a {type(init_module).__name__}.")
    table = {} if init_meta_table is None else init_meta_table
    if not isinstance(table, Mapping) or not all(isinstance(v, Sequence) for v in table.values()):
        raise AscendError('init_meta_table has a list for each kind: {"relay.Constant": [...]}.')
    mod = tvm.IRModule() if init_module is None else lowered(init_module)
    return _reader(source, source_name, table).module(mod)


def fromtext(source: str, source_name: str = "from_string") -> tvm.IRModule:
    """As `parse`."""
    return parse(source, source_name)


@owning_faults("Parsing")
def parse_expr(source: str) -> Any:
    """The expression that the text holds. Its types are not inferred."""
    return _reader(source, "string", {}).expression()


def _reader(text: str, name: str, meta_table: Mapping[str, Sequence[Any]]) -> "Reader":
    if not isinstance(text, str):
        raise AscendError(f"Relay's text is given as a str, not as {type(text).__name__}.")
    if not (text := text.removeprefix("\ufeff")).strip():
        raise AscendError(f"{name}:1:1: The text is empty.")
    with forks.held_off():  # lark is imported here, so that only those who parse wait for it
        from tvm_ascend.relay.text.reader import Reader
        from tvm_ascend.relay.text.syntax import Source

    return Reader(Source(text, name), meta_table)
