"""Starting and ending the Graph Engine, which here only holds options."""

from collections.abc import Mapping

from tvm_ascend.cann import engine

from .error import lacking, refusing

__getattr__ = lacking(__name__)


class GeApi:
    @staticmethod
    @refusing
    def ge_initialize(config: Mapping[str, str]) -> int:
        engine.initialize(config)
        return 0

    @staticmethod
    def ge_finalize() -> int:
        engine.finalize()
        return 0
