"""A map of relative risk: sudden infant deaths in North Carolina, or the counts in your file."""

import argparse
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
from matplotlib.colors import LogNorm
from quickstart import north_carolina

import ball_hausdorff as bh


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="GeoParquet, or what geopandas.read_file opens")
    parser.add_argument("--counts", default="observed", help="the column of cases")
    parser.add_argument("--offset", default="expected", help="expected cases, or the population")
    parser.add_argument("--covariates", nargs="*", default=[])
    parser.add_argument("--draws", type=int, default=1000, help="in each of four chains")
    parser.add_argument("--out", default="disease_map.png", help="a new file for the picture")
    return parser.parse_args()


def draw(zones: gpd.GeoDataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    widest = max(zones["mean"].max(), 1 / zones["mean"].min())
    risks = {"cmap": "RdBu_r", "norm": LogNorm(1 / widest, widest)}
    panels = [
        ("ratio", "Raw rate ÷ overall rate", risks),
        ("mean", "Relative risk, posterior mean", risks),
        ("exceedance", "Probability that it exceeds 1", {"cmap": "Purples", "vmin": 0, "vmax": 1}),
    ]
    for axis, (column, title, colours) in zip(axes, panels, strict=True):
        bar = {"orientation": "horizontal", "shrink": 0.7, "format": "%.2g"}
        if colours is risks:
            bar["ticks"] = [1 / widest, widest**-0.5, 1, widest**0.5, widest]
        # A count of 0 has no logarithm, so it takes the lowest colour.
        shown = zones[column].clip(lower=1 / widest) if colours is risks else zones[column]
        zones.plot(shown, ax=axis, ec="0.4", lw=0.2, legend=True, legend_kwds=bar, **colours)
        axis.set_title(title)
        axis.set_axis_off()
    for axis in figure.axes:
        axis.minorticks_off()
    return figure


def main() -> None:
    given = arguments()
    if Path(given.out).exists():
        raise SystemExit(f"{given.out} exists; name another file with --out")
    if given.file is None:
        zones = north_carolina().rename(columns={"SID74": given.counts, "BIR74": given.offset})
    else:
        zones = (gpd.read_parquet if given.file.endswith(".parquet") else gpd.read_file)(given.file)
    if given.counts in zones and (missing := zones[given.counts].isna()).any():
        print(f"Leaving out {missing.sum()} of {len(zones)} rows, which have no {given.counts!r}")
        zones = zones[~missing]

    posterior = bh.stan.sample(
        zones,
        given.counts,
        family="poisson",
        offset=given.offset,
        covariates=given.covariates,
        draws=given.draws,
        seed=1,
    )
    print(posterior.summary())

    # Dividing by the overall rate lets the offset be a population.
    counts, offset = zones[given.counts].astype(float), zones[given.offset].astype(float)
    overall = counts.sum() / offset.sum()
    risk = posterior.relative_risk(reference=overall).assign(ratio=counts / offset / overall)
    figure = draw(gpd.GeoDataFrame(risk, geometry=zones.geometry))
    figure.savefig(given.out, dpi=90, bbox_inches="tight")
    print(f"Wrote {given.out}")


if __name__ == "__main__":
    main()
