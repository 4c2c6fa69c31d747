"""Simulated tables for the Stan tests and benchmarks."""

import warnings

import geopandas as gpd
import numpy as np
import shapely

import ball_hausdorff as bh


def mixed_table(rng, areas, points):
    """Discs and points in a 10 km square, with a covariate x, readings y and counts."""
    n = areas + points
    geometry = shapely.points(rng.uniform(0, 10_000, (n, 2)))
    geometry[:areas] = shapely.buffer(geometry[:areas], rng.uniform(100, 900, areas), quad_segs=2)
    table = gpd.GeoDataFrame({"x": rng.normal(50, 10, n)}, geometry=geometry, crs=27700)
    z = bh.simulate(table, bh.Exponential(3000.0), seed=rng, nugget=0.1)[0]
    table["y"] = 100 + 0.4 * table["x"] + 5 * z
    table["expected"] = rng.uniform(1, 40, n)
    table["cases"] = rng.poisson(table["expected"] * np.exp(0.01 * table["x"] + 0.4 * z))
    table["trials"] = table["cases"] + np.ceil(table["expected"]).astype(int)
    return table


def mean_distance(table):
    return bh.pairwise(table).mean()


def quick_sample(*args, **options):
    """A run too short to pass the diagnostics."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bh.ConvergenceWarning)
        return bh.stan.sample(*args, **{"chains": 1, "warmup": 200, "draws": 300, **options})


def ranks_of_truth(seed, rows, family="gaussian", own_priors=True, **options):
    """The share of the posterior below each true parameter, on one simulated table.

    The truth is drawn at random. With ``own_priors`` the model is given that very
    distribution, so the shares are uniform if the sampler is right.
    """
    rng = np.random.default_rng(seed)
    table = mixed_table(rng, rows // 2, rows - rows // 2)
    x = (table["x"] - table["x"].mean()) / table["x"].std(ddof=0)
    scale = mean_distance(table) * rng.lognormal(-1, 0.8)
    weight, sd_area, sd_point, noise = np.exp(rng.normal([0, -0.7, -0.7, -1.5], 0.5))
    level, slope = rng.normal(0, 0.5, 2)
    kernel = bh.Exponential(scale, radius_weight=weight)
    sds = np.where(table.area > 0, sd_area, sd_point)
    is_count = family == "poisson"
    root = np.linalg.cholesky(kernel(table, sd=sds, nugget=0 if is_count else noise**2))
    eta = level + slope * x + root @ rng.standard_normal(rows)
    if is_count:
        effects = rng.gamma(noise**-2, noise**2, rows)
        table["y"] = rng.poisson(table["expected"] * np.exp(eta) * effects)
        options["offset"] = "expected"
        centre, unit = np.log((table["y"].sum() + 0.5) / table["expected"].sum()), 1
    else:
        table["y"], centre, unit = eta, eta.mean(), eta.std(ddof=0)
    priors = bh.stan.Priors(
        log_scale=(-1, 0.8),
        log_radius_weight=(0, 0.5),
        log_sd=(-0.7 - np.log(unit), 0.5),
        log_noise_sd=(-1.5 - np.log(unit), 0.5),
        intercept=(-centre / unit, 0.5 / unit),
        coefficients=(0, 0.5 / unit),
    )
    draws = quick_sample(
        table.assign(x=x),
        "y",
        covariates="x",
        kernel=bh.Exponential(radius_weight=None),
        by_source="variance",
        family=family,
        priors=priors if own_priors else None,
        seed=rng,
        **options,
    ).draws
    return (draws < [level, slope, scale, weight, sd_area**2, sd_point**2, noise**2]).mean()


def agreement(approximate, sampled):
    """Between two tables of risks: the RMS gap in the sample's sds, and each ratio of sds."""
    gaps = (approximate["mean"] - sampled["mean"]) / sampled["sd"]
    return np.sqrt((gaps**2).mean()), approximate["sd"] / sampled["sd"]
