"""What every kernel does."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._base import (
    Floats,
    Job,
    Matrix,
    Spatial,
    fraction,
    matrix_output,
    one_size_each,
    positive,
    running,
)
from ..geometry import Shapes, Space, enclose, read, read_pair
from ._sites import Sites

AnyKernel = TypeVar("AnyKernel", bound="Kernel")

#: Scales and their inverses must both be ordinary floats.
_SCALES = (1e-300, 1e300)


@dataclasses.dataclass(frozen=True)
class Kernel:
    """An immutable covariance function between sets, always positive semidefinite.

    A parameter left as None is one for :func:`fit` to estimate. Only ``variance``
    may stay None in a direct call, which then gives correlations.
    """

    #: The least and greatest ν.
    _nu_range: ClassVar[tuple[float, float]] = (0.01, 100.0)

    def __post_init__(self) -> None:
        for name, value in self._parameters().items():
            if value is None:
                continue
            value = positive(name, value, or_zero=name == "radius_weight")
            low, high = {"nu": self._nu_range, "scale": _SCALES}.get(name, (0, np.inf))
            if not low <= value <= high:
                raise ValueError(
                    f"{name} must be between {low:g} and {high:g} in {type(self).__name__}, "
                    f"not {value:g}"
                )
            object.__setattr__(self, name, value)

    def __call__(
        self,
        x: Spatial,
        y: Spatial | None = None,
        *,
        sd: ArrayLike | None = None,
        y_sd: ArrayLike | None = None,
        nugget: ArrayLike = 0.0,
        space: Space | None = None,
        condensed: bool = False,
        dtype: DTypeLike = np.float64,
        out: Matrix | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Matrix:
        """The covariance of each set of ``x`` with each set of ``y``.

        Parameters
        ----------
        x, y : GeoDataFrame, GeoSeries, geometries, array or Balls
            Without ``y``, the result is exactly symmetric.
        sd, y_sd : float or array, optional
            A standard deviation for each row of ``x`` and of ``y``. Entry (i, j) is
            multiplied by ``sd[i] * y_sd[j]``, on top of ``variance``. For one value
            over areas and one elsewhere, pass ``np.where(balls.has_area, a, b)``.
        nugget : float or array
            The variance of each observation's own noise. It is added to the diagonal
            of ``kernel(x)`` only: the rows of ``y`` are other observations.
        space, condensed, dtype, out, workers, progress
            As in :func:`pairwise`.
        """
        native = self._native()
        rows, columns = read_pair(x, y, space)
        self._require_valid(rows)
        sds = scaling(rows, columns, sd, y_sd)
        noise = one_size_each("nugget", nugget, len(rows), rows.index)
        width = None if columns is None else len(columns)
        result = matrix_output(len(rows), width, condensed, dtype, out)
        quiet = None if progress else progress
        sites = self._sites(rows, workers, quiet)
        left = sites.native()
        right = left if columns is None else self._sites(columns, workers, quiet).native()
        with running(type(self).__name__, result.size, workers, progress) as job:
            native.matrix(left, right, (self._variance, sds), bool(condensed), result, job)
            if columns is None and not condensed and noise.any():
                # Recomputed so that float32 is rounded once.
                own = self._diagonal(sites, None if sds is None else sds[0], Job(job.workers))
                np.fill_diagonal(np.asarray(result), own + noise)
        return result

    def diagonal(
        self,
        x: Spatial,
        *,
        sd: ArrayLike | None = None,
        nugget: ArrayLike = 0.0,
        space: Space | None = None,
    ) -> Floats:
        """The diagonal of ``kernel(x, sd=sd, nugget=nugget)``, without the matrix."""
        rows = read(x, space)
        self._require_valid(rows)
        sds = None if sd is None else one_size_each("sd", sd, len(rows), rows.index)
        noise = one_size_each("nugget", nugget, len(rows), rows.index)
        with running("diagonal", len(rows)) as job:
            return self._diagonal(self._sites(rows), sds, job) + noise

    def practical_range(self, level: float = 0.05) -> float:
        """The distance between two points at which their correlation falls to ``level``."""
        return self._required("scale") * self._range_in_scales(level)

    def with_practical_range(self: AnyKernel, distance: float, level: float = 0.05) -> AnyKernel:
        """A copy whose ``scale`` makes the correlation fall to ``level`` at ``distance``."""
        return self._with(scale=positive("distance", distance) / self._range_in_scales(level))

    def _parameters(self) -> dict[str, float | None]:
        """Whichever of scale, nu, variance and radius_weight it has."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _with(self: AnyKernel, **parameters: Any) -> AnyKernel:
        return dataclasses.replace(self, **parameters)

    def _required(self, name: str) -> float:
        """A parameter's value, or 1 if the kernel has no such parameter."""
        value = self._parameters().get(name, 1.0)
        if value is None:
            raise ValueError(
                f"{name} is None in {self}; give it a value, or estimate it with bh.fit"
            )
        return value

    @property
    def _variance(self) -> float:
        return self._parameters()["variance"] or 1.0

    @property
    def _profile(self) -> str:
        """The core's name for the kernel between points."""
        return type(self).__name__

    def _native(self) -> _core.Kernel:
        values = map(self._required, ("scale", "nu", "radius_weight"))
        return _core.Kernel(type(self).__name__, *values)

    def _require_valid(self, x: Shapes) -> None:
        """Refuses a space in which this kernel could give an indefinite matrix."""
        if not x.space.is_cnd:
            raise ValueError(
                f"{type(self).__name__} is not valid in {x.space}, whose distance is not "
                "conditionally negative definite; on a torus use norm=1"
            )

    def _sites(self, x: Shapes, workers: int | None = None, progress: bool | None = None) -> Sites:
        x.require_present()
        return Sites(enclose(x, workers, progress))

    def _diagonal(self, sites: Sites, sd: Floats | None, job: Job) -> Floats:
        own = np.empty(len(sites))
        self._native().diagonal(sites.native(), own, job)
        return self._variance * (1.0 if sd is None else sd * sd) * own

    def _range_in_scales(self, level: float) -> float:
        level, nu = fraction("level", level), self._required("nu")
        low, high = _SCALES
        correlations = np.empty(1024)
        # Each round narrows the bracket a thousandfold, so seven reach rounding.
        for _ in range(7):
            grid = np.geomspace(low, high, len(correlations))
            _core.correlate(self._profile, 1.0, nu, grid, correlations, Job(1))
            beyond = np.clip((correlations > level).sum(), 1, len(grid) - 1)
            low, high = grid[beyond - 1], grid[beyond]
        return float(high)


def scaling(
    rows: Shapes, columns: Shapes | None, sd: ArrayLike | None, y_sd: ArrayLike | None
) -> tuple[Floats, Floats] | None:
    """The standard deviation of each row and each column of a matrix, if any are given."""
    if sd is None and y_sd is None:
        return None
    if columns is None and y_sd is not None:
        raise ValueError("y_sd goes with y; for x against itself pass sd alone")
    if sd is None or (columns is not None and y_sd is None):
        raise ValueError("give both sd for the rows of x and y_sd for the rows of y, or neither")
    left = one_size_each("sd", sd, len(rows), rows.index)
    if columns is None or y_sd is None:
        return left, left
    return left, one_size_each("y_sd", y_sd, len(columns), columns.index)


def require_kernel(kernel: Any) -> Kernel:
    """``kernel``, if it is one."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one such as bh.Exponential(), not {kernel!r}")
    return kernel
