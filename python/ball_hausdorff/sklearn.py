"""A transformer, a Gaussian-process kernel and a regressor for scikit-learn."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import geopandas as gpd
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._base import Floats, Spatial, floats, needs_extra, require_memory, running
from .covariance import Exponential, Kernel
from .geometry import (
    Balls,
    Space,
    Sphere,
    balls,
    enclose,
    lon_lat,
    native_balls,
    read,
    read_together,
    unit_vectors,
)
from .model import fit
from .model._problem import BY_SOURCE

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
    from sklearn.gaussian_process import kernels
    from sklearn.utils.validation import check_is_fitted

__all__ = ["BallKernel", "BallRegressor", "BallTransformer"]

Bounds = tuple[float, float] | str


class BallTransformer(TransformerMixin, BaseEstimator):
    """Turns geometries into rows of their ball's centre and then its radius.

    On the sphere the centre is x, y and z in metres. So all columns share one unit,
    and no estimator meets a break at the antimeridian.

    Parameters
    ----------
    space : Space, optional
        As in :func:`ball_hausdorff.balls`.
    """

    def __init__(self, space: Space | None = None) -> None:
        self.space = space

    def fit(self, X: Spatial, y: Any = None) -> BallTransformer:
        """Notes the CRS and space, which later input must share."""
        self.template_ = balls(X, space=self.space)[[]]
        return self

    def transform(self, X: Spatial) -> Floats:
        """The features, a row for each geometry."""
        check_is_fitted(self)
        found = enclose(read_together({"the fitted data": self.template_, "X": X})[1])
        if isinstance(found.space, Sphere):
            return np.column_stack([found.space.radius * unit_vectors(found.centers), found.radii])
        return found.embed()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """``center0``, ``center1`` and so on, then ``radius``."""
        check_is_fitted(self)
        axes = 3 if self.template_.space.angular else self.template_.centers.shape[1]
        return np.array([*(f"center{axis}" for axis in range(axes)), "radius"], object)


class BallKernel(kernels.Kernel):
    """One of this package's kernels on the features of :class:`BallTransformer`.

    It gives correlations, so multiply it by a ``ConstantKernel`` and add a ``WhiteKernel``.

    Parameters
    ----------
    scale, radius_weight, nu : float
        Where the optimiser starts. ``family`` ignores those that it lacks.
    family : class
        ``Exponential``, ``PoweredExponential``, ``Matern``, ``SmoothMatern`` or ``AveragedMatern``.
    scale_bounds, radius_weight_bounds, nu_bounds : pair of floats or "fixed"
    space : Space, optional
        Euclidean by default, which on the sphere's features measures chords. That is
        valid too; pass the ``Sphere`` for great circles.
    """

    def __init__(
        self,
        scale: float,
        *,
        family: type[Kernel] = Exponential,
        radius_weight: float = 1.0,
        nu: float = 0.5,
        scale_bounds: Bounds = (1e-5, 1e9),
        radius_weight_bounds: Bounds = "fixed",
        nu_bounds: Bounds = "fixed",
        space: Space | None = None,
    ) -> None:
        self.scale, self.family, self.radius_weight, self.nu = scale, family, radius_weight, nu
        self.scale_bounds, self.radius_weight_bounds = scale_bounds, radius_weight_bounds
        self.nu_bounds, self.space = nu_bounds, space

    @property
    def hyperparameters(self) -> list[kernels.Hyperparameter]:
        """The family's own, in the order of ``theta``."""
        names = [name for name in self.family()._parameters() if name != "variance"]
        return [kernels.Hyperparameter(n, "numeric", getattr(self, f"{n}_bounds")) for n in names]

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Any:
        """The matrix, and if asked its derivatives by ``theta``."""
        kernel, x = self._kernel(), self._balls(X)
        if not eval_gradient:
            return kernel(x, None if Y is None else self._balls(Y))
        if Y is not None:
            raise ValueError("the gradient is for X against itself; leave out Y")
        kernel._require_valid(read(x))
        free = [h.name for h in self.hyperparameters if not h.fixed]
        computed = ["scale", *(name for name in free if name != "scale")]
        require_memory(16 * len(x) ** 2 * len(computed), "the gradient", "use BallRegressor")
        parts = np.empty((1 + len(computed), len(x), len(x)))
        with running("gradient", len(x)) as job:
            wanted = ("nu" in free, "radius_weight" in free)
            kernel._native().gradients(native_balls(x), wanted, parts, job)
        return parts[0], np.moveaxis(parts[len(parts) - len(free) :], 0, -1)

    def diag(self, X: ArrayLike) -> Floats:
        """The diagonal of the matrix."""
        return self._kernel().diagonal(self._balls(X))

    def is_stationary(self) -> bool:
        """True: moving every set alike changes nothing."""
        return True

    def __repr__(self) -> str:
        return f"BallKernel({self._kernel()})"

    def _kernel(self) -> Kernel:
        values = {h.name: float(getattr(self, h.name)) for h in self.hyperparameters}
        # The optimiser's exp(log(bound)) can overshoot a limit of ν by rounding.
        for limit in self.family._nu_range:
            if np.isclose(values.get("nu", np.nan), limit, rtol=1e-12, atol=0):
                values["nu"] = limit
        return self.family(**values)

    def _balls(self, features: ArrayLike) -> Balls:
        array = floats("the features", features)
        if array.ndim != 2 or array.shape[1] < 2:
            raise ValueError(f"features of shape {array.shape} are not those of BallTransformer")
        centers = array[:, :-1]
        if isinstance(self.space, Sphere) and centers.shape[1] == 3:
            centers = lon_lat(centers)
        return Balls(centers, array[:, -1], space=self.space)


class BallRegressor(RegressorMixin, BaseEstimator):
    """:func:`ball_hausdorff.fit` as an estimator, with the same options.

    X is a GeoDataFrame or a GeoSeries. After ``fit``, ``model_`` is the :class:`Fit`.
    """

    def __init__(
        self,
        *,
        covariates: str | Iterable[Hashable] = (),
        source: Hashable | None = None,
        kernel: Kernel | None = None,
        by_source: str | Iterable[str] = BY_SOURCE,
        neighbors: int | str | None = "auto",
        nugget: float | None = None,
        space: Space | None = None,
    ) -> None:
        self.covariates, self.source, self.kernel = covariates, source, kernel
        self.by_source, self.neighbors, self.nugget = by_source, neighbors, nugget
        self.space = space

    def fit(self, X: gpd.GeoDataFrame | gpd.GeoSeries, y: ArrayLike) -> BallRegressor:
        """Fits ``y``, matched to the rows of ``X`` by position."""
        if not isinstance(X, gpd.GeoDataFrame | gpd.GeoSeries):
            raise TypeError(f"X must be a GeoDataFrame or GeoSeries, not {type(X).__name__}")
        if np.shape(y) != (len(X),):
            raise ValueError(f"y must hold one value for each of {len(X)} rows, not {np.shape(y)}")
        table, response = (
            X.copy() if isinstance(X, gpd.GeoDataFrame) else X.to_frame("geometry"),
            "y",
        )
        while response in table.columns:
            response += "_"
        table[response] = np.asarray(y)
        self.model_ = fit(table, response, **self.get_params(deep=False))
        return self

    def predict(self, X: Spatial, return_std: bool = False) -> Any:
        """The mean of a new observation at each row, and if asked its sd."""
        check_is_fitted(self)
        table = self.model_.predict(X)
        mean, sd = table["mean"].to_numpy(), table["sd"].to_numpy()
        return (mean, sd) if return_std else mean
