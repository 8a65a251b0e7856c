"""Functions that have a version for each target: `tvm.target.generic_func` and its kin."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from tvm.target import Target

from op_strategies.base.errors import AscendError

Function = Callable[..., Any]
Keys = str | Sequence[str]

_NAMED: dict[str, "GenericFunc"] = {}
_RUNNING: ContextVar[tuple[tuple["GenericFunc", Function], ...]] = ContextVar("running", default=())


class GenericFunc:
    """Calls the version for the first key of the current target that has one.

    Called from within that version, it goes on to the next, and last to the default.
    """

    def __init__(self, name: str, default: Function | None = None, replaces: bool = False) -> None:
        self.__name__, self.fdefault, self._replaces = name, default, replaces
        self.dispatch_dict: dict[str, Function] = {}
        self.default_key = ""  # one for which the default comes before the target's later keys

    @property
    def generic_func_node(self) -> "GenericFunc":
        return self

    def set_default(self, func: Function, allow_override: bool = False) -> None:
        if self.fdefault is not None and not allow_override:
            raise AscendError(f"{self.__name__} has a default already. Pass allow_override=True.")
        self.fdefault = func

    def register(
        self, key: Any = None, func: Any = None, override: bool | None = None, **named: Any
    ) -> Any:
        """Decorates the version for a key or a list of keys. They may also follow the function."""
        key, func = (func, key) if callable(key) else (key, func)
        key, override = named.pop("key_list", key), named.pop("allow_override", override)
        keys = [key] if isinstance(key, str) else key
        is_keys = isinstance(keys, Sequence) and all(isinstance(each, str) for each in keys)
        if named or not is_keys or not (func is None or callable(func)):
            raise AscendError(f'{self.__name__}.register takes a key, as "ascend", and a function.')

        def add(version: Function) -> Function:
            if not (self._replaces if override is None else override):
                for each in filter(self.dispatch_dict.__contains__, keys):
                    raise AscendError(f"{self.__name__} has {each!r} already. Pass override=True.")
            self.dispatch_dict.update(dict.fromkeys(keys, version))
            return version

        return add if func is None else add(func)

    def get_packed_func(self) -> Function:
        target = Target.current(allow_none=True)
        for key in map(str, target.keys if target else ()):
            if (version := self.dispatch_dict.get(key)) and (self, version) not in _RUNNING.get():
                return version
            if key == self.default_key:
                break
        if self.fdefault is None:
            raise AscendError(f"{self.__name__} has no version for this target, and no default.")
        return self.fdefault

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        version = self.get_packed_func()
        token = _RUNNING.set((*_RUNNING.get(), (self, version)))
        try:
            return version(*args, **kwargs)
        finally:
            _RUNNING.reset(token)


def generic_func(fdefault: Function) -> GenericFunc:
    """Decorates the default of a function to which `register` adds versions."""
    function = GenericFunc(getattr(fdefault, "__name__", "generic_func"), fdefault)
    functools.update_wrapper(function, fdefault, updated=())
    return function


def get_native_generic_func(name: str) -> GenericFunc:
    """The one function of this name, which is made if need be."""
    return _NAMED.setdefault(name, GenericFunc(name, replaces=True))


def override_native_generic_func(func_name: str) -> Callable[[Function], GenericFunc]:
    """Decorates the default of the function of this name."""

    def decorate(fdefault: Function) -> GenericFunc:
        function = get_native_generic_func(func_name)
        function.set_default(fdefault, allow_override=True)
        return function

    return decorate
