import time

import pytest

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
model = bh.fit(data, "value", covariates="height")
outline = shapely.box(0, 0, 1e5, 1e5)
zones = shapely.voronoi_polygons(shapely.multipoints(points), extend_to=outline)
zones = data.set_geometry(shapely.intersection(shapely.get_parts(zones), outline), crs=3035)
"""
CALLS = {
    "predict": 'assert model.predict(raster)["mean"].notnull().all()',
    "downscale": """
found = bh.downscale(zones, "value", raster, weights="people", covariates="height", counts=True)
assert np.isclose(found["mean"].sum(), zones["value"].sum(), rtol=1e-9)
""",
}


@pytest.mark.parametrize("call", CALLS)
def test_ten_million_cells(peak_memory, report, call):
    start = time.perf_counter()
    peak = peak_memory(SETUP.format(side=3163, rows=10), CALLS[call])
    measured = f"{peak / 1e9:.2f} GB, {time.perf_counter() - start:.0f} s"
    report(f"{call} on 10 million cells from 10 rows, with a covariate", measured, "under 2 GB")
    assert peak < 2e9
