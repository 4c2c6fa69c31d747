"""From a model and its observations to a solution."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from .._base import Floats, Indices, Job, describe_rows
from ..covariance import SHAPE, Parameter, Resolution, Sites
from ..families import Family
from ..solvers import (
    Approximation,
    Observations,
    ParameterValues,
    SingularError,
    Solution,
    Support,
    Trend,
    TrueLikelihood,
    estimate,
    has_parts,
    pools_of,
    with_directions,
)
from ._design import Design
from ._family import family_parameters
from ._model import Model, TrainingData
from ._pieces import with_parts
from ._rows import Rows
from ._structure import INTERCEPT_VARIANCE, Structure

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
    if rows.parts is not None:
        return with_parts(sites, rows.parts, kernel)
    if not model.settings.splits_shapes or not any(k.is_mean for k in kernel.summands):
        return sites
    is_cut = any(k.support == SHAPE for k in kernel.summands)
    shapes = rows.shapes if is_cut else None
    return sites.with_shape(resolution.parts(shapes, sites, is_observed, job))


def observations_of(
    model: Model, training: TrainingData, job: Job, is_strict: bool = True
) -> tuple[Observations, Approximation]:
    """The responses on the link's scale, each taken alone, and the likelihood behind them."""
    rows, design = training.rows, training.design
    assert rows.values is not None, "the rows were observed"
    resolution = model.resolution(training)
    finest = sites_of(model, rows, resolution, True, job)
    homes = resolution.homes(finest.parts(SHAPE), job)
    sites = finest if homes is None else finest.merged(homes)
    start = family_parameters(model, training)
    is_logged = model.is_logged(training, start)
    support = Support(finest, rows.regressors, rows.pieces, sites.merged(), is_logged, homes)
    family_at = partial(model.family_of, rows, design.sources)
    family = family_at(start)
    values, errors = family.start(rows.values)
    is_exact = bool(family.is_exact(rows.values).all())
    # Each effect's column is a column of the basis too, where the penalised come first.
    effects = len(training.effect_variances)
    basis = linalg.block_diag(design.basis(rows.regressors, is_strict), np.eye(effects))
    observations = Observations(
        sites,
        rows.regressors,
        np.roll(basis, effects, axis=1),
        values,
        None if is_exact and np.isnan(rows.sizes).all() else errors,
        pools_of(sites),
        _coefficient_prior(training, family, rows.values) if family.is_rate else None,
        penalised=training.effect_variances,
    )
    truth = TrueLikelihood(rows.values, rows.sources, family_at)
    if precisions := model.settings.slope_precisions:
        prior = np.eye(len(precisions), len(basis) + 1, 1) * np.c_[list(precisions)]
        observations = replace(observations, prior=prior)
    return observations, Approximation(truth, is_exact, support)


def solve(model: Model, training: TrainingData, job: Job, is_strict: bool = True) -> Solution:
    """The estimates, with the log-likelihood of the response on the user's scale."""
    rows = training.rows
    observations, approximation = observations_of(model, training, job, is_strict)
    structure = Structure(model, training, observations, job)
    trend = Trend.of(observations)
    kernels = model.kernel.summands if model.kernel else ()
    is_stated = model.nugget or any(k.parameters()["variance"] for k in kernels)
    if not (is_stated or not np.isnan(rows.sizes).all() or trend.columns[:, -1].any()):
        return _certain(observations, structure, trend)
    if INTERCEPT_VARIANCE in structure.covariance.parameters:
        observations = _with_shrunk_intercept(observations, training.design, structure, is_strict)
    varies = rows.pieces is not None or has_parts(structure.covariance, observations.sites)
    if varies and not approximation.truth.family_at(structure.covariance).link.is_identity:
        observations = replace(observations, shifts=np.zeros(len(rows)))
    else:
        approximation = replace(approximation, support=None)
    has_curved_means = approximation.support is not None and bool(rows.balls.has_area.any())
    directed = partial(with_directions, has_curved_means=has_curved_means)
    with naming_singular(observations, rows.positions, training.index):
        solution = estimate(
            observations,
            approximation,
            structure.parameters.starts(structure.covariance),
            model.neighbors_for,
            job,
            limit=model.max_iterations,
            is_restricted=model.settings.is_restricted,
            tolerance=model.settings.tolerance,
            has_uncertainty=model.settings.has_uncertainty,
            directed=directed if structure.may_turn else None,
        )
    family = approximation.truth.family_at(solution.estimate.covariance)
    if not family.is_rate:
        return solution
    excess = family.excess(approximation.truth.responses, COEFFICIENT_SD**-2)
    return _lowered(solution, excess, training.design.intercepts)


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


def _with_shrunk_intercept(
    observations: Observations, design: Design, structure: Structure, is_strict: bool
) -> Observations:
    """Of two sources with intercepts, gives the scarcer the other's plus a penalised difference."""
    count = observations.regressors.shape[1]
    # This takes the coefficients with one intercept to those with two.
    shared = np.eye(count - 1)[[0, *range(count - 1)]]
    common = replace(design, own_intercepts=False).basis(
        observations.regressors @ shared, is_strict
    )
    basis = [
        observations.basis[:, : len(observations.penalised)],
        np.eye(count)[:, [1 - structure.reference]],
        shared[:, : len(common)] @ common,
    ]
    penalised = (*observations.penalised, INTERCEPT_VARIANCE)
    return replace(observations, basis=np.hstack(basis), penalised=penalised)


def _lowered(solution: Solution, excess: float, intercepts: int) -> Solution:
    """The same solution, with η lower by ``excess`` everywhere."""

    def lowered(own: ParameterValues) -> ParameterValues:
        coefficients = own.coefficients - excess * (np.arange(len(own.coefficients)) < intercepts)
        readings = own.readings and (own.readings[0] - excess, *own.readings[1:])
        return own._replace(coefficients=coefficients, readings=readings)

    seen, doubt = solution.observations, solution.uncertainty
    return replace(
        solution,
        observations=seen.with_values(seen.values - excess, seen.errors, seen.shifts),
        estimate=lowered(solution.estimate),
        uncertainty=doubt and doubt._replace(draws=tuple(map(lowered, doubt.draws))),
    )


def _certain(observations: Observations, structure: Structure, trend: Trend) -> Solution:
    """The trend is exact, so the likeliest field is none."""
    covariance, note = structure.covariance, "held fixed: the response does not vary"
    variances = {*covariance.nuggets, *(n[0] for t in covariance.terms for n in t.loadings if n)}
    variances |= set(observations.penalised)
    held: dict[str, Parameter] = {
        name: replace(p, value=p.value * (name not in variances), limits=None, note=p.note or note)
        for name, p in covariance.parameters.items()
    }
    draw = ParameterValues(
        replace(covariance, parameters=held), trend.coefficients, 0 * observations.basis
    )
    return Solution(observations, None, draw, np.empty(0), np.inf, 0, True)


def _coefficient_prior(training: TrainingData, family: Family, responses: Floats) -> Floats:
    """An intercept at the covariates' means lies about the overall rate, and a slope about 0."""
    rows, intercepts = training.rows, training.design.intercepts
    count = len(training.design.names)
    x = (rows.regressors if rows.pieces is None else rows.pieces.regressors)[:, :count]
    is_dummy = ((x == 0) | (x == 1)).all(axis=0)
    prior = np.zeros((count, rows.regressors.shape[1] + 1))
    np.fill_diagonal(prior, np.where(is_dummy, 1, 2 * x.std(axis=0)))
    prior[:intercepts, intercepts:count] = rows.regressors[:, intercepts:count].mean(axis=0)
    prior[:intercepts, -1] = family.overall(responses)
    return np.asarray(prior / COEFFICIENT_SD)
