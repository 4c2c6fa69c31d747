"""What a kernel is evaluated on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._base import Codes, Floats, Indices
from ..geometry import Balls, native_balls, trusted_balls


@dataclass(frozen=True)
class Sites:
    """Balls, with sample points in each set if the kernel averages over some."""

    balls: Balls
    #: Of shape (n, points, p).
    samples: Floats | None = None

    def __len__(self) -> int:
        return len(self.balls)

    def __getitem__(self, rows: slice | Indices | Codes) -> Sites:
        return Sites(self.balls[rows], None if self.samples is None else self.samples[rows])

    def joined(self, other: Sites) -> Sites:
        """These rows and then those of ``other``, without labels."""
        a, b = self.balls, other.balls
        pairs = [(a.centers, b.centers), (a.radii, b.radii), (a.has_area, b.has_area)]
        centers, radii, has_area = (np.concatenate(pair) for pair in pairs)
        balls = trusted_balls(centers, radii, has_area, a.space, a.crs, None)
        if self.samples is None or other.samples is None:
            return Sites(balls)
        return Sites(balls, np.concatenate([self.samples, other.samples]))

    def native(self) -> _core.Sites:
        """A copy laid out for the core."""
        return native_balls(self.balls, self.samples)
