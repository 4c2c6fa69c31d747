"""A kernel with its values, as the core takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _core
from .._base import Floats, Job, Matrix
from ._direction import Stretch, middle
from ._sites import Sites

if TYPE_CHECKING:
    from ._kernel import Kernel


class Bound(NamedTuple):
    """One kernel that is no sum, with all that its evaluation on some sites depends on."""

    kernel: Kernel
    #: The kernel's parameters other than the variance, and any ``time_scale``.
    values: Mapping[str, float]
    stretch: Stretch | None
    #: Whether every row is a point, and whether any lasts longer than an instant.
    is_points: bool
    has_periods: bool
    #: Whether it is 0 between sources.
    is_separate: bool
    #: As in :class:`Covariance`.
    is_tabulated: bool = False

    @classmethod
    def to(
        cls,
        sides: Sequence[Sites],
        kernel: Kernel,
        values: Mapping[str, float],
        is_separate: bool = False,
    ) -> Bound:
        """Binds a kernel for any matrix among the ``sides``.

        On the sphere, north is by default taken at the middle of the first side alone, so that
        the covariance of a pair does not depend on what the other sides hold.
        """
        stretch = None
        if "anisotropy" in values:
            origin = kernel.stated_origin
            if origin is None and sides[0].space.angular:
                origin = middle(sides[0].balls.centers)
            is_flat = kernel.family != kernel.point_family
            stretch = Stretch(values["anisotropy"], values["angle"], origin, is_flat)
        is_points = all(side.is_points for side in sides)
        has_periods = any(side.has_periods for side in sides)
        return cls(kernel, values, stretch, is_points, has_periods, is_separate)

    def correlation(self, wanted: Sequence[str] = ()) -> _core.Correlation:
        """The core's correlation, with derivatives by the parameters that are ``wanted``."""
        family = self.kernel.family
        values = dict(self.values)
        if "scale" in self.kernel.declarations() and "scale" not in values:
            family = "Everywhere"
        elif self.is_points and family != self.kernel.point_family:
            # With no weight, the core does not look at the radii.
            family = self.kernel.point_family
            values["radius_weight"] = 0.0
        elif self.is_tabulated and family == "AveragedMatern":
            family = "TabulatedMatern"
        is_mean = self.has_periods and self.kernel.is_mean
        return _core.Correlation(family, list(values.items()), wanted, is_mean, self.is_separate)

    def places(self, sites: Sites) -> _core.Sites:
        """The sites, stretched and laid out for the core."""
        is_labelled = self.is_separate or "time_scale" in self.values
        return sites.places(self.kernel.support, self.stretch, is_labelled)

    def variances(self, sites: Sites, job: Job) -> Floats:
        """Each row's correlation with itself, which is below 1 for an average."""
        return self.correlation().variances(self.places(sites), job.silent())

    def matrices(self, sites: Sites, wanted: Sequence[str], job: Job) -> Floats:
        """The matrix of correlations, and then that of each derivative that is ``wanted``."""
        out = np.empty((1 + len(wanted), len(sites), len(sites)))
        self.correlation(wanted).matrices(self.places(sites), out, job.silent())
        return out

    def summand(
        self, x: Sites, y: Sites, variance: float, loadings: tuple[Floats, Floats] | None
    ) -> _core.Summand:
        """One term of a matrix. If ``y`` is ``x``, the core computes only half of it."""
        rows = self.places(x)
        return self.correlation(), (rows, rows if y is x else self.places(y)), variance, loadings


class Evaluation:
    """A kernel's entries among some sites, the same in whichever block they are computed."""

    def __init__(self, kernel: Kernel, sides: Sequence[Sites]) -> None:
        self.terms = [(Bound.to(sides, k, k.values()), k.sill) for k in kernel.summands]

    def fill(
        self,
        sides: Sequence[Sites],
        sds: tuple[Floats, Floats] | None,
        condensed: bool,
        out: Matrix,
        job: Job,
    ) -> None:
        """Writes the matrix between the first and the last of ``sides``."""
        terms = [bound.summand(sides[0], sides[-1], sill, sds) for bound, sill in self.terms]
        _core.covariances(terms, condensed, out, job)

    def diagonal(self, sites: Sites, sd: Floats | None, job: Job) -> Floats:
        """The variance of each row."""
        total = np.zeros(len(sites))
        for bound, sill in self.terms:
            own = bound.variances(sites, job)
            total += sill * (1.0 if sd is None else sd * sd) * own
        return total
