"""Builds lets and ifs in the order in which they are read."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from op_strategies.base.errors import AscendError
from tvm_ascend.relay.expr import If, Let, Var, var

__all__ = ["ScopeBuilder"]


@dataclass
class _Scope:
    lets: list[tuple[Var, Any]] = field(default_factory=list)
    result: Any = None
    open_if: tuple[Any, Any] | None = None  # its condition and its first branch

    def expr(self) -> Any:
        if self.result is None:
            raise AscendError("A scope has no result. Call ret, or follow if_scope by else_scope.")
        body = self.result
        for variable, value in reversed(self.lets):
            body = Let(variable, value, body)
        return body


class ScopeBuilder:
    def __init__(self) -> None:
        self._scopes = [_Scope()]

    def let(self, variable: Var | str | tuple[str, Any], value: Any) -> Var:
        if not isinstance(variable, Var):
            variable = var(variable) if isinstance(variable, str) else var(*variable)
        self._scopes[-1].lets.append((variable, value))
        return variable

    def ret(self, value: Any) -> None:
        if self._scopes[-1].result is not None:
            raise AscendError("The scope has a result already.")
        self._scopes[-1].result = value

    @contextlib.contextmanager
    def if_scope(self, cond: Any) -> Iterator[None]:
        self._scopes.append(_Scope())
        yield
        branch = self._scopes.pop().expr()
        self._scopes[-1].open_if = cond, branch

    @contextlib.contextmanager
    def else_scope(self) -> Iterator[None]:
        if (open_if := self._scopes[-1].open_if) is None:
            raise AscendError("else_scope must follow an if_scope.")
        self._scopes.append(_Scope())
        yield
        branch = self._scopes.pop().expr()
        self.ret(If(*open_if, branch))

    def get(self) -> Any:
        return self._scopes[0].expr()
