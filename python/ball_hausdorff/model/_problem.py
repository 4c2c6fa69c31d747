"""A table and a model's options, checked and turned into arrays."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import geopandas as gpd
import numpy as np

from .._base import Codes, Floats, blas_for, positive
from ..covariance import Exponential, Kernel, Sites, require_kernel
from ..geometry import Space, read
from . import _columns
from ._covariance import choose_neighbors
from ._design import Design, Trend

BY_SOURCE = ("intercept", "variance", "nugget")
#: A source with fewer rows cannot show its own variance or nugget.
FEW_ROWS = 8


@dataclass(frozen=True)
class Problem:
    """Everything that a fit works from."""

    sites: Sites
    response: Hashable
    values: Floats
    design: Design
    sources: Codes
    regressors: Floats
    #: Makes the regressors orthonormal.
    transform: Floats
    #: Its parameters that are None are to be estimated.
    kernel: Kernel
    nugget: float | None
    by_source: frozenset[str]
    #: None for the dense solver.
    neighbors: int | None

    @property
    def dense_rows(self) -> int:
        """The size of the matrix that the solver factors, if there is one."""
        return len(self.values) if self.neighbors is None else 0

    def sharing(self, name: str) -> Codes:
        """For each source, the one whose "variance" or "nugget" it uses."""
        sizes = np.bincount(self.sources, minlength=len(self.design.sources))
        has_own = (sizes >= FEW_ROWS) & (name in self.by_source)
        return np.where(has_own, np.arange(len(sizes)), sizes.argmax()).astype(np.int32)


@blas_for()
def prepare(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    covariates: str | Iterable[Hashable] = (),
    source: Hashable | None = None,
    kernel: Kernel | None = None,
    by_source: str | Iterable[str] = BY_SOURCE,
    neighbors: int | str | None = "auto",
    nugget: float | None = None,
    space: Space | None = None,
    workers: int | None = None,
) -> Problem:
    """Raises each error about the input of :func:`fit`."""
    _columns.require_table("data", data)
    kernel = Exponential(radius_weight=None) if kernel is None else require_kernel(kernel)
    differing, covariates = _columns.names(by_source), _columns.names(covariates)
    if unknown := [name for name in differing if name not in BY_SOURCE]:
        raise ValueError(f"by_source may list {BY_SOURCE}, not {unknown}")
    values = _columns.numbers(_columns.column(data, response, "response"), "response")
    if response in covariates:
        raise ValueError(f"the response {response!r} is also a covariate; leave it out there")
    if not len(values):
        raise ValueError("data has no rows; check the filter or join that made it")
    rows = read(data, space, "data")
    kernel._require_valid(rows)
    sites = kernel._sites(rows, workers)
    has_area = sites.balls.has_area
    design = Design.learn(data, has_area, covariates, source, "intercept" in differing)
    sources = design.source_codes(data, has_area)
    regressors = design.matrix(data, sources)
    transform = design.orthonormaliser(regressors)
    if not Trend.fit(regressors, transform, values).columns[:, -1].any():
        raise ValueError(
            f"the response {response!r} is constant, or the intercepts and covariates give it "
            "exactly, so there is no variation to model; check the column"
        )
    return Problem(
        sites,
        response,
        values.copy(),
        design,
        sources,
        regressors,
        transform,
        kernel,
        None if nugget is None else positive("nugget", nugget, or_zero=True),
        frozenset(map(str, differing)),
        choose_neighbors(neighbors, len(values)),
    )
