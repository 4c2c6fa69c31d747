"""Spellings, units and slips of coordinate reference systems."""

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely

import ball_hausdorff as bh
from ball_hausdorff.geometry import length_unit, require_plausible, same_crs

pytestmark = pytest.mark.filterwarnings("ignore:You will likely lose important projection")

GLASGOW, KANSAS = (-4.25, 55.86), (-98.0, 39.0)
AIRY = "+proj=longlat +ellps=airy"


def cloud(place, crs, spread=0.1):
    degrees = place + spread * np.random.default_rng(0).uniform(-1, 1, (200, 2))
    return gpd.GeoSeries(shapely.points(degrees), crs=4326).to_crs(crs)


@pytest.mark.parametrize("code", [3035, 4326, 27700, 2263, 31467, 3857, 2193, 3413, 25832])
def test_one_crs_in_any_spelling(code):
    crs = pyproj.CRS(code)
    x = gpd.GeoSeries([shapely.Point(1, 2)], crs=crs)
    spellings = [crs.to_wkt("WKT1_ESRI"), crs.to_wkt("WKT1_GDAL"), crs.to_proj4(), crs.to_3d()]
    for spelling in [*spellings, f"EPSG:{code}+5773"]:
        assert bh.distance(bh.balls(x), x.set_crs(spelling, allow_override=True)) == [0]


def test_the_subclasses_that_netcdf_gives():
    assert same_crs(
        pyproj.CRS.from_cf({"grid_mapping_name": "latitude_longitude"}), pyproj.CRS(4326)
    )
    attributes = pyproj.CRS(3035).to_cf()
    del attributes["crs_wkt"]
    assert same_crs(pyproj.CRS.from_cf(attributes), pyproj.CRS(3035))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (4326, 4269),
        (4258, 4269),
        (32632, 32633),
        (2263, 32118),
        (4807, 4275),
        (4326, AIRY),
        (4326, "IAU_2015:49900"),
        (4326, "+proj=longlat +datum=WGS84 +axis=wnu"),
        (AIRY, f"{AIRY} +pm=paris"),
        (f"{AIRY} +towgs84=1,2,3", f"{AIRY} +towgs84=400,2,3"),
        (3857, "+proj=merc +datum=WGS84"),
        (3857, 'LOCAL_CS["site",UNIT["metre",1]]'),
    ],
)
def test_different_crss_stay_different(a, b):
    assert not same_crs(pyproj.CRS(a), pyproj.CRS(b))
    assert not same_crs(pyproj.CRS(b), pyproj.CRS(a))


@pytest.mark.parametrize("space", [None, bh.Sphere(1)])
@pytest.mark.parametrize("crs", ["IAU_2015:49901", "IAU_2015:49902"])
def test_planetary_axes_in_doubt_are_refused_and_the_remedy_works(crs, space):
    mars = gpd.GeoSeries(shapely.points([[-10, 60], [-20, 60]]), crs="IAU_2015:49900")
    with pytest.raises(ValueError, match=r"CRS .* planetocentric or counts west.*49900"):
        bh.pairwise(mars.to_crs(crs), space=space)
    assert bh.pairwise(mars.to_crs(crs).to_crs(mars.crs))[0, 1] == pytest.approx(296_091, rel=1e-5)


def test_radians_are_refused_because_to_crs_writes_degrees():
    wkt = pyproj.CRS(4326).to_wkt("WKT1_ESRI")
    x = cloud((1, 1), wkt[: wkt.index("UNIT[")] + 'UNIT["Radian",1.0]]')
    assert x.x.mean() == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match=r"in radians.*set_crs"):
        bh.balls(x)


@pytest.mark.parametrize(
    ("place", "crs", "unit"),
    [
        (GLASGOW, 27700, "metre"),
        (GLASGOW, "EPSG:27700+5701", "metre"),
        (GLASGOW, 4326, "metre"),
        (KANSAS, 5070, "metre"),
        ((2.3, 48.8), 27572, "metre"),
        ((-74, 40.7), 2263, "US survey foot"),
        # The cosine of the latitude.
        (GLASGOW, 3857, "map unit (0.56 m on the ground)"),
        (GLASGOW, 4087, "map unit (0.56 to 1 m on the ground)"),
        ((0, 0), 3857, "map unit (0.99 to 1 m on the ground)"),
    ],
)
def test_only_a_true_length_is_called_by_its_name(place, crs, unit):
    found = bh.balls(cloud(place, crs))
    assert length_unit(found.crs, found.space, np.vstack([found.centers, [np.nan] * 2])) == unit


def test_an_unknown_length_has_no_name():
    assert length_unit(None, bh.Euclidean(), np.zeros((1, 2))) == ""
    assert length_unit(pyproj.CRS(4326), bh.Sphere(1), np.zeros((1, 2))) == ""
    assert length_unit(pyproj.CRS(4326), bh.Euclidean(), np.zeros((1, 2))) == "degree"


@pytest.mark.parametrize(
    ("place", "crs", "spread"), [(GLASGOW, 27700, 0.1), (GLASGOW, 32630, 2), (KANSAS, 5070, 13)]
)
def test_degrees_are_not_taken_for_metres(place, crs, spread):
    data = cloud(place, crs, spread)
    with pytest.raises(ValueError, match=r"longitudes and latitudes.*to_crs"):
        require_plausible(bh.balls(data), bh.balls([shapely.Point(place), *cloud(place, 4326)]))
    for meant in (data[:3], data.translate(1e7, 1e7), [[0, 0]], data[:0]):
        require_plausible(bh.balls(data), bh.balls(meant))


def test_a_local_grid_may_be_asked_about_its_corner(rng):
    for size in 10.0 ** np.arange(7):
        data = gpd.GeoSeries(shapely.points(rng.uniform(0, size, (30, 2))), crs=3857)
        require_plausible(bh.balls(data), bh.balls([[50, 50], [10, 20]]))


@pytest.mark.parametrize("crs", [4326, 32630])
def test_swapped_coordinates_are_named(crs):
    data = bh.balls(cloud(GLASGOW, crs))
    with pytest.raises(ValueError, match="swapped"):
        require_plausible(data, bh.Balls(data.centers[:5, ::-1], 0, crs=crs))
    require_plausible(data, bh.balls(cloud((10, 50), crs)))
