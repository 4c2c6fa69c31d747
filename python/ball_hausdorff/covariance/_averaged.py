"""Kernels under which a set's value is the mean of a field over it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._base import Job, count, require_memory
from ..geometry import Balls, Shapes, Space
from ._kernel import Directed, Kernel, Sum, is_surface, require_kernel
from ._parameters import Declaration
from ._sites import SHAPE, Parts

#: One pair of sets then costs a million evaluations.
_MAX_POINTS = 1024


@dataclass(frozen=True, repr=False)
class AveragedMatern(Directed):
    """A Matérn field M_ν(d/scale) averaged over each set, in closed form.

    Each set counts as a Gaussian with the spread of its ball, R²/4·I, which on the
    sphere is a flat disc tangent at its centre. M_ν is a positive mixture of 20
    Gaussians, within 3e-5 of it for ν ≥ 0.5, and within 4e-3 down to ν = 0.01 at
    distances above a millionth of the scale. Where every set is a point, it is M_ν itself.

    In :func:`fit` each set is the ball with its own centroid and spread, or several
    such balls where one would describe it badly.

    Parameters
    ----------
    scale : float, optional
        A length, in the space's unit of distance.
    nu : float, optional
        From 0.01 to 100.
    variance : float, optional
        At a point. An average over an area varies less.
    anisotropy, angle, origin
        As in :class:`Exponential`.
    """

    scale: float | None = None
    nu: float | None = None
    variance: float | None = None
    is_mean: ClassVar[bool] = True

    @property
    def point_family(self) -> str:
        return "SmoothMatern"

    @property
    def support(self) -> str:
        return SHAPE

    def require_valid(self, space: Space, dimension: int) -> None:
        _require_surface(self, space, dimension)


@dataclass(frozen=True)
class BlockAverage(Kernel):
    """The mean of a point kernel over sample points in each set.

    This is the classical method of Gelfand, Zhu and Carlin (2001). It needs the
    geometries rather than ``Balls``, and costs ``points²`` evaluations for a pair.

    Parameters
    ----------
    kernel : Kernel
        Between points, so its ``radius_weight`` plays no part. Its anisotropy does.
    points : int
        Up to 1,024, spread evenly over a set's polygons, or else along its lines,
        or else among its points.
    seed : int
        Shifts the lattice of points. A set gets the same ones in whichever row it stands.
    """

    kernel: Kernel
    points: int = 64
    seed: int = 0
    is_mean: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if isinstance(require_kernel(self.kernel), Sum):
            raise ValueError("BlockAverage takes one kernel; average each term, and add those")
        if self.kernel.is_mean:
            raise ValueError(f"{self.kernel} already averages; pass a kernel such as SmoothMatern")
        if count("points", self.points) > _MAX_POINTS:
            raise ValueError(f"points must be at most {_MAX_POINTS}; AveragedMatern needs none")
        count("seed", self.seed, least=0)

    @property
    def family(self) -> str:
        return self.kernel.family

    @property
    def support(self) -> str:
        return f"{self.points} points from seed {self.seed}"

    @property
    def stated_origin(self) -> tuple[float, float] | None:
        return self.kernel.stated_origin

    def parameters(self) -> dict[str, float | None]:
        return {k: v for k, v in self.kernel.parameters().items() if k != "radius_weight"}

    def declarations(self) -> dict[str, Declaration]:
        return self.kernel.declarations()

    def replace(self, **parameters: Any) -> BlockAverage:
        return replace(self, kernel=self.kernel.replace(**parameters))

    def require_valid(self, space: Space, dimension: int) -> None:
        _require_surface(self, space, dimension)

    def sample(self, x: Shapes, balls: Balls, job: Job) -> Parts:
        paths = x.paths("BlockAverage")
        total = len(x) * self.points
        # The points here, and their lifted copy in the core.
        require_memory(
            total * 9 * 8, f"sampling {len(x):,} sets", "use fewer points, or AveragedMatern"
        )
        shifts = np.random.default_rng(self.seed).random(3).tolist()
        samples = np.empty((total, 2))
        with x.naming_rows():
            _core.sample(paths, balls.centers, x.space.angular, shifts, samples, job)
        weights = np.full(total, 1 / self.points)
        counts = np.full(len(x), self.points)
        return Parts.of(samples, np.zeros(total), weights, counts)


def _require_surface(kernel: Kernel, space: Space, dimension: int) -> None:
    if not is_surface(space, dimension):
        raise ValueError(
            f"{type(kernel).__name__} averages in the plane or on the sphere, not in "
            f"{dimension}-dimensional {space}; use Exponential"
        )
