import time
import timeit
from functools import partial

import numpy as np
import pytest
from spending import spent
from supports import (
    COUNTS,
    OTHER_COUNTS,
    blocks,
    california_cells,
    glasgow_groups,
    grouped_units,
    recovered,
    squares,
)

import ball_hausdorff as bh

tobler = pytest.importorskip("tobler.area_weighted")
pytestmark = pytest.mark.filterwarnings(
    "ignore::ball_hausdorff.CoverageWarning", "ignore::ball_hausdorff.MissingWarning"
)


def trial(coarse, column, fine, kernels=None):
    """Each method's squared errors, and whether its intervals cover the truth."""
    truth = fine[column].to_numpy()
    weighted = tobler.area_interpolate(coarse, fine, intensive_variables=[column])[column]
    results = {"tobler": ((weighted.to_numpy() - truth) ** 2, None)}
    tables = {"`downscale`": bh.downscale(coarse, column, fine, counts=False)}
    for name, kernel in {"`fit`, plain bh": bh.Exponential(), **(kernels or {})}.items():
        tables[name] = bh.fit(coarse, column, kernel=kernel).predict(fine)
    for name, table in tables.items():
        # A unit that coarse ones tile exactly has an interval of no width.
        covered = (table["mean"] - truth).abs() <= table["upper"] - table["mean"] + 1e-6
        results[name] = ((table["mean"].to_numpy() - truth) ** 2, covered.to_numpy())
    return results


def summarise(report, title, trials):
    for name in trials[0]:
        squares, covered = zip(*(found[name] for found in trials), strict=True)
        measured = f"RMSE {np.sqrt(np.mean(squares)):.3f}"
        if covered[0] is not None:
            each = np.mean(covered, axis=1)
            measured += f", coverage {each.mean():.1%}"
            measured += f" ({each.min():.0%} to {each.max():.0%})" * (len(each) > 1)
        report(f"{title}: {name}", measured)


KERNELS = {
    "`fit`, `AveragedMatern`": bh.AveragedMatern(nu=0.5),
    "`fit`, `BlockAverage`": bh.BlockAverage(bh.Exponential()),
}


def test_california(report, real_map):
    cells = california_cells(real_map("pm25_california"))
    coarse = blocks(cells, 4)
    results = trial(coarse, "pm25", cells, KERNELS)
    summarise(report, "4×4 blocks to cells", [results])
    squares, covered = results["`downscale`"]
    # Area weighting scores 0.893 here.
    assert np.sqrt(squares.mean()) <= 0.9 * 0.893
    assert covered.mean() >= 0.92
    summarise(report, "4×4 to offset 3×3", [trial(coarse, "pm25", blocks(cells, 3, 1), KERNELS)])


def test_what_makes_the_sds_wider_than_those_of_fit(report, real_map):
    cells = california_cells(real_map("pm25_california"))
    coarse = blocks(cells, 4)
    tables = {
        "`downscale`": bh.downscale(coarse, "pm25", cells),
        "`downscale` with `nugget=0`": bh.downscale(coarse, "pm25", cells, nugget=0),
        "`fit`": bh.fit(coarse, "pm25").predict(cells),
    }
    for name, table in tables.items():
        sd, error = np.sqrt(np.mean(np.square([table["sd"], table["mean"] - cells["pm25"]]), 1))
        covered = cells["pm25"].between(table["lower"], table["upper"]).mean()
        report(f"4×4 blocks to cells: {name}", f"sd {sd:.2f}, RMSE {error:.2f}, {covered:.0%}")


def test_glasgow(report, real_map):
    groupings = (glasgow_groups(real_map("glasgow_iz"), 25, seed) for seed in range(10))
    trials = [trial(groups, "incomedep", zones, KERNELS) for zones, groups in groupings]
    summarise(report, "Glasgow, ten groupings", trials)


#: By their place in ``COUNTS``, those that must beat plain sharing.
MOST_RATIOS = {0: 0.6, 1: 1, 4: 1}


def test_counts(report, real_map):
    ratios = []
    for number, (name, *trial) in enumerate(COUNTS):
        ratio, coverage = recovered(real_map(name), *trial)
        ratios.append(ratio)
        work = " ".join([f"{name}: `{trial[2]}`", *map("{0[0]}={0[1]}".format, trial[3].items())])
        report(work, f"{ratio:.2f} of plain sharing's RMSE, coverage {coverage:.1%}", "1.05, 88%")
        assert ratio < MOST_RATIOS.get(number, 1.05)
        assert coverage > 0.88
    report("Their geometric mean", f"{np.exp(np.log(ratios).mean()):.3f}", "0.58")


def test_other_counts(report, real_map):
    scores = []
    for name, crs, parent, column, options in OTHER_COUNTS:
        units, parent = grouped_units(real_map(name), crs, parent, column)
        scores.append(recovered(units, crs, parent, column, options))
    ratios, coverages = np.transpose(scores)
    measured = f"{np.exp(np.log(ratios).mean()):.3f}, median {np.median(ratios):.2f}"
    measured += f", at worst {ratios.max():.2f}"
    report("17 other counts", f"{measured}; coverage {coverages.min():.0%} or more")


@pytest.fixture
def census(real_map):
    """Maryland's tracts, and the names of their 32 counts."""
    units = real_map("maryland_block_groups")
    return units.dissolve("tract", "sum"), list(units.columns.drop(["tract", "geometry"]))


@pytest.mark.parametrize("target", ["maryland_block_groups", "maryland_places"])
def test_a_census_table(report, real_map, census, target):
    (tracts, names), units = census, real_map(target)
    found = bh.downscale(tracts, names, units[["geometry"]], counts=True)
    plain = tobler.area_interpolate(tracts, units, extensive_variables=names, allocate_total=False)
    ratios, coverages = [], []
    for name, table in found.items():
        truth = units[name].to_numpy()
        ratios.append(np.linalg.norm(table["mean"] - truth) / np.linalg.norm(plain[name] - truth))
        coverages.append(units[name].between(table["lower"] - 1e-6, table["upper"] + 1e-6).mean())
    measured = f"{np.exp(np.log(ratios).mean()):.3f} of tobler's RMSE, at worst {max(ratios):.2f}; "
    measured += f"coverage {coverages[0]:.0%} for people, and {min(coverages):.0%} at least"
    report(f"32 counts from tracts to {target}", measured, "88% for people")
    assert coverages[0] >= 0.88


def test_a_census_table_s_time(race, report, real_map, census):
    (tracts, names), units = census, real_map("maryland_block_groups")[["geometry"]]
    ours, theirs = race(
        lambda: bh.downscale(tracts, names, units, counts=True),
        lambda: tobler.area_interpolate(tracts, units, extensive_variables=names),
    )
    measured = f"{ours / theirs:.1f} times tobler's time ({ours:.2f} s, {theirs:.3f} s)"
    report("32 counts from 360 tracts to 1,040 block groups", measured, "10 times")


MALARIA = {"weights": "population", "covariates": ["Elevation", "EVI", "LSTmean"]}


def test_madagascar_held_out_by_region(report, real_map, data_file):
    districts, raster = real_map("madagascar_districts").dropna(), data_file("madagascar.tif")
    options = {"family": "poisson", "fine": raster, **MALARIA}
    held = bh.cross_validate(districts, "cases", folds="region", **options).predictions
    people = bh.fit(districts, "cases", **options).predict(districts, fine=raster)["weight"]
    table = districts.assign(people=people)[["cases", "people"]]
    others = table.sum() - table.groupby(districts["region"]).transform("sum")
    plain = people * others["cases"] / others["people"]
    covered = held["observed"].between(held["lower"], held["upper"]).mean()
    for name, found in (("`fit` with `fine=`", held["mean"]), ("sharing by population", plain)):
        errors = found - districts["cases"]
        measured = f"RMSE {np.sqrt(np.mean(errors**2)):,.0f}, MAE {errors.abs().mean():,.0f}"
        measured += f", coverage {covered:.0%}" if found is not plain else ""
        report(f"Madagascar's districts, held out by region: {name}", measured)


def test_madagascar_s_time(report, real_map, data_file):
    districts, raster = real_map("madagascar_districts").dropna(), data_file("madagascar.tif")
    calls = {
        "fit and map": lambda: bh.fit(
            districts, "cases", family="poisson", fine=raster, **MALARIA
        ).predict(raster, target="latent"),
        "`downscale`": lambda: bh.downscale(districts, "cases", raster, counts=True, **MALARIA),
    }
    for name, call in calls.items():
        seconds = min(timeit.repeat(call, timer=time.process_time, number=1, repeat=2))
        report(f"Madagascar: {name}", f"{seconds:.2f} s of processor time")


def test_cells_to_counties(race, report, real_map):
    cells, counties = real_map("pm25_california"), real_map("us_counties")
    cells = cells[cells.geom_type != "Point"]
    counties = counties[counties["STATE"] == "06"].to_crs(cells.crs)
    ours, theirs = race(
        lambda: bh.downscale(cells, "pm25", counties),
        lambda: tobler.area_interpolate(cells, counties, intensive_variables=["pm25"]),
    )
    measured = f"{ours / theirs:.1f} times tobler's time ({ours:.2f} s, {theirs:.3f} s)"
    report("4,352 cells to 58 counties", measured, "5 times")


def test_ten_times_the_cells(race, report):
    zones = squares(20, 10)
    zones["v"] = bh.simulate(zones, bh.Exponential(50), seed=0)[0]
    many, few = squares(316, 200 / 316), squares(100, 2)
    times = race(*(partial(bh.downscale, zones, "v", cells) for cells in (many, few)), rounds=2)
    measured = f"{times[0] / times[1]:.1f} times as long ({times[0]:.1f} s, {times[1]:.1f} s)"
    report("400 zones to 100,000 cells, against 10,000", measured, "about 10")


CELLS = {
    "table": """
land = counties.make_valid().union_all()
x, y = np.meshgrid(x, y)
inside = shapely.contains_xy(land, x + side / 2, y + side / 2)
x, y = x[inside], y[inside]
cells = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + side, y + side), crs=5070)
""",
    "raster": """
import rioxarray, xarray
cells = xarray.Dataset(coords=dict(y=y + side / 2, x=x + side / 2)).rio.write_crs(5070)
""",
}


@pytest.mark.parametrize("form", CELLS)
def test_a_million_cells(peak_memory, report, real_map, tmp_path, form):
    real_map("us_counties_ncovr").to_crs(5070).to_parquet(tmp_path / "counties")
    setup = f"""
import geopandas as gpd, shapely, warnings
warnings.simplefilter("ignore", bh.CoverageWarning)
counties = gpd.read_parquet({str(tmp_path / "counties")!r})
side = (counties.area.sum() / 1e6) ** 0.5
x, y = (np.arange(*counties.total_bounds[k::2], side) for k in (0, 1))
{CELLS[form]}"""
    work = 'assert bh.downscale(counties, "po90", cells, counts=True).attrs["converged"]'
    measured = spent(peak_memory, setup, work, tmp_path)[1]
    report(f"3,085 counties to a million cells, as a {form}", measured, "120 s, 3 GB")
