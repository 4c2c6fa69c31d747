"""What every kernel does."""

from __future__ import annotations

import dataclasses
import math
import numbers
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
from ..geometry import Balls, Euclidean, Shapes, Space, Sphere, enclose, read, read_pair
from ._evaluation import Evaluation
from ._parameters import ANGLE, ANISOTROPY, RADIUS_WEIGHT, SCALE, VARIANCE, Declaration, smoothness
from ._sites import BALL, Parts, Sites

AnyKernel = TypeVar("AnyKernel", bound="Kernel")


@dataclasses.dataclass(frozen=True, repr=False)
class Kernel:
    """An immutable covariance function between sets, always positive semidefinite.

    A parameter left as None is one for :func:`fit` to estimate. Only ``variance``
    may stay None in a direct call, which then gives correlations. Kernels add with ``+``.
    """

    #: The least and the greatest valid ν.
    nu_range: ClassVar[tuple[float, float]] = (0.01, 100.0)
    #: Whether a set's value is the mean of a field over it.
    is_mean: ClassVar[bool] = False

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
        self.require_values()
        given = [side for side in read_pair(x, y, space) if side is not None]
        rows = given[0]
        columns = None if y is None else given[1]
        sds = scaling(rows, columns, sd, y_sd)
        noise = one_size_each("nugget", nugget, len(rows), rows.index)
        self.require_valid(rows.space, rows.dimension)
        width = None if columns is None else len(columns)
        result = matrix_output(len(rows), width, condensed, dtype, out)
        sides = [self.sites(side, workers, None if progress else progress) for side in given]
        evaluation = Evaluation(self, sides)
        with running(type(self).__name__, result.size, workers, progress) as job:
            evaluation.fill(sides, sds, bool(condensed), result, job)
            if columns is None and not condensed and noise.any():
                # Recomputed so that float32 is rounded once.
                own = evaluation.diagonal(sides[0], sds[0] if sds else None, Job(job.workers))
                np.fill_diagonal(np.asarray(result), own + noise)
        return result

    def __add__(self, other: Kernel) -> Kernel:
        if not isinstance(other, Kernel):
            return NotImplemented
        return Sum((*self.summands, *other.summands))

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
        sds = None if sd is None else one_size_each("sd", sd, len(rows), rows.index)
        noise = one_size_each("nugget", nugget, len(rows), rows.index)
        sites = self.sites(rows)
        with running("diagonal", None) as job:
            return Evaluation(self, [sites]).diagonal(sites, sds, job) + noise

    def practical_range(self, level: float = 0.05) -> float:
        """The distance between two points at which their correlation falls to ``level``.

        Under anisotropy it is the geometric mean of the longest and the shortest.
        """
        level = fraction("level", level)
        low, high = SCALE.valid
        unit = max(k.required("scale") for k in self.summands)
        total = sum(k.sill for k in self.summands)
        own = np.empty(1024)
        # Each round narrows the bracket a thousandfold, so seven reach rounding.
        for _ in range(7):
            grid = np.geomspace(low, high, len(own))
            correlations = np.zeros(len(own))
            for k in self.summands:
                scale = k.required("scale") / unit
                _core.correlate(k.point_family, scale, k.required("nu"), grid, own, Job(1))
                correlations += k.sill / total * own
            beyond = np.clip((correlations > level).sum(), 1, len(grid) - 1)
            low, high = grid[beyond - 1 : beyond + 1]
        return unit * float(high)

    def with_practical_range(self: AnyKernel, distance: float, level: float = 0.05) -> AnyKernel:
        """A copy whose ``scale`` makes the correlation fall to ``level`` at ``distance``."""
        reach = self.replace(scale=1).practical_range(level)
        return self.replace(scale=positive("distance", distance) / reach)

    # The rest is what a new kernel provides, or inherits.

    @property
    def summands(self) -> tuple[Kernel, ...]:
        """The kernels that this is the sum of, or itself."""
        return (self,)

    @property
    def family(self) -> str:
        """The name of the kernel in the core."""
        return type(self).__name__

    @property
    def point_family(self) -> str:
        """The name of the kernel in the core, where every set is a point."""
        return self.family

    @property
    def support(self) -> str:
        """The key in ``Sites`` of the parts that the kernel is evaluated on."""
        return BALL

    @property
    def sill(self) -> float:
        """The variance, or 1 if none is set."""
        return self.parameters().get("variance") or 1.0

    @property
    def stated_origin(self) -> tuple[float, float] | None:
        """The place on the sphere from whose north the angle is measured, if one is set."""
        return None

    def parameters(self) -> dict[str, float | None]:
        """Each parameter's value by name, leaving out the direction of an isotropic kernel."""
        return {}

    def declarations(self) -> dict[str, Declaration]:
        """The bounds and the prior of each parameter that a kernel of this kind can have."""
        return {}

    def replace(self: AnyKernel, **parameters: Any) -> AnyKernel:
        """A copy with other values."""
        return dataclasses.replace(self, **parameters)

    def required(self, name: str) -> float:
        """A parameter's value, or 1 if it has no such parameter."""
        value = self.parameters().get(name, 1.0)
        if value is None:
            raise ValueError(
                f"{name} is None in {self}; give it a value, or estimate it with bh.fit"
            )
        return value

    def values(self) -> dict[str, float]:
        """The parameters that shape its correlation."""
        return {name: self.required(name) for name in self.parameters() if name != "variance"}

    def require_values(self) -> None:
        """Refuses a parameter that is still to be estimated."""
        for summand in self.summands:
            summand.values()

    def require_valid(self, space: Space, dimension: int) -> None:
        """Refuses a space in which it could give an indefinite matrix."""

    def sample(self, x: Shapes, balls: Balls, job: Job) -> Parts | None:
        """The points that the kernel averages over in each set, or None if it uses the ball."""
        return None

    def sites(
        self,
        x: Shapes,
        workers: int | None = None,
        progress: bool | None = None,
        balls: Balls | None = None,
    ) -> Sites:
        """The sets of ``x`` as sites from one source. ``balls`` enclose them, if already known."""
        self.require_valid(x.space, x.dimension)
        x.require_present()
        if balls is None:
            balls = enclose(x, workers, progress)
        sets = {}
        for summand in {k.support: k for k in self.summands if k.support != BALL}.values():
            with running("sampling", len(x), workers, progress) as job:
                if (parts := summand.sample(x, balls, job)) is not None:
                    sets[summand.support] = parts
        return Sites(x.space, Parts(balls.centers, balls.radii), np.zeros(len(x), np.int32), sets)


@dataclasses.dataclass(frozen=True, repr=False)
class Directed(Kernel):
    """A kernel whose parameters are its fields, and whose range may depend on direction."""

    _: dataclasses.KW_ONLY
    anisotropy: float | None = 1.0
    angle: float | None = 0.0
    origin: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name, value in (self.parameters() | {"anisotropy": self.anisotropy}).items():
            if value is None or name == "angle":
                continue
            value = positive(name, value, or_zero=name == "radius_weight")
            low, high = self.declarations()[name].valid
            if not low <= value <= high:
                raise ValueError(
                    f"{name} must be between {low:g} and {high:g} in {type(self).__name__}, "
                    f"not {value:g}"
                )
            object.__setattr__(self, name, value)
        if self.angle is not None:
            object.__setattr__(self, "angle", _degrees("angle", self.angle))
        if self.origin is not None:
            if np.shape(self.origin) != (2,):
                raise ValueError(f"origin must be a longitude and a latitude, not {self.origin!r}")
            object.__setattr__(self, "origin", tuple(_degrees("origin", v) for v in self.origin))
            if abs(self.origin[1]) > 90:
                raise ValueError(
                    f"origin {self.origin} has a latitude beyond 90°; give the longitude first"
                )

    def __repr__(self) -> str:
        shown = self.parameters() | ({"origin": self.origin} if self.origin else {})
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    @property
    def stated_origin(self) -> tuple[float, float] | None:
        return self.origin

    def parameters(self) -> dict[str, float | None]:
        names = [field.name for field in dataclasses.fields(self) if not field.kw_only]
        if self.anisotropy != 1:
            names += ["anisotropy", "angle"]
        return {name: getattr(self, name) for name in names}

    def declarations(self) -> dict[str, Declaration]:
        return {
            "scale": SCALE,
            "nu": smoothness(self.nu_range),
            "variance": VARIANCE,
            "radius_weight": RADIUS_WEIGHT,
            "anisotropy": ANISOTROPY,
            "angle": ANGLE,
        }

    def require_valid(self, space: Space, dimension: int) -> None:
        if not space.is_cnd:
            raise ValueError(
                f"{type(self).__name__} is not valid in {space}, whose distance is not "
                "conditionally negative definite; on a torus use norm=1"
            )
        if self.anisotropy != 1 and not is_surface(space, dimension):
            raise ValueError(
                f"anisotropy needs the plane or the sphere, not {dimension}-dimensional {space}; "
                "scale the coordinates instead"
            )


@dataclasses.dataclass(frozen=True, repr=False)
class Sum(Kernel):
    """The covariance of a sum of independent fields, from ``kernel + kernel``."""

    terms: tuple[Kernel, ...]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    @property
    def summands(self) -> tuple[Kernel, ...]:
        return self.terms

    def with_practical_range(self, distance: float, level: float = 0.05) -> Sum:
        factor = positive("distance", distance) / self.practical_range(level)
        return Sum(tuple(k.replace(scale=factor * k.required("scale")) for k in self.terms))

    def require_valid(self, space: Space, dimension: int) -> None:
        for term in self.terms:
            term.require_valid(space, dimension)


def is_surface(space: Space, dimension: int) -> bool:
    """Whether the space is the plane or the sphere."""
    return isinstance(space, Euclidean | Sphere) and dimension == 2


def _degrees(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be in degrees, and finite, not {value!r}")
    return float(value)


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
    """Returns ``kernel``, and refuses anything that is not a kernel."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one such as bh.Exponential(), not {kernel!r}")
    return kernel
