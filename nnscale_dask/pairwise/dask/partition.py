"""Space cut into parts with equal numbers of points, and which parts a ball reaches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import Floats, Integers, frozen
from ...kernels.search.parts import Walls, file_points, reaching
from ...kernels.search.tree import BOX_WIDTH
from ..arrays import Points
from ..reduction import Geometry


def placed(points: Points, geometry: Geometry) -> Floats:
    with np.errstate(over="ignore"):
        return frozen(points if geometry.factors is None else points * geometry.factors)


def choose_walls(sample: Floats, shares: Floats, weights: Floats, n_parts: int) -> Walls:
    """`shares` say how far through its table each point of the sample stands, which settles ties on a wall."""
    walls = Walls(np.zeros(n_parts, np.int64), np.zeros(n_parts), np.zeros(n_parts))

    def split(members: Integers, first: int, stop: int) -> None:
        if stop - first < 2 or not len(members):
            return
        wall = (first + stop) // 2
        ordered = np.sort(sample[members[:: len(members) // 512 + 1]], axis=0)
        # Without the ends, since one outlier makes no axis worth cutting.
        spreads = ordered[len(ordered) * 9 // 10] / 2 - ordered[len(ordered) // 10] / 2
        axis = int(spreads.argmax() if spreads.any() else (ordered[-1] > ordered[0]).argmax())
        members = members[np.lexsort((shares[members], sample[members, axis]))]
        below = np.cumsum(weights[members])
        place = min(
            int(np.searchsorted(below, below[-1] * (wall - first) / (stop - first))), len(members) - 1
        )
        walls.axes[wall] = axis
        walls.values[wall] = sample[members[place], axis]
        walls.tie_shares[wall] = shares[members[place]]
        split(members[:place], first, wall)
        split(members[place:], wall, stop)

    split(np.arange(len(sample)), 0, n_parts)
    return walls


class Boxes(NamedTuple):
    """The smallest box around each part's references, as (part, lowest or highest, feature)."""

    corners: Floats

    @classmethod
    def filing(cls, points: Floats, first_row: int, n_rows: int, walls: Walls) -> tuple["Boxes", Integers]:
        """With each point's part."""
        corners = np.empty((len(walls.axes), 2, points.shape[1]))
        corners[:, 0], corners[:, 1] = np.inf, -np.inf
        return cls(corners), file_points(points, first_row, n_rows, walls, corners)

    def joined(self, other: "Boxes") -> "Boxes":
        both = np.stack([self.corners, other.corners])
        return Boxes(np.stack([both[:, :, 0].min(axis=0), both[:, :, 1].max(axis=0)], axis=1))

    def _around(self, first: int, stop: int) -> Floats | None:
        n_features = self.corners.shape[2]
        box = np.zeros((1, 2, -(-n_features // BOX_WIDTH) * BOX_WIDTH))
        box[0, 0, :n_features] = self.corners[first:stop, 0].min(axis=0)
        box[0, 1, :n_features] = self.corners[first:stop, 1].max(axis=0)
        return box if box[0, 0, 0] <= box[0, 1, 0] else None

    def reached(
        self, points: Floats, radii: Floats, geometry: Geometry, candidates: Integers, home: int = -1
    ) -> Iterator[tuple[int, Integers]]:
        """Each part but `home` that the candidates' balls touch, with those that do."""
        radii = frozen(radii)
        waiting = [(0, len(self.corners), candidates)]
        while waiting:
            first, stop, candidates = waiting.pop()
            if not first <= home < stop:
                if (box := self._around(first, stop)) is None:
                    continue
                candidates = reaching(points, radii, candidates, box, geometry.metric)
            if len(candidates) and stop - first > 1:
                wall = (first + stop) // 2
                waiting += [(wall, stop, candidates), (first, wall, candidates)]
            elif len(candidates) and first != home:
                yield first, candidates
