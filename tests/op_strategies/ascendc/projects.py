"""The project that the tests of the host side share, so that it is built once."""

import tempfile
from pathlib import Path

import pytest

from op_strategies import Workload, get_op
from op_strategies.platform.soc import get_soc
from op_strategies.prototype import select_implementation
from relay_passes import load_plugin
from tests.custom_ops import node_of

PROJECT = Path(__file__).with_name("project")
_CACHE = tempfile.TemporaryDirectory()


@pytest.fixture(autouse=True)
def shared_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", _CACHE.name)


def operator(name):
    load_plugin(PROJECT)
    return get_op(f"custom.{name}")


def chosen_for(call, soc="910b2"):
    """The call as a workload, and its implementation or the reason why it has none."""
    workload = Workload.of(node_of(call), get_soc(soc))
    return workload, select_implementation(workload)


def tiling_of(call, soc="910b2"):
    workload, implementation = chosen_for(call, soc)
    (tiling,) = implementation.tiling(implementation.formats(workload))
    return tiling
