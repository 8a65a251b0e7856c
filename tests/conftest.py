"""Settings that every test shares."""

import os

import pytest
from hypothesis import HealthCheck, settings

# Fresh and reused memory is filled with NaN, so that reading it shows in the result.
os.environ.setdefault("TVM_ASCEND_POISON", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def new_processes_lack_torch(tmp_path_factory):
    """As an installation without the extra does. TVM would spend over a second importing it."""
    folder = tmp_path_factory.mktemp("without_torch")
    (folder / "torch.py").write_text("raise ModuleNotFoundError(name='torch')\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield
