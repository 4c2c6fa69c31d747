"""Averages a simulated field over North Carolina's counties, then recovers it on a grid."""

import argparse

import geopandas as gpd
import numpy as np
from fusion import cells
from matplotlib import pyplot
from quickstart import north_carolina

import ball_hausdorff as bh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="downscale.png", help="where to save the picture")
    picture = parser.parse_args().picture

    counties = north_carolina()[["geometry"]].to_crs(32119).reset_index()
    fine = gpd.GeoDataFrame(geometry=cells(counties.total_bounds, 110), crs=counties.crs)
    fine = fine.overlay(counties)
    fine["truth"] = 10 + bh.simulate(fine, bh.SmoothMatern(60e3, 0.8, 4), seed=3)[0]
    totals = (fine["truth"] * fine.area).groupby(fine["NAME"]).sum()
    means = totals / fine.area.groupby(fine["NAME"]).sum()
    counties["value"] = counties["NAME"].map(means)

    found = bh.downscale(counties, "value", fine)

    for name, guess in [("county means", fine["NAME"].map(means)), ("downscale", found["mean"])]:
        print(f"RMSE of {name}: {np.sqrt(np.mean((guess - fine['truth']) ** 2)):.3f}")
    print(f"95% intervals cover {fine['truth'].between(found['lower'], found['upper']).mean():.1%}")

    figure, axes = pyplot.subplots(2, 2, figsize=(11, 4.4), layout="constrained")
    shared = {"vmin": fine["truth"].min(), "vmax": fine["truth"].max()}
    panels = [
        ("The hidden truth", fine, "truth", shared),
        ("County means, the only input", counties, "value", shared),
        ("Downscaled", found, "mean", shared),
        ("Its uncertainty", found, "sd", {}),
    ]
    for ax, (title, table, column, style) in zip(axes.flat, panels, strict=True):
        bh.plot.prediction(table, column, ax=ax, **style).set_title(title)
        ax.set_axis_off()
    figure.savefig(picture, dpi=100)
    print(f"saved {picture}")


if __name__ == "__main__":
    main()
