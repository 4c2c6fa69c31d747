"""How far some of a fit's rows lie from its trend, and how far the model expects them to."""

from typing import NamedTuple

import numpy as np

from .._base import Floats, Indices, Job
from ..covariance import Sites
from ..model import Fitted


class Residuals(NamedTuple):
    """Some rows' departures from the trend, on the field's scale."""

    sites: Sites
    values: Floats
    #: The variance of each row under the model, without its error.
    variances: Floats
    #: The variance of each row's known error, or of its family's own noise.
    errors: Floats
    #: The mean second derivative of each residual by the field. Rows whose fields have the
    #: covariance C then have residuals with about C + (the product of these) · C²/2.
    curvatures: Floats
    #: The number of each row's site.
    pools: Indices

    @property
    def sd(self) -> float:
        """The sd of a typical row, without its error."""
        return float(np.sqrt(self.variances.mean())) or 1.0


def residuals(fitted: Fitted, rows: Indices, rng: np.random.Generator) -> Residuals:
    """The residuals of some of the observed rows.

    A count of 0 has no logarithm. So outside the Gaussian family, each response gives a rough
    estimate of its linear predictor, and draws from the model show how that estimate follows the
    field. A residual is the estimate less its mean, over its slope.
    """
    observations = fitted.solution.observations
    covariance, coefficients, *_ = fitted.solution.estimate
    sites = observations.sites[rows]
    trend = observations.regressors[rows] @ coefficients
    variances = covariance.variances(sites, Job(), [observations.sites])
    variances += np.add(*covariance.noise())[sites.sources]
    pools = rows if observations.pools is None else observations.pools[rows]
    if fitted.model.family_class.is_normal:
        zeros = np.zeros(len(rows))
        errors = zeros if observations.errors is None else observations.errors[rows]
        return Residuals(sites, observations.values[rows] - trend, variances, errors, zeros, pools)

    data = fitted.training.rows
    assert data.values is not None, "observed rows have values"
    family = fitted.family(data)[rows]
    if observations.shifts is not None:
        trend = trend + observations.shifts[rows]
    sds = np.sqrt(variances)
    normals = rng.standard_normal((1000, len(rows)))
    estimates = family.start(family.draw(trend + sds * normals, rng))[0]
    means = estimates.mean(axis=0)
    # By Stein's lemma. The floors give next to no weight to a row whose draws never vary.
    slopes = np.maximum(((estimates - means) * normals).mean(axis=0) / sds, 1e-6)
    curvatures = ((estimates - means) * (normals**2 - 1)).mean(axis=0) / (variances * slopes)
    errors = np.maximum(estimates.var(axis=0), 1e-6) / slopes**2 - variances
    values = (family.start(data.values[rows])[0] - means) / slopes
    return Residuals(sites, values, variances, errors, curvatures, pools)
