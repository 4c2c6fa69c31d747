import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from raster_support import UTM, grid

import ball_hausdorff as bh

STORED = np.arange(24, dtype="int16").reshape(2, 3, 4)


def geotiff(path, bands=1, transform=(30, 0, 4e5, 0, -20, 38e5), **tags):
    shape = {"count": bands, "height": 3, "width": 4, "dtype": "int16"}
    place = {"crs": UTM, "transform": rasterio.Affine(*transform)}
    with rasterio.open(path, "w", driver="GTiff", nodata=5, **shape, **place) as file:
        file.write(STORED[:bands])
        for key, value in tags.items():
            setattr(file, key, value)
    return path


def lon_lat(lon, lat=(1.0, 0.0), **more):
    values = np.arange(len(lat) * len(lon), dtype=float).reshape(len(lat), -1)
    return xr.Dataset({"t": (("lat", "lon"), values)}, {"lat": list(lat), "lon": lon, **more})


OPENERS = {
    "path": lambda path: path,
    "text": str,
    "raw": rioxarray.open_rasterio,
    "masked": lambda path: rioxarray.open_rasterio(path, masked=True),
    "decoded": lambda path: rioxarray.open_rasterio(path, mask_and_scale=True),
    "chunked": lambda path: rioxarray.open_rasterio(path, chunks=2),
    "dataset": xr.open_dataset,
}


@pytest.mark.parametrize("how", OPENERS)
def test_a_geotiff_gives_true_values_however_it_is_opened(tmp_path, how):
    path = geotiff(tmp_path / "a.tif", scales=[0.5], offsets=[10])
    found = bh.raster.cells(OPENERS[how](path), "pm25")
    assert list(found) == ["pm25", "geometry"]
    assert found.crs.to_epsg() == UTM
    np.testing.assert_allclose(
        found.pm25, np.where(STORED[0] == 5, np.nan, STORED[0] / 2 + 10).flat
    )
    with rasterio.open(path) as file:
        corners = [file.xy(*at, offset="ll") + file.xy(*at, offset="ur") for at in np.ndindex(3, 4)]
    np.testing.assert_allclose(found.bounds, corners, rtol=1e-15)


@pytest.mark.parametrize("how", OPENERS)
def test_each_band_has_its_own_name_and_scale(tmp_path, how):
    path = geotiff(tmp_path / "a.tif", 2, scales=[2, 3], offsets=[0, 1], descriptions=["a", "b"])
    found = bh.raster.cells(OPENERS[how](path))
    np.testing.assert_allclose(found.a, np.where(STORED[0] == 5, np.nan, 2 * STORED[0]).flat)
    np.testing.assert_allclose(found.b, 3 * STORED[1].ravel() + 1)


def test_a_chosen_band_keeps_its_name_and_scale(tmp_path):
    path = geotiff(tmp_path / "a.tif", 2, scales=[2, 3], descriptions=["a", "b"])
    found = bh.raster.cells(rioxarray.open_rasterio(path).sel(band=2))
    np.testing.assert_allclose(found.b, 3 * STORED[1].ravel())


def test_a_mask_band_is_no_data(tmp_path):
    with rasterio.open(geotiff(tmp_path / "a.tif"), "r+") as file:
        file.nodata = None
        file.write_mask(STORED[0] > 2)
    assert np.flatnonzero(bh.raster.cells(tmp_path / "a.tif").value.isna()).tolist() == [0, 1, 2]


def test_a_dimension_without_coordinates_is_counted():
    assert bh.raster.cells(grid(2, 2).expand_dims(run=2)).run.tolist() == [0] * 4 + [1] * 4


def test_names(tmp_path):
    assert list(bh.raster.cells(geotiff(tmp_path / "a.tif")))[:-1] == ["value"]
    two = geotiff(tmp_path / "b.tif", 2)
    assert list(bh.raster.cells(two))[:-1] == ["band_1", "band_2"]
    assert list(bh.raster.cells(two, "band_2"))[:-1] == ["band_2"]
    with pytest.raises(ValueError, match=r"no variable 'pm25'.*band_1"):
        bh.raster.cells(two, "pm25")


@pytest.mark.parametrize("x", [1, -1])
@pytest.mark.parametrize("y", [1, -1])
def test_the_direction_and_order_of_the_axes_do_not_matter(x, y):
    turned = grid().isel(x=slice(None, None, x), y=slice(None, None, y)).transpose("x", "y")
    found, wanted = (bh.raster.cells(r).sort_values("height") for r in (turned, grid()))
    np.testing.assert_array_equal(found.bounds, wanted.bounds)


def test_a_slice_keeps_its_place(tmp_path):
    whole = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif"))
    assert (bh.raster.cells(whole[:, 1:2, 2:3]).bounds == [400060, 3799960, 400090, 3799980]).all(
        axis=None
    )
    assert (bh.raster.cells(whole[:, :, ::2]).area == 60 * 20).all()


def test_a_packed_global_netcdf_file_with_times(tmp_path):
    days = pd.date_range("2020-01-01", periods=2)
    world = lon_lat(np.arange(0, 360, 30.0), np.arange(90, -91, -30.0)).expand_dims(time=days)
    world = world.where(world.t != 3) + xr.DataArray([0, 100], dims="time")
    packing = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 7, "_FillValue": -99}
    world.to_netcdf(tmp_path / "a.nc", encoding={"t": packing})
    found = bh.raster.cells(tmp_path / "a.nc")
    assert found.crs.to_epsg() == 4326
    np.testing.assert_array_equal(found.t, world.t.values.ravel())
    np.testing.assert_array_equal(found.time, days.repeat(84))
    assert found.geometry[11].bounds == (-45, 75, -15, 90)
    assert found[:84].union_all().area == 360 * 180
    assert np.isfinite(bh.balls(found).radii).all()


@pytest.mark.parametrize("decode", [True, "all"])
def test_a_netcdf_file_keeps_its_crs(tmp_path, decode):
    grid().rio.write_crs(UTM, "lambert").drop_vars("spatial_ref").to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", decode_coords=decode) as opened:
        found = bh.raster.cells(opened)
    assert (found.crs.to_epsg(), list(found)) == (UTM, ["height", "geometry"])


@pytest.mark.parametrize("lon", [[358, 359, 0, 1], [0, 1, 358, 359], [-179, -178, 178, 179, 180]])
def test_a_region_across_the_seam_of_its_longitudes(lon):
    found = bh.raster.cells(lon_lat(lon)).bounds[: len(lon)]
    np.testing.assert_allclose(found.maxx - found.minx, 1)
    np.testing.assert_allclose((found.minx + 0.5) % 360, np.mod(lon, 360))


def test_uneven_stated_and_rounded_edges():
    assert bh.raster.cells(lon_lat([0, 1, 3])).bounds.maxx[:3].tolist() == [0.5, 2, 4]
    stated = lon_lat([0, 1, 3], edges=(("lon", "side"), [[-1, 0.2], [0.2, 1.5], [1.5, 5]]))
    stated.lon.attrs["bounds"] = "edges"
    assert bh.raster.cells(stated).bounds.maxx[:3].tolist() == [0.2, 1.5, 5]
    rounded = bh.raster.cells(lon_lat(np.float32(350 + np.arange(50) / 100))).bounds
    assert np.ptp(rounded.maxx - rounded.minx) < 1e-12


def test_kilometres_under_a_crs_in_metres():
    small = grid().assign_coords({d: (d, grid()[d].values / 1e3, {"units": "km"}) for d in "xy"})
    np.testing.assert_allclose(bh.raster.cells(small).bounds, bh.raster.cells(grid()).bounds)


def test_a_climate_models_calendar():
    days = xr.date_range("2020-02-28", periods=3, calendar="noleap", use_cftime=True)
    found = bh.raster.cells(grid().expand_dims(time=days))
    assert found.time.dt.strftime("%m-%d").unique().tolist() == ["02-28", "03-01", "03-02"]
    days = xr.date_range("2020-02-28", periods=3, calendar="360_day", use_cftime=True)
    with pytest.raises(ValueError, match="convert_calendar"):
        bh.raster.cells(grid().expand_dims(time=days))


def test_the_input_is_left_alone(tmp_path):
    given = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif", scales=[0.5]))
    before = given.copy(deep=True)
    assert shapely.is_valid(bh.raster.cells(given).geometry).all()
    xr.testing.assert_identical(given, before)


@pytest.mark.parametrize(
    ("raster", "message"),
    [
        (grid().rename(x="a").assign_coords(a=np.arange(8)), "coordinates along X"),
        (grid().drop_vars("y"), "coordinates along X or Y"),
        (grid().isel(x=[0, 2, 1]), "out of order"),
        (grid().isel(x=[]), "empty"),
        (grid().isel(x=[0]), "how wide"),
        (grid(crs=4326), "true CRS"),
    ],
)
def test_refusals(raster, message):
    with pytest.raises(ValueError, match=message):
        bh.raster.cells(raster)


def test_what_is_no_raster_is_refused():
    with pytest.raises(TypeError, match="ndarray"):
        bh.raster.cells(np.ones((3, 3)))
