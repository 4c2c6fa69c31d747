"""Kernels that are a function of one distance between balls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._base import Floats, floats, require_memory, running
from ..geometry import Euclidean, Space, Sphere
from ._kernel import Directed


def correlate(profile: str, scale: float, nu: float, distances: ArrayLike) -> Floats:
    """The correlation that the core's kernel ``profile`` gives each distance."""
    d = floats("distances", distances)
    if d.size and not (d.min() >= 0 and d.max() < np.inf):
        at = np.argwhere(np.atleast_1d(~((d >= 0) & (d < np.inf))))[0].tolist()
        raise ValueError(f"the distance at {at} is negative or not finite; correct it")
    require_memory(d.nbytes, "the result", "pass the distances a few rows at a time")
    result = np.empty(d.shape)
    with running(profile, d.size) as job:
        _core.correlate(profile, scale, nu, d.reshape(-1), result.reshape(-1), job)
    return result


@dataclass(frozen=True, repr=False)
class SetIndexed(Directed):
    """A function of h = d + radius_weight·|ΔR|, which is bh at weight 1."""

    def from_distance(self, d: ArrayLike) -> Floats:
        """The covariance at each distance in ``d``, a plain bh or Hausdorff matrix.

        Only bh guarantees a valid result; :func:`check_validity` tests any other.
        """
        if self.required("radius_weight") != 1 or self.anisotropy != 1:
            raise ValueError(
                "a plain distance cannot be split into its centre and radius parts, or by "
                "direction; use radius_weight=1 and anisotropy=1, or call the kernel on the "
                "geometries"
            )
        result = correlate(self.family, self.required("scale"), self.required("nu"), d)
        result *= self.sill
        return result


@dataclass(frozen=True, repr=False)
class Exponential(SetIndexed):
    """exp(−h/scale), where ``h = d + radius_weight·|ΔR|``.

    Parameters
    ----------
    scale : float, optional
        A length, in the space's unit of distance.
    variance : float, optional
    radius_weight : float, optional
        How much a difference in size counts. 1 gives bh, and 0 uses the centres alone.
    anisotropy : float, optional
        The longest range over the shortest. ``scale`` is then their geometric mean.
    angle : float, optional
        The bearing of the longest range, in degrees clockwise from north.
    origin : (longitude, latitude), optional
        On the sphere, where that north is taken. By default the middle of the sets of ``x``.
    """

    scale: float | None = None
    variance: float | None = None
    radius_weight: float | None = 1.0


@dataclass(frozen=True, repr=False)
class PoweredExponential(SetIndexed):
    """exp(−(h/scale)^ν), for ν from 0.01 to 1. Above 1 it would not be valid.

    The other parameters are those of :class:`Exponential`.
    """

    scale: float | None = None
    nu: float | None = None
    variance: float | None = None
    radius_weight: float | None = 1.0
    nu_range: ClassVar[tuple[float, float]] = (0.01, 1.0)


@dataclass(frozen=True, repr=False)
class Matern(SetIndexed):
    """M_ν(√(h/scale)), where M_ν(t) = 2^(1−ν) t^ν K_ν(t) / Γ(ν), for ν from 0.01 to 100.

    The root makes it valid for every ν, and also no smoother than
    :class:`Exponential`, whose other parameters it shares.
    """

    scale: float | None = None
    nu: float | None = None
    variance: float | None = None
    radius_weight: float | None = 1.0


@dataclass(frozen=True, repr=False)
class SmoothMatern(Directed):
    """M_ν(√(d² + radius_weight²·ΔR²)/scale), for ν from 0.01 to 100.

    Between points it is the usual Matérn, which is smoother as ν grows. It needs
    Euclidean space or the sphere, where d is the chord.
    """

    scale: float | None = None
    nu: float | None = None
    variance: float | None = None
    radius_weight: float | None = 1.0

    def require_valid(self, space: Space, dimension: int) -> None:
        if not isinstance(space, Euclidean | Sphere):
            raise ValueError(
                f"SmoothMatern is not valid in {space}, only in Euclidean space and on the "
                "sphere; use Matern"
            )
        super().require_valid(space, dimension)
