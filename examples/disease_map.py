"""A map of relative risk: sudden infant deaths in North Carolina, or the counts in your file.

A covariate may come from another support, such as monitors: its mean over each zone is predicted.
"""

import argparse
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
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


def draw(risk: gpd.GeoDataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    for axis, column in zip(axes, ("mean", "exceedance"), strict=True):
        bh.plot.prediction(risk, column, ax=axis).set_axis_off()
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

    # The overall rate is a fair reference for expected counts and for a population alike.
    used = fit.relative_risk(reference=1)["mean"].notna()
    counts, offset = (zones[name][used].astype(float) for name in (given.counts, given.offset))
    risk = fit.relative_risk(reference=counts.sum() / offset.sum())[used]
    draw(risk).savefig(given.out, dpi=90, bbox_inches="tight")
    print(f"Wrote {given.out}")


if __name__ == "__main__":
    main()
