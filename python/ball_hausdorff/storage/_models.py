"""The schema of a fit and of a posterior: options, observations and parameters."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import geopandas as gpd
import pandas as pd

from .. import covariance as kernels
from ..covariance import Covariance, Parameter, Parts, Sites, Term
from ..model import (
    Covariate,
    Design,
    Effects,
    Fit,
    Fitted,
    Joint,
    Model,
    Rows,
    TrainingData,
    internals,
)
from ..solvers import (
    Observations,
    ParameterUncertainty,
    ParameterValues,
    Solution,
)
from ..stan import Posterior
from ..stan._draws import Draws
from ..stan._sampled import Sampled
from ._schema import BALLS, SPACE, Call, Each, Fields, Record

KERNEL = Call(
    kernels,
    (
        *("AveragedMatern", "Exponential", "Matern", "PoweredExponential", "SmoothMatern"),
        *("BlockAverage", "Sum", "Coincident", "Microscale"),
    ),
)
_OPTIONS = Fields(
    Model,
    *("response", "covariates", "source", "by_source", "neighbors", "nugget", "error"),
    *("transform", "family", "offset", "trials", "time", "max_iterations", "weights"),
    *("smooth", "groups"),
    kernel=KERNEL,
    space=SPACE,
)

_COVARIATE = Fields(Covariate, "name", "levels", "sources", "is_own", "is_smooth")
DESIGN = Fields(
    Design,
    "source",
    "sources",
    "own_intercepts",
    covariates=Each(_COVARIATE),
    effects=Each(_COVARIATE),
)
_JOINT = Fields(Joint, "members", "knots", "scale", "projection")
_EFFECTS = Fields(Effects, "ranges", "ranks", "centres", "factors", joints=Each(_JOINT))
_TRAINING = Fields(TrainingData, "index", "is_dated", design=DESIGN)
_PARTS = Fields(Parts, "centers", "radii", "weights", "offsets", "times")
_ROWS = Fields(
    Rows,
    *("positions", "sources", "regressors", "times", "sizes", "values", "censoring"),
    parts=_PARTS,
)
_WORKING = Fields(
    Observations, "regressors", "basis", "values", "errors", "pools", "prior", "shifts", "penalised"
)

_PARAMETERS = Each(Fields(Parameter, "value", "limits", "transform", "unit", "note"))
_TERM = Fields(Term, "names", "loadings", "is_separate", kernel=KERNEL)
COVARIANCE = Fields(
    Covariance,
    *("nuggets", "repeats", "family", "is_tabulated"),
    parameters=_PARAMETERS,
    terms=Each(_TERM),
)
_SEARCH = Fields(
    Solution, "neighbors", "standard_errors", "log_likelihood", "iterations", "converged"
)
_DRAWS = Fields(
    Draws,
    *("notes", "sampler", "site_rows", "log_likelihood"),
    *("linear_predictor", "linked_rates", "has_gamma_effects"),
)


def describe_model(value: Any) -> Record:
    """Turn a ``Fit`` or a ``Posterior`` into its record."""
    fitted: Any
    if isinstance(value, Posterior):
        kind = "Posterior"
        fitted = value._sampled  # noqa: SLF001
        parameters = _DRAWS.describe(fitted.draws) | {
            "covariance": COVARIANCE.describe(fitted.covariance),
            "neighbors": fitted.solution.neighbors,
            "draws": fitted.draws.parameters,
            "diagnostics": fitted.draws.diagnostics.to_dict("index"),
        }
    else:
        kind = "Fit"
        fitted = internals(value)
        parameters = _describe_solution(fitted.solution) | {"ceilings": fitted.ceilings}
    working = fitted.solution.observations
    observations = _TRAINING.describe(fitted.training) | {
        "geometries": None if fitted.frame is None else fitted.frame.array,
        "effects": fitted.training.effects and _EFFECTS.describe(fitted.training.effects),
        "rows": _ROWS.describe(fitted.training.rows),
        "balls": BALLS.describe(fitted.training.rows.balls),
        "parts": Each(_PARTS).describe(working.sites.sets),
        "working": _WORKING.describe(working),
    }
    return {
        "kind": kind,
        "options": _OPTIONS.describe(fitted.model),
        "observations": observations,
        "parameters": parameters,
    }


def build_model(record: Record) -> Fit | Posterior:
    """Make the ``Fit`` or ``Posterior`` that a record describes."""
    model = _OPTIONS.build(record["options"])
    observed = record["observations"]
    balls = BALLS.build(observed["balls"])
    rows = _ROWS.build(observed["rows"], balls=balls, shapes=None)
    training = _TRAINING.build(observed, rows=rows)
    if effects := observed.get("effects"):
        training = replace(training, effects=_EFFECTS.build(effects, design=training.design))
    geometries = observed["geometries"]
    frame = None if geometries is None else gpd.GeoSeries(geometries, training.index)
    sets = Each(_PARTS).build(observed["parts"])
    sites = Sites(balls.space, Parts(balls.centers, balls.radii), rows.sources, sets, rows.times)
    working = _WORKING.build(observed["working"], sites=sites)

    parameters = record["parameters"]
    covariance = COVARIANCE.build(parameters["covariance"])
    if record["kind"] == "Fit":
        solution = _build_solution(parameters, covariance, working)
        return Fit(Fitted(model, training, solution, frame, parameters.get("ceilings")))
    diagnostics = pd.DataFrame.from_dict(parameters["diagnostics"], "index")
    draws = _DRAWS.build(parameters, parameters=parameters["draws"], diagnostics=diagnostics)
    neighbors = parameters["neighbors"]
    return Posterior(Sampled(model, training, frame, working, covariance, neighbors, draws))


def _describe_values(values: ParameterValues) -> Record:
    return {
        "values": {name: parameter.value for name, parameter in values.covariance.free.items()},
        "coefficients": values.coefficients,
        "coefficient_factor": values.factor,
        "readings": values.readings,
    }


def _build_values(record: Record, covariance: Covariance) -> ParameterValues:
    moved = covariance.with_values(record.get("values", {}))
    return ParameterValues(
        moved, record["coefficients"], record["coefficient_factor"], record.get("readings")
    )


def _describe_solution(solution: Solution) -> Record:
    uncertainty = solution.uncertainty
    return _SEARCH.describe(solution) | {
        "covariance": COVARIANCE.describe(solution.estimate.covariance),
        "coefficients": solution.estimate.coefficients,
        "coefficient_factor": solution.estimate.factor,
        "uncertainty": uncertainty
        and {
            "points": list(map(_describe_values, uncertainty.draws)),
            "weights": uncertainty.weights,
            "steps": uncertainty.steps,
        },
    }


def _build_solution(record: Record, covariance: Covariance, working: Observations) -> Any:
    uncertainty = record["uncertainty"]
    if uncertainty is not None:
        points = tuple(_build_values(point, covariance) for point in uncertainty["points"])
        uncertainty = ParameterUncertainty(points, uncertainty["weights"], uncertainty["steps"])
    return _SEARCH.build(
        record,
        observations=working,
        estimate=_build_values(record, covariance),
        uncertainty=uncertainty,
    )
