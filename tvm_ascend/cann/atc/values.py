"""The values of ATC's options: lists of shapes, and the types of outputs."""

import re

from op_strategies.base.errors import AscendError

Shape = tuple[int | None, ...]  # None for a free dimension
_SIZE = r"[0-9]{1,18}"
_DTYPES = {
    **{"FP16": "float16", "FP32": "float32", "DOUBLE": "float64"},
    **{f"{u}INT{n}": f"{u.lower()}int{n}" for u in ("", "U") for n in (8, 16, 32, 64)},
}


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(";") if item.strip()]


def sizes_in(text: str) -> tuple[int | str, ...] | None:
    """Of "1,3,-1,1~8", where -1 and a range stay text. None if it is no such list."""
    sizes = [size.strip() for size in text.split(",")] if text.strip() else []
    if not all(re.fullmatch(rf"-1|{_SIZE}(~(-1|{_SIZE}))?", size) for size in sizes):
        return None
    return tuple(int(size) if size.isdigit() else size for size in sizes)


def input_sizes(text: str) -> dict[str, tuple[int | str, ...]]:
    """Of "a:1,3,224,224;b:-1,1~8"."""
    shapes: dict[str, tuple[int | str, ...]] = {}
    for item in items(text):
        name, _, listed = (part.strip() for part in item.rpartition(":"))
        if not name or (sizes := sizes_in(listed)) is None:
            raise AscendError(f"In --input_shape, {item!r} is not of the form x:1,3,224,224.")
        if name in shapes:
            raise AscendError(f"--input_shape gives {name!r} twice.")
        shapes[name] = sizes
    return shapes


def input_shapes(text: str) -> dict[str, Shape]:
    """The same as a file would declare them: -1 and a range are free."""
    sizes = input_sizes(text).items()
    return {name: tuple(n if isinstance(n, int) else None for n in each) for name, each in sizes}


def listed_shapes(option: str, text: str, shapes: dict[str, Shape]) -> list[dict[str, Shape]]:
    """`shapes` with the free sizes filled in, once for each choice of a --dynamic option."""
    free = {name: count for name, shape in shapes.items() if (count := shape.count(None))}
    if not free:
        raise AscendError(f"--{option} needs --input_shape, with -1 for each size that it lists.")
    width = {"dynamic_batch_size": 1, "dynamic_image_size": 2}.get(option)
    for name, count in free.items():
        if width not in (None, count):
            raise AscendError(
                f"--{option} fills in {width} size(s) of an input, and {name!r} has {count} of "
                "-1. Use --dynamic_dims."
            )
    wanted = width or sum(free.values())
    variants: list[dict[str, Shape]] = []
    for choice in items(text.replace(",", ";") if width == 1 else text):
        sizes = [size.strip() for size in choice.split(",")]
        if len(sizes) != wanted or not all(re.fullmatch(_SIZE, s) and int(s) for s in sizes):
            raise AscendError(f"In --{option}, {choice!r} is not {wanted} size(s) above 0.")
        fill = iter(map(int, sizes * len(free)))
        variants.append(
            {
                name: tuple(next(fill) if size is None else size for size in shape)
                for name, shape in shapes.items()
            }
        )
    if not variants:
        raise AscendError(f"--{option} lists no size.")
    return variants


def output_dtypes(text: str) -> dict[str | None, str]:
    """Of "FP16", which is for every output and has the key None, or of "node:0:FP16;…"."""
    dtypes: dict[str | None, str] = {}
    for item in items(text):
        place, _, name = item.rpartition(":")
        if name.upper() not in _DTYPES:
            raise AscendError(f"In --output_type, {name!r} is none of {', '.join(_DTYPES)}.")
        dtypes[place or None] = _DTYPES[name.upper()]
    return dtypes
