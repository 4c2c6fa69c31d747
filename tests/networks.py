"""Simulated networks of stations, with exact kriging written out, and repeated surveys."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial.distance import cdist

import ball_hausdorff as bh


def table(xy, **columns):
    return gpd.GeoDataFrame(geometry=shapely.points(xy)).assign(**columns)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def network(stations, days, seed=0):
    """Regional weather that lasts two days, each station's own level, and noise."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100, (stations, 2))
    space = np.linalg.cholesky(np.exp(-cdist(xy, xy) / 60))
    time = np.linalg.cholesky(np.exp(-np.abs(np.arange(days)[:, None] - np.arange(days)) / 2))
    truth = 2 * time @ rng.normal(size=(days, stations)) @ space.T + rng.normal(size=stations)
    day, station = np.indices(truth.shape).reshape(2, -1)
    y = truth.ravel() + rng.normal(0, 0.5, truth.size)
    return table(xy[station], day=day * 1.0, station=station, y=y)


def covariance(p, a, b):
    """Of the true values at the points and instants of two tables."""
    distances = cdist(a.get_coordinates(), b.get_coordinates())
    lags = np.abs(a["day"].to_numpy()[:, None] - b["day"].to_numpy())
    return (
        p["variance"] * np.exp(-distances / p["scale"] - lags / p["time_scale"])
        + p["lasting_variance"] * np.exp(-distances / p["lasting_scale"])
        + p["lasting_nugget"] * (distances == 0)
        + p["temporal_variance"] * np.exp(-lags / p["temporal_scale"])
    )


class Study:
    """A network in which some stations stop early, some start late, and some readings are lost."""

    def __init__(self, stations, days, lost):
        self.days = days
        self.all = every = network(stations, days)
        self.is_out = (every["station"] % 5 == 0) & (every["day"] >= 2 * days / 3)
        self.is_out |= (every["station"] % 5 == 1) & (every["day"] < days / 4)
        self.is_lost = ~self.is_out & (np.random.default_rng(1).random(len(every)) < lost)
        self.seen = seen = every[~self.is_out & ~self.is_lost]
        # The default without a direction, which the formula above lacks.
        self.kernel = bh.AveragedMatern(nu=0.5)
        self.model = bh.fit(seen, "y", time="day", kernel=self.kernel)
        self.p = p = self.model.params
        self.inverse = np.linalg.inv(covariance(p, seen, seen) + p["nugget"] * np.eye(len(seen)))

    def gaps(self, new, instants=None):
        """From exact kriging in its sds, at ``new`` or at the means of equally many instants."""
        instants = new if instants is None else instants
        means = np.kron(np.eye(len(new)), np.full(len(instants) // len(new), 1.0))
        means /= means.sum(axis=1, keepdims=True)
        between = means @ covariance(self.p, instants, self.seen)
        weights = between @ self.inverse
        mean = self.p["intercept"] + weights @ (self.seen["y"] - self.p["intercept"])
        prior = ((means @ covariance(self.p, instants, instants)) * means).sum(axis=1)
        variance = prior - (weights * between).sum(axis=1)
        variance += (1 - weights.sum(axis=1)) ** 2 / self.inverse.sum()
        return (self.model.predict(new, target="latent")["mean"] - mean) / np.sqrt(variance)

    def period_gaps(self, places, start, end):
        """The same for means over a period, from ten instants a day."""
        days = np.arange(start + 0.05, end, 0.1)
        instants = places.iloc[np.arange(len(places)).repeat(len(days))]
        new = places.assign(day=pd.Interval(start, end))
        return self.gaps(new, instants.assign(day=np.tile(days, len(places))))


def surveys(rng, shared):
    """Eight years of 40 new places, and an index that has no effect."""
    xy = rng.uniform(0, 100, (320, 2))
    year = np.repeat(np.arange(8), 40)
    true = np.exp(-cdist(xy, xy) / 20) + shared * (year[:, None] == year) + 0.16 * np.eye(320)
    y = np.linalg.cholesky(true) @ rng.normal(size=320)
    data = table(xy, year=2010 + year, index=rng.normal(size=8)[year], y=y)
    design = np.column_stack([np.ones(320), data["index"]])
    return data, np.linalg.inv(design.T @ np.linalg.solve(true, design))[1, 1]
