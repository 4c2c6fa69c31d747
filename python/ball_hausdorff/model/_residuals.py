"""Each observed row predicted from the others, and what that says is amiss."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import shapely
from scipy import special

from .._base import Floats, Indices, Job, describe_rows, warn
from ..solvers import Cavities, cavities, solver_for
from ._fitted import ONLY_DRAW, Fitted
from ._rows import labelled, table

#: The checks of a fit take twice so many neighbours, which costs little beside the fit.
_NEIGHBORS = 5
#: The most rows that are named as impossible. More would be a heavy tail.
_STRAYS = 5
#: Each is over so many sds from its prediction, and over so many times as far as any other row.
_FAR, _APART = 4.0, 2.5


def residual_table(fitted: Fitted, job: Job) -> gpd.GeoDataFrame:
    """The result of :meth:`Fit.residuals`."""
    rows = fitted.training.rows
    assert rows.values is not None, "the rows were observed"
    cavity = _left_out(fitted, fitted.solution.neighbors, job)
    found = fitted.distribution(rows, cavity.mean[None], cavity.variance[None], False, ONLY_DRAW)
    mean, variance = found.moments()
    scores = _normal_scores(fitted, cavity, np.arange(len(rows)))
    columns = {"observed": rows.values, "mean": mean, "sd": np.sqrt(variance), "z": scores}
    frame = fitted.frame
    if frame is None:
        points = np.full(len(fitted.training.index), None)
        points[rows.positions] = shapely.points(rows.balls.centers[:, :3])
        frame = gpd.GeoSeries(points, fitted.training.index, rows.balls.crs)
    residuals: gpd.GeoDataFrame = table(frame.copy(), rows.positions, columns)
    return labelled(residuals, str(fitted.model.response), None)


def warn_of_misfit(fitted: Fitted, job: Job) -> None:
    """Names any readings that the others make impossible, and means that are far too high."""
    if np.isinf(fitted.solution.log_likelihood):
        return
    rows = fitted.training.rows
    assert rows.values is not None, "the rows were observed"
    neighbors = fitted.solution.neighbors
    cavity = _left_out(fitted, neighbors and min(neighbors, _NEIGHBORS), job)
    family = fitted.family(rows)
    guess, spread = family.start(rows.values)
    rough = np.abs(guess - cavity.mean) / np.sqrt(cavity.variance + spread)
    suspects = np.argsort(-rough)[: 4 * _STRAYS]
    scores = np.abs(_normal_scores(fitted, cavity, suspects))
    suspects, scores = suspects[np.argsort(-scores)], np.sort(scores)[::-1][: _STRAYS + 1]
    if len(gaps := np.flatnonzero(scores[:-1] > np.maximum(_FAR, _APART * scores[1:]))):
        strays = np.sort(rows.positions[suspects[: gaps[-1] + 1]])
        warn(
            f"the response {fitted.model.response!r} at "
            f"{describe_rows(strays, fitted.training.index)} is up to {scores[0]:.0f} sds from "
            "what the other rows predict, far beyond any of those; check it for a slip such as a "
            "lost decimal point, or if the values are skewed use transform='auto'",
            UserWarning,
        )
    if family.link.is_identity:
        return
    means = family.exposure * family.link.moments(cavity.mean, cavity.variance)[0]
    predicted, observed = (np.bincount(rows.sources, own) for own in (means, rows.values))
    for source in np.flatnonzero((predicted > 2 * observed) & (observed > 0)):
        of = f" of the source {fitted.sources[source]!r}" if len(fitted.sources) > 1 else ""
        warn(
            f"predicted from the others, the rows{of} total "
            f"{predicted[source] / observed[source]:.2g} times what was observed, so means away "
            "from the data are unreliable; use the median, or add a covariate that tells high "
            "places from low",
            UserWarning,
        )


def _left_out(fitted: Fitted, neighbors: int | None, job: Job) -> Cavities:
    """The distribution of each row's η given the other rows, at the estimates."""
    observations, estimate = fitted.solution.observations, fitted.solution.estimate
    if np.isinf(fitted.solution.log_likelihood):
        # The trend gives every row exactly.
        zeros = np.zeros(len(observations))
        return Cavities(observations.values, zeros, zeros[:, None])
    solver = solver_for(observations.distinct, neighbors, estimate.covariance, job)
    return cavities(observations, solver, estimate, job)


def _normal_scores(fitted: Fitted, cavity: Cavities, some: Indices) -> Floats:
    """The standard normal deviate with the same rank as each of ``some`` rows in its prediction."""
    order = np.argsort(some)
    rows = fitted.training.rows[some[order]]
    assert rows.values is not None, "the rows were observed"
    mean, variance, _ = cavity.at(some[order])
    family = fitted.family(rows)
    value, error = family.start(rows.values)
    scores = (value - mean) / np.sqrt(np.maximum(variance + error, np.finfo(float).tiny))
    if not (is_exact := family.is_exact(rows.values)).all():
        found = fitted.distribution(rows, mean[None], variance[None], False, ONLY_DRAW)
        ranks = found.ranks(rows.values, rows.censoring, 0.5).clip(1e-15, 1 - 1e-15)
        scores = np.where(is_exact, scores, special.ndtri(ranks))
    return np.asarray(scores[order.argsort()])
