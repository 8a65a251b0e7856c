"""What the vendor's toolkit says of a chip, for a tiling function and for a kernel."""

from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import Soc
from op_strategies.platform.units import Memory
from op_strategies.plugin.project.ascendc.launch import SYSTEM_WORKSPACE_BYTES


class _Family(NamedTuple):
    soc_version: int  # platform_ascendc::SocVersion
    architecture: int  # NpuArch, and __NPU_ARCH__
    core: int | None  # __CCE_AICORE__, if Ascend C runs on it
    queue_flag_ids: int = 8  # QUE_MAX_EVENT
    has_scratch_in_ub: bool = True  # otherwise the library's lies behind the part that we count


_FAMILIES = {
    "ascend910": _Family(0, 1001, 100, queue_flag_ids=4),
    "ascend910b": _Family(1, 2201, 220),
    "ascend310p": _Family(2, 2002, 200),
    "ascend310b": _Family(3, 3002, 300, has_scratch_in_ub=False),
    "ascend310": _Family(9, 1002, None),
}


def platform_figures(soc: Soc) -> list[int]:
    """The fields of `fe::PlatFormInfos`."""
    family = _FAMILIES[soc.family]
    local = (soc.l0a_bytes, soc.l0b_bytes, soc.l0c_bytes, soc.l1_bytes, soc.l2_bytes)
    sizes = (*local, soc.ub_bytes, soc.memory_bytes, soc.fb_bytes, soc.bt_bytes)
    cores = soc.cube_cores, soc.vector_cores
    return [family.soc_version, family.architecture, *cores, SYSTEM_WORKSPACE_BYTES, *sizes]


def recorder_figures(soc: Soc) -> tuple[Any, ...]:
    """The fields of `kernel::Chip`."""
    family = _running_kernels(soc)
    capacities = [soc.ub_bytes if each is Memory.UB else soc.capacity(each) for each in Memory]
    reserved_bytes = soc.ub_reserved_bytes * family.has_scratch_in_ub
    cores = soc.split_cores, soc.cube_cores, soc.vector_cores
    return soc.name, *cores, family.queue_flag_ids, reserved_bytes, capacities


def kernel_macros(soc: Soc) -> tuple[str, ...]:
    """As the vendor's compiler defines them."""
    family = _running_kernels(soc)
    return f"-D__NPU_ARCH__={family.architecture}", f"-D__CCE_AICORE__={family.core}"


def _running_kernels(soc: Soc) -> _Family:
    if (family := _FAMILIES.get(soc.family)) is None or family.core is None:
        raise AscendError(f"Ascend C does not run on {soc.name}.")
    return family
