"""What a compilation is for, and how that travels inside a TVM target."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from tvm import IRModule
from tvm.target import Target

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import DEFAULT_SOC, Soc, get_soc
from relay_passes.rewrite.rules import check_precision
from tvm_ascend.codegen.records import Records, read_records
from tvm_ascend.partition.regions import ON_HOST, PARTITIONED_FOR
from tvm_ascend.runtime.library import soc_json
from tvm_ascend.tags import TARGET_KEY

# The attributes in which a Relay region keeps the arguments of `target` that it was cut for.
REGION_OPTIONS = {PARTITIONED_FOR: "soc", "ascend.precision": "precision"}


@dataclass(frozen=True)
class Options:
    soc: Soc
    precision: str = "origin"
    keep_fp32: frozenset[str] = frozenset()
    records: Records = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        check_precision(self.precision)


def target(
    soc: str | os.PathLike[str] | Soc = DEFAULT_SOC,
    precision: str = "origin",
    *,
    keep_fp32: Iterable[str] = (),
    records: str | os.PathLike[str] | None = None,
) -> Target:
    """The target for `relay.build` and `tvm.compile`.

    Args:
        soc: A chip's name, or a TOML file that describes one.
        precision: "origin" for the model's own dtypes, or "fp16".
        keep_fp32: The nodes that stay in fp32 all the same.
        records: A file that `tvm-ascend tune` wrote.

    Example:
        >>> executable = tvm.compile(mod, tvm_ascend.target("910b4", "fp16"))
    """
    nodes = [keep_fp32] if isinstance(keep_fp32, str) else sorted(keep_fp32)
    options = Options(get_soc(soc), precision, frozenset(nodes))
    features = {"soc": options.soc.name, "precision": precision, "keep_fp32": json.dumps(nodes)}
    if not options.soc.is_built_in:
        features["description"] = soc_json(options.soc)
    if records is not None:
        read_records(records)  # a bad file is refused now
        features["records"] = os.path.abspath(records)
    return Target({"tag": TARGET_KEY} | {f"feature.{k}": value for k, value in features.items()})


def as_target(given: str | Target) -> Target:
    """Like `Target(given)`, and an SoC that we lack is refused by name."""
    if isinstance(given, str) and given.startswith(f"{TARGET_KEY}/"):
        return target(given.removeprefix(f"{TARGET_KEY}/"))
    try:
        return Target(given)
    except (ValueError, TypeError) as error:
        raise AscendError(f"{given!r} is not a target: {error}") from None


def hosting(given: Target, mod: IRModule) -> Target:
    """Ours, with `given` as its host, if `mod` has come from a Relay module with regions for us."""
    for function in mod.functions.values():
        if ON_HOST in function.attrs and TARGET_KEY not in given.keys:
            named = {name: function.attrs.get(key) for key, name in REGION_OPTIONS.items()}
            return target(**{name: value for name, value in named.items() if value}).with_host(
                given
            )
    return given


def options_of(given: Target | None) -> Options | None:
    """None for a target that is not ours."""
    if given is None or TARGET_KEY not in given.keys:
        return None

    def feature(name: str, default: str) -> str:
        return str(given.attrs.get(f"feature.{name}", default))

    described = json.loads(feature("description", "null"))
    return Options(
        Soc.from_fields(described) if described else get_soc(feature("soc", DEFAULT_SOC)),
        feature("precision", "origin"),
        frozenset(json.loads(feature("keep_fp32", "[]"))),
        read_records(path) if (path := feature("records", "")) else {},
    )
