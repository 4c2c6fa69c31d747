"""From stations and satellite cells to a map with its uncertainty.

Without a file it simulates both instruments over one field.
"""

import argparse

import geopandas as gpd
import numpy as np
import shapely
from matplotlib import pyplot
from quickstart import read

import ball_hausdorff as bh


def cells(bounds: np.ndarray, across: int) -> np.ndarray:
    """Squares that cover ``bounds``, with ``across`` of them along the longer side."""
    side = (bounds[2:] - bounds[:2]).max() / across
    x, y = np.meshgrid(*(np.arange(bounds[k], bounds[k + 2], side) for k in (0, 1)))
    return shapely.box(
        x, y, np.minimum(x + side, bounds[2]), np.minimum(y + side, bounds[3])
    ).ravel()


def simulated() -> gpd.GeoDataFrame:
    """Cells that read low, and stations that are noisier but unbiased."""
    rng = np.random.default_rng(1)
    squares = cells(np.array([0, 0, 100e3, 80e3]), 20)
    stations = shapely.points(rng.uniform(0, [100e3, 80e3], (80, 2)))
    data = gpd.GeoDataFrame(geometry=np.append(squares, stations), crs=3857)
    is_station = np.arange(len(data)) >= len(squares)
    field = bh.simulate(data, bh.Exponential(scale=25e3, variance=4), seed=rng)[0]
    noise = rng.normal(size=len(data))
    data["pm25"] = np.where(is_station, 10 + 1.3 * field + 0.8 * noise, 8 + field + 0.3 * noise)
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="GeoParquet, or what geopandas.read_file opens")
    parser.add_argument("--response", default="pm25", help="the column to model")
    parser.add_argument("--source", help="the column that names each row's instrument")
    parser.add_argument("--picture", default="fusion.png", help="where to save the picture")
    options = parser.parse_args()
    data = simulated() if options.file is None else read(options.file)

    model = bh.fit(data, options.response, source=options.source)
    print(model.summary(), end="\n\n")
    held_out = bh.cross_validate(data, options.response, source=options.source, folds=5)
    print(held_out.scores.round(3))

    # Predict at points what the last source, the stations by default, would read without noise.
    grid = gpd.GeoSeries(cells(data.total_bounds, 80), crs=data.crs)
    centres = gpd.GeoSeries(shapely.centroid(grid.array), crs=data.crs)
    surface = model.predict(centres, target="latent", source=model.sources[-1]).set_geometry(grid)

    figure = pyplot.figure(figsize=(11, 7.5), layout="constrained")
    top, bottom = figure.add_gridspec(2, height_ratios=[4, 3])
    maps, charts = top.subgridspec(1, 2).subplots(), bottom.subgridspec(1, 3).subplots()
    for ax, column, title in zip(maps, ["mean", "sd"], ["Prediction", "Uncertainty"], strict=True):
        bh.plot.prediction(surface, column, ax=ax).set_title(title)
    bh.plot.ecdf(data, options.response, source=options.source, ax=charts[0])
    bh.plot.variogram(model, ax=charts[1])
    bh.plot.calibration(held_out, ax=charts[2])
    figure.savefig(options.picture, dpi=90)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
