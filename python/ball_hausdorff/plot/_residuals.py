"""How far some of a fit's rows lie from its trend, and how far the model expects them to."""

from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import Sites
from ..model import Fit, internals

#: Up to this variance of counting, a count reads its log rate or log odds without much bias.
_PRECISE = 0.15


class Residuals(NamedTuple):
    """For small counts, those of the rate over its slope by the field: 0 has no logarithm."""

    sites: Sites
    values: Floats
    #: The variance of each row on the field's scale, without its error.
    variances: Floats
    #: The variance of each row's known error, or an estimate of that of its counting.
    errors: Floats
    #: The same as the model expects it. A weight must not depend on the row's own count.
    expected: Floats
    #: How much the inverse link bends at each row: 0 without one, and 1 for the logarithm's.
    bends: Floats
    #: The number of each row's site.
    pools: Indices

    @property
    def sd(self) -> float:
        """On the field's scale."""
        return float(np.sqrt(self.variances.mean())) or 1.0

    @property
    def spreads(self) -> Floats:
        """The variance of each of the ``values``, without its error."""
        return bent(self.variances, self.bends**2)


def bent(covariances: Floats, bends: Floats) -> Floats:
    """Those of the residuals, from the field's: exact for log rates, and close for log odds."""
    return covariances + bends * _excess(covariances) if bends.any() else covariances


def residuals(fit: Fit, rows: Indices) -> Residuals:
    """At some of the observed rows."""
    observations, (covariance, coefficients, _) = (
        internals(fit).solution.observations,
        internals(fit).solution.estimate,
    )
    sites, trend = observations.sites[rows], observations.regressors[rows] @ coefficients
    variances = covariance.variances(sites, Job(), [observations.sites])
    variances += np.add(*covariance.noise())[sites.sources]
    pools, none = (
        rows if observations.pools is None else observations.pools[rows],
        np.zeros(len(rows)),
    )
    counts, sizes = internals(fit).training.rows.values, internals(fit).training.rows.sizes
    errors = none if observations.errors is None else observations.errors[rows]
    found = Residuals(
        sites, observations.values[rows] - trend, variances, errors, errors, none, pools
    )
    if counts is None or sizes is None:
        return found
    n, rates = sizes[rows], counts[rows] / sizes[rows]
    family = internals(fit).family(internals(fit).training.rows)[rows]
    mean, spread, slope = family.link.moments(trend, variances)
    expected = 1 / (n * slope)
    if np.median(expected) <= _PRECISE:
        return found._replace(expected=expected)
    errors = rates / n
    if internals(fit).model.family == "binomial":
        # One trial cannot tell its own noise from the field, so the model does.
        errors = np.where(
            n < 2, (rates - mean) ** 2 - spread, rates * (1 - rates) / np.maximum(n - 1, 1)
        )
    gained = np.maximum(spread / slope**2 - variances, 0)
    bends = np.sqrt(gained / np.maximum(_excess(variances), 1e-12))
    values = (rates - mean) / slope
    return Residuals(sites, values, variances, errors / slope**2, expected, bends, pools)


def _excess(covariances: Floats) -> Floats:
    held = np.minimum(covariances, 100)
    return np.asarray(np.expm1(held) - held)
