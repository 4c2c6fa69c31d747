"""Reads the pickles of commit c390b52, whose classes have since moved or gone.

``stan._migration.migrated(state)`` makes today's ``Posterior`` from an old one's ``vars``:

- ``_model``, with the attributes ``problem``, ``parameters``, ``is_poisson``, ``is_latent``
  and ``offset``. :func:`migrated_parts` turns the first two into today's objects.
- ``_run``, with the attributes ``variables``, ``sampler`` and ``diagnostics``.
- ``_site_rows``, ``_centre``, ``_unit``, ``divergences``, ``r_hat``, ``ess``, ``problems``,
  ``converged``, ``sources`` and ``neighbors``.

In it, kernels, spaces and balls are today's. Each other old record has only its fields.
"""

from __future__ import annotations

import io
import pickle
import re
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import covariance, geometry
from ..covariance import Covariance, Parameter, Parts, Sites, Term
from ..solvers import Observations, ParameterValues, Solution
from ._design import Covariate, Design
from ._fit import Fit
from ._model import BY_SOURCE, Model, TrainingData
from ._rows import Rows

State = dict[str, Any]

#: Every old object that cannot be read as it is names one of these modules.
_GONE = re.compile(rb"ball_hausdorff\.(_balls|_spaces|_validity|kernels)")
_FIELDS_ONLY = ("Covariance", "Design", "Estimate", "Model", "Parameter", "Problem", "Sites")
_Run = namedtuple("_Run", ["variables", "sampler", "diagnostics"])


class _Fields:
    """An old record, without its methods."""


def unpickled(data: bytes, name: str, posterior: Callable[[State], Any]) -> Any:
    """What an old pickle or one of today's holds. ``name`` starts an error."""
    makers = {"Fit": _fit, "NeighborIndex": _index, "Posterior": posterior}
    classes: dict[str, type] = dict.fromkeys(_FIELDS_ONLY, _Fields) | {"Run": _Run}
    classes |= {own: _becoming(make) for own, make in makers.items()}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, own: str) -> Any:
            if module.startswith("ball_hausdorff."):
                if found := classes.get(own) or getattr(geometry, own, None):
                    return found
                module = covariance.__name__ if own in covariance.__all__ else module
            return super().find_class(module, own)

    try:
        return Unpickler(io.BytesIO(data)).load() if _GONE.search(data) else pickle.loads(data)
    except (EOFError, pickle.UnpicklingError) as error:
        raise ValueError(f"{name} is truncated or damaged ({error}); copy it again") from error


def migrated_parts(
    problem: Any, parameters: Sequence[Any]
) -> tuple[Model, TrainingData, Observations, Covariance]:
    """An old ``Problem`` and list of ``Parameter`` as a plain Gaussian model."""
    old, balls, kernel, n = problem.design, problem.sites.balls, problem.kernel, len(problem.values)
    every = tuple(range(len(old.sources)))
    covariates = tuple(Covariate(name, levels, every) for name, levels in old.covariates)
    model = Model(
        problem.response,
        tuple(covariate.name for covariate in covariates),
        old.source,
        kernel,
        tuple(name for name in BY_SOURCE if name in problem.by_source),
        problem.neighbors,
        problem.nugget,
        space=balls.space,
    )
    rows = Rows(
        np.arange(n), balls, None, problem.sources, problem.regressors, values=problem.values
    )
    design = Design(old.source, old.sources, old.own_intercepts, covariates)
    training = TrainingData(design, rows, pd.RangeIndex(n) if balls.index is None else balls.index)
    sets = {}
    if problem.sites.samples is not None:
        points, counts = problem.sites.samples.reshape(-1, 2), np.full(n, kernel.points)
        weights = np.full(len(points), 1 / kernel.points)
        sets[kernel.support] = Parts.of(points, np.zeros(len(points)), weights, counts)
    sites = Sites(balls.space, Parts(balls.centers, balls.radii), problem.sources, sets)
    observations = Observations(sites, problem.regressors, problem.transform, problem.values)
    owned = {(p.kind, source): p.name for p in parameters for source in p.sources}
    shape = {p.kind: p.name for p in parameters if not p.sources}
    found = Covariance(
        {p.name: Parameter(p.value, p.limits, note=p.note) for p in parameters},
        (Term(kernel, shape, tuple((owned["variance", s],) for s in every)),),
        tuple(owned["nugget", s] for s in every),
        (None,) * len(every),
    )
    return model, training, observations, found


def _fit(state: State) -> Fit:
    old = state["_found"]
    model, training, observations, found = migrated_parts(state["_problem"], old.parameters)
    draw = ParameterValues(found, old.coefficients, old.coefficient_factor)
    errors = old.standard_errors[[p.limits is not None for p in old.parameters]]
    ending = old.log_likelihood, old.iterations, old.converged
    return Fit(model, training, Solution(observations, state["neighbors"], draw, errors, *ending))


def _index(state: State) -> geometry.NeighborIndex:
    options = {name: state[f"_{name}"] for name in ("workers", "progress")}
    return geometry.NeighborIndex(state["_balls"], radius_weight=state["_weight"], **options)


def _becoming(make: Callable[[State], Any]) -> type:
    """Pickle hands out an object before it has its state, so that object must change in place."""

    class Old:
        def __setstate__(self, state: State) -> None:
            made = make(state)
            self.__class__, self.__dict__ = type(made), vars(made)

    return Old
