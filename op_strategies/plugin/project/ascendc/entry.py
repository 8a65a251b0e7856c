"""Writes the C++ around a project's kernel: its macros, its tiling structs and the call."""

import ctypes
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_text
from op_strategies.plugin.project.ascendc.calls import Slot
from op_strategies.plugin.project.ascendc.enumerators import (
    dtype_enumerator,
    element_type,
    numbers,
)
from op_strategies.plugin.project.ascendc.kernel_files import KernelFile, without_launchers
from op_strategies.plugin.project.ascendc.records import Record, TilingClass
from op_strategies.plugin.project.ascendc.templates import Instance

_ENTRY = """\
#define ASCENDC_TPL_KERNEL
#define TILING_KEY_VAR {key}UL
#include <utility>

#include "kernel_operator.h"

template <class... Parameters, size_t... n>
static void TvmAscendRun(void (*kernel)(Parameters...), uint8_t** a, std::index_sequence<n...>) {{
  constexpr bool fits = sizeof...(Parameters) == sizeof...(n);
  static_assert(fits, "{expected}");
  if constexpr (fits) kernel(reinterpret_cast<Parameters>(a[n])...);
}}

{declarations}

{inclusion}

void tvm_ascend::kernel::Run(uint8_t** a) {{
  tiling_bytes.start = a[{count} - 1];
  __builtin_memcpy(&tiling_bytes.size, a[{count}], sizeof tiling_bytes.size);
  {task_type}
  TvmAscendRun(&::{function}, a, std::make_index_sequence<{count}>());
}}
"""


def write_entry(
    record: Record,
    kernel: KernelFile,
    slots: tuple[Sequence[Slot], Sequence[Slot]],
    key: int,
    instance: Instance,
) -> str:
    """The launch's arguments are the kernel's, and then the tiling data's size in eight bytes."""
    names = [*(slot.port.name for side in slots for slot in side), "workspace", "tiling"]
    arguments = f"<{', '.join(instance.arguments)}>" * bool(instance.arguments)
    task_type = (
        instance.task_type and f"KERNEL_TASK_TYPE({key}UL, KERNEL_TYPE_{instance.task_type});"
    )
    # A kernel such as erf would clash with the host's C library, which the chip does not have.
    is_taken = hasattr(ctypes.CDLL(None), kernel.function)
    renaming = [f"#define {kernel.function} {kernel.function}_kernel"] * is_taken
    return _ENTRY.format(
        key=key,
        declarations="\n".join([*_macros(*slots), *_tiling_structs(record, key), *renaming]),
        inclusion=_inclusion(kernel.path),
        function=kernel.function + arguments,
        count=len(names),
        expected=f"{kernel.function} has to take {len(names)} parameters: {', '.join(names)}.",
        task_type=task_type,
    )


def _inclusion(path: Path) -> str:
    text = read_text(path, "the kernel")
    if (plain := without_launchers(text)) == text:
        return f'#include "{path.name}"'
    name = json.dumps(str(path), ensure_ascii=False)
    return f'#line 1 {name}\n{plain}\n\n#line 1 "kernel.cc"'


def _macros(inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Iterator[str]:
    """DT_FLOAT and its kin are macros too, as kernels compare them in #if."""
    macros: dict[str, object] = dict(numbers())
    taken = {slot.port.name for slot in inputs}
    for slot, suffix in (
        *((slot, "") for slot in inputs),
        *((slot, "_REF" * (slot.port.name in taken)) for slot in outputs),
    ):
        name = slot.port.name.upper() + suffix
        macros.setdefault(f"FORMAT_{name}", f"FORMAT_{slot.format}")
        if slot.dtype:
            macros.setdefault(f"DTYPE_{name}", element_type(slot.dtype))
            macros.setdefault(f"ORIG_DTYPE_{name}", dtype_enumerator(slot.dtype))
    return (f"#define {name} {value}" for name, value in macros.items())


def _tiling_structs(record: Record, key: int) -> Iterator[str]:
    """The class of the operator's key, or else its usual one, is what GET_TILING_DATA reads."""
    classes: dict[str, TilingClass] = {}

    def add(each: TilingClass) -> None:
        for _, kind, _ in each.fields:
            if not isinstance(kind, str):
                add(TilingClass(*kind))
        if classes.setdefault(each.name, each) != each:
            raise AscendError(f"{record.type} has two tiling classes of the name {each.name}.")

    owned: dict[str, TilingClass] = {}
    for owner, each in record.tiling_classes:
        if re.fullmatch(rf"{record.type}(_\d+)?", owner):
            if owned.setdefault(owner, each) != each:
                raise AscendError(f"REGISTER_TILING_DATA_CLASS gives {owner} two classes.")
            add(each)
    classes.pop("TCubeTiling", None)  # kernel_tiling.h has it
    for each in classes.values():
        yield f"struct alignas(8) {each.name} {{"
        for name, kind, count in each.fields:
            spelled = kind if isinstance(kind, str) else f"alignas(8) ::{kind[0]}"
            yield f"  {spelled} {name}{f'[{count}]' if count else ''};"
        yield "};"
    if usual := owned.get(f"{record.type}_{key}") or owned.get(record.type):
        yield f"using RegisteredTilingData = {usual.name};"
