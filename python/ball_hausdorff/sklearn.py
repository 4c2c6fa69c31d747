"""A transformer, a Gaussian-process kernel and a regressor for scikit-learn."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ._base import Floats, Spatial, floats, needs_extra, require_memory, running, warn_missing
from .covariance import Bound, Exponential, Kernel, lifted
from .geometry import (
    Balls,
    Shapes,
    Space,
    Sphere,
    enclose,
    lon_lat,
    read,
    read_together,
    warn_of_missing,
)
from .model import BY_SOURCE, fit
from .tables import columns

with needs_extra("sklearn"):
    from joblib.parallel import get_active_backend
    from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
    from sklearn.gaussian_process import kernels
    from sklearn.metrics import r2_score
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

__all__ = ["BallKernel", "BallRegressor", "BallTransformer"]

Bounds = tuple[float, float] | str


class BallTransformer(TransformerMixin, BaseEstimator):
    """Turns geometries into rows of their ball's centre and then its radius.

    On the sphere the centre is x, y and z in metres. So all columns share one unit,
    and no estimator meets a break at the antimeridian. A missing row gets NaN.

    Parameters
    ----------
    space : Space, optional
        As in :func:`ball_hausdorff.balls`.
    """

    def __init__(self, space: Space | None = None) -> None:
        self.space = space

    def fit(self, X: Spatial, y: Any = None) -> BallTransformer:
        """Notes the CRS and space, which later input must share."""
        self._fit(X)
        return self

    def fit_transform(self, X: Spatial, y: Any = None) -> Floats:
        """Fits and transforms from one reading, as a stream may allow no more."""
        # scikit-learn wraps `transform`, and would label these rows with a new index.
        return _features(self._fit(X))

    def transform(self, X: Spatial) -> Floats:
        """The features, a row for each geometry."""
        check_is_fitted(self)
        given = {"the fitted data": self.template_, "X": _checked(X)}
        return _features(read_together(given)[1])

    def _fit(self, X: Spatial) -> Shapes:
        X = _checked(X)
        shapes = read(X, self.space, "X")
        self.template_ = enclose(shapes[[]])
        _note_features(self, X)
        return shapes

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """``center0``, ``center1`` and so on, then ``radius``."""
        check_is_fitted(self)
        axes = 3 if self.template_.space.angular else self.template_.centers.shape[1]
        return np.array([*(f"center{axis}" for axis in range(axes)), "radius"], object)


@dataclass(eq=False, repr=False)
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
    columns : list of int, optional
        The positions of the centre's coordinates and then of the radius, where there are other
        features too. Without it the features must be just those of a map: x, y and the radius,
        or on a sphere x, y, z and the radius.
    """

    scale: float
    _: KW_ONLY
    family: type[Kernel] = Exponential
    radius_weight: float = 1.0
    nu: float = 0.5
    scale_bounds: Bounds = (1e-5, 1e9)
    radius_weight_bounds: Bounds = "fixed"
    nu_bounds: Bounds = "fixed"
    space: Space | None = None
    columns: Sequence[int] | None = None

    @property
    def hyperparameters(self) -> list[kernels.Hyperparameter]:
        """The family's own, in the order of ``theta``."""
        names = [name for name in self.family().parameters() if name != "variance"]
        return [kernels.Hyperparameter(n, "numeric", getattr(self, f"{n}_bounds")) for n in names]

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Any:
        """The matrix, and if asked its derivatives by ``theta``."""
        kernel = self._kernel()
        x = self._balls(X)
        if not eval_gradient:
            return kernel(x, None if Y is None else self._balls(Y), workers=_threads())
        if Y is not None:
            raise ValueError("the gradient is for X against itself; leave out Y")
        sites = kernel.sites(read(x))
        free = [h.name for h in self.hyperparameters if not h.fixed]
        require_memory(8 * len(x) ** 2 * (1 + len(free)), "the gradient", "use BallRegressor")
        bound = Bound.to([sites], kernel, kernel.values())
        with running("gradient", len(x), _threads()) as job:
            parts = bound.matrices(sites, free, job)
        return parts[0], np.moveaxis(parts[1:], 0, -1)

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
        for limit in self.family.nu_range:
            if math.isclose(values.get("nu", math.nan), limit, rel_tol=1e-12):
                values["nu"] = limit
        return self.family(**values)

    def _balls(self, features: ArrayLike) -> Balls:
        array = self._own_columns(features)
        centers = array[:, :-1]
        radii = array[:, -1]
        is_sphere = isinstance(self.space, Sphere)
        # Only on a sphere does a map have a third coordinate, and all its centres are then as far
        # from the origin, to the rounding of float32.
        lengths = np.linalg.norm(centers[~np.isnan(radii)], axis=1)
        is_globe = centers.shape[1] == 3 and np.allclose(lengths, lengths[:1], rtol=1e-6, atol=0)
        is_stated = self.columns is not None and not is_sphere
        if (radii < 0).any() or not (centers.shape[1] <= 2 or is_globe or is_stated):
            raise ValueError(
                f"BallKernel was given {array.shape[1]} features that are not the centres and "
                "then the radii of balls on a map, so one may be a covariate, or rescaled; give "
                "the positions of BallTransformer's own features, as in columns=[0, 1, 2]"
            )
        if is_sphere and is_globe:
            centers = lon_lat(centers)
        return Balls(centers, radii, space=self.space)

    def _own_columns(self, features: ArrayLike) -> Floats:
        array = floats("the features", features)
        if array.ndim == 2 and self.columns is not None:
            try:
                array = array[:, self.columns]
            except IndexError:
                raise ValueError(
                    f"columns must list positions among the {array.shape[1]} features, not "
                    f"{self.columns!r}; scikit-learn does not pass their names to a kernel"
                ) from None
        if array.ndim != 2 or array.shape[1] < 2:
            raise ValueError(f"features of shape {array.shape} are not those of BallTransformer")
        return array


@dataclass(eq=False, repr=False, kw_only=True)
class BallRegressor(RegressorMixin, BaseEstimator):
    """:func:`ball_hausdorff.fit` as an estimator, with the same options.

    The option ``transform`` is called ``response_transform``, since scikit-learn takes whatever
    has a ``transform`` for a transformer.

    X is a GeoDataFrame that has the columns which the options name, or a GeoSeries.
    After ``fit``, ``model_`` is the :class:`Fit`. Inside a joblib worker, ``workers=None``
    takes only that worker's share of the cores.
    """

    covariates: str | Iterable[Hashable] = ()
    smooth: str | Iterable[Hashable] = ()
    groups: str | Iterable[Hashable] = ()
    source: Hashable | None = None
    kernel: Kernel | None = None
    by_source: str | Iterable[str] = BY_SOURCE
    neighbors: int | str | None = "auto"
    nugget: float | None = None
    error: Hashable | None = None
    response_transform: str | Mapping[Hashable, str | None] | None = None
    family: str = "gaussian"
    offset: Hashable | None = None
    trials: Hashable | None = None
    time: Hashable | None = None
    fine: Any = None
    weights: Hashable | None = None
    space: Space | None = None
    max_iterations: int = 200
    workers: int | None = None
    progress: bool | None = None

    def fit(self, X: gpd.GeoDataFrame | gpd.GeoSeries, y: ArrayLike) -> BallRegressor:
        """Fits ``y``, matched to the rows of ``X`` by position. A masked value is missing."""
        if not isinstance(X, gpd.GeoDataFrame | gpd.GeoSeries):
            raise TypeError(f"X must be a GeoDataFrame or GeoSeries, not {type(X).__name__}")
        if len(X) < 2:
            raise ValueError(f"X has {len(X)} sample(s), too few for a covariance; add rows")
        table = X.copy(deep=False) if isinstance(X, gpd.GeoDataFrame) else X.to_frame("geometry")
        response = "y"
        while response in table.columns:
            response += "_"
        table[response] = _response(table, y).array
        options = self.get_params(deep=False) | {"workers": _threads(self.workers)}
        options["transform"] = options.pop("response_transform")
        self.model_ = fit(table, response, **options)
        _note_features(self, X)
        return self

    def predict(self, X: Spatial, return_std: bool = False) -> Any:
        """The mean of a new observation at each row, or NaN, and if asked its sd."""
        table = self._table(X)
        mean, sd = (table[name].to_numpy(copy=True) for name in ("mean", "sd"))
        return (mean, sd) if return_std else mean

    def exceedance(self, X: Spatial, above: ArrayLike) -> Floats:
        """The chance that a new observation at each row is more than ``above``."""
        return np.array(self._table(X, above)["exceedance"])

    def score(self, X: Spatial, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², over the rows that have both a value and a prediction."""
        predicted = self.predict(X)
        values = columns.numbers(_response(predicted, y), "response")
        is_predicted = ~np.isnan(predicted)
        kept = is_predicted & ~np.isnan(values)
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        warn_missing(is_predicted & ~kept, index, "y", "those rows are not scored")
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        return float(r2_score(values[kept], predicted[kept], sample_weight=weights))

    def _table(self, X: Spatial, above: ArrayLike | None = None) -> gpd.GeoDataFrame:
        check_is_fitted(self)
        workers = _threads(self.workers)
        return self.model_.predict(
            X,
            above=above,
            fine=self.fine,
            weights=self.weights,
            workers=workers,
            progress=self.progress,
        )


def _checked(X: Spatial) -> Spatial:
    """Plain coordinates after scikit-learn's own checks. Geometries pass as they are."""
    is_plain = type(X) is np.ndarray and X.ndim <= 2 and X.dtype != object
    return check_array(X, input_name="X") if is_plain or sparse.issparse(X) else X


def _features(shapes: Shapes) -> Floats:
    """The centre and then the radius of each geometry's ball."""
    found = enclose(shapes, _threads())
    warn_of_missing([shapes], "those features are NaN")
    return np.column_stack([lifted(found.centers, found.space), found.radii])


def _response(rows: Any, y: ArrayLike) -> pd.Series:
    """``y`` as a column, with a blank wherever it is masked."""
    if not isinstance(y, pd.Series | np.ma.MaskedArray | pd.api.extensions.ExtensionArray):
        y = column_or_1d(y, warn=True)
    if np.shape(y) != (len(rows),):
        raise ValueError(f"y must hold one value for each of {len(rows)} rows, not {np.shape(y)}")
    return pd.Series(y, name="y")


def _note_features(estimator: Any, X: Spatial) -> None:
    """Geometries on their own are one feature."""
    estimator.n_features_in_ = X.shape[1] if getattr(X, "ndim", 1) == 2 else 1
    vars(estimator).pop("feature_names_in_", None)
    if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
        estimator.feature_names_in_ = X.columns.to_numpy(object)


def _threads(workers: int | None = None) -> int | None:
    """``workers``, or inside a joblib worker the share that joblib gives OpenMP there."""
    if workers is not None or not get_active_backend()[0].nesting_level:
        return workers
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(share), 1) if share.isdecimal() else 1
