import pytest
from spending import spent

SETUP = """
import warnings, geopandas as gpd, shapely, xarray as xr, rioxarray
warnings.simplefilter("ignore", bh.CoverageWarning)
rng, axis = np.random.default_rng(0), (np.arange({side}) + 0.5) * 1e5 / {side}
raster = xr.Dataset(coords=dict(y=axis[::-1], x=axis)).rio.write_crs(3035)
raster["height"] = np.sin(raster.y / 9e3) * np.cos(raster.x / 7e3)
raster["people"] = ("y", "x"), rng.poisson(3, ({side}, {side})).astype("float32")
points = shapely.points(1e5 * rng.random(({rows}, 2)))
data = gpd.GeoDataFrame(dict(height=rng.random({rows})), geometry=points, crs=3035)
data["value"] = np.round(1e3 * (3 + data["height"] + np.sin(data.geometry.x / 2e4)))
outline = shapely.box(0, 0, 1e5, 1e5)
zones = shapely.voronoi_polygons(shapely.multipoints(points), extend_to=outline)
zones = data.set_geometry(shapely.intersection(shapely.get_parts(zones), outline), crs=3035)
"""
DOWNSCALE = """
found = bh.downscale(zones, "value", raster, weights="people", covariates="height", counts=True)
assert np.isclose(float(found["mean"].sum(skipna=False)), zones["value"].sum(), rtol=1e-9)
"""
#: What each adds to the setup, and its work.
CALLS = {
    "predict": (
        'model = bh.fit(data, "value", covariates="height")',
        'assert model.predict(raster)["mean"].notnull().all()',
    ),
    "downscale": ("", DOWNSCALE),
    "chunked downscale": ("raster = raster.chunk(1000)", DOWNSCALE),
}


@pytest.mark.parametrize(
    ("call", "rows"), [("predict", 10), ("downscale", 10), ("chunked downscale", 3000)]
)
def test_ten_million_cells(peak_memory, report, tmp_path, call, rows):
    setup, work = SETUP.format(side=3163, rows=rows) + CALLS[call][0], CALLS[call][1]
    peak, measured = spent(peak_memory, setup, work, tmp_path)
    report(f"{call} on 10 million cells from {rows:,} rows, with a covariate", measured, "2 GB")
    assert peak < 2e9
