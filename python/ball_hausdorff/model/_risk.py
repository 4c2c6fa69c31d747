"""The rate of each observed row, with its own effect."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import Covariance
from ..solvers import Counts, Predictor
from ._links import Links
from ._model import Model
from ._rows import Rows

#: In sds: where a row's posterior is evaluated. Its quantiles are then right to 0.002 of one.
_GRID = np.linspace(-8, 8, 161)[:, None]
_BATCH = 2**12
#: Offsets whose total is within this factor of the cases' are expected counts.
_EXPECTED = 5


def overall_rate(model: Model, rows: Rows) -> float | None:
    """What a risk is relative to. None for expected counts, which are their own standard."""
    if rows.values is None or rows.sizes is None:
        return None
    rate = float(rows.values.sum() / rows.sizes.sum())
    is_expected = model.offset is not None and 1 / _EXPECTED <= rate <= _EXPECTED
    return None if is_expected or rate == 0 else rate


def risks(
    predictor: Predictor, counts: Counts, links: Links, level: float, limit: float, job: Job
) -> dict[str, Floats]:
    """The columns of each row's rate, with the chance of passing ``limit``.

    A small count makes its own row's posterior skewed. So its pseudo-observation is taken out
    again, and its true likelihood put in.
    """
    observations = predictor.observations
    assert observations.errors is not None, "pseudo-observations have variances"
    values, errors = observations.values, observations.errors

    def with_own_effect(
        covariance: Covariance, rows: Indices, mean: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        own = np.add(*covariance.noise())[links.sources[rows]]
        share = own / (own + errors[rows])
        spread = (1 - share) ** 2 * variance + share * errors[rows]
        return mean + share * (values[rows] - mean), spread

    sites = replace(observations.sites, is_latent=True)
    mean, variance, inflation = predictor.moments(
        sites, observations.regressors, job, with_own_effect
    )
    variance = variance / inflation
    precision = np.maximum(1 / variance - 1 / errors, 1e-6 / variance)
    without = mean + (mean - values) / errors / precision
    parts = []
    for rows in (slice(start, start + _BATCH) for start in range(0, len(mean), _BATCH)):
        steps = _GRID * np.sqrt(variance[rows])
        logs = counts[rows].log_density(mean[rows] + steps)
        logs -= precision[rows] * (mean[rows] + steps - without[rows]) ** 2 / 2
        weights = np.exp(logs - logs.max(axis=0))
        grid = mean[rows] + steps * np.sqrt(inflation[rows])
        parts.append(_summary(grid, weights / weights.sum(axis=0), links[rows], level, limit))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _summary(
    grid: Floats, weights: Floats, links: Links, level: float, limit: float
) -> dict[str, Floats]:
    """Of the distribution in each column."""
    rates, below = links.inverse(grid), weights.cumsum(axis=0) - weights / 2
    mean, ones = (weights * rates).sum(axis=0), np.ones(grid.shape[1])
    found = {"mean": mean, "sd": np.sqrt((weights * (rates - mean) ** 2).sum(axis=0))}
    for name, p in {"lower": (1 - level) / 2, "upper": (1 + level) / 2, "median": 0.5}.items():
        found[name] = links.inverse(_interpolated(p * ones, below, grid))
    under = _interpolated(links.forward(limit * ones), grid, below)
    return found | {"exceedance": np.clip(1 - under, 0, 1).round(12)}


def _interpolated(at: Floats, x: Floats, y: Floats) -> Floats:
    """``np.interp`` for each column."""
    after, columns = np.clip((x < at).sum(axis=0), 1, len(x) - 1), np.arange(len(at))
    (x0, x1), (y0, y1) = (values[[after - 1, after], columns] for values in (x, y))
    return np.asarray(y0 + (y1 - y0) * np.clip((at - x0) / np.maximum(x1 - x0, 1e-300), 0, 1))
