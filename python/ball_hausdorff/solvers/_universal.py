"""Universal kriging, which allows for the uncertainty of the coefficients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance, Sites
from ._kriging import Kriging
from ._observations import Observations
from ._uncertainty import ParameterValues


class Universal:
    """The prediction from some observations under each of several ``values`` of the parameters."""

    def __init__(
        self, kriging: Kriging, observations: Observations, values: Sequence[ParameterValues]
    ) -> None:
        self.kriging = kriging
        self.values = values
        #: Their columns are the regressors, and then the residuals.
        self.systems = []
        for own in values:
            seen = own.observed(observations)
            residuals = seen.values - seen.regressors @ own.coefficients
            columns = np.column_stack([observations.regressors, residuals])
            self.systems.append(seen.pooled(own.covariance, columns).system)

    def moments(self, targets: Sites, regressors: Floats, job: Job) -> list[tuple[Floats, Floats]]:
        """The means and variances of the ``targets``, with a reading's noise unless latent."""
        found = []
        krigings = self.kriging.krige(self.systems, targets, job)
        for own, (columns, variances) in zip(self.values, krigings, strict=True):
            means = np.dot(regressors, own.coefficients) + columns[:, -1]
            shifts = np.dot(own.factor.T, regressors.T - columns.T[:-1])
            variances += np.einsum("ij,ij->j", shifts, shifts)
            if not targets.is_latent:
                variances += noise_of(own.covariance, targets)
            found.append((means, variances))
        return found


def noise_of(covariance: Covariance, targets: Sites) -> Floats:
    """The variance of the noise in a reading of each target."""
    return np.asarray(np.add(*covariance.noise()).take(targets.sources))
