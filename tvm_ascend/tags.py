"""The target tags. Python cannot add a target kind, so they stand for the AI CPU's kind, LLVM."""

from typing import Any

from op_strategies.platform.soc import DEFAULT_SOC, soc_names

TARGET_KEY = "ascend"
# At 3, LLVM can spend minutes on a loop of unknown length around fixed ones, and gains nothing.
LLVM_OPT_LEVEL = 2


def target_tags() -> dict[str, dict[str, Any]]:
    socs = {TARGET_KEY: DEFAULT_SOC} | {f"{TARGET_KEY}/{soc}": soc for soc in soc_names()}
    shared = {"kind": "llvm", "keys": [TARGET_KEY, "cpu"], "opt-level": LLVM_OPT_LEVEL}
    return {tag: {**shared, "feature.soc": soc} for tag, soc in socs.items()}
