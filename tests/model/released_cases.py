"""Plain models on seeded data. released.json holds what commit c390b52 gave for them."""

import geopandas as gpd
import numpy as np
import shapely

import ball_hausdorff as bh

ALL = ("intercept", "variance", "nugget")
CASES = {
    "paper": (bh.Exponential(), ("variance",), None, 3857),
    "paper, neighbours": (bh.Exponential(), ("variance",), 8, 3857),
    "by source, sphere": (bh.Exponential(radius_weight=3), ALL, 8, 4326),
    "powered": (bh.PoweredExponential(), ALL, None, 3857),
    "root": (bh.Matern(nu=1.3), (), 10, 3857),
    "smooth": (bh.SmoothMatern(nu=1.5), ALL, None, 4326),
    "averaged": (bh.AveragedMatern(nu=0.5), ALL, None, 3857),
    "averaged, sphere": (bh.AveragedMatern(), ("nugget",), 8, 4326),
    "blocks": (bh.BlockAverage(bh.Exponential(), 4), ALL, 6, 3857),
}


def outcome(kernel, by_source, neighbors, crs):
    # This generator's stream never changes.
    rng, n = np.random.RandomState(5), 156
    xy, size = rng.uniform(0, 10, (n, 2)), rng.uniform(0.1, 0.8, n) * (np.arange(n) % 3 > 0)
    shapes = np.where(size > 0, shapely.box(*xy.T, *(xy.T + size)), shapely.points(xy))
    table = gpd.GeoDataFrame({"x": rng.normal(size=n)}, geometry=shapes, crs=crs)
    field = np.exp(-np.linalg.norm(xy[:, None] - xy, axis=2) / 3) + 0.2 * np.eye(n)
    table["y"] = table["x"] + np.linalg.cholesky(field) @ rng.normal(size=n)
    options = {"kernel": kernel, "by_source": by_source, "neighbors": neighbors}
    model = bh.fit(table[6:], "y", covariates="x", **options)
    found = model.predict(table[:6])
    return {
        "log_likelihood": model.log_likelihood,
        "aic": model.aic,
        "params": model.params.to_dict(),
        "errors": model.estimates["se"].dropna().to_dict(),
        "mean": found["mean"].tolist(),
        "sd": found["sd"].tolist(),
        "density": bh.log_likelihood(
            table, table["y"], bh.Matern(3, 0.8, 2), nugget=0.3, neighbors=neighbors
        ),
        "range": model.kernel.practical_range(),
    }
