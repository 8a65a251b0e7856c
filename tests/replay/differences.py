"""How two outcomes of one case differ, as lines of text."""

import difflib
import math

import numpy as np

from op_strategies.lang.printer import format_kernel
from tests.replay.images import behaviour, decode


def differences(before, after, shown=None):
    """No line if they agree. Kernels are diffed if `shown`, the pairs diffed so far, is given."""
    if before.error or after.error:
        if before.error != after.error:
            yield f"before: {before.error or 'no error'}"
            yield f"after:  {after.error or 'no error'}"
        return
    if not _same_time(before.latency_us, after.latency_us):
        yield f"estimate {_times(before.latency_us, after.latency_us)}"
    yield from _launches(before.launches, after.launches, shown)
    for node in sorted(before.folded.keys() | after.folded.keys()):
        old, new = before.folded.get(node), after.folded.get(node)
        if old != new:
            yield f"folded {node!r}: {old!r} -> {new!r}"
    yield from _outputs(before.outputs, after.outputs)


def _launches(before, after, shown):
    keys = ([(launch.name, launch.nodes) for launch in side] for side in (before, after))
    for _, a, b, c, d in difflib.SequenceMatcher(None, *keys, autojunk=False).get_opcodes():
        old, new = before[a:b], after[c:d]
        if [launch.name for launch in old] == [launch.name for launch in new]:
            for pair in zip(old, new, strict=True):
                yield from _launch(*pair, shown)
        else:
            yield from (f"removed {_named(launch)}: {launch.time_us:.3f} us" for launch in old)
            yield from (f"added   {_named(launch)}: {launch.time_us:.3f} us" for launch in new)


def _launch(old, new, shown):
    images = old.image, new.image
    same_kernel = old.image == new.image or (all(images) and not _differ(*images))
    changes = [
        f"{field} {getattr(old, field)!r} -> {getattr(new, field)!r}"
        for field in ("nodes", "unit", "reason")
        if getattr(old, field) != getattr(new, field)
    ]
    changes += [] if same_kernel else ["kernel"]
    if changes or not _same_time(old.time_us, new.time_us):
        times = _times(old.time_us, new.time_us)
        yield f"changed {_named(old)}: {', '.join([*changes, f'estimate {times}'])}"
    if not same_kernel and all(images) and shown is not None and images not in shown:
        shown.add(images)
        texts = (format_kernel(decode(image)).splitlines() for image in images)
        diff = difflib.unified_diff(*texts, "before", "after", n=2, lineterm="")
        yield from (f"    {line}" for line in diff)


def _differ(old_image, new_image):
    return behaviour(old_image) != behaviour(new_image)


def _outputs(before, after):
    kinds = [[(n, str(a.dtype), a.shape) for n, a in side.items()] for side in (before, after)]
    if kinds[0] != kinds[1]:
        yield f"outputs {kinds[0]} -> {kinds[1]}"
        return
    for name, old in before.items():
        if old.tobytes() != after[name].tobytes():
            old, new = old.astype("float64"), after[name].astype("float64")
            with np.errstate(invalid="ignore"):
                gap = np.where((old == new) | np.isnan(old) & np.isnan(new), 0, abs(old - new))
            scale = abs(old[np.isfinite(old)]).max(initial=0)
            yield f"values of {name!r} differ by up to {gap.max():.3g} (the largest: {scale:.3g})"


def _named(launch):
    return f"{launch.name} ({launch.unit}) {list(launch.nodes)}"


def _same_time(old, new):
    return math.isclose(old, new, rel_tol=1e-9)  # a sum's last bits depend on its order


def _times(old, new):
    return f"{old:.3f} us" if _same_time(old, new) else f"{old:.3f} -> {new:.3f} us"
