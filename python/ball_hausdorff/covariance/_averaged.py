"""Kernels under which a set's value is the mean of a field over it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._base import count, require_memory, running
from ..geometry import Euclidean, Shapes, Sphere, enclose
from ._kernel import Kernel, require_kernel
from ._sites import Sites

#: One pair of sets then costs a million evaluations.
_MAX_POINTS = 1024


@dataclass(frozen=True)
class AveragedMatern(Kernel):
    """A Matérn field M_ν(d/scale) averaged over each set, in closed form.

    Each set counts as a Gaussian with the spread of its ball, R²/4·I, which on the
    sphere is a flat disc tangent at its centre. M_ν is a positive mixture of 20
    Gaussians, within 3e-5 of it for ν ≥ 0.5, and within 4e-3 down to ν = 0.01 at
    distances above a millionth of the scale.

    Parameters
    ----------
    scale : float, optional
        A length, in the space's unit of distance.
    nu : float, optional
        From 0.01 to 100.
    variance : float, optional
        At a point. An average over an area varies less.
    """

    scale: float | None = None
    nu: float | None = None
    variance: float | None = None

    @property
    def _profile(self) -> str:
        return "SmoothMatern"

    def _require_valid(self, x: Shapes) -> None:
        _require_surface(self, x)


@dataclass(frozen=True)
class BlockAverage(Kernel):
    """The mean of a point kernel over sample points in each set.

    This is the classical method of Gelfand, Zhu and Carlin (2001). It needs the
    geometries rather than ``Balls``, and costs ``points²`` evaluations for a pair.

    Parameters
    ----------
    kernel : Kernel
        Between points, so its ``radius_weight`` plays no part.
    points : int
        Up to 1,024, spread evenly over a set's polygons, or else along its lines,
        or else among its points.
    seed : int
        Shifts the lattice of points. A set gets the same ones in whichever row it stands.
    """

    kernel: Kernel
    points: int = 64
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(require_kernel(self.kernel), AveragedMatern | BlockAverage):
            raise ValueError(f"{self.kernel} already averages; pass a kernel such as SmoothMatern")
        if count("points", self.points) > _MAX_POINTS:
            raise ValueError(f"points must be at most {_MAX_POINTS}; AveragedMatern needs none")
        count("seed", self.seed, least=0)

    @property
    def _nu_range(self) -> tuple[float, float]:  # type: ignore[override]
        return self.kernel._nu_range

    @property
    def _profile(self) -> str:
        return self.kernel._profile

    def _parameters(self) -> dict[str, float | None]:
        parameters = self.kernel._parameters()
        del parameters["radius_weight"]
        return parameters

    def _with(self, **parameters: Any) -> BlockAverage:
        return replace(self, kernel=self.kernel._with(**parameters))

    def _native(self) -> _core.Kernel:
        return self.kernel._with(radius_weight=0)._native().averaged(self.points)

    def _require_valid(self, x: Shapes) -> None:
        _require_surface(self, x)

    def _sites(self, x: Shapes, workers: int | None = None, progress: bool | None = None) -> Sites:
        x.require_present()
        outlines = x.paths("BlockAverage")
        # The points here, and their lifted copy in the core.
        size = len(x) * self.points * 6 * 8
        require_memory(size, f"sampling {len(x):,} sets", "use fewer points, or AveragedMatern")
        balls = enclose(x, workers, progress)
        shifts = np.random.default_rng(self.seed).random(3).tolist()
        samples = np.empty((len(x), self.points, 2))
        with running("sampling", len(x), workers, progress) as job:
            _core.sample(outlines, balls.centers, x.space.angular, shifts, samples, job)
        return Sites(balls, samples)


def _require_surface(kernel: Kernel, x: Shapes) -> None:
    if not isinstance(x.space, Euclidean | Sphere) or x.dimension != 2:
        raise ValueError(
            f"{type(kernel).__name__} averages in the plane or on the sphere, not in "
            f"{x.dimension}-dimensional {x.space}; use Exponential"
        )
