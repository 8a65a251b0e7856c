"""Chooses the ranges of the next variant: those that were given, and sizes that keep changing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set

from tvm_ascend.prepare.dims import Place, Sized, Span
from tvm_ascend.runtime.dimensions import Dim

Ranged = dict[str, tuple[int | Dim, ...]]  # the shape of each input

_SIZES_SEEN = 3  # a size keeps changing once it has had so many values
_LEAST_ROOM = 128  # for one that grows from run to run, as a generated text does


class Widening:
    """For the inputs of one stage. It hears only of the runs that need a new variant."""

    def __init__(self, sized: Sized, caches: Sequence[Place] = ()) -> None:
        self._inputs, self._spans = sized
        # Keys and values make two. A single one is more likely a mere concatenation.
        self._caches = [place for place in caches if place[1] and len(caches) > 1]
        self._seen: dict[Place, list[int]] = defaultdict(list)
        self._growing: set[Place] = set()

    def given(self) -> Ranged | None:
        """If the ranges leave no size open."""
        if not self._spans or any(x.shape is None or x.decides_shape for x in self._inputs):
            return None
        if not all(place in self._spans for place in self._free()):
            return None
        return self._named({x.name: x.shape or () for x in self._inputs}, self._spans, {})

    def ranges_for(self, shapes: Mapping[str, Sequence[int]], widens: bool) -> tuple[Ranged, bool]:
        """Shapes that hold these, and whether any of their ranges is not one that was given."""
        sizes = {(name, at): shapes[name][at] for name, at in self._free()}
        given = ((place, self._spans[place]) for place in sizes if place in self._spans)
        spans = {p: span for p, span in given if span.low <= sizes[p] <= span.high}
        others = {place: size for place, size in sizes.items() if place not in spans}
        widened = self._widened(others, self._following_caches(shapes, sizes)) if widens else {}
        alike = {p: tuple(self._seen[p]) if p in widened else sizes[p] for p in sizes}
        return self._named(shapes, spans | widened, alike), bool(widened)

    def _free(self) -> list[Place]:
        return [
            (x.name, at)
            for x in self._inputs
            for at, size in enumerate(x.shape or ())
            if not (isinstance(size, int) or x.decides_shape)
        ]

    def _following_caches(
        self, shapes: Mapping[str, Sequence[int]], sizes: Mapping[Place, int]
    ) -> set[Place]:
        """The caches that are not empty, and each last axis that spans one and its new part."""
        filled = {place for place in self._caches if sizes.get(place)}
        names = {name for name, _ in self._caches}
        added = {size for name, shape in shapes.items() if name not in names for size in shape[1:]}
        totals = {length + more for length in {sizes[place] for place in filled} for more in added}
        lasts = ((name, len(shape) - 1) for name, shape in shapes.items() if name not in names)
        return filled | {place for place in lasts if place[1] and sizes.get(place) in totals}

    def _widened(self, sizes: Mapping[Place, int], starting: Set[Place]) -> dict[Place, Span]:
        """Once one size is widened, so is each other that has changed, unless it is 0 or 1.

        Those that are `starting` will grow, so they count as having grown from nothing.
        """
        grown = []
        for place, size in sizes.items():
            seen = self._seen[place]
            if not seen and place in starting:
                seen.append(0)
            if place[1] and seen and (size == seen[-1] + 1 or seen[-1] == 0 < size):
                grown.append(place)
            seen.append(size)
        # Room to spare along several axes of one input would multiply.
        inputs = Counter(name for name, _ in self._growing.union(grown))
        self._growing |= {place for place in grown if inputs[place[0]] == 1}
        counts = {place: len(set(self._seen[place])) for place in sizes}
        # A model with one row, or with none, has faster kernels of its own.
        changed = [p for p, size in sizes.items() if counts[p] > 1 and size > (not self._grows(p))]
        if not any(place in self._growing or counts[place] >= _SIZES_SEEN for place in changed):
            return {}
        return {place: Span(1, self._room(place)) for place in changed}

    def _grows(self, place: Place) -> bool:
        return place in self._growing and self._seen[place][-1] > self._seen[place][-2]

    def _room(self, place: Place) -> int:
        size = self._seen[place][-1]
        least = max(2 * size, _LEAST_ROOM) if place in self._growing else max(self._seen[place])
        return 1 << (least - 1).bit_length()

    def _named(
        self,
        shapes: Mapping[str, Sequence[object]],
        spans: Mapping[Place, Span],
        alike: Mapping[Place, object],
    ) -> Ranged:
        """Axes are one dimension if they have one name, range and size. Unnamed ones that we widen
        are one if they have always been equal.
        """
        dims: dict[object, Dim] = {}
        found: Ranged = {}
        for x in self._inputs:
            shape: list[int | Dim] = []
            for at, size in enumerate(shapes[x.name]):
                if (span := spans.get(place := (x.name, at))) is None:
                    shape.append(int(size))  # type: ignore[call-overload]
                    continue
                name, own = (x.shape or ())[at], f"{x.name}[{at}]"
                key = (name or (span == self._spans.get(place) and own), span, alike.get(place))
                if key not in dims:
                    is_new = name and all(dim.name != name for dim in dims.values())
                    dims[key] = Dim(str(name) if is_new else own, *span)
                shape.append(dims[key])
            found[x.name] = tuple(shape)
        return found
