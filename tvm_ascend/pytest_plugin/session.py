"""One run with `--ascend`: its fixtures, and the count of tests that reached the AI Core."""

import json
from collections.abc import Generator
from typing import Any

import pytest
import tvm

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC
from tvm_ascend.hooks import old_names
from tvm_ascend.hooks.retarget import Retarget
from tvm_ascend.options import target as ascend_target
from tvm_ascend.pytest_plugin.gradients import check_grad
from tvm_ascend.relay import build_module, testing, ty
from tvm_ascend.runtime.regions import launch_count

_COUNTS = "ascend"  # a report's property: the builds sent and the kernels launched


def start(config: pytest.Config, soc: str | None) -> None:
    try:
        retarget = Retarget(ascend_target(soc := soc or DEFAULT_SOC))
    except AscendError as error:
        raise pytest.UsageError(str(error)) from None
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    old_names.supply(patch, ty.Any)
    patch.setitem(vars(testing), "check_grad", check_grad)
    patch.setitem(vars(testing), "enabled_targets", tvm.testing.enabled_targets)
    retarget.install(patch)
    stock = build_module.chosen_target
    patch.setattr(build_module, "chosen_target", lambda given: retarget.instead(stock(given)))
    config.pluginmanager.register(_Session(retarget, soc), "ascend-session")


class _Session:
    def __init__(self, retarget: Retarget, soc: str) -> None:
        self._retarget, self._soc = retarget, soc
        self._before = (0, 0)
        self._ran: list[tuple[bool, int, int]] = []

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "gpu: the test can also use a GPU")

    @pytest.fixture
    def target(self) -> str:
        return "llvm"

    @pytest.fixture
    def dev(self, target: Any) -> tvm.runtime.Device:
        return tvm.cpu()

    def _counts(self) -> tuple[int, int]:
        return self._retarget.builds, launch_count()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._retarget.forget()
        self._before = self._counts()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """The counts travel with the report, and so from the workers of xdist too."""
        try:
            return (yield)
        finally:
            counts = [now - then for now, then in zip(self._counts(), self._before, strict=True)]
            item.user_properties.append((_COUNTS, json.dumps(counts)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        counts = dict(report.user_properties).get(_COUNTS)
        if report.when == "call" and counts and not report.skipped:
            builds, launches = json.loads(str(counts))
            self._ran.append((report.passed, builds, launches))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        built = sum(builds > 0 for _, builds, _ in self._ran)
        launched = [passed for passed, _, launches in self._ran if launches]
        terminalreporter.write_sep("-", f"Ascend {self._soc}, simulated")
        terminalreporter.write_line(
            f"{len(launched)} of {len(self._ran)} tests launched an AI Core kernel, and "
            f"{sum(launched)} of those passed. {built} had a CPU build sent to the Ascend target."
        )
