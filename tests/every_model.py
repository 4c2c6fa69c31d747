"""A small table, and the options of each kind of model that it suits."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import ball_hausdorff as bh

OPTIONS = {
    "default": {"response": "value", "covariates": ["height", "soil"]},
    "paper": {"response": "value", "kernel": bh.Exponential(), "by_source": "variance"},
    "neighbours": {"response": "value", "neighbors": 8, "error": "se"},
    "log": {"response": "amount", "transform": "log"},
    "by source": {"response": "amount", "source": "soil", "transform": {"clay": "sqrt"}},
    "poisson": {"response": "cases", "family": "poisson", "offset": "people"},
    "binomial": {"response": "cases", "family": "binomial", "trials": "people"},
    "dates": {"response": "value", "time": "day"},
    "periods": {"response": "value", "time": "month", "neighbors": 8},
    "sum": {"response": "value", "kernel": bh.Exponential() + bh.SmoothMatern(nu=1.5)},
    "direction": {"response": "value", "kernel": bh.Matern(nu=0.5, anisotropy=None, angle=None)},
    "blocks": {"response": "value", "kernel": bh.BlockAverage(bh.Exponential(), 4, seed=3)},
}


def mixed_map(n, crs=4326, seed=0):
    """Areas, points and lines in turn, with labels and covariates."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 10, (n, 1, 2)) + rng.random((n, 3, 2))
    kinds = [shapely.polygons(corners), shapely.points(corners[:, 0]), shapely.linestrings(corners)]
    frame = gpd.GeoDataFrame(
        {
            "row": np.arange(n),
            "height": rng.random(n),
            "soil": rng.choice(["clay", "sand"], n),
            "value": np.sin(corners[:, 0, 0] / 2) + 0.2 * rng.standard_normal(n),
        },
        geometry=np.choose(np.arange(n) % 3, kinds),
        crs=None if crs is None else 4326,
    ).set_axis([f"site {row}" for row in range(n)])
    return frame if crs is None else frame.to_crs(crs)


def survey(n, crs=4326, seed=0):
    """With amounts, counts, errors and times too."""
    frame, rng = mixed_map(n, crs, seed), np.random.default_rng(seed)
    people = rng.integers(5, 30, n)
    return frame.assign(
        amount=np.exp(frame["value"]),
        people=people,
        cases=rng.binomial(people, 0.1 * np.exp(frame["value"])),
        se=rng.uniform(0.01, 0.2, n),
        day=pd.Timestamp("2024-03-29", tz="Europe/Rome") + pd.to_timedelta(frame["row"] % 4, "D"),
        month=pd.period_range("2024-01", periods=4, freq="M")[frame["row"].to_numpy() % 4],
    )
