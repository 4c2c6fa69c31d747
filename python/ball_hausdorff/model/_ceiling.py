"""Keeps the means of a fit on the log scale near those of the data.

Zeros and low values can give the field a large variance. A normal field is symmetric, so it then
expects peaks far above any that were seen, and those inflate the mean. Where the left-out
predictions show that, the inverse link levels off at the height that puts their total right.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

from .._base import Floats, Job, warn
from ..families import Family, Log
from ..solvers import Cavities, Solution, cavities, solver_for, within_variance
from ._model import Model, TrainingData


def ceilings(
    model: Model, training: TrainingData, solution: Solution, job: Job, warns: bool
) -> dict[int, float]:
    """The highest value to predict, for each source whose left-out means are too high without one.

    If it ``warns``, it names any source whose left-out means still miss the observed total.
    """
    rows, labels = training.rows, training.design.sources
    logged = [source for source, link in enumerate(model.links(labels)) if link == "log"]
    if not logged or np.isinf(solution.log_likelihood):
        return {}
    assert rows.values is not None, "the rows were observed"
    observations, estimate = solution.observations, solution.estimate
    solver = solver_for(observations.distinct, solution.neighbors, estimate.covariance, job)
    left_out = cavities(observations, solver, estimate, job)
    errors = np.zeros(len(rows)) if observations.errors is None else observations.errors
    fitted = Log().moments(*left_out.given(observations.on_link_scale, errors))[0]
    families = model.family_of(rows, labels)
    found = {}
    for source in logged:
        own = np.flatnonzero(rows.sources == source)
        family, responses, cavity = families[own], rows.values[own], left_out.at(own)
        if not responses.any():
            continue
        tolerance = _tolerance(family, responses)
        excess = _excess(np.inf, family, responses, cavity)
        # The peaks inside an area were never seen, so nothing shows them to be too high.
        if excess > tolerance and observations.shifts is None:
            # What is left of the excess shrinks as the evidence grows, with no jump.
            wanted = tolerance**2 / excess
            # It stays above the rate of the average case, and above any value read exactly.
            exact = responses[family.is_exact(responses)]
            lowest = max(np.average(fitted[own], weights=responses), exact.max(initial=0))
            found[source] = _ceiling(wanted, lowest, family, responses, cavity)
            excess = _excess(found[source], family, responses, cavity)
        if warns and abs(excess) > max(tolerance, np.log(1.25)):
            of = f" of the source {labels[source]!r}" if len(labels) > 1 else ""
            remedy = "use the median, try transform='sqrt', or add" if excess > 0 else "add"
            warn(
                f"predicted from the others, the rows{of} total {np.exp(excess):.2g} times what "
                f"was observed, so means away from the data are unreliable; {remedy} a covariate "
                "that tells high places from low",
                UserWarning,
            )
        elif warns and observations.shifts is not None:
            spread = within_variance(estimate.covariance, observations.sites[own], job)
            _warn_of_peaks(float(np.sqrt(max(np.median(spread), 0))))
    return found


def _warn_of_peaks(sd: float) -> None:
    """Warns if the field's ``sd`` within a row puts half of the row's mean in 2% of its area."""
    if sd > 2:
        warn(
            f"the field has an sd of {sd:.2g} on the log scale within a row, so means over smaller "
            "areas rest on peaks that the data cannot show; use the median, use bh.downscale, or "
            "add a covariate that tells high places from low",
            UserWarning,
        )


def _tolerance(family: Family, responses: Floats) -> float:
    """Three standard errors of the logarithm of the observed total, and at least 0.1."""
    gaps = responses / responses.sum() - family.exposure / family.exposure.sum()
    counting = 1 / responses.sum() if family.is_discrete else 0
    return max(3 * float(np.sqrt(max(gaps @ gaps, counting))), 0.1)


def _excess(ceiling: float, family: Family, responses: Floats, cavity: Cavities) -> float:
    """The logarithm of the left-out means' total over the observed total."""
    means = Log(ceiling).moments(cavity.mean, cavity.variance)[0]
    return float(np.log(family.exposure @ means / responses.sum()))


def _ceiling(
    wanted: float, lowest: float, family: Family, responses: Floats, cavity: Cavities
) -> float:
    """The ceiling that leaves the ``wanted`` excess, or the ``lowest`` that may be used."""

    def gap(height: float) -> float:
        return _excess(lowest * np.exp(height), family, responses, cavity) - wanted

    # At no height it would make the highest observation impossible.
    low, high = 0.01, 100.0
    if gap(low) * gap(high) > 0:
        return float(lowest * np.exp(low if gap(low) > 0 else high))
    return float(lowest * np.exp(optimize.brentq(gap, low, high, xtol=1e-6)))
