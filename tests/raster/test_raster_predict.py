import dask
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from raster_support import UTM, grid, stations

import ball_hausdorff as bh
from ball_hausdorff.tables.raster import _blocks


@pytest.fixture(autouse=True)
def _several_batches(monkeypatch):
    monkeypatch.setattr(_blocks, "BATCH", 20)


@pytest.fixture(scope="module")
def model():
    return bh.fit(stations(grid(), np.random.default_rng(1)), "value", covariates="height")


def assert_as_on_cells(model, raster, **options):
    found = model.predict(raster, **options)
    wanted = model.predict(bh.raster.cells(raster), **options).drop(columns=["source", "geometry"])
    assert list(found) == list(wanted)
    for name in wanted:
        np.testing.assert_allclose(found[name].values.ravel(), wanted[name], rtol=1e-7, atol=1e-12)
    return found


@pytest.mark.parametrize(
    "raster",
    [grid(), grid(3, 25), grid(2, 2, 5e3), grid(crs=None), grid(6, 8, 1, 176, 90, 4326)],
    ids=["utm", "wide", "coarse", "no-crs", "pole"],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"transform": "log"}, {"kernel": bh.Exponential(), "by_source": ("variance",)}],
    ids=["default", "log", "paper"],
)
def test_a_raster_is_predicted_as_its_cells(rng, raster, options):
    model = bh.fit(stations(raster, rng), "value", covariates="height", **options)
    assert_as_on_cells(model, raster, above=6, level=0.8)


def test_counts_take_their_offset_from_the_raster(rng):
    data = stations(grid(), rng).assign(people=10)
    data["cases"] = rng.poisson(10 * data["value"])
    model = bh.fit(data, "cases", family="poisson", offset="people")
    assert_as_on_cells(model, grid().assign(people=100 * grid().height))


@pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")
def test_a_posterior(cmdstan, rng):
    data = stations(grid(), rng, 15)
    posterior = bh.stan.sample(data, "value", chains=1, warmup=50, draws=20, seed=0)
    found = assert_as_on_cells(posterior, grid(), parameter_draws=5)
    xr.testing.assert_allclose(posterior.predict(grid().chunk(y=3), parameter_draws=5), found)


def test_sources_and_classes(rng):
    raster = grid().assign(cover=(3 * grid().height).astype(int))
    points = stations(raster, rng).assign(cover=rng.integers(3, size=40))
    areas = bh.raster.cells(grid(3, 4, 2e3)).assign(value=rng.normal(5, 1, 12), cover=1)
    data = pd.concat([points, areas], ignore_index=True).astype({"cover": "category"})
    model = bh.fit(data, "value", covariates="cover")
    assert_as_on_cells(model, raster, source="point", target="latent")
    with pytest.warns(UserWarning, match="unlike any") as caught:
        model.predict(raster.assign_coords(x=4e5 + np.arange(8), y=38e5 - np.arange(6)))
    assert [w.category for w in caught].count(UserWarning) == 1
    raster["cover"][4, 2] = 7
    with pytest.raises(ValueError, match=r"is 7 at .*3795500.*402500"):
        model.predict(raster, source="point")


def test_no_data_is_missing_with_one_warning(model):
    raster = grid()
    raster["height"][:3] = raster["height"][5, 1] = -9
    raster["height"].rio.write_nodata(-9, inplace=True)
    with pytest.warns(bh.MissingWarning, match="3799500") as caught:
        found = model.predict(raster)
    assert [w.category for w in caught].count(bh.MissingWarning) == 1
    wanted = model.predict(grid()).where(raster.height != -9)
    xr.testing.assert_allclose(found, wanted)


def test_gaps_in_a_variable_that_the_model_does_not_read_are_filled(model):
    cloudy = grid().assign(value=grid().height.where(grid().height > 0.5))
    xr.testing.assert_equal(model.predict(cloudy), model.predict(grid()))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("periods", [False, True])
def test_time(rng, lazy, periods):
    days = (pd.period_range if periods else pd.date_range)("2020-01-01", periods=3, freq="D")
    data = stations(grid(), rng, 60).assign(day=days.repeat(20))
    model = bh.fit(data, "value", covariates="height", time="day")
    raster = grid().assign_coords(day=days)
    found = model.predict(raster.chunk(x=5) if lazy else raster)
    assert found["mean"].dims == ("day", "y", "x")
    for at, day in enumerate(days):
        wanted = model.predict(bh.raster.cells(grid()).assign(day=day))
        np.testing.assert_allclose(found["mean"][at].values.ravel(), wanted["mean"])
    np.testing.assert_allclose(model.predict(raster.isel(day=1))["sd"], found["sd"][1])
    with pytest.raises(ValueError, match=r"no variable 'day'.*expand_dims"):
        model.predict(grid())


@pytest.mark.parametrize("names", [{}, {"x": "lon", "y": "lat"}])
@pytest.mark.parametrize("flip", [1, -1])
def test_the_result_can_be_written_and_read_again(rng, tmp_path, names, flip):
    raster = grid(6, 8, 0.5, -120, 35, 4326)
    model = bh.fit(stations(raster, rng), "value")
    given = grid(6, 8, 0.5, -120, 35, None if names else 4326).rename(names)
    found = model.predict(given.isel({names.get("y", "y"): slice(None, None, flip)}))
    found.rio.to_raster(tmp_path / "all.tif")
    found["sd"].rio.to_raster(tmp_path / "sd.tif")
    found.to_netcdf(tmp_path / "all.nc")
    with rasterio.open(tmp_path / "all.tif") as file:
        assert (file.crs.to_epsg(), file.descriptions) == (4326, ("mean", "sd", "lower", "upper"))
        assert np.isnan(file.nodata)
    for name in ("all.tif", "sd.tif", "all.nc"):
        again = bh.raster.cells(tmp_path / name, "sd")
        np.testing.assert_allclose(again["sd"], model.predict(again)["sd"])


def test_a_file_is_a_target(model, tmp_path):
    grid().rio.to_raster(tmp_path / "a.tif")
    found = model.predict(tmp_path / "a.tif")
    np.testing.assert_allclose(found["mean"], model.predict(grid())["mean"])
    assert found.rio.crs.to_epsg() == UTM


def test_a_limit_for_each_cell(model):
    limits = model.predict(grid())["upper"].transpose()
    np.testing.assert_allclose(model.predict(grid(), above=limits)["exceedance"], 0.025)
    with pytest.raises(ValueError, match="one number, or a DataArray"):
        model.predict(grid(), above=[1, 2])


def test_no_shapely_object_is_made(model, monkeypatch):
    monkeypatch.setattr(shapely, "box", None)
    assert np.isfinite(model.predict(grid())["mean"]).all()


def test_a_chunked_raster_stays_lazy(model, rng):
    def refuse(*_, **__):
        raise AssertionError("computed")

    plain = bh.fit(stations(grid(), rng), "value")
    for fit in (model, plain):
        with dask.config.set(scheduler=refuse):
            lazy = fit.predict(grid().chunk(y=4, x=3), above=6)
        assert lazy["mean"].chunks == ((4, 2), (3, 3, 2))
        xr.testing.assert_allclose(lazy.compute(), fit.predict(grid(), above=6))


@pytest.mark.parametrize(
    ("raster", "options", "message"),
    [
        (grid(crs=None), {}, "CRSs differ.*write_crs"),
        (grid().rename(height="h"), {}, "no variable 'height'.*'h'"),
        (grid(), {"source": "lidar"}, "has not seen the source"),
    ],
)
def test_a_lazy_raster_is_refused_at_once(model, raster, options, message):
    with pytest.raises(ValueError, match=message):
        model.predict(raster.chunk(), **options)


def test_a_raster_is_simulated_as_its_cells(model):
    raster = grid()
    found = model.simulate(raster, 3, seed=0)
    assert found.dims == ("draw", "y", "x")
    assert found.rio.crs == raster.rio.crs
    wanted = model.simulate(bh.raster.cells(raster), 3, seed=0)
    np.testing.assert_allclose(found.values.reshape(3, -1), wanted, rtol=1e-6)
    raster["height"][2, 1] = np.nan
    with pytest.warns(bh.MissingWarning):
        found = model.simulate(raster, 3, seed=0)
    assert (found.isnull() == raster["height"].isnull()).all()


def test_a_raster_does_not_depend_on_the_threads(model):
    xr.testing.assert_identical(model.predict(grid(), workers=1), model.predict(grid(), workers=3))


@pytest.mark.parametrize("chunks", [None, 3])
@pytest.mark.parametrize(("own", "other"), [(UTM, 4326), (4326, UTM), (UTM, 32612)])
def test_a_raster_in_another_crs_is_predicted_as_its_cells_are_there(rng, own, other, chunks):
    raster = grid() if own == UTM else grid(6, 8, 0.01, -118, 34, 4326)
    model = bh.fit(stations(raster, rng).to_crs(other), "value", covariates="height")
    table = bh.raster.cells(raster).to_crs(other)
    found = model.predict(raster.chunk(chunks) if chunks else raster)
    assert found.rio.crs == own
    for name, wanted in model.predict(table)[["mean", "sd"]].items():
        np.testing.assert_allclose(found[name].values.ravel(), wanted, rtol=1e-7)
    draws = model.simulate(raster, 2, seed=0).values.reshape(2, -1)
    np.testing.assert_allclose(draws, model.simulate(table, 2, seed=0), rtol=1e-6)


def test_cells_beyond_the_horizon_are_missing(rng):
    model = bh.fit(stations(grid(6, 8, 1, -4, 3, 4326), rng), "value")
    view = grid(2, 8, 1e6, 0, 1e6, "+proj=ortho +datum=WGS84")
    with pytest.warns(bh.MissingWarning):
        found = model.predict(view)
    assert (found["mean"].notnull() == (view.x < 6e6)).all()


@pytest.mark.parametrize("name", ["y", "x", "draw", "spatial_ref"])
def test_a_response_may_share_its_name_with_a_coordinate(model, name):
    data = stations(grid(), np.random.default_rng(1)).rename(columns={"value": name})
    found = bh.fit(data, name, covariates="height").simulate(grid(), 2, seed=0)
    xr.testing.assert_identical(found, model.simulate(grid(), 2, seed=0).rename(name))
    np.testing.assert_array_equal(bh.raster.cells(found)["value"], found.values.ravel())


def test_a_covariate_is_predicted_on_its_own_grid(model):
    beside = grid(3, 3, 500).rename(x="easting", y="northing", height="wind")
    found = model.predict(xr.merge([beside, grid()], compat="override"))
    xr.testing.assert_equal(found, model.predict(grid()))
