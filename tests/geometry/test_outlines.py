import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose
from zoo import SPACES, mixed

import ball_hausdorff as bh

RADIUS = bh.Sphere().radius
GLOBE = pyproj.Geod(a=RADIUS, f=0)
#: A polygon reaches 0.1% beyond its ball, and its straight sides stray by less than that again.
BEYOND = 1.002


@pytest.mark.parametrize("space", [space for space in SPACES if not space.angular])
def test_a_flat_outline_covers_its_ball_and_little_more(rng, space):
    balls = bh.balls(mixed(rng, 12), space=space)
    balls = balls[balls.radii > 0]
    norm = 1 if isinstance(space, bh.Manhattan) else getattr(space, "norm", 2)
    steps = rng.normal(size=(2000, 2))
    steps /= np.linalg.norm(steps, norm, axis=1, keepdims=True)
    for shape, center, radius in zip(balls.outlines(), balls.centers, balls.radii, strict=True):
        assert shape.is_valid
        assert shapely.contains_xy(shape, center + radius * steps).all()
        assert not shapely.contains_xy(shape, center + BEYOND * radius * steps).any()


def caps(rng):
    """Longitudes, latitudes and radii in degrees. Many rims touch a pole or nearly do."""
    lon = np.append(rng.uniform(-180, 360, 150), np.repeat([0, 180, -180, 179.99, 90], 30))
    lat = rng.choice(np.append(rng.uniform(-90, 90, 30), [0, 90, -90, 89.999] * 3), 300)
    misses = rng.choice([0, 1, -1], 300) * 10 ** rng.uniform(-6, -1, 300)
    # The second touches it once it has been widened.
    to_pole = (90 + rng.choice([-1, 1], 300) * lat) * (1 + misses) / rng.choice([1, 1.001], 300)
    radii = np.choose(rng.integers(3, size=300), [to_pole, rng.uniform(0, 180, 300), 1e-4])
    return lon, lat, radii.clip(1e-4, 180)


def test_an_outline_covers_its_cap_and_little_more(rng):
    lon, lat, degrees = caps(rng)
    radii = RADIUS * np.radians(degrees)
    shapes = bh.Balls(np.column_stack([lon, lat]), radii, crs=4326).outlines()
    assert shapes.is_valid.all()
    assert shapes.geom_type.isin(["Polygon", "MultiPolygon"]).all()
    assert shapes.covered_by(shapely.box(-180, -90, 180, 90)).all()
    near_poles = np.add.outer([0, 180], np.outer([-1, 1], np.geomspace(1e-4, 5, 100))).ravel()
    bearings = np.append(rng.uniform(0, 360, 600), near_poles)
    for shape, *center, radius in zip(shapes, lon, lat, radii, strict=True):
        shapely.prepare(shape)
        for factor in (rng.random(len(bearings)), 1, BEYOND):
            x, y, _ = GLOBE.fwd(*np.broadcast_arrays(*center, bearings, factor * radius))
            if np.max(factor) <= 1 or factor * radius < np.pi * RADIUS:
                assert (shapely.intersects_xy(shape, x, y) == (factor <= 1)).all()


def test_the_ball_of_an_outline_is_its_own(rng):
    centers = [[179, -17], [30, 85], [-100, -80], [10, 50], [0, 90], [180, 0], [20, 10]]
    balls = bh.Balls(centers, [6e5, 1.2e6, 3e6, 3e5, 1e6, 9e6, 1.5e7], crs=4326)
    assert (bh.distance(balls.outlines(), balls) < (BEYOND - 1) * balls.radii).all()


@pytest.mark.parametrize("crs", [27700, 4326, 4807], ids=["metres", "degrees", "grads"])
def test_outlines_keep_their_rows_and_can_be_written(tmp_path, crs):
    shapes = [shapely.box(1, 50, 2, 51), None, shapely.Point(3, 4)]
    given = gpd.GeoSeries(shapes, list("abc"), crs)
    with pytest.warns(bh.MissingWarning):
        found = bh.balls(given).outlines()
    assert (found.crs, found.index.tolist()) == (given.crs, list("abc"))
    assert found["a"].covers(shapes[0])
    assert found["a"].area < 2
    assert found["b"] is None
    assert_allclose(found["c"].coords, [(3, 4)])
    found.to_file(tmp_path / "balls.gpkg")
    assert gpd.read_file(tmp_path / "balls.gpkg").geometry[0].equals(found["a"])


@pytest.mark.parametrize("space", SPACES)
def test_no_balls_have_no_outlines(space):
    assert bh.Balls(np.empty((0, 2)), 1, space=space).outlines().empty


def test_balls_in_three_dimensions_are_refused():
    with pytest.raises(ValueError, match="3 dimensions"):
        bh.Balls(np.ones((2, 3)), 1).outlines()
