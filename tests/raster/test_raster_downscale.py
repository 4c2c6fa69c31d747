import json
import re
from functools import partial

import dask
import dask.array as da
import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from dask.distributed import Client
from raster_support import grid

import ball_hausdorff as bh
from ball_hausdorff.model import _fine
from ball_hausdorff.model.downscaling._sharing import Sharing
from ball_hausdorff.tables.raster import _blocks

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
        monkeypatch.setattr(_fine, "_FITTED_PIECES", 0)
        monkeypatch.setattr(_blocks, "BATCH", 500)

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
    wanted = bh.downscale(coarse, "cases", bh.raster.cells(raster), counts=True)
    assert_close(found, wanted, 0.02, ["mean"])
    # The two cut a border's cells into different balls, most of all near a pole.
    assert_close(found, wanted, 0.07, ["sd"])


def test_a_globe_that_holds_one_meridian_twice():
    raster, west = grid(18, 37, 10, -5, 90, 4326), np.arange(-180, 180, 90)
    quarters = shapely.box(west, -90, west + 90, 90)
    coarse = gpd.GeoDataFrame({"cases": [100, 200, 400, 300]}, geometry=quarters, crs=4326)
    found = bh.downscale(coarse, "cases", raster, counts=True)
    assert found["mean"][:, :36].sum() == pytest.approx(1000, rel=1e-9)
    np.testing.assert_allclose(found["mean"][:, 36], found["mean"][:, 0])
    wanted = bh.downscale(coarse, "cases", bh.raster.cells(raster), counts=True)
    assert_close(found, wanted, 0.03, ["mean"])
    # The two cut the cells at a pole into different balls.
    assert_close(found, wanted, 0.05, ["sd"])


@pytest.mark.parametrize("is_tiled", [False, True])
def test_a_raster_that_cuts_off_a_little_of_a_zone_does_not_get_all_of_it(tiled, is_tiled):
    if is_tiled:
        tiled()
    raster = grid(50, 50, 1, 0, 50, None)
    coarse = gpd.GeoDataFrame({"cases": [1000]}, geometry=[shapely.box(25, 10, 52, 37)])
    with pytest.warns(bh.CoverageWarning, match="the rest keeps its share"):
        found = bh.downscale(coarse, "cases", raster, counts=True)
    assert found["mean"].sum() == pytest.approx(1000 * 25 / 27, rel=0.01)
    found = bh.downscale(coarse, "cases", raster, counts=True, gaps_are_empty=True)
    assert found["mean"].sum() == pytest.approx(1000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_raster_is_fitted_on_merged_pieces(tiled, kind):
    raster, (response, options) = peopled(grid(60, 70)), KINDS[kind]
    raster["people"][10:40, 20:60] *= raster.height[10:40, 20:60] > 0
    coarse = zones_on(raster)
    wanted = bh.downscale(coarse, response, raster, **options)
    tiled()
    found = bh.downscale(coarse, response, raster, **options)
    assert_close(found, wanted, 0.1, ["mean"])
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


@pytest.mark.filterwarnings("ignore:.*is never negative")
@pytest.mark.parametrize("bounds", [(0, 100), (0, None), (None, 100), None])
def test_wild_covariates_and_labels_keep_the_zones_values(tiled, rng, bounds):
    tiled()
    raster, labels = grid(60, 60), np.arange(60)[:, None] // 20 * 3 + np.arange(60) // 20
    raster["height"] += labels + 9 * rng.standard_cauchy((60, 60)).clip(-9, 9)
    raster["soil"] = ("y", "x"), rng.choice(["clay", "sand"], (60, 60))
    raster["soil"][-3:, -3:] = "peat"
    cells = bh.raster.cells(raster).assign(zone=labels.ravel())
    coarse = cells[["zone", "height", "geometry"]].dissolve("zone", "mean")
    coarse["rate"] = 100 / (1 + np.exp(4 - coarse["height"] + rng.normal(0, 0.1, 9)))
    found = bh.downscale(coarse, "rate", raster, covariates=["height", "soil"], bounds=bounds)
    means = np.bincount(labels.ravel(), found["mean"].values.ravel()) / 400
    np.testing.assert_allclose(means, coarse["rate"], rtol=1e-9)
    assert {"soil[peat]", "soil[sand]"} < set(json.loads(found.attrs["params"]))


def test_a_large_raster_gets_the_warnings_of_a_small_one(tiled):
    raster = peopled(grid(40, 40))
    raster["height"][33, 7:9] = np.nan
    coarse = zones_on(raster).assign(rate=lambda table: table["rate"] - table["rate"].min())

    def said():
        with pytest.warns(UserWarning, match=".") as caught:
            found = bh.downscale(coarse, "rate", raster, covariates="height")
        texts = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
        return texts, found["mean"]

    wanted, _ = said()
    tiled()
    texts, mean = said()
    assert [text[-22:] for text in texts] == [text[-22:] for text in wanted]
    assert "in fine at the cells (3766500.0, 407500.0), (3766500.0, 408500.0);" in texts[0]
    assert f"and {mean.isnull().sum().item() - 7} more: no coarse unit" in texts[1]
    assert f"but {(mean < 0).sum().item()} of its estimates are" in texts[-1]


@pytest.mark.parametrize("side", [40, 700])
def test_a_bad_cell_is_named_by_its_coordinates_alone(side):
    raster = peopled(grid(side, side))
    raster["people"][-3, 5] = -9999
    place = re.escape(str((raster.y[-3].item(), raster.x[5].item())))
    with pytest.raises(ValueError, match=f"is negative at the cell {place}, such as -9999"):
        bh.downscale(zones_on(raster), "cases", raster, weights="people", counts=True)


def test_no_cell_becomes_a_shapely_object(monkeypatch):
    sizes, coarse = [], zones_on(grid(90, 90), margin=-0.1)

    def counted(original, *args, **options):
        sizes.append(np.size(found := original(*args, **options)))
        return found

    for name in ("box", "polygons", "points", "intersection", "clip_by_rect", "area"):
        monkeypatch.setattr(shapely, name, partial(counted, getattr(shapely, name)))
    assert bh.downscale(coarse, "rate", grid(90, 90))["mean"].notnull().all()
    assert 0 < max(sizes) <= 2 * len(coarse)


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize("kind", ["rate", "count"])
def test_a_chunked_raster_gives_the_same_in_its_own_chunks(tiled, is_tiled, kind):
    if is_tiled:
        tiled()
    raster, (response, options) = peopled(grid(40, 50)), KINDS[kind]
    coarse, chunked = zones_on(raster), raster.chunk(y=(7, 30, 3), x=16)
    found = bh.downscale(coarse, response, chunked, **options)
    assert all(found[name].chunks == chunked.height.chunks for name in COLUMNS)
    assert found.compute().identical(bh.downscale(coarse, response, raster, **options, workers=1))


def test_a_large_chunked_raster_is_read_and_estimated_only_as_needed(tiled, monkeypatch):
    tiled()
    raster, reads, estimated = peopled(grid(66, 66)), [], []
    coarse, estimates = zones_on(raster), Sharing._estimates
    monkeypatch.setattr(
        Sharing, "_estimates", lambda *args: estimated.append(1) or estimates(*args)
    )
    people = da.from_array(raster.people.values, 22)
    people = people.map_blocks(lambda block: reads.append(1) or block, meta=np.empty((0, 0)))
    raster["people"] = raster.people.dims, people
    with dask.config.set(scheduler="synchronous"):
        bh.downscale(coarse, "cases", raster, counts=True)
        assert not reads
        found = bh.downscale(coarse, "cases", raster, counts=True, weights="people")
        assert (len(reads), len(estimated)) == (2 * 9, 0)
        assert found["mean"][30, 30].compute() > 0
        assert (len(reads), len(estimated)) == (2 * 9 + 1, 1)
        assert found["mean"].sum().compute() == pytest.approx(coarse["cases"].sum(), rel=1e-9)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_table_and_the_zones_weights_reach_a_raster_as_its_cells(tiled, is_lazy):
    raster = grid(30, 36)
    coarse = zones_on(raster).assign(
        some=lambda table: (table["cases"] * table["rate"] / 99).round()
    )
    names = ["some", "rate", "cases"]
    options = {"counts": ["some", "cases"], "weights": "cases"}
    wanted = bh.downscale(coarse, names, bh.raster.cells(raster), **options)
    if is_lazy:
        tiled()
    found = bh.downscale(coarse, names, raster.chunk(16) if is_lazy else raster, **options)
    assert bool(found["some"]["rate"].chunks) == is_lazy
    for name in names:
        assert_close(found[name], wanted[name], 0.2 if is_lazy else 1e-3)
    assert float(found["some"]["mean"].sum()) == pytest.approx(coarse["some"].sum(), rel=1e-9)


@pytest.mark.parametrize("kind", ["share", "count"])
def test_on_a_cluster(tiled, kind):
    tiled()
    raster, (response, options) = peopled(grid(40, 50)), KINDS[kind]
    coarse = zones_on(raster)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        found = bh.downscale(coarse, response, raster.chunk(20).persist(), **options).compute()
    xr.testing.assert_allclose(found, bh.downscale(coarse, response, raster, **options), 1e-9)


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
        (grid(crs=None), "CRSs differ"),
        (grid(west=0), "do not overlap"),
        (grid().rename(height="h"), "no variable 'height' for the weights"),
        (grid().expand_dims(year=[1, 2]), r"vary along \['year'\]"),
        (grid() - 0.5, r"weight 'height' is negative.*3799500"),
    ],
)
def test_refusals(raster, message):
    with pytest.raises(ValueError, match=message):
        bh.downscale(zones_on(grid()), "rate", raster, weights="height")
