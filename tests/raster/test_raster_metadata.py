"""Rasters whose metadata is stale, belongs to another variable, or is misread by a library."""

import warnings

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rioxarray
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from raster_support import BANDS, ROTATED_POLE, UTM, first_row, geotiff, grid, netcdf

import ball_hausdorff as bh
from ball_hausdorff.raster import cells
from ball_hausdorff.tables.raster import _blocks

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:(Scales|Offsets) differ")
RADIUS = 6371229.0
CONE = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": 50.0,
    "latitude_of_projection_origin": 50.0,
    "longitude_of_central_meridian": 10.0,
    "earth_radius": RADIUS,
}
CONE_PROJ = "+proj=lcc +lat_1=50 +lat_0=50 +lon_0=10"
KILOMETRES = 125 * np.arange(-4.0, 4)


@pytest.fixture(autouse=True)
def _attributes_survive():
    """As they do by default from xarray 2025.11."""
    with xr.set_options(keep_attrs=True):
        yield


def projected(mapping=CONE, proj=CONE_PROJ, km=KILOMETRES):
    """A CF grid in kilometres, with each cell's true longitude and latitude beside its x and y."""
    lon, lat = pyproj.Proj(f"{proj} +R={RADIUS}")(*np.meshgrid(1e3 * km, 1e3 * km), inverse=True)
    coords = {dim: (dim, km, {"units": "km"}) for dim in "xy"}
    coords |= {"lon": (("y", "x"), lon), "lat": (("y", "x"), lat)}
    layers = {"v": (("y", "x"), lat, {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}
    return xr.Dataset(layers, coords)


def kilometres_off(table, raster):
    middles = gpd.GeoSeries(shapely.centroid(table.geometry.array), crs=table.crs).to_crs(4326)
    lat, lon = (own.values.ravel() for own in xr.broadcast(raster.lat, raster.lon))
    return pyproj.Geod(a=RADIUS, f=0).inv(middles.x, middles.y, lon, lat)[2].max() / 1e3


def degrees(**more):
    coords = {"lat": [48.0, 49, 50], "lon": [8.0, 9, 10]}
    return xr.Dataset({"v": (("lat", "lon"), np.ones((3, 3)))}, coords | more)


# A variable's grid, mapping and cell methods are its own.


def test_each_staggered_variable_has_its_own_cells():
    shifted = degrees(lat=[48.5, 49.5, 50.5]).rename(lat="latitude", v="flow") + 1
    raster = degrees().merge(shifted).assign(depth=("level", [1, 2]))
    for name, value, south in [("v", 1, 47.5), ("flow", 2, 48)]:
        found = cells(raster, name)
        assert (found[name].unique(), found.total_bounds[1], len(found)) == (value, south, 9)
    with pytest.raises(ValueError, match=r"different grids.*'flow'.*one at a time"):
        cells(raster)
    with pytest.raises(ValueError, match="no variable 'depth' on its grid"):
        cells(raster, "depth")


def test_variables_on_shared_dimensions_list_their_own_coordinates(tmp_path):
    lon, lat = np.meshgrid([8.0, 9, 10], [48.0, 49])
    raster = xr.Dataset()
    for name, shift in [("t", 0), ("u", 0.5)]:
        raster[f"x{name}"] = ("j", "i"), lon + shift, {"units": "degrees_east"}
        raster[f"y{name}"] = ("j", "i"), lat, {"units": "degrees_north"}
        raster[name] = ("j", "i"), lon, {"coordinates": f"x{name} y{name}"}
    raster.to_netcdf(tmp_path / "a.nc")
    west = [cells(tmp_path / "a.nc", name).total_bounds[0] for name in "tu"]
    assert west[1] - west[0] == pytest.approx(0.5)


def test_each_variable_has_its_own_mapping():
    raster = grid(crs=None).assign(other=lambda own: own.height.copy())
    for name, code in [("height", UTM), ("other", 32612)]:
        raster[f"{name}_crs"] = (), 0, pyproj.CRS(code).to_cf()
        raster[name].attrs["grid_mapping"] = f"{name}_crs"
    assert (cells(raster, "height").crs, cells(raster, "other").crs) == (UTM, 32612)
    with pytest.raises(ValueError, match="several CRSs"):
        cells(raster)


@pytest.mark.parametrize(
    ("methods", "is_period"),
    [
        ("time: mean", True),
        ("leadtime: point time: mean", True),
        ("area: point time: sum (interval: 1 hour)", True),
        ("time: area: point", False),
        ("area: mean time: point", False),
    ],
)
def test_each_variable_has_its_own_cell_methods(methods, is_period):
    edges = pd.date_range("2021", periods=3, freq="MS").to_numpy()
    raster = degrees().expand_dims(time=edges[1:])
    raster["ends"] = ("time", "side"), np.column_stack([edges[:-1], edges[1:]])
    raster.time.attrs["bounds"] = "ends"
    raster["w"] = raster.v.assign_attrs(cell_methods="time: point" if is_period else "time: mean")
    raster.v.attrs["cell_methods"] = methods
    assert isinstance(cells(raster, "v")["time"][0], pd.Interval) == is_period
    with pytest.warns(UserWarning, match="hold instants"):
        assert cells(raster)["time"].dtype.kind == "M"


# A placement is checked against the raster's longitudes and latitudes, and the Earth's size.


@pytest.mark.parametrize(
    ("changes", "proj"),
    [
        ({}, CONE_PROJ),
        ({"standard_parallel": 25.0}, "+proj=lcc +lat_1=25 +lat_0=50 +lon_0=10"),
        (
            {"grid_mapping_name": "albers_conical_equal_area"},
            "+proj=aea +lat_1=50 +lat_2=50 +lat_0=50 +lon_0=10",
        ),
        ({"grid_mapping_name": "sinusoidal"}, "+proj=sinu +lon_0=10"),
        (
            {"grid_mapping_name": "polar_stereographic", "latitude_of_projection_origin": 90.0},
            "+proj=stere +lat_0=90 +lat_ts=50 +lon_0=10",
        ),
        # CF gives these in the unit of the axes, which is kilometres. Some files give metres.
        ({"false_easting": 400, "false_northing": -100}, CONE_PROJ + " +x_0=4e5 +y_0=-1e5"),
        ({"false_easting": 4e5, "false_northing": -5e4}, CONE_PROJ + " +x_0=4e5 +y_0=-5e4"),
    ],
)
def test_a_mapping_means_what_proj_does(changes, proj):
    raster = projected(CONE | changes, proj)
    for given in (raster, raster.drop_vars(["lon", "lat"]), raster.transpose()):
        found = cells(given)
        assert found.crs.is_projected
        assert kilometres_off(found, raster) < 1e-6


def test_a_map_keeps_the_false_origin_of_its_raster(rng):
    raster = projected(CONE | {"false_easting": 400}, CONE_PROJ + " +x_0=4e5")
    bare = raster.drop_vars(["lon", "lat"])
    data = cells(bare)
    found = bh.fit(data.assign(z=rng.normal(size=len(data))), "z").predict(bare)
    assert kilometres_off(cells(found), raster) < 1e-6


@pytest.mark.parametrize(
    "spoil",
    [
        lambda raster: raster.assign(crs=((), 0, CONE | {"false_easting": 2e4})),
        lambda raster: raster.assign(crs=((), 0, ROTATED_POLE)).assign_coords(
            x=range(8), y=range(8)
        ),
        lambda raster: raster.assign_coords({d: raster[d].assign_attrs(units="m") for d in "xy"}),
        lambda raster: raster.assign_coords(x=raster.x * 10, y=raster.y * 10),
        lambda raster: raster.assign_coords(y=-raster.y),
    ],
    ids=["origin", "mapping", "units", "arithmetic", "flipped"],
)
def test_the_rasters_own_longitudes_and_latitudes_overrule_its_mapping(spoil):
    found = cells(spoil(projected()))
    assert found.crs == 4326
    # A quadrilateral's centroid strays by the square of its side over Earth's radius.
    assert kilometres_off(found, projected()) < 125**2 / 6371


def test_rounding_a_datum_and_gaps_are_no_disagreement():
    raster = grid(40, 40, 50, 4e5, 3e5, 27700)
    lon, lat = pyproj.Proj(27700)(*np.meshgrid(raster.x, raster.y), inverse=True)
    lat[:25] = -999
    lat[25:30] = np.nan
    places = {"lon": (("y", "x"), np.float32(lon)), "lat": (("y", "x"), np.float32(lat))}
    assert cells(raster.assign_coords(places)).geometry.equals(cells(raster).geometry)


def test_a_rotated_pole_agrees_with_its_longitudes_and_latitudes():
    raster = grid(4, 4, 0.5, 359, 1, pyproj.CRS.from_cf(ROTATED_POLE))
    back = pyproj.Transformer.from_crs(pyproj.CRS.from_cf(ROTATED_POLE), 4326, always_xy=True)
    lon, lat = back.transform(*np.meshgrid(raster.x, raster.y))
    raster = raster.assign_coords(lon=(("y", "x"), lon), lat=(("y", "x"), lat))
    assert cells(raster).crs.is_derived


@pytest.mark.parametrize("km", [KILOMETRES, 5000 + np.arange(3.0)])
def test_kilometres_that_were_converted_by_hand_are_refused(km):
    raster = projected(km=km)
    with pytest.raises(ValueError, match=r"beyond the Earth.*'units'"):
        cells(raster.assign_coords(x=raster.x * 1000, y=raster.y * 1000))


@pytest.mark.parametrize("mapping", [CONE, ROTATED_POLE])
def test_a_mapping_that_is_left_over_does_not_move_degrees(mapping):
    assert cells(degrees(left_over=((), 0, mapping))).geometry.equals(cells(degrees()).geometry)


def test_metres_and_rotated_degrees_may_be_called_latitude():
    assert cells(grid().rename(x="lon", y="lat")).crs == UTM
    rotated = degrees(pole=((), 0, ROTATED_POLE))
    assert cells(rotated.v.assign_attrs(grid_mapping="pole")).crs.is_derived
    rotated.lat.attrs["standard_name"] = "grid_latitude"
    assert cells(rotated).crs.is_derived


# An attribute that may be stale never blanks or passes a cell in silence.


def land_cover(**attrs):
    classes = np.random.default_rng(0).choice(np.uint8([10, 50, 190]), (8, 8))
    # The first windows lack a class.
    classes[:4] = classes[:4].clip(50)
    return grid(8, 8).height.copy(data=classes).assign_attrs(attrs).rename("cover")


@pytest.mark.parametrize(
    "flags", [[10, 50, 190], [10], np.uint8([10, 50, 190]).view("i1"), "10, 50, 190"], ids=str
)
@pytest.mark.parametrize("chunks", [None, 3])
def test_flags_say_only_that_values_are_labels(monkeypatch, flags, chunks):
    monkeypatch.setattr(_blocks, "BATCH", 16)
    cover = land_cover(flag_values=flags)
    table = cells(cover)
    assert table["cover"].cat.categories.tolist() == [10, 50, 190]
    assert_array_equal(table["cover"], cover.values.ravel())
    zones = cells(grid(4, 4, 2e3), "v")
    options = {"covariates": "cover", "kernel": bh.Exponential(3e3, 1), "by_source": ()}
    found = bh.fit(zones, "v", fine=cover.chunk(chunks) if chunks else cover, **options).params
    wanted = bh.fit(zones, "v", fine=table, **options).params
    for name in ("cover[50]", "cover[190]"):
        assert found[name] == pytest.approx(wanted[name], rel=1e-3)


def test_what_is_computed_from_classes_keeps_its_values():
    is_town = land_cover(flag_values=[0, 10, 50, 190]) == 190
    for mask in (is_town, is_town.astype(float)):
        assert_array_equal(cells(mask)["cover"], is_town.values.ravel())
    shares = is_town.astype(float).coarsen(x=2, y=2).mean()
    assert cells(shares)["cover"].dtype == float
    assert cells(land_cover(flag_values=[251], valid_range=[0, 200]))["cover"].dtype == "uint8"


@pytest.mark.parametrize("text", ["{0,100}", "0, 100"])
@pytest.mark.parametrize("opener", [str, rioxarray.open_rasterio])
def test_a_geotiffs_valid_range(tmp_path, text, opener):
    path = geotiff(tmp_path / "a.tif", np.uint8([[[0, 50], [100, 101]]]), scales=[0.1])
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, valid_range=text)
    with pytest.warns(UserWarning, match="'value' has values outside its valid range"):
        assert_allclose(cells(opener(path))["value"], [0, 5, 10, np.nan])


@pytest.mark.parametrize("packing", [{}, {"scale_factor": 0.25}])
def test_codes_that_return_after_arithmetic_are_told_of(tmp_path, packing):
    stored = np.uint8([[10, 50], [100, 254]])
    raster = xr.load_dataset(netcdf(tmp_path / "a.nc", stored, valid_range=stored[:, 0], **packing))
    with pytest.warns(UserWarning, match="'v' was computed.*as it stands"):
        assert cells(raster.where(raster.lat >= 0))["v"].notna().all()


def test_values_that_were_rescaled_are_not_blanked_in_silence(tmp_path):
    path = netcdf(tmp_path / "a.nc", np.full((2, 2), 280.0), valid_range=[150.0, 350.0])
    raster = xr.load_dataset(path)
    assert_array_equal(cells(raster)["v"], cells(raster + 0.0)["v"])
    (raster - 273).to_netcdf(tmp_path / "b.nc")
    raster["v"].values -= 273
    for given in (raster, tmp_path / "b.nc"):
        with pytest.warns(UserWarning, match="read as no-data.*attrs.clear"):
            cells(given)
    raster["v"].attrs.clear()
    assert_array_equal(cells(raster)["v"], 7)


def test_chosen_bands_keep_their_numbers(tmp_path):
    raw = rioxarray.open_rasterio(geotiff(tmp_path / "a.tif", BANDS))
    assert first_row(raw.sel(band=[3, 2])) == {"band_3": 30, "band_2": 20}
    # Bands that come from several files are all the first.
    assert first_row(raw.assign_coords(band=[1, 1, 1])[1:]) == {"band_1": 20, "band_2": 30}


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}], ids=str)
def test_bands_made_into_variables_keep_their_no_data_and_scale(tmp_path, options):
    path = geotiff(tmp_path / "a.tif", BANDS, nodata=20, scales=[2, 2, 2])
    raster = rioxarray.open_rasterio(path, **options).to_dataset("band")
    assert_array_equal(list(first_row(raster).values()), [20, np.nan, 60])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        assert first_row(raster.assign(added=(("y", "x"), BANDS[1])))["added"] == 20
    assert any("not applied" in str(w.message) for w in caught) != ("mask_and_scale" in options)


# A text table is read by pandas.


@pytest.mark.parametrize(
    ("name", "header", "separator", "blank"),
    [
        ("a.csv", "x,y,value\n", ",", "NA"),
        ("a.csv", '"X"; "Y"; "value"\r\n', "; ", ""),
        ("a.tsv", "easting\tnorthing\tvalue\n", "\t", "#N/A"),
        ("a.xyz", "", " ", "nan"),
    ],
)
def test_a_word_for_missing_in_a_text_grid_is_no_data(tmp_path, name, header, separator, blank):
    values = ["1.5", "3.5", "2.5", "4.5", blank, "5.5"]
    rows = [separator.join([f"{at % 3}", f"{at // 3}", value]) for at, value in enumerate(values)]
    (tmp_path / name).write_text(header + "\n".join(rows) + "\n\n", encoding="utf-8")
    found = cells(tmp_path / name)
    assert_array_equal(found["value"], [1.5, 3.5, 2.5, 4.5, np.nan, 5.5])
    assert_array_equal(found.total_bounds, [-0.5, -0.5, 2.5, 1.5])


def test_a_text_grid_of_any_name_that_gdal_would_misread(tmp_path):
    rows = [f"{at % 50} {at // 50} {'NA' if at == 999 else 1}" for at in range(1000)]
    (tmp_path / "a.txt").write_text("\n".join(rows), encoding="utf-8")
    assert_array_equal(cells(tmp_path / "a.txt")["value"], [1] * 999 + [np.nan])


def test_a_separator_after_each_row_and_a_blank_row_shift_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,v\n0,0,1,\n1,0,2,\n,,,\n0,1,3,\n", encoding="utf-8")
    assert_array_equal(cells(tmp_path / "a.csv")["v"], [1, 2, 3, np.nan])


def test_a_text_grid_may_be_in_any_order_and_lack_cells(tmp_path):
    whole = grid(6, 8, 1 / 12, 5, 50, None).rename(x="lon", y="lat").sortby("lat")
    whole = whole.where(whole.lon != whole.lon[3])
    table = whole.to_dataframe().dropna().reset_index().sample(frac=1, random_state=0)
    table.round({"lon": 4, "lat": 4}).to_csv(tmp_path / "a.csv", index=False)
    found = cells(tmp_path / "a.csv")
    assert found.crs == 4326
    assert_allclose(found["height"], cells(whole)["height"])
    assert_allclose(found.bounds, cells(whole).bounds, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,v\n0,0,1\n", r"no cells .* columns \['a', 'b', 'v'\]"),
        ("x,y,v\n", "no cells"),
        ("", "no row of columns"),
        ("x,y,v\n0,0,1\n,1,2\n", "row 2 .* no numbers"),
        ("x;y;v\n0,5;0;1\n", "row 1 .* no numbers in .*'x': '0,5'"),
        ("x,y,v\n0,0,1\n0,1,1\n0,0,2\n", "row 3 .* repeats"),
        ("x,y,v\n0,0,1\n0.001,5,1\n9,7,2\n", "on no grid"),
    ],
)
def test_a_table_that_is_no_grid_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        cells(tmp_path / "a.csv")
