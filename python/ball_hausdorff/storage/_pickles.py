"""The migration from the pickles of commit c390b52, whose classes have since moved or gone.

Each old object is read as its fields alone, and turned into the schema's plain data.
"""

from __future__ import annotations

import io
import pickle
import re
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .. import covariance
from ..geometry import NeighborIndex
from ..stan._cmdstan import Run
from ..stan._draws import named_draws
from ._format_2 import from_format_2
from ._models import COVARIANCE, DESIGN, KERNEL
from ._schema import SPACE, Record, build

#: Every old object that cannot be read as it is names one of these modules.
_GONE = re.compile(rb"ball_hausdorff\.(_balls|_spaces|_validity|kernels)")
#: The fields of old balls, in the order of their state.
_BALLS = ("centers", "radii", "has_area", "space", "crs", "index")


class _Old:
    """An old object's fields, without its methods."""

    def __setstate__(self, state: Record | tuple[Any, ...]) -> None:
        fields = zip(_BALLS, state, strict=True) if isinstance(state, tuple) else state.items()
        vars(self).update((name.lstrip("_"), value) for name, value in fields)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("ball_hausdorff."):
            return super().find_class(module, name)
        if name in ("Validity", "Cnd"):
            return getattr(covariance, name)
        return Run if name == "Run" else type(name, (_Old,), {})


def unpickle(data: bytes, name: str) -> Any:
    """Open an old pickle, or one of today's. ``name`` starts an error."""
    try:
        if not _GONE.search(data):
            return pickle.loads(data)
        unpickler = _Unpickler(io.BytesIO(data))
        value = unpickler.load()
    except (EOFError, pickle.UnpicklingError) as error:
        raise ValueError(f"{name} is truncated or damaged ({error}); copy it again") from error
    objects: list[Any] = [own for own in unpickler.memo.copy().values() if isinstance(own, _Old)]
    successors = list(map(_successor, objects))
    # The objects may lie anywhere in the user's own containers, so each changes in place.
    for old, new in zip(objects, successors, strict=True):
        old.__dict__ = vars(new)
        old.__class__ = type(new)
    return value


def _successor(old: Any) -> Any:
    """Make today's object for an old public one."""
    kind = type(old).__name__
    for schema in (SPACE, KERNEL):
        if kind in schema.kinds:
            return schema.build(_call(old))
    if kind == "NeighborIndex":
        options = {"workers": old.workers, "progress": old.progress}
        return NeighborIndex(build(_call(old.balls)), radius_weight=old.weight, **options)
    migrate = {"Balls": _call, "Fit": _fit, "Posterior": _posterior}.get(kind)
    return old if migrate is None else build(from_format_2(migrate(old)))


def _call(old: Any) -> Record:
    """Describe a space, a kernel or balls, whose fields were their public arguments."""
    fields = {name: _call(v) if isinstance(v, _Old) else v for name, v in vars(old).items()}
    return {"kind": type(old).__name__, **fields}


def _fit(old: Any) -> Record:
    found = old.found
    is_free = [parameter.limits is not None for parameter in found.parameters]
    return {
        "kind": "Fit",
        "options": _options(old.problem),
        "observations": _observations(old.problem),
        "parameters": {
            **vars(found),
            "covariance": _covariance(old.problem, found.parameters),
            "neighbors": old.neighbors,
            "standard_errors": found.standard_errors[is_free],
            "uncertainty": None,
        },
    }


def _posterior(old: Any) -> Record:
    """Describe a posterior, which kept no geometries and no pointwise likelihood."""
    model = old.model
    options = _options(model.problem)
    observations = _observations(model.problem)
    described = _covariance(model.problem, model.parameters)
    design = DESIGN.build(observations["design"])
    positions = range(len(model.problem.values)) if "eta[1]" in old.run.diagnostics.index else ()
    draws, notes, diagnostics = named_draws(design, COVARIANCE.build(described), old.run, positions)
    linear_predictor = None
    if model.is_poisson:
        options |= {"family": "poisson", "offset": model.offset}
        blanks = [None] * len(model.problem.values)
        observations["geometries"] = gpd.array.from_shapely(blanks, model.problem.sites.balls.crs)
        linear_predictor = old.centre + old.run.variables["eta"]
    return {
        "kind": "Posterior",
        "options": options,
        "observations": observations,
        "parameters": {
            "draws": draws,
            "notes": notes,
            "diagnostics": diagnostics.to_dict("index"),
            "covariance": described,
            "neighbors": old.neighbors,
            "site_rows": old.site_rows,
            "sampler": old.run.sampler,
            "linear_predictor": linear_predictor,
            "linked_rates": linear_predictor,
            "has_gamma_effects": False,
        },
    }


def _options(problem: Any) -> Record:
    return {
        "response": problem.response,
        "neighbors": problem.neighbors,
        "nugget": problem.nugget,
        "covariates": tuple(name for name, _ in problem.design.covariates),
        "source": problem.design.source,
        "kernel": _call(problem.kernel),
        "by_source": tuple(
            name for name in ("intercept", "variance", "nugget") if name in problem.by_source
        ),
        "family": "gaussian",
        "space": _call(problem.sites.balls.space),
        "max_iterations": 200,
    }


def _observations(problem: Any) -> Record:
    design = problem.design
    balls = problem.sites.balls
    n = len(problem.values)
    everywhere = {"sources": tuple(range(len(design.sources))), "is_own": False}
    covariates = [{"name": name, "levels": own, **everywhere} for name, own in design.covariates]
    parts = {}
    if problem.sites.samples is not None:
        count = problem.kernel.points
        parts[f"{count} points from seed {problem.kernel.seed}"] = {
            "centers": problem.sites.samples.reshape(-1, 2),
            "radii": np.zeros(n * count),
            "weights": np.full(n * count, 1 / count),
            "offsets": np.arange(n + 1) * count,
        }
    return {
        "index": pd.RangeIndex(n) if balls.index is None else balls.index,
        "geometries": None,
        "is_dated": None,
        "design": {**vars(design), "covariates": covariates},
        "rows": {**vars(problem), "positions": np.arange(n)},
        "balls": _call(balls),
        "parts": parts,
        "working": {**vars(problem), "basis": problem.transform},
    }


def _covariance(problem: Any, parameters: list[Any]) -> Record:
    sources = range(len(problem.design.sources))
    owned = {(p.kind, source): p.name for p in parameters for source in p.sources}
    term = {
        "kernel": _call(problem.kernel),
        "names": {p.kind: p.name for p in parameters if not p.sources},
        "loadings": tuple((owned["variance", source],) for source in sources),
        "is_separate": False,
    }
    return {
        "parameters": {p.name: {**vars(p), "transform": "log", "unit": 1.0} for p in parameters},
        "terms": [term],
        "nuggets": tuple(owned["nugget", source] for source in sources),
        "repeats": (None,) * len(sources),
        "family": {},
    }
