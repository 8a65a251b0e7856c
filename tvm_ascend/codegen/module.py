"""From planned regions to the TVM runtime module that runs them on the simulator."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
import tvm_ffi

from op_strategies.platform.soc import Soc
from tvm_ascend.codegen.plan import Launch, RegionPlan, Space
from tvm_ascend.runtime.library import native_function, soc_json
from tvm_ascend.runtime.regions import name_nodes


def regions_module(
    plans: Sequence[RegionPlan], soc: Soc, pool: tvm.runtime.Module
) -> tvm.runtime.Module:
    """Offers each region under its symbol."""
    images: dict[str, int] = {}
    weights: list[np.ndarray] = []
    regions: dict[str, dict[str, Any]] = {}
    for plan in plans:
        launches = [_describe(launch, images, len(weights)) for launch in plan.launches]
        regions[plan.symbol] = {"arena_bytes": plan.arena_bytes, "launches": launches}
        if plan.paddings:
            regions[plan.symbol]["paddings"] = list(map(vars, plan.paddings))
        weights += plan.weights
    description = json.dumps({"soc": soc_json(soc), "kernels": list(images), "regions": regions})
    # DLPack shares only what is writable. The others are views of the graph's constants.
    owned = (np.require(weight, requirements=["C", "W"]) for weight in weights)
    shared = [tvm_ffi.from_dlpack(weight.reshape(-1).view(np.uint8)) for weight in owned]
    return native_function("regions_module")(description, pool, shared)


def _describe(launch: Launch, images: dict[str, int], first_weight: int) -> dict[str, Any]:
    places = [
        {
            "space": place.space.value,
            "index": place.index + (first_weight if place.space is Space.WEIGHT else 0),
            "offset": place.offset,
            "bytes": place.nbytes,
        }
        for place in launch.places
    ]
    kernel = images.setdefault(launch.kernel.image, len(images))
    sizes = (
        {"sizes": launch.sizes, "bounds": launch.bounds} if launch.sizes or launch.bounds else {}
    )
    return {"kernel": kernel, "nodes": name_nodes(launch.nodes), "places": places, **sizes}
