"""Held-out scores for one model, or for several side by side."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import special

from .._base import Floats, Indices, Spatial, count, fraction, running
from ..geometry import Space, balls, unit_vectors
from . import _columns
from ._fit import fit
from ._problem import Problem, prepare

#: The label of the scores over every source, and of the baseline in a comparison.
OVERALL, BASELINE = "overall", "centroids only"


@dataclass(frozen=True)
class CrossValidation:
    """The result of :func:`cross_validate`."""

    #: Each held-out row's ``observed``, ``mean``, ``sd``, ``lower``, ``upper``,
    #: ``source``, ``fold``, and whether that fold's fit ``converged``.
    predictions: gpd.GeoDataFrame
    #: ``n``, ``rmse``, ``coverage``, ``interval_score`` and ``crps``, in the row
    #: "overall" and in one for each source. Lower is better, but for coverage.
    scores: pd.DataFrame

    def __repr__(self) -> str:
        warning = "" if self.predictions["converged"].all() else "\nSome folds DID NOT CONVERGE."
        return f"{self.scores}{warning}"


def cross_validate(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    folds: Any = 10,
    level: float = 0.95,
    seed: Any = 0,
    progress: bool | None = None,
    **fit_options: Any,
) -> CrossValidation:
    """Refits without each fold in turn, and scores the predictions of its rows.

    Parameters
    ----------
    folds : int, column name or array of labels
        A count deals each source's rows at random. Rows with a missing label are
        never held out. :func:`spatial_folds` gives labels for spatial blocks.
    level : float
        Of the intervals that coverage and the interval score judge.
    seed : int
        For a count of folds.
    **fit_options
        As in :func:`fit`.
    """
    fraction("level", level)
    problem = _prepare(data, response, fit_options)
    labels = _fold_labels(data, problem, folds, seed)
    fold_of, names = pd.factorize(labels)
    parts, rows = [], []
    with running("folds", len(names), progress=progress) as job:
        for fold, name in enumerate(names.tolist()):
            held = fold_of == fold
            try:
                model = fit(data[~held], response, progress=False, **fit_options)
                part = model.predict(data[held], level=level, progress=False)
            except ValueError as error:
                raise ValueError(f"with fold {name!r} held out, {error}") from None
            parts.append(part.assign(fold=[name] * len(part), converged=model.converged))
            rows.append(np.flatnonzero(held))
            job.advance(1)
    held_out = np.concatenate(rows)
    table = pd.concat(parts).iloc[np.argsort(held_out)].copy()
    held_out.sort()
    table.insert(0, "observed", problem.values[held_out])
    table["source"] = pd.Categorical.from_codes(problem.sources[held_out], problem.design.sources)
    groups = [(OVERALL, table), *table.groupby("source", observed=True)]
    scores = pd.DataFrame([_scores(group, level) for _, group in groups])
    return CrossValidation(table, scores.set_axis(pd.Index([g[0] for g in groups], name="source")))


def compare(
    data: gpd.GeoDataFrame,
    response: Hashable,
    models: Mapping[str, Mapping[str, Any]],
    *,
    folds: Any = 10,
    seed: Any = 0,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validates several models on the same folds, beside a centroid-only baseline.

    Parameters
    ----------
    models : mapping
        From each model's name to its own options for :func:`fit`.
    **options
        For :func:`cross_validate` and every model. The baseline, "centroids only",
        is the model of these alone with each geometry reduced to its centroid: on
        the sphere, to the centre of its cap.

    Returns
    -------
    DataFrame
        The scores by ``model`` and ``source``, and whether every fold ``converged``.
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, Mapping) for m in models.values()):
        raise TypeError("models must map names to options, as in {'paper': {'kernel': ...}}")
    if BASELINE in models:
        raise ValueError(f"{BASELINE!r} names the baseline; give your model another name")
    problem = _prepare(data, response, options)
    for own in models.values():
        _prepare(data, response, {**options, **own})
    labels = _fold_labels(data, problem, folds, seed)
    runs = {name: (data, {**options, **own}) for name, own in models.items()}
    points, source = _centroids(data, problem)
    runs[BASELINE] = (points, {**options, "source": source})
    tables = {}
    for name, (table, own) in runs.items():
        result = cross_validate(table, response, folds=labels, **own)
        tables[name] = result.scores.assign(converged=result.predictions["converged"].all())
    return pd.concat(tables, names=["model"])


def spatial_folds(x: Spatial, folds: int = 10, *, space: Space | None = None) -> Indices:
    """A fold for each row, in compact blocks of equal size.

    Holding out whole blocks measures prediction far from any data.
    """
    found = balls(x, space=space)
    points = found.centers
    if found.space.angular:
        points = unit_vectors(points)
    labels = np.empty(len(found), np.intp)
    pending = [(np.arange(len(found)), 0, _fold_count(folds, len(found)))]
    while pending:
        rows, first, blocks = pending.pop()
        labels[rows] = first
        if half := blocks // 2:
            widest = points[rows, points[rows].std(axis=0).argmax()]
            near, far = np.split(rows[widest.argsort(kind="stable")], [len(rows) * half // blocks])
            pending += [(near, first, half), (far, first + half, blocks - half)]
    return labels


def _prepare(data: gpd.GeoDataFrame, response: Hashable, options: Mapping[str, Any]) -> Problem:
    """Checks the whole table, so that an error gives a row's own position."""
    own = signature(prepare).parameters
    return prepare(data, response, **{name: v for name, v in options.items() if name in own})


def _fold_count(folds: Any, rows: int) -> int:
    if count("folds", folds, least=2) > rows:
        raise ValueError(f"there are {rows} rows, too few for {folds} folds; use fewer")
    return int(folds)


def _fold_labels(data: gpd.GeoDataFrame, problem: Problem, folds: Any, seed: Any) -> pd.Series:
    n = len(data)
    if isinstance(folds, str):
        folds = _columns.column(data, folds, "folds")
    elif np.ndim(folds) == 0:
        dealt = np.lexsort((np.random.default_rng(seed).permutation(n), problem.sources))
        folds = dealt.argsort() % _fold_count(folds, n)
    if np.shape(folds) != (n,):
        raise ValueError(f"folds must hold one label for each of {n} rows, not {np.shape(folds)}")
    labels = _columns.trimmed(pd.Series(folds))
    if labels.nunique(dropna=False) < 2:
        raise ValueError("every row has the same fold, which leaves none to fit or none to score")
    return labels


def _centroids(data: gpd.GeoDataFrame, problem: Problem) -> tuple[gpd.GeoDataFrame, Hashable]:
    """The table with points for geometries, and a column that keeps each row's source."""
    table, found, source = data.copy(), problem.sites.balls, "source"
    shapes = data.geometry.array
    points = (
        found.to_geodataframe().geometry.array if found.space.angular else shapely.centroid(shapes)
    )
    table[table.active_geometry_name] = gpd.array.from_shapely(points, data.crs)
    while source in table.columns:
        source += "_"
    table[source] = pd.Categorical.from_codes(problem.sources, problem.design.sources)
    return table, source


def _scores(table: pd.DataFrame, level: float) -> dict[str, float]:
    y, mean, sd, lower, upper = table[["observed", "mean", "sd", "lower", "upper"]].to_numpy().T
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return {
        "n": len(y),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "coverage": np.mean(misses == 0),
        "interval_score": np.mean(upper - lower + 2 / (1 - level) * misses),
        "crps": np.mean(_normal_crps(y - mean, sd)),
    }


def _normal_crps(error: Floats, sd: Floats) -> Floats:
    """It tends to the absolute error as the sd goes to 0."""
    with np.errstate(over="ignore"):
        z = error / np.maximum(sd, np.finfo(float).tiny) / np.sqrt(2)
        spread = sd * (np.sqrt(2) * np.exp(-z * z) - 1) / np.sqrt(np.pi)
    crps: Floats = error * special.erf(z) + spread
    return crps
