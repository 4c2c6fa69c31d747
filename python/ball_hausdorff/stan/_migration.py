"""Reads a ``Posterior`` that commit c390b52 pickled."""

from dataclasses import replace
from typing import Any

import geopandas as gpd

from ..model import migrated_parts
from ._cmdstan import Run
from ._draws import numbers
from ._posterior import Posterior


def migrated(state: dict[str, Any]) -> Posterior:
    """It kept no geometries and no pointwise likelihood, so the result lacks those."""
    old, frame, centre = state["_model"], None, None
    model, training, observations, covariance = migrated_parts(old.problem, old.parameters)
    if old.is_poisson:
        model, centre = replace(model, family="poisson", offset=old.offset), state["_centre"]
        frame = gpd.GeoSeries([None] * len(observations), training.index, training.rows.balls.crs)
    found = numbers(training, covariance, Run(*state["_run"]), centre)
    sites = state["neighbors"], state["_site_rows"]
    return Posterior(model, training, frame, observations, covariance, *sites, found)
