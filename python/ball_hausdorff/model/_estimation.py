"""From a model and its observations to a solution."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from .._base import Floats, Indices, Job, describe_rows
from ..covariance import SHAPE, Parameter, Resolution, Sites
from ..solvers import (
    Counts,
    Observations,
    ParameterValues,
    SingularError,
    Solution,
    Trend,
    estimate,
    pools_of,
)
from ._links import Links
from ._model import Model, TrainingData
from ._rows import Rows
from ._structure import Structure

#: The sd of the prior on a count's coefficients, for two sds of a covariate or for a class.
#: Without one, a class with no cases would have no finite estimate.
COEFFICIENT_SD = 2.5


def sites_of(
    model: Model, rows: Rows, resolution: Resolution, is_observed: bool, job: Job
) -> Sites:
    """What the model's covariance is evaluated on."""
    assert rows.shapes is not None
    kernel = model.kernel_in(rows.balls.space, rows.shapes.dimension)
    sites = kernel.sites(rows.shapes, job.workers or None, False, rows.balls)
    sites = replace(sites, sources=rows.sources, times=rows.times)
    if not model.settings.splits_shapes or not any(k.is_mean for k in kernel.summands):
        return sites
    is_cut = any(k.support == SHAPE for k in kernel.summands)
    shapes = rows.shapes if is_cut else None
    return sites.with_shape(resolution.parts(shapes, sites, is_observed, job))


def observations_of(
    model: Model, training: TrainingData, job: Job, is_strict: bool = True
) -> tuple[Observations, Counts | None]:
    """The observations on the field's scale. For counts, where their approximation starts."""
    rows, design = training.rows, training.design
    assert rows.values is not None
    resolution = Resolution(rows.balls.centers, rows.balls.space, rows.times)
    sites = sites_of(model, rows, resolution, True, job)
    common = sites, rows.regressors, design.basis(rows.regressors, is_strict)
    if rows.sizes is None:
        links = Links(model.links(design.sources), rows.sources)
        errors = None if rows.errors is None else (rows.errors * links.slope(rows.values)) ** 2
        return Observations(*common, links.forward(rows.values), errors, pools_of(sites)), None
    counts = Counts(rows.values, rows.sizes, model.family == "binomial")
    prior = _coefficient_prior(rows, design.intercepts, counts)
    return Observations(*common, *counts.start(), pools_of(sites), prior), counts


def solve(model: Model, training: TrainingData, job: Job, is_strict: bool = True) -> Solution:
    """Its log-likelihood is that of the response on the user's scale."""
    rows, labels = training.rows, training.design.sources
    observations, counts = observations_of(model, training, job, is_strict)
    structure, trend = Structure(model, labels, observations, job), Trend.of(observations)
    variances = [
        k.parameters()["variance"] for k in (model.kernel.summands if model.kernel else ())
    ]
    is_stated = model.nugget or any(variances) or observations.errors is not None
    if not (is_stated or trend.columns[:, -1].any()):
        return _certain(observations, structure, trend)
    with naming_singular(observations, rows.positions, training.index):
        found = estimate(
            observations,
            structure.starts(),
            model.neighbors_for,
            job,
            limit=model.max_iterations,
            is_restricted=model.settings.is_restricted,
            tolerance=model.settings.tolerance,
            has_uncertainty=model.settings.has_uncertainty,
            counts=counts,
            directed=structure.directed if structure.may_turn else None,
        )
    if model.transform is None or rows.values is None:
        return found
    jacobian = np.log(Links(model.links(labels), rows.sources).slope(rows.values)).sum()
    return replace(found, log_likelihood=found.log_likelihood + float(jacobian))


@contextmanager
def naming_singular(
    observations: Observations, positions: Indices, index: pd.Index | None
) -> Iterator[None]:
    """Words the error for a row that the others determine."""
    try:
        yield
    except SingularError as error:
        row, balls = observations.firsts[error.site], observations.sites.balls
        twins = (balls.centers == balls.centers[row]).all(axis=1) & (
            balls.radii == balls.radii[row]
        )
        where = describe_rows(positions[twins], index)
        cause = (
            f"rows at {where} coincide"
            if twins.sum() > 1
            else f"row at {where} is determined by the others"
        )
        error.args = (f"the covariance is singular because the {cause}; use a nugget above zero",)
        raise


def _certain(observations: Observations, structure: Structure, trend: Trend) -> Solution:
    """The trend is exact, so the likeliest field is none."""
    covariance, note = structure.covariance, "held fixed: the response does not vary"
    variances = {*covariance.nuggets, *(n[0] for t in covariance.terms for n in t.loadings if n)}
    held: dict[str, Parameter] = {
        name: replace(p, value=p.value * (name not in variances), limits=None, note=p.note or note)
        for name, p in covariance.parameters.items()
    }
    draw = ParameterValues(
        replace(covariance, parameters=held), trend.coefficients, 0 * observations.basis
    )
    return Solution(observations, None, draw, np.empty(0), np.inf, 0, True)


def _coefficient_prior(rows: Rows, intercepts: int, counts: Counts) -> Floats:
    """An intercept at the covariates' means lies about the overall rate, and a slope about 0."""
    x = rows.regressors
    is_dummy = ((x == 0) | (x == 1)).all(axis=0)
    prior = np.diag(np.append(np.where(is_dummy, 1, 2 * x.std(axis=0)), 0))[:-1]
    prior[:intercepts, intercepts:-1] = x[:, intercepts:].mean(axis=0)
    cases, size = (values.sum(keepdims=True) for values in (counts.counts, counts.sizes))
    prior[:intercepts, -1] = Counts(cases, size, counts.is_binomial).start()[0]
    return np.asarray(prior / COEFFICIENT_SD)
