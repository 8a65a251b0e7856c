"""The keywords of a prototype, under each name that the vendor's tools and TVM give them."""

import difflib
import re
from collections.abc import Iterable, Mapping

from op_strategies.base.errors import AscendError

_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
# Those that a tensor can have when a model runs.
RUNNABLE_DTYPES = ("float16", "bfloat16", "float32", "float64", *_INTEGERS, "bool")
_OTHER_DTYPES = (
    *("qint8", "qint16", "qint32", "quint8", "quint16", "int4", "int2", "uint1", "uint2"),
    *("complex32", "complex64", "complex128", "string", "string_ref", "resource", "variant"),
    *("dual", "dual_sub_int8", "dual_sub_uint8", "hifloat8", "float8_e4m3fn", "float8_e5m2"),
    *("float8_e8m0", "float6_e3m2", "float6_e2m3", "float4_e2m1", "float4_e1m2"),
)
_DTYPE_ALIASES = {
    **dict.fromkeys(("fp16", "half", "f16"), "float16"),
    **dict.fromkeys(("bf16", "bfp16"), "bfloat16"),
    **dict.fromkeys(("fp32", "float", "f32"), "float32"),
    **dict.fromkeys(("fp64", "double", "f64"), "float64"),
    **{f"{name}_t": name for name in _INTEGERS},
}

# These name the axes of a tensor that is stored in row-major order.
PLAIN_FORMATS = (
    *("ND", "NCHW", "NHWC", "HWCN", "CHWN", "NC", "CN", "NCL", "NCDHW", "NDHWC", "DHWCN", "DHWNC"),
)
_PACKED_FORMATS = (
    *("NC1HWC0", "FRACTAL_NZ", "FRACTAL_Z", "FRACTAL_ZZ", "NDC1HWC0", "FRACTAL_Z_3D"),
    *("NC1HWC0_C04", "FRACTAL_Z_C04", "C1HWNCoC0", "C1HWNC0", "NHWC1C0", "NC1C0HWPAD"),
    *("FRACTAL_DECONV", "FRACTAL_ZN_LSTM", "FRACTAL_ZN_RNN", "ND_RNN_BIAS", "FRACTAL_Z_G"),
)
_FORMAT_ALIASES = {"NZ": "FRACTAL_NZ", "5HD": "NC1HWC0", "FZ": "FRACTAL_Z"}

_SINGLE = ("int", "float", "bool", "string", "type", "tensor")
_ATTR_TYPES = (*_SINGLE, *(f"list_{kind}" for kind in (*_SINGLE, "list_int", "list_float")))
_ATTR_ALIASES = {"str": "string", "list_str": "list_string", "int64": "int"}


def normalised(word: str) -> str:
    """ListInt, list_int and list(int) are one word."""
    return re.sub(r"[\s_()-]", "", word).lower()


class Vocabulary:
    def __init__(
        self,
        what: str,
        words: Iterable[str],
        aliases: Mapping[str, str] | None = None,
        prefix: str = "",
    ) -> None:
        self.what, self.words, self.prefix = what, tuple(words), prefix
        spelled = {word: word for word in self.words} | dict(aliases or {})
        self._meanings = {normalised(spelling): word for spelling, word in spelled.items()}

    def find(self, spelling: object) -> str | None:
        if not isinstance(spelling, str):
            return None
        key = normalised(spelling).removeprefix("ge::")
        return self._meanings.get(key) or self._meanings.get(key.removeprefix(self.prefix))

    def closest(self, spelling: object) -> str | None:
        text = normalised(spelling[:100]) if isinstance(spelling, str) else ""
        close = difflib.get_close_matches(text, self._meanings, n=1, cutoff=0.7)
        return self._meanings[close[0]] if close else None

    def __call__(self, spelling: object) -> str:
        if (word := self.find(spelling)) is not None:
            return word
        close = self.closest(spelling)
        hint = f"Did you mean {close!r}?" if close else f"Choose from {', '.join(self.words[:14])}."
        raise AscendError(f"{repr(spelling)[:100]} is not {self.what}. {hint}")


dtype_named = Vocabulary("a dtype", (*RUNNABLE_DTYPES, *_OTHER_DTYPES), _DTYPE_ALIASES, "dt")
format_named = Vocabulary("a format", (*PLAIN_FORMATS, *_PACKED_FORMATS), _FORMAT_ALIASES, "format")
attr_type_named = Vocabulary("a type of attribute", _ATTR_TYPES, _ATTR_ALIASES)


def identifier(name: object) -> str:
    """Names become those of files, functions and parameters."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name)):
        raise AscendError(
            f"{repr(name)[:120]} is not a name: up to 100 letters, digits and underscores, "
            "with no digit first."
        )
    return name
