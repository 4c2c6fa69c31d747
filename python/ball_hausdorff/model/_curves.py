"""The fitted effect of one column, as a table."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import special

from .._base import Floats
from ._design import Covariate
from ._fitted import Fitted

#: A quantity's effect is given at so many even steps, and a curve at as many quantiles too.
_VALUES = 101


def effect_table(fitted: Fitted, name: Hashable, level: float) -> pd.DataFrame:
    """The result of :meth:`Fit.effect`."""
    design, estimate = fitted.training.design, fitted.solution.estimate
    tables = {}
    for number, covariate in enumerate((*design.covariates, *design.effects)):
        if covariate.name != name:
            continue
        if number < len(design.covariates):
            values, regressors = _linear(fitted, number)
        else:
            values, regressors = _penalised(fitted, number - len(design.covariates))
        mean = regressors @ estimate.coefficients
        sd = np.linalg.norm(fitted.solution.factor_of(regressors), axis=1)
        half = special.ndtri((1 + level) / 2) * sd
        index = pd.Index(covariate.levels or values, name=name, tupleize_cols=False)
        columns = {"mean": mean, "sd": sd, "lower": mean - half, "upper": mean + half}
        tables[design.sources[covariate.sources[0]]] = pd.DataFrame(columns, index)
        if not covariate.is_own:
            return tables.popitem()[1]
    if not tables:
        known = list(fitted.model.predictors)
        raise ValueError(f"the model has no effect of {name!r}; it has those of {known}")
    return pd.concat(tables, names=["source"])


def _linear(fitted: Fitted, number: int) -> tuple[Floats, Floats]:
    """Values of a covariate, and the regressors that compare each with its mean or baseline."""
    design, rows = fitted.training.design, fitted.training.rows
    covariate = design.covariates[number]
    first = design.intercepts + sum(map(_width, design.covariates[:number]))
    unit = np.eye(_width(covariate), rows.regressors.shape[1], first)
    if covariate.levels is not None:
        return np.empty(0), np.vstack([np.zeros(unit.shape[1]), unit])
    seen = rows.regressors[np.isin(rows.sources, covariate.sources), first]
    values = np.linspace(seen.min(), seen.max(), _VALUES)
    return values, (values - seen.mean())[:, None] * unit


def _penalised(fitted: Fitted, number: int) -> tuple[Floats, Floats]:
    """Values or codes of an effect, and the regressors of the blocks that depend on it.

    What it does together with other covariates is averaged over their values at the knots.
    """
    effects = fitted.training.effects
    assert effects is not None, "a fit with effects has learnt them"
    covariate, ranks = effects.design.effects[number], effects.ranks[number]
    values = np.arange(len(covariate.levels or ()), dtype=float)
    if ranks is not None:
        spaced = np.interp(np.linspace(0, 1, _VALUES), ranks[1], ranks[0])
        values = np.union1d(spaced, np.linspace(spaced[0], spaced[-1], _VALUES))
    others = np.zeros((1, len(effects.ranks)))
    for joint in effects.joints:
        if number in joint.members:
            others = others.repeat(len(joint.knots), axis=0)
            others[:, joint.members] = joint.knots
    sources = np.full(len(others), covariate.sources[0], np.int32)
    columns = []
    for value in values:
        others[:, number] = value
        columns.append(effects.columns(others, sources).mean(axis=0))
    own = [block.name for block in effects.layout if number in block.members]
    linear = np.zeros((len(values), len(effects.design.names)))
    return values, np.hstack([linear, np.isin(effects.variances, own) * columns])


def _width(covariate: Covariate) -> int:
    return 1 if covariate.levels is None else len(covariate.levels) - 1
