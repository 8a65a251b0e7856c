"""Inputs and outputs, and the combinations of dtypes and formats that they allow."""

import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from op_strategies.base.errors import AscendError
from op_strategies.platform.soc import get_soc, soc_names
from op_strategies.prototype.blame import at
from op_strategies.prototype.spellings import Vocabulary, dtype_named, format_named
from op_strategies.prototype.tensors import TensorDesc

_MAX_LISTED = 32
param_type_named = Vocabulary("a kind of input or output", ("required", "optional", "dynamic"))
need_named = Vocabulary("required or optional", ("required", "optional"))


class ParamType(enum.Enum):
    REQUIRED = "required"
    OPTIONAL = "optional"
    DYNAMIC = "dynamic"


@dataclass(frozen=True)
class Port:
    """An input or output. The n-th `dtypes` and `formats` of all ports form one combination.

    Each entry of `dtype_list` or `format_list` goes with every combination. A port that names
    none and follows no input takes any dtype, in ND.

    Args:
        name: An identifier.
        dtypes: One for each combination, as NumPy or the vendor names it.
        param_type: "required", "optional" or "dynamic" (any number of tensors).
        follow: An earlier input. It gives the dtype, format and shape, where nothing else does.
        formats: One for each combination, such as "ND" or "NC1HWC0".
        dtype_list: In the place of `dtypes`.
        format_list: In the place of `formats`.
        value_depend: Inference and tiling see the input's value: always ("required"), or if it
            is a constant ("optional").
        shape_depends_on_compute: The AI CPU kernel sets this output's shape.

    Example:
        [Port("x", ["float16", "float32"]), Port("bias", param_type="optional", follow="x")]
    """

    name: str
    dtypes: Sequence[str] = ()
    param_type: Any = ParamType.REQUIRED  # a ParamType, or its name
    follow: str | None = None
    _: KW_ONLY
    formats: Sequence[str] = ()
    dtype_list: Sequence[str] = ()
    format_list: Sequence[str] = ()
    value_depend: str | None = None
    shape_depends_on_compute: bool = False

    def __post_init__(self) -> None:
        def normalise(field: str, read: Callable[[Any], Any]) -> None:
            with at(f"Port {self.name!r}, {field}"):
                object.__setattr__(self, field, read(getattr(self, field)))

        for field in ("dtypes", "dtype_list"):
            normalise(field, functools.partial(_words, dtype_named))
        for field in ("formats", "format_list"):
            normalise(field, functools.partial(_words, format_named))
        normalise("param_type", lambda v: ParamType(param_type_named(getattr(v, "value", v))))
        normalise("value_depend", lambda v: v if v is None else need_named(getattr(v, "value", v)))

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_dynamic(self) -> bool:
        return self.param_type is ParamType.DYNAMIC

    @property
    def count_name(self) -> str:
        """The attribute that says how many tensors a dynamic port has."""
        return f"{self.name}_num"


def _words(named: Callable[[Any], str], given: Any) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise AscendError(f"give a list, not {given!r}.")
    return tuple(map(named, given))


def spread(ports: Sequence[Port], count: int, attrs: Mapping[str, Any] | None = None) -> list[Port]:
    """The port of each of `count` operands.

    A dynamic port has as many as `attrs` says, or else those that are left over.
    """
    sizes = [(attrs or {}).get(port.count_name) if port.is_dynamic else 1 for port in ports]
    left = count - sum(size or 0 for size in sizes)
    pairs = zip(ports, sizes, strict=True)
    return [port for port, size in pairs for _ in range(left if size is None else size)][:count]


@dataclass(frozen=True)
class SocConfig:
    """Ports that, on some chips, take the place of the prototype's ports of the same names."""

    inputs: Sequence[Port] = ()
    outputs: Sequence[Port] = ()


def chip_key(name: Any) -> str | None:
    """The name of a chip, as "910b2", or of a family or a series, as "ascend910b".

    "ascend310" is a chip and its family. It stands for the family, which has no other chip.
    A name that we do not know gives None: operators are also written for newer chips.
    """
    key = str(name).lower().removeprefix("ascend")
    socs = [get_soc(soc) for soc in soc_names()]
    groups = sorted({group for soc in socs for group in (soc.family, soc.series) if group})
    if f"ascend{key}" in groups:
        return f"ascend{key}"
    return key if key in soc_names() else None


class Choice(NamedTuple):
    """What one port may be in one combination."""

    dtypes: tuple[str, ...]  # empty: any
    formats: tuple[str, ...]


Combination = Mapping[Port, Choice]
Given = Sequence[tuple[Port, TensorDesc]]


@dataclass(frozen=True)
class Signature:
    """The ports of an operator on one chip."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    @property
    def ports(self) -> tuple[Port, ...]:
        return (*self.inputs, *self.outputs)

    def overridden(self, config: SocConfig) -> "Signature":
        def merged(own: Sequence[Port], others: Sequence[Port]) -> tuple[Port, ...]:
            named = {port.name: port for port in others}
            return tuple(named.get(port.name, port) for port in own)

        return Signature(merged(self.inputs, config.inputs), merged(self.outputs, config.outputs))

    def followed(self, port: Port) -> Port | None:
        return next((other for other in self.inputs if other.name == port.follow), None)

    @functools.cached_property
    def combinations(self) -> tuple[Combination, ...]:
        """One for each entry of the paired lists."""
        count = max(len(paired) for p in self.ports for paired in (p.dtypes, p.formats, [0]))
        return tuple({p: self._choice(p, n) for p in self.ports} for n in range(count))

    def _choice(self, port: Port, number: int) -> Choice:
        followed = self.followed(port)
        usual = self._choice(followed, number) if followed else Choice((), ("ND",))
        return Choice(
            (*port.dtypes[number : number + 1], *port.dtype_list) or usual.dtypes,
            (*port.formats[number : number + 1], *port.format_list) or usual.formats,
        )

    def expanded(self) -> Iterator[tuple[tuple[str | None, str], ...]]:
        """Each combination in full: a dtype (None for any) and a format for each port."""
        for combination in self.combinations:
            choices = [self._own_choices(port, combination[port]) for port in self.ports]
            for picks in itertools.product(*choices):
                row: dict[Port | None, Any] = {None: (None, "ND")}
                for port, (dtype, layout) in zip(self.ports, picks, strict=True):
                    source = row[self.followed(port)]
                    row[port] = (dtype or source[0], layout or source[1])
                yield tuple(row[port] for port in self.ports)

    @staticmethod
    def _own_choices(port: Port, choice: Choice) -> list[tuple[str | None, str | None]]:
        dtypes = choice.dtypes if port.dtypes or port.dtype_list else (None,)
        formats = choice.formats if port.formats or port.format_list else (None,)
        return list(itertools.product(dtypes, formats))

    def given(
        self,
        inputs: Sequence[TensorDesc | None],
        outputs: Sequence[TensorDesc],
        attrs: Mapping[str, Any],
    ) -> Given:
        """The tensors of a call, each with its port."""
        return [
            (port, desc)
            for ports, descs in ((self.inputs, inputs), (self.outputs, outputs))
            for port, desc in zip(spread(ports, len(descs), attrs), descs, strict=True)
            if desc is not None
        ]

    def fitting(self, given: Given) -> list[Combination]:
        return [
            combination
            for combination in self.combinations
            if all(d.dtype in (combination[port].dtypes or [d.dtype]) for port, d in given)
        ]

    def takes(self, dtype: str) -> bool:
        """Whether an input names `dtype`."""
        return any(dtype in (*port.dtypes, *port.dtype_list) for port in self.inputs)

    def listed(self, ports: Sequence[Port]) -> str:
        """The dtypes that `ports` may have together."""
        rows = (
            ", ".join("|".join(combination[port].dtypes) or "any" for port in ports)
            for combination in self.combinations
        )
        distinct = list(dict.fromkeys(rows))
        more = [f"and {len(distinct) - _MAX_LISTED} more"] * (len(distinct) > _MAX_LISTED)
        return "; ".join([*distinct[:_MAX_LISTED], *more])
