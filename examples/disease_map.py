"""A map of relative risk: sudden infant deaths in North Carolina, or the counts in your file.

A covariate may come from another support, such as monitors: its mean over each zone is predicted.
"""

import argparse
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
from matplotlib.colors import LogNorm
from quickstart import north_carolina, read

import ball_hausdorff as bh


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="GeoParquet, or what geopandas.read_file opens")
    parser.add_argument("--counts", default="observed", help="the column of cases")
    parser.add_argument("--offset", default="expected", help="expected cases, or the population")
    parser.add_argument("--covariates", nargs="*", default=[])
    parser.add_argument(
        "--exposure",
        nargs=2,
        metavar=("FILE", "COLUMN"),
        help="a covariate that was measured elsewhere, such as at monitors or on a grid",
    )
    parser.add_argument("--out", default="disease_map.png", help="a new file for the picture")
    return parser.parse_args()


def survey(counties: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """The share of non-white births, as if it were known only at a point in every other county."""
    some = counties[::2]
    shares = {"non_white": some["NWBIR74"] / some["BIR74"]}
    return gpd.GeoDataFrame(shares, geometry=some.representative_point())


def draw(zones: gpd.GeoDataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    widest = max(zones["mean"].max(), 1 / zones["mean"].min())
    risks = {"cmap": "RdBu_r", "norm": LogNorm(1 / widest, widest)}
    panels = [
        ("ratio", "Raw rate ÷ overall rate", risks),
        ("mean", "Relative risk", risks),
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
    measured, exposure = None, None
    if given.file is None:
        counties = north_carolina()
        zones = counties.rename(columns={"SID74": given.counts, "BIR74": given.offset})
        measured, exposure = survey(counties), "non_white"
    else:
        zones = read(given.file)
    if given.exposure:
        measured, exposure = read(given.exposure[0]), given.exposure[1]

    covariates = given.covariates
    if measured is not None:
        # Its mean over each zone, which is not its value at the zone's middle.
        field = bh.fit(measured.to_crs(zones.crs) if zones.crs else measured, exposure)
        zones[exposure] = field.predict(zones, target="latent")["mean"]
        covariates = [*covariates, exposure]

    fit = bh.fit(zones, given.counts, family="poisson", offset=given.offset, covariates=covariates)
    print(fit.summary())

    # The raw ratios are to the overall rate, so the risks must be too.
    used = fit.relative_risk()["mean"].notna()
    counts, offset = (zones[name][used].astype(float) for name in (given.counts, given.offset))
    overall = counts.sum() / offset.sum()
    risk = fit.relative_risk(reference=overall)[used].assign(ratio=counts / offset / overall)
    draw(risk).savefig(given.out, dpi=90, bbox_inches="tight")
    print(f"Wrote {given.out}")


if __name__ == "__main__":
    main()
