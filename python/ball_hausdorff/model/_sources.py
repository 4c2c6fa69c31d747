"""How much each source varies, and how far it stands apart from the largest."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from .._base import Floats, Job
from ..covariance import Sites
from ..solvers import Metric, Neighborhoods, Observations
from . import _priors
from ._model import Model
from ._settings import Settings


class Sources:
    """The scales of each source's priors and starts, from its ``residuals`` about the trend."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        labels: tuple[Hashable, ...],
        observations: Observations,
        residuals: Floats,
    ) -> None:
        self.labels = labels
        self.counts = np.bincount(observations.sites.sources, minlength=len(labels))
        #: The source with the most rows.
        self.reference = int(self.counts.argmax())
        #: For each source, how far it stands apart from the reference, from 0 to 1.
        self.standing = np.ones(len(labels))
        # One that the user names stands wholly apart, if it has priors to make up for few rows.
        if len(labels) > 1 and (model.source is None or not settings.has_priors):
            places = np.bincount(observations.distinct.sources, minlength=len(labels))
            self.standing = _priors.standing(places)
            self.standing[self.reference] = 1

        if model.family_class.is_rate:
            variance = _priors.rate_variance(observations, residuals, model.nugget is None)
            variances = np.full(len(labels), variance)
        else:
            variances = _priors.source_variances(
                observations, residuals, self.counts, model.nugget or 0, settings.has_priors
            )
        #: Each source's variance about the trend, drawn towards the reference's if it is scarce.
        self.variances = variances * (variances[self.reference] / variances) ** (1 - self.standing)
        #: The unit of each nugget. A scarce source that varies widely may be that much noisier.
        self.noise_units = np.maximum(variances, self.variances)

    def __len__(self) -> int:
        return len(self.labels)

    def named(self, kind: str, source: int) -> str:
        """The name of one source's own parameter."""
        return kind if len(self) == 1 else f"{kind}[{self.labels[source]}]"

    def correlations(self, sites: Sites, residuals: Floats, reach: float, job: Job) -> Floats:
        """Each source's correlation with the nearest rows of the reference, kept away from 0.

        A step of time counts as far as the ``reach``.
        """
        correlations = np.ones(len(self))
        references = np.flatnonzero(sites.sources == self.reference)
        speed = 0 if sites.times is None else reach / _priors.typical_times(sites.times)[0]
        near = Neighborhoods(sites[references], Metric(speed=speed), job)
        for source in np.setdiff1d(np.flatnonzero(self.counts), self.reference):
            rows = np.flatnonzero(sites.sources == source)[:: self.counts[source] // 2000 + 1]
            nearest = references[near.of(sites[rows], 1, job)[:, 0]]
            a, b = (residuals[own] - residuals[own].mean() for own in (rows, nearest))
            r = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)
            correlations[source] = np.copysign(np.clip(abs(r), 0.3, 0.95), r)
        return correlations
