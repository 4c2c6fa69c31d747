"""Held-out scores for one model, or for several side by side."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from .._base import (
    blas_for,
    fraction,
    html,
    running,
    warn_missing,
)
from ..geometry import enclose, read
from ._fitted import ONLY_DRAW, Fitted
from ._folds import fold_labels
from ._model import Model, TrainingData
from ._rows import Rows, nearest_in_range
from ._training import read_training

#: The label of the scores over every source, and of the baseline in a comparison.
OVERALL, BASELINE = "overall", "centroids only"
#: The options that say what the data are, which a model's baseline keeps.
_OF_DATA = (
    "covariates",
    "smooth",
    "groups",
    "source",
    "error",
    "transform",
    "family",
    "offset",
    "trials",
    "time",
    "weights",
    "space",
)


@dataclass(frozen=True)
class CrossValidation:
    """The result of :func:`cross_validate`."""

    #: Each held-out row's ``observed`` value and the columns of :meth:`Fit.predict`, then its
    #: ``crps``, its ``rank`` from 0 to 1 in its own prediction, its ``fold``, and whether that
    #: fold's fit ``converged``. A censored row is scored at the value in its range that is nearest
    #: to the mean.
    predictions: gpd.GeoDataFrame
    #: ``n``, ``rmse``, ``coverage``, ``interval_score``, ``crps`` and ``bias``, in the row
    #: "overall" and in one for each source. The bias is the mean prediction less the mean response.
    scores: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([str(self.scores), *self._warnings()])

    def _repr_html_(self) -> str:
        title = f"Cross-validation in {self.predictions['fold'].nunique()} folds"
        return html([title, *self._warnings()], self.scores)

    def _warnings(self) -> list[str]:
        return [] if self.predictions["converged"].all() else ["Some folds DID NOT CONVERGE."]


def cross_validate(
    data: gpd.GeoDataFrame,
    response: Hashable,
    *,
    folds: Any = 10,
    level: float = 0.95,
    seed: Any = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **fit_options: Any,
) -> CrossValidation:
    """Refits without each fold in turn, and scores the predictions of its rows.

    Scores are on the response's own scale, and counts are scored by their own distribution.

    Parameters
    ----------
    folds : int, column name or array of labels
        A count deals each source's sites at random, and keeps a site's rows together. Rows
        with a missing label are never held out. A column of stations or of dates holds those
        out, and :func:`spatial_folds` gives labels for spatial blocks.
    level : float
        Of the intervals that coverage and the interval score judge.
    seed : int
        For a count of folds.
    **fit_options
        As in :func:`fit`.
    """
    fine = fit_options.pop("fine", None)
    model = Model(response, **fit_options)
    training = read_training(model, data, fine, workers)
    labels = fold_labels(data, training.rows, folds, seed)
    return _validate(data, model, training, labels, fraction("level", level), workers, progress)


def compare(
    data: gpd.GeoDataFrame,
    response: Hashable,
    models: Mapping[str, Mapping[str, Any]],
    *,
    folds: Any = 10,
    level: float = 0.95,
    seed: Any = 0,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Cross-validates several models on the same rows and folds, beside a centroid-only baseline.

    Parameters
    ----------
    models : mapping
        From each model's name to its own options for :func:`fit`.
    folds, level, seed
        As in :func:`cross_validate`.
    **options
        For every model. The baseline, "centroids only", is the model of these with each
        geometry reduced to its centroid: on the sphere, to the centre of its cap. It keeps the
        first model's covariates, scale and family, and a model that has others gets a baseline
        of its own.

    Returns
    -------
    DataFrame
        The scores by ``model`` and ``source``, and whether every fold ``converged``.
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, Mapping) for m in models.values()):
        raise TypeError("models must map names to options, as in {'paper': {'kernel': ...}}")
    if any(str(name).startswith(BASELINE) for name in models):
        raise ValueError(f"{BASELINE!r} names the baseline; give your model another name")
    fine = options.pop("fine", None)
    if any("fine" in own for own in models.values()):
        raise TypeError("the models share one finer map; pass fine= to compare itself")
    level = fraction("level", level)
    common = Model(response, **options)
    runs = {name: replace(common, **own) for name, own in models.items()}
    baselines: dict[str, Model] = {}
    for name, model in runs.items() or [("", common)]:
        baseline = replace(common, **{option: getattr(model, option) for option in _OF_DATA})
        if baseline not in baselines.values():
            baselines[f"{BASELINE} ({name})" if baselines else BASELINE] = baseline
    read_as = {
        name: read_training(model, data, fine, workers, warns=False)
        for name, model in (runs | baselines).items()
    }
    counts = np.bincount(
        np.concatenate([o.rows.positions for o in read_as.values()]), minlength=len(data)
    )
    is_kept = counts == len(read_as)
    warn_missing(
        ~is_kept, data.index, "a value that some model needs", "those rows are left out of all"
    )
    tables: dict[str, pd.DataFrame] = {}
    labels = None
    for name, model in (runs | baselines).items():
        rows = read_as[name].rows[np.flatnonzero(is_kept[read_as[name].rows.positions])]
        twins = [other for other, own in runs.items() if own == model]
        if name in baselines and twins and not rows.balls.radii.any():
            # Points are their own centroids.
            tables[name] = tables[twins[0]]
            continue
        labels = fold_labels(data, rows, folds, seed) if labels is None else labels
        training = replace(read_as[name], rows=_centroids(rows) if name in baselines else rows)
        result = _validate(data, model, training, labels, level, workers, progress)
        tables[name] = result.scores.assign(converged=result.predictions["converged"].all())
    return pd.concat(tables, names=["model"])


def _validate(
    data: gpd.GeoDataFrame,
    model: Model,
    training: TrainingData,
    labels: pd.Series,
    level: float,
    workers: int | None,
    progress: bool | None,
) -> CrossValidation:
    rows = training.rows
    fold_of, names = pd.factorize(labels)
    parts = []
    rng = np.random.default_rng(0)
    with (
        running("folds", len(names), workers, progress) as job,
        blas_for(len(rows) if model.neighbors is None else 0),
    ):
        for fold, name in enumerate(names.tolist()):
            held = rows[np.flatnonzero(fold_of == fold)]
            rest = rows[np.flatnonzero(fold_of != fold)]
            assert held.values is not None
            try:
                fitted = Fitted.to(
                    replace(training, rows=rest), model, job.silent(), is_strict=False
                )
                found = fitted.predictive(held, False, ONLY_DRAW, job.silent())
            except ValueError as error:
                raise ValueError(f"with fold {name!r} held out, {error}") from None
            columns: dict[str, Any] = found.columns(level)
            values = nearest_in_range(held.values, held.censoring, columns["mean"])
            columns = {"observed": values, **columns, "source": held.sources}
            columns["crps"] = found.crps(values)
            columns["rank"] = found.ranks(held.values, held.censoring, rng.random(len(held)))
            part = pd.DataFrame(columns, held.positions)
            parts.append(part.assign(fold=[name] * len(part), converged=fitted.solution.converged))
            job.advance(1)
    whole = pd.concat(parts).sort_index()
    fitted.warn_of_negatives(whole["source"].to_numpy(), whole["mean"].to_numpy())
    whole["source"] = pd.Categorical.from_codes(whole["source"], training.design.sources)
    frame = data.geometry.iloc[whole.index]
    predictions = gpd.GeoDataFrame(whole.set_axis(frame.index), geometry=frame.array)
    sets = [(OVERALL, whole), *whole.groupby("source", observed=True)]
    scores = pd.DataFrame([_scores(own, level) for _, own in sets])
    return CrossValidation(
        predictions, scores.set_axis(pd.Index([name for name, _ in sets], name="source"))
    )


def _centroids(rows: Rows) -> Rows:
    """The rows with each geometry reduced to a point, still from its own source."""
    assert rows.shapes is not None
    space = rows.balls.space
    points = rows.balls.centers
    if not space.angular:
        points = shapely.get_coordinates(shapely.centroid(rows.shapes.geometries()))
    shapes = read(points, space)
    return replace(rows, shapes=shapes, balls=enclose(shapes), parts=None, pieces=None)


def _scores(table: pd.DataFrame, level: float) -> dict[str, float]:
    y, mean, lower, upper = table[["observed", "mean", "lower", "upper"]].to_numpy().T
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return {
        "n": len(y),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
        "coverage": np.mean(misses == 0),
        "interval_score": np.mean(upper - lower + 2 / (1 - level) * misses),
        "crps": table["crps"].mean(),
        "bias": np.mean(mean - y),
    }
