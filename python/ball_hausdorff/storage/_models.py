"""The schema of a fit and of a posterior: options, observations and parameters."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import pandas as pd

from .. import covariance as kernels
from ..covariance import Covariance, Parameter, Parts, Sites, Term
from ..model import Covariate, Design, Estimated, Fit, Model, Rows, TrainingData, internals
from ..solvers import (
    FamilyParameters,
    Observations,
    ParameterUncertainty,
    ParameterValues,
    Solution,
)
from ..stan import Posterior
from ..stan._draws import Draws
from ..stan._sampled import Sampled
from ._schema import (
    Record,
    attributes,
    build_balls,
    build_call,
    build_space,
    describe_balls,
    describe_call,
    describe_space,
    entries,
)

KERNELS = (
    *("AveragedMatern", "Exponential", "Matern", "PoweredExponential", "SmoothMatern"),
    *("BlockAverage", "Sum", "Coincident"),
)
_OPTIONS = (
    *("response", "covariates", "source", "by_source", "neighbors", "nugget", "error"),
    *("transform", "family", "offset", "trials", "time", "max_iterations", "weights"),
)
_ROWS = ("positions", "sources", "regressors", "times", "errors", "sizes", "values")
_DESIGN = ("source", "sources", "own_intercepts")
_COVARIATE = ("name", "levels", "sources", "is_own")
_PARTS = ("centers", "radii", "weights", "offsets", "times")
_WORKING = ("regressors", "basis", "values", "errors", "pools", "prior", "shifts")
_PARAMETER = ("value", "limits", "transform", "unit", "note")
_TERM = ("names", "loadings", "is_separate")
_DRAWS = (
    *("notes", "sampler", "site_rows", "log_likelihood"),
    *("linear_predictor", "linked_rates", "has_gamma_effects"),
)
_SEARCH = ("standard_errors", "log_likelihood", "iterations", "converged")


def describe_model(fitted: Any) -> Record:
    """Turn a ``Fit`` or a ``Posterior`` into its record."""
    if isinstance(fitted, Posterior):
        kind = "Posterior"
        fitted = fitted._sampled  # noqa: SLF001
        working = fitted.observations
        parameters = _describe_posterior(fitted)
    else:
        kind = "Fit"
        fitted = internals(fitted)
        working = fitted.solution.observations
        parameters = _describe_solution(fitted.solution) | {"ceilings": fitted.ceilings}
    return {
        "kind": kind,
        "options": _describe_options(fitted.model),
        "observations": _describe_observations(fitted.training, fitted.frame, working),
        "parameters": parameters,
    }


def build_model(record: Record) -> Fit | Posterior:
    """Make the ``Fit`` or ``Posterior`` that a record describes."""
    model = _build_options(record["options"])
    training, frame, working = _build_observations(record["observations"])
    parameters = record["parameters"]
    covariance = _build_covariance(parameters["covariance"])
    if record["kind"] == "Fit":
        solution = _build_solution(parameters, covariance, working)
        return Fit(Estimated(model, training, solution, frame, parameters.get("ceilings")))
    draws = Draws(
        parameters=parameters["draws"],
        diagnostics=pd.DataFrame.from_dict(parameters["diagnostics"], "index"),
        **entries(parameters, _DRAWS),
    )
    neighbors = parameters["neighbors"]
    return Posterior(Sampled(model, training, frame, working, covariance, neighbors, draws))


def describe_kernel(kernel: kernels.Kernel) -> Record:
    """Turn a kernel into its record."""
    record = describe_call(kernel, kernels, KERNELS)
    if "kernel" in record:
        record["kernel"] = describe_kernel(record["kernel"])
    if "terms" in record:
        record["terms"] = tuple(map(describe_kernel, record["terms"]))
    return record


def build_kernel(record: Record) -> Any:
    """Make the kernel that a record describes."""
    if "kernel" in record:
        record = record | {"kernel": build_kernel(record["kernel"])}
    if "terms" in record:
        record = record | {"terms": tuple(map(build_kernel, record["terms"]))}
    return build_call(record, kernels, KERNELS)


def _describe_options(model: Model) -> Record:
    return {
        **attributes(model, _OPTIONS),
        "kernel": model.kernel and describe_kernel(model.kernel),
        "space": describe_space(model.space),
    }


def _build_options(record: Record) -> Model:
    return Model(
        **entries(record, _OPTIONS),
        kernel=record["kernel"] and build_kernel(record["kernel"]),
        space=build_space(record["space"]),
    )


def _describe_observations(
    training: TrainingData, frame: gpd.GeoSeries | None, working: Observations
) -> Record:
    design = training.design
    return {
        "index": training.index,
        "geometries": None if frame is None else frame.array,
        "is_dated": training.is_dated,
        "design": {
            **attributes(design, _DESIGN),
            "covariates": [attributes(covariate, _COVARIATE) for covariate in design.covariates],
        },
        "rows": attributes(training.rows, _ROWS),
        "balls": describe_balls(training.rows.balls),
        "parts": {key: attributes(parts, _PARTS) for key, parts in working.sites.sets.items()},
        "working": attributes(working, _WORKING),
    }


def _build_observations(record: Record) -> tuple[TrainingData, gpd.GeoSeries | None, Observations]:
    covariates = [Covariate(**entries(own, _COVARIATE)) for own in record["design"]["covariates"]]
    design = Design(**entries(record["design"], _DESIGN), covariates=tuple(covariates))
    balls = build_balls(record["balls"])
    rows = Rows(**entries(record["rows"], _ROWS), balls=balls, shapes=None)
    training = TrainingData(design, rows, record["index"], record["is_dated"])
    geometries = record["geometries"]
    frame = None if geometries is None else gpd.GeoSeries(geometries, record["index"])
    sets = {key: Parts(**entries(parts, _PARTS)) for key, parts in record["parts"].items()}
    sites = Sites(balls.space, Parts(balls.centers, balls.radii), rows.sources, sets, rows.times)
    return training, frame, Observations(sites, **entries(record["working"], _WORKING))


def _describe_covariance(covariance: Covariance) -> Record:
    return {
        "parameters": {
            name: attributes(parameter, _PARAMETER)
            for name, parameter in covariance.parameters.items()
        },
        "terms": [
            {"kernel": describe_kernel(term.kernel), **attributes(term, _TERM)}
            for term in covariance.terms
        ],
        "nuggets": covariance.nuggets,
        "repeats": covariance.repeats,
    }


def _build_covariance(record: Record) -> Covariance:
    parameters = {
        name: Parameter(**entries(parameter, _PARAMETER))
        for name, parameter in record["parameters"].items()
    }
    terms = [Term(build_kernel(term["kernel"]), **entries(term, _TERM)) for term in record["terms"]]
    return Covariance(parameters, tuple(terms), record["nuggets"], record["repeats"])


def _describe_values(values: ParameterValues) -> Record:
    return {
        "values": {name: parameter.value for name, parameter in values.covariance.free.items()},
        "coefficients": values.coefficients,
        "coefficient_factor": values.factor,
    }


def _build_values(record: Record, covariance: Covariance) -> ParameterValues:
    moved = covariance.with_values(record.get("values", {}))
    return ParameterValues(moved, record["coefficients"], record["coefficient_factor"])


def _describe_solution(solution: Solution) -> Record:
    uncertainty = solution.uncertainty
    return {
        "covariance": _describe_covariance(solution.estimate.covariance),
        "neighbors": solution.neighbors,
        "coefficients": solution.estimate.coefficients,
        "coefficient_factor": solution.estimate.factor,
        **attributes(solution, _SEARCH),
        "family": [
            {
                "parameters": {n: attributes(p, _PARAMETER) for n, p in group.parameters.items()},
                "standard_errors": group.standard_errors,
            }
            for group in solution.family_parameters
        ],
        "uncertainty": uncertainty
        and {
            "points": list(map(_describe_values, uncertainty.draws)),
            "weights": uncertainty.weights,
            "steps": uncertainty.steps,
        },
    }


def _build_solution(record: Record, covariance: Covariance, working: Observations) -> Solution:
    uncertainty = record["uncertainty"]
    if uncertainty is not None:
        points = tuple(_build_values(point, covariance) for point in uncertainty["points"])
        uncertainty = ParameterUncertainty(points, uncertainty["weights"], uncertainty["steps"])
    groups = [
        FamilyParameters(
            {n: Parameter(**entries(p, _PARAMETER)) for n, p in group["parameters"].items()},
            group["standard_errors"],
        )
        for group in record.get("family", ())
    ]
    return Solution(
        family_parameters=tuple(groups),
        observations=working,
        neighbors=record["neighbors"],
        estimate=_build_values(record, covariance),
        uncertainty=uncertainty,
        **entries(record, _SEARCH),
    )


def _describe_posterior(sampled: Sampled) -> Record:
    return {
        "covariance": _describe_covariance(sampled.covariance),
        "neighbors": sampled.neighbors,
        "draws": sampled.draws.parameters,
        "diagnostics": sampled.draws.diagnostics.to_dict("index"),
        **attributes(sampled.draws, _DRAWS),
    }
