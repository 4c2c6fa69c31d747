"""Rasters as real tools write them, and as xarray leaves them."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from raster_support import (
    BANDS,
    ROTATED_POLE,
    UTM,
    first_row,
    geotiff,
    grid,
    netcdf,
    netCDF4,
    stations,
)

import ball_hausdorff as bh
from ball_hausdorff.raster import cells

pytestmark = pytest.mark.filterwarnings("ignore:Scales differ", "ignore:.*outside its valid range")
COLOURS = ["blue", "green", "red"]
GEOSTATIONARY = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": 35786023.0,
    "latitude_of_projection_origin": 0.0,
    "longitude_of_projection_origin": -75.0,
    "sweep_angle_axis": "x",
}


@pytest.fixture(scope="module")
def model():
    data = stations(grid(), np.random.default_rng(0))
    return bh.fit(data, "value", kernel=bh.Exponential(3e3, 1), by_source=())


def mapped(x, y, units, mapping=None, pointer="crs"):
    layers = {
        "t": (("y", "x"), np.ones((len(y), len(x))), {"grid_mapping": pointer}),
        "crs": ((), 0, mapping or pyproj.CRS(UTM).to_cf()),
    }
    return xr.Dataset(layers, {"x": ("x", x, {"units": units}), "y": ("y", y, {"units": units})})


def with_bounds():
    """Twelve by twelve cells of one degree, laid out as a climate model's file is."""
    middles = np.arange(12) + 0.5
    edges = np.column_stack([middles - 0.5, middles + 0.5])
    layers = {f"{dim}_bnds": ((dim, "side"), edges) for dim in ("lat", "lon")}
    coords = {dim: (dim, middles, {"bounds": f"{dim}_bnds"}) for dim in ("lat", "lon")}
    return xr.Dataset({"t": (("lat", "lon"), np.ones((12, 12))), **layers}, coords)


def monthly(path, calendar="standard", method="mean"):
    """Three months, each labelled by its end."""
    attrs = {"units": "days since 2021-01-01", "calendar": calendar, "bounds": "time_bnds"}
    raster = grid(2, 2).expand_dims(time=3).assign_coords(time=("time", [31, 59, 90], attrs))
    raster["time_bnds"] = ("time", "side"), [[0, 31], [31, 59], [59, 90]]
    raster.height.attrs["cell_methods"] = f"time: {method}"
    raster.to_netcdf(path)
    return path


@pytest.mark.parametrize(
    ("dtype", "row", "attrs"),
    [
        ("u1", [0, 100, 101, 254], {"valid_range": np.uint8([0, 100]), "scale_factor": 0.2}),
        (
            "i2",
            [-4, -3, 7, 8],
            {"valid_range": np.int16([-3, 7]), "scale_factor": np.float32(-0.1)},
        ),
        ("i2", [-1, 0, 5, 9], {"valid_min": np.int16(0), "add_offset": 273.15}),
        ("f4", [-5, 0.1, 0.2, 7], {"valid_max": np.float32(0.1)}),
        (
            "i1",
            [0, 100, -6, -5],
            {"valid_range": np.int8([0, -6]), "_Unsigned": "true", "fill": -1},
        ),
        ("f4", [1, 2, 9.969209968386869e36, 3], {}),
        ("f8", [1, 2, 9.969209968386869e36, 3], {}),
        ("i2", [1, 2, -32767, 3], {"scale_factor": 0.01}),
        ("u2", [1, 2, 65535, 3], {}),
    ],
)
@pytest.mark.parametrize("options", [None, {}, {"decode_cf": False}, {"chunks": 1}], ids=str)
def test_no_data_is_what_netcdf4_masks(tmp_path, dtype, row, attrs, options):
    path = netcdf(tmp_path / "a.nc", np.array([row, row], dtype), **attrs)
    with netCDF4.Dataset(path) as file:
        expected = file["v"][:].astype(float).filled(np.nan).ravel()
    assert 0 < np.isnan(expected).sum() < 8
    with xr.open_dataset(path, **options or {}) as opened:
        assert_allclose(cells(path if options is None else opened).v, expected, rtol=1e-6)


def test_a_range_in_the_true_unit_of_packed_values(tmp_path):
    attrs = {"valid_range": np.float32([150, 350]), "add_offset": 300.0}
    path = netcdf(tmp_path / "a.nc", np.int16([[-200, 0], [1, 99]]), **attrs)
    assert_array_equal(cells(path).v, [np.nan, 300, 301, np.nan])


def test_a_range_does_not_outlast_arithmetic(tmp_path):
    path = netcdf(tmp_path / "a.nc", np.full((2, 2), 280.0), valid_range=[150.0, 350.0])
    with xr.open_dataset(path) as opened, xr.set_options(keep_attrs=True):
        celsius = opened.v - 273
    with pytest.warns(UserWarning, match="used as it stands"):
        assert_array_equal(cells(celsius).v, 7)


@pytest.mark.parametrize("opener", [str, rioxarray.open_rasterio])
def test_the_lowest_float32_under_a_rounded_code(tmp_path, opener):
    values = np.float32([[[1, np.finfo("f4").min], [np.inf, 4]]])
    path = geotiff(tmp_path / "a.tif", values, nodata=-3.4e38)
    assert_array_equal(cells(opener(path)).value, [1, np.nan, np.inf, 4])


@pytest.mark.parametrize("tags", [{"nodata": 0}, {"nodata": 255}, {"scales": [0.5]}], ids=str)
@pytest.mark.parametrize("dtype", [bool, "uint8", int, float])
@pytest.mark.parametrize("chunks", [None, 1])
def test_a_mask_made_by_comparison_is_not_decoded(tmp_path, tags, dtype, chunks):
    path = geotiff(tmp_path / "a.tif", np.uint8([[[1, 2], [2, 1]]]), **tags)
    with xr.set_options(keep_attrs=True):
        mask = (rioxarray.open_rasterio(path, chunks=chunks) == 2).astype(dtype)
    assert_array_equal(cells(mask.rio.write_crs(UTM)).value, [0, 1, 1, 0])


def test_a_file_of_zeros_and_ones_and_a_cast_keep_their_no_data(tmp_path):
    raw = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif", np.uint8([[[1, 0]] * 2]), nodata=0))
    assert_array_equal(cells(raw).value, [1, np.nan] * 2)
    with xr.set_options(keep_attrs=True):
        assert_array_equal(cells(3 * raw.astype(float)).value, [3, np.nan] * 2)


def test_numbers_that_may_have_been_unpacked_by_hand_are_refused(tmp_path):
    raw = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif", BANDS[:1], scales=[0.5]))
    assert_array_equal(cells(raw.astype(int)).value, 5)
    with xr.set_options(keep_attrs=True), pytest.raises(ValueError, match="applied already"):
        cells(raw * 0.5)
    halved = raw * 0.5
    halved.attrs.clear()
    assert_array_equal(cells(halved).value, 5)


def test_chosen_bands_keep_their_names_and_scales(tmp_path):
    path = geotiff(tmp_path / "a.tif", BANDS, descriptions=COLOURS, scales=[1, 2, 3])
    raw = rioxarray.open_rasterio(path)
    assert first_row(raw.sel(band=[3, 2, 1])) == {"blue": 10, "green": 40, "red": 90}
    assert first_row(raw.assign_coords(band=COLOURS).sel(band="red")) == {"red": 90}
    for unnumbered in (raw.sel(band=3, drop=True), raw.assign_coords(band=[490, 560, 665])):
        with pytest.raises(ValueError, match=r"lost their numbers.*mask_and_scale"):
            cells(unnumbered)
    decoded = rioxarray.open_rasterio(path, mask_and_scale=True)
    assert first_row(decoded.sel(band=3, drop=True)) == {"value": 90}


@pytest.mark.parametrize(
    ("change", "side"),
    [
        (lambda raster: raster.coarsen(lat=4, lon=4).mean(), 4),
        (lambda raster: raster.interp(dict.fromkeys(["lat", "lon"], np.arange(1, 5, 0.25))), 0.25),
        (lambda raster: raster.thin(lat=2, lon=2), 2),
        (lambda raster: raster.isel(lat=[3], lon=slice(None, None, -1)), 1),
        (lambda raster: xr.concat([raster.isel(lat=[3])] * 2, "time", data_vars="all"), 1),
    ],
    ids=["coarsen", "interp", "thin", "slice", "concat"],
)
def test_bounds_are_trusted_only_while_they_meet(change, side):
    assert_allclose(shapely.area(cells(change(with_bounds())).geometry.values), side**2)


@pytest.mark.parametrize("units", ["degrees_{}", "degree_{}", "degree_{:.1}", "degrees{:.1}"])
def test_each_spelling_of_degrees(units):
    coords = {
        "i": ("i", [350.0, 351], {"units": units.format("East")}),
        "j": ("j", [60.0, 61], {"units": units.format("North")}),
    }
    found = cells(xr.Dataset({"t": (("j", "i"), np.ones((2, 2)))}, coords))
    assert found.crs == 4326
    assert_allclose(found.total_bounds, [-10.5, 59.5, -8.5, 61.5])


@pytest.mark.parametrize(
    ("units", "metres"),
    [("Meters", 1), ("kilometers", 1e3), ("100 km", 1e5), ("ft", 0.3048), ("feet", 0.3048)],
)
def test_units_of_length(units, metres):
    x, y = np.array([[5e5, 6e5], [5e6, 5.1e6]]) / metres
    assert_allclose(cells(mapped(x, y, units)).total_bounds, [4.5e5, 4.95e6, 6.5e5, 5.15e6])


@pytest.mark.parametrize("units", ["feet", "US_survey_foot", "0.30480060960121924 metre"])
def test_feet_are_those_of_the_crs(units):
    raster = mapped([1e6, 1.1e6], [2e5, 3e5], units, pyproj.CRS(2263).to_cf())
    assert_array_equal(cells(raster).total_bounds, [0.95e6, 1.5e5, 1.15e6, 3.5e5])


@pytest.mark.parametrize(("units", "factor"), [("rad", 1), ("microradian", 1e6), ("rad", 35786023)])
def test_geostationary_scan_angles(units, factor):
    x, y = np.array([[-0.04, -0.0399], [0.1, 0.0999]])
    first = cells(mapped(x * factor, y * factor, units, GEOSTATIONARY)).centroid[0]
    assert_allclose([first.x, first.y], np.array([-0.04, 0.1]) * 35786023)


def test_a_rotated_pole():
    raster = mapped([0.0, 0.1], [0.0, 0.1], "degrees", ROTATED_POLE).rename(x="rlon", y="rlat")
    raster.rlon.attrs["standard_name"] = "grid_longitude"
    raster.rlat.attrs["standard_name"] = "grid_latitude"
    first = cells(raster).to_crs(4326).geometry[0].centroid
    # The grid's origin lies a right angle from its pole, on the opposite meridian.
    assert_allclose([first.x, first.y], [180 - 162, 90 - 39.25], atol=1e-3)
    with pytest.raises(ValueError, match="angles, but it has no CRS"):
        cells(raster.t)


@pytest.mark.parametrize("pointer", ["crs: x y", "wgs84: lat lon crs: x y"])
def test_the_long_form_of_grid_mapping(tmp_path, pointer):
    raster = mapped([5e5, 6e5], [5e6, 5.1e6], "m", pointer=pointer)
    raster["wgs84"] = (), 0, pyproj.CRS(4326).to_cf()
    raster.to_netcdf(tmp_path / "a.nc")
    assert cells(tmp_path / "a.nc").crs == UTM


def test_untidy_metadata_that_the_coordinates_make_needless():
    mapping = pyproj.CRS(4326).to_cf() | {"GeoTransform": "0.0 1 0 12.0 -1"}
    as_gridmet = with_bounds().assign_coords(crs=("crs", [3], mapping))
    for raster in (as_gridmet, with_bounds().assign_attrs(crs="plain longitude and latitude")):
        assert cells(raster).crs == 4326
        assert_array_equal(cells(raster).total_bounds, [0, 0, 12, 12])


def test_an_unknown_unit_is_refused():
    with pytest.raises(ValueError, match=r"is in 'degrees_north'.*write_crs"):
        cells(mapped([1, 2], [1, 2], "degrees_north"))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("options", [None, {}, {"decode_coords": "all"}], ids=str)
def test_a_time_with_bounds_is_a_period(tmp_path, calendar, options):
    path = monthly(tmp_path / "a.nc", calendar)
    months = pd.interval_range(pd.Timestamp("2021"), periods=3, freq="MS", closed="left")
    with xr.open_dataset(path, **options or {}) as opened:
        assert cells(path if options is None else opened).time.tolist() == list(months.repeat(4))
        assert cells(opened.isel(time=1)).time.tolist() == [months[1]] * 4


def test_times_that_stay_instants(tmp_path):
    assert cells(monthly(tmp_path / "a.nc", method="point")).time.dtype.kind == "M"
    with xr.open_dataset(monthly(tmp_path / "b.nc")) as opened:
        later = opened.assign_coords(
            time=opened.time.copy(data=opened.time + pd.Timedelta(days=99))
        )
        assert cells(later).time.dtype.kind == "M"


def test_a_monthly_raster_is_predicted_for_its_periods(tmp_path, rng):
    data = stations(grid(), rng).assign(time=pd.date_range("2021-01-01", periods=40, freq="2D"))
    model = bh.fit(data, "value", time="time")
    path = monthly(tmp_path / "a.nc")
    months = cells(path).assign(time=pd.period_range("2021-01", periods=3, freq="M").repeat(4))
    model.predict(path).to_netcdf(tmp_path / "found.nc")
    found = cells(tmp_path / "found.nc")
    assert_allclose(found["mean"], model.predict(months)["mean"])
    assert found.time.equals(cells(path).time)


def test_months_since_stay_numbers(tmp_path):
    raster = grid(2, 2).expand_dims(T=[0.5, 1.5])
    raster["T"].attrs["units"] = "months since 1960-01-01"
    raster.to_netcdf(tmp_path / "a.nc")
    assert cells(tmp_path / "a.nc")["T"].unique().tolist() == [0.5, 1.5]


@pytest.mark.parametrize(("driver", "suffix"), [("RRASTER", "grd"), ("ENVI", "dat")])
def test_any_format_that_gdal_reads(tmp_path, driver, suffix):
    source = geotiff(tmp_path / "a.tif", BANDS[1:2])
    rasterio.shutil.copy(source, tmp_path / f"b.{suffix}", driver=driver)
    found = cells(tmp_path / f"b.{suffix}", "v")
    assert_array_equal(found.v, 20)
    assert_allclose(found.bounds, cells(source).bounds)


def test_a_result_keeps_kilometres_and_is_written_in_place(model, tmp_path):
    raster = mapped([400.5, 401.5, 402.5], [3799.5, 3798.5], "km")
    found = model.predict(raster, above=raster.t)
    assert_array_equal(found.x, raster.x)
    assert_allclose(found["mean"], model.predict(grid(2, 3))["mean"])
    found.to_netcdf(tmp_path / "a.nc")
    found.rio.to_raster(tmp_path / "a.tif")
    assert cells(tmp_path / "a.nc").crs == UTM
    for name in ("a.nc", "a.tif"):
        assert_allclose(cells(tmp_path / name).to_crs(UTM).bounds, cells(grid(2, 3)).bounds)


def test_a_result_keeps_its_bounds(model, tmp_path):
    raster = mapped([400.5e3, 402e3, 406.5e3], [38e5, 37.99e5], "m")
    raster["edges"] = ("x", "side"), 1e3 * np.array([[400, 401], [401, 403], [403, 410]])
    raster.x.attrs["bounds"] = "edges"
    found = model.predict(raster)
    found.to_netcdf(tmp_path / "a.nc")
    assert cells(tmp_path / "a.nc").bounds.maxx[:3].tolist() == [401e3, 403e3, 410e3]


def test_a_regular_result_with_bounds_is_still_a_geotiff(rng, tmp_path):
    model = bh.fit(stations(grid(12, 12, 1, 0, 12, 4326), rng), "value")
    model.predict(with_bounds()).rio.to_raster(tmp_path / "a.tif")
    assert_allclose(cells(tmp_path / "a.tif").total_bounds, [0, 0, 12, 12], atol=1e-12)


def test_longitudes_that_pass_360_are_written_in_place(rng, tmp_path):
    model = bh.fit(stations(grid(10, 20, 0.1, -1, 52, 4326), rng), "value")
    axes = {"lat": 51.95 - 0.1 * np.arange(10), "lon": (-0.95 + 0.1 * np.arange(20)) % 360}
    model.predict(xr.Dataset(coords=axes)).rio.to_raster(tmp_path / "a.tif")
    assert_allclose(cells(tmp_path / "a.tif").total_bounds, [-1, 51, 1, 52])


def test_a_rotated_grids_cells_are_those_of_its_transform(model, tmp_path):
    path = geotiff(tmp_path / "a.tif", BANDS[:1], (30, 5, 4e5, 8, -30, 38e5))
    squares = [shapely.box(j, i, j + 1, i + 1) for i, j in np.ndindex(2, 3)]
    expected = shapely.transform(squares, lambda at: at @ [[30, 8], [5, -30]] + [4e5, 38e5])
    assert shapely.hausdorff_distance(cells(path).geometry.values, expected).max() < 1e-6
    with pytest.raises(ValueError, match=r"curved or rotated.*bh\.raster\.cells"):
        model.predict(path)


@pytest.mark.parametrize("west", [10, 179.8])
@pytest.mark.parametrize("counted", [False, True])
def test_a_curved_grids_cells_lie_at_its_longitudes_and_latitudes(west, counted):
    j, i = np.mgrid[:3, :4]
    lon = (west + 0.1 * i + 0.05 * j + 180) % 360 - 180
    lat = 50 + 0.1 * j - 0.03 * i
    coords = {
        "XLONG": (("Time", "y", "x"), lon[None], {"units": "degree_east"}),
        "XLAT": (("Time", "y", "x"), lat[None], {"units": "degree_north"}),
    }
    if counted:
        coords |= {"x": np.arange(4), "y": np.arange(3)}
    found = cells(xr.Dataset({"t": (("Time", "y", "x"), np.ones((1, 3, 4)))}, coords))
    middles = shapely.get_coordinates(shapely.centroid(found.geometry.values))
    assert_allclose(middles % 360, np.column_stack([lon.ravel() % 360, lat.ravel()]), atol=1e-3)
    # The determinant of the steps in longitude and latitude.
    assert_allclose(shapely.area(found.geometry.values), 0.0115, rtol=0.01)
