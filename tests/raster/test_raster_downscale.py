import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from raster_support import grid

import ball_hausdorff as bh
from ball_hausdorff.raster import _downscale

COLUMNS = ["mean", "sd", "lower", "upper"]
KINDS = {
    "rate": ("rate", {}),
    "share": ("rate", {"bounds": (0, 100), "weights": "people", "covariates": "height"}),
    "count": ("cases", {"counts": True, "weights": "people", "covariates": "height"}),
    "area": ("cases", {"counts": True}),
}

pytestmark = pytest.mark.filterwarnings("ignore::ball_hausdorff.CoverageWarning")


def peopled(raster):
    wave = np.sin(np.arange(raster.sizes["x"]) / 4) + 0 * raster.height
    people = np.round(30 * raster.height[::-1].values) + 0 * wave
    return raster.assign(height=wave + raster.height / 4, people=people)


def zones_on(raster, n=10, margin=0.04):
    """Voronoi cells that stop short of the raster's edges, or with a negative margin pass them."""
    west, south, east, north = raster.rio.bounds()
    rng, outline = np.random.default_rng(3), shapely.box(margin, margin, 1 - margin, 1 - margin)
    unit = shapely.voronoi_polygons(shapely.multipoints(rng.random((n, 2))), extend_to=outline)
    unit = shapely.intersection(shapely.get_parts(unit), outline)
    rate = 30 + 20 * shapely.get_x(shapely.centroid(unit)) + rng.normal(0, 2, n)
    shapes = shapely.transform(unit, lambda p: p * [east - west, north - south] + [west, south])
    values = {"rate": rate, "cases": np.round(1000 * rate * shapely.area(unit))}
    return gpd.GeoDataFrame(values, geometry=shapes, crs=raster.rio.crs)


def assert_close(found, wanted, tolerance, columns=COLUMNS):
    """To within that share of each cell's sd."""
    sd = np.asarray(wanted["sd"]).ravel()
    for name in columns:
        ours, theirs = found[name].values.ravel(), np.asarray(wanted[name]).ravel()
        np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
        assert np.nanmax(np.abs(ours - theirs) / (sd + 1e-9)) < tolerance, name


@pytest.fixture
def tiled(monkeypatch):
    def start():
        for name, value in {"_WHOLE": 0, "_TILES": 300, "_BATCH": 500}.items():
            monkeypatch.setattr(_downscale, name, value)

    return start


@pytest.mark.parametrize("kind", KINDS)
def test_a_raster_is_downscaled_as_its_cells(kind):
    raster, (response, options) = peopled(grid(30, 36)), KINDS[kind]
    coarse = zones_on(raster)
    found = bh.downscale(coarse, response, raster, **options)
    assert_close(found, bh.downscale(coarse, response, bh.raster.cells(raster), **options), 1e-3)


@pytest.mark.parametrize(
    ("raster", "margin"),
    [
        (grid(4, 5), 0),
        (grid(24, 30), -0.2),
        (grid(24, 30).isel(x=slice(None, None, -1), y=slice(None, None, -1)), 0.1),
        (grid(24, 30, 0.5, 172.25, 60, 4326), 0.04),
        (grid(24, 30, 0.5, 350, 90, 4326), 0),
        (grid(24, 30, 4e4, 0, 8e6, 3857), 0.04),
    ],
    ids=["coarse", "part", "flipped", "antimeridian", "pole", "mercator"],
)
def test_on_other_grids(raster, margin):
    coarse = zones_on(raster, 6, margin)
    found = bh.downscale(coarse, "cases", raster, counts=True)
    assert_close(found, bh.downscale(coarse, "cases", bh.raster.cells(raster), counts=True), 0.02)


def test_a_globe_that_holds_one_meridian_twice():
    raster, west = grid(18, 37, 10, -5, 90, 4326), np.arange(-180, 180, 90)
    quarters = shapely.box(west, -90, west + 90, 90)
    coarse = gpd.GeoDataFrame({"cases": [100, 200, 400, 300]}, geometry=quarters, crs=4326)
    found = bh.downscale(coarse, "cases", raster, counts=True)
    assert found["mean"][:, :36].sum() == pytest.approx(1000, rel=0.02)
    assert_close(found, bh.downscale(coarse, "cases", bh.raster.cells(raster), counts=True), 0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_raster_is_fitted_on_tiles(tiled, kind):
    raster, (response, options) = peopled(grid(60, 70)), KINDS[kind]
    raster["people"][10:40, 20:60] *= raster.height[10:40, 20:60] > 0
    coarse = zones_on(raster)
    wanted = bh.downscale(coarse, response, raster, **options)
    tiled()
    found = bh.downscale(coarse, response, raster, **options)
    assert_close(found, wanted, 0.05, ["mean"])
    # The doubt about the parameters is measured on a sample, which differs.
    assert_close(found, wanted, 0.2)
    assert not found.equals(wanted)


@pytest.mark.parametrize("is_tiled", [False, True])
def test_each_zone_keeps_its_value(tiled, is_tiled):
    if is_tiled:
        tiled()
    raster = peopled(grid(60, 60))
    labels = xr.DataArray(np.arange(60)[:, None] // 20 * 3 + np.arange(60) // 20, dims=("y", "x"))
    cells = bh.raster.cells(raster.assign(zone=labels))
    coarse = cells.dissolve("zone")[["geometry"]].assign(cases=[0, 5, 90, 30, 7, 1, 400, 20, None])
    coarse["rate"] = coarse["cases"] / 4
    options = {"weights": "people", "covariates": "height"}
    with pytest.warns(bh.MissingWarning):
        counts = bh.downscale(coarse, "cases", raster, counts=True, **options)["mean"]
    with pytest.warns(bh.MissingWarning):
        rates = bh.downscale(coarse, ["rate"], raster, bounds=(0, 100), **options)["rate"]["mean"]
    for zone in range(8):
        own = labels == zone
        assert counts.where(own).sum() == pytest.approx(coarse["cases"][zone], rel=1e-9)
        mean = rates.where(own).weighted(raster.people).mean()
        assert mean == pytest.approx(coarse["rate"][zone], rel=1e-9)
    np.testing.assert_array_equal(counts.isnull(), labels == 8)


@pytest.mark.parametrize("is_tiled", [False, True])
def test_no_data_keeps_its_share_unless_the_gaps_are_empty(tiled, is_tiled):
    if is_tiled:
        tiled()
    raster = peopled(grid(40, 40))
    coarse, raster = zones_on(raster), raster.where(grid(40, 40).height > 0.25)
    for gaps_are_empty, share in ((False, pytest.approx(0.75, abs=0.03)), (True, pytest.approx(1))):
        with pytest.warns(bh.MissingWarning):
            found = bh.downscale(
                coarse,
                "cases",
                raster,
                weights="people",
                counts=True,
                gaps_are_empty=gaps_are_empty,
            )
        assert found["mean"].sum() / coarse["cases"].sum() == share
        assert found["mean"].where(raster.people.isnull()).count() == 0


def test_draws_and_files(tmp_path):
    coarse = zones_on(grid(12, 12), 6, 0)
    peopled(grid(12, 12)).rio.to_raster(tmp_path / "in.tif")
    options = {"weights": "people", "counts": True, "draws": 2, "seed": 0}
    found = bh.downscale(coarse, "cases", tmp_path / "in.tif", **options)
    assert found["draw_1"].sum() == pytest.approx(coarse["cases"].sum())
    assert "intercept" in json.loads(found.attrs["params"])
    found.to_netcdf(tmp_path / "out.nc")
    found.rio.to_raster(tmp_path / "out.tif")
    again = bh.raster.cells(tmp_path / "out.tif")
    np.testing.assert_array_equal(again["mean"], found["mean"].values.ravel())
    np.testing.assert_allclose(again.bounds, bh.raster.cells(grid(12, 12)).bounds)


@pytest.mark.parametrize(
    ("raster", "message"),
    [
        (grid(crs=32612), "CRSs differ"),
        (grid(west=0), "do not overlap"),
        (grid().rename(height="h"), "no variable 'height' for the weights"),
        (grid().expand_dims(year=[1, 2]), r"vary along \['year'\]"),
        (grid() - 0.5, r"weight 'height' is negative.*3799500"),
    ],
)
def test_refusals(raster, message):
    with pytest.raises(ValueError, match=message):
        bh.downscale(zones_on(grid()), "rate", raster, weights="height")
