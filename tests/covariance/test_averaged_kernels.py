import geopandas as gpd
import numpy as np
import pytest
import shapely
from kernel_oracles import SURFACES, averaged, correlations, differences
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate
from scipy.spatial.distance import cdist
from zoo import mixed

import ball_hausdorff as bh
from ball_hausdorff.covariance import Parts, Sites
from ball_hausdorff.geometry import read


@pytest.mark.parametrize(
    ("nus", "error"), [(np.geomspace(0.5, 100, 15), 3e-5), (np.geomspace(0.01, 0.5, 15), 4e-3)]
)
def test_averaged_matern_between_points_is_matern(nus, error):
    lags = np.append(0, np.geomspace(1e-6, 300, 2000))[:, None] * [1, 0]
    for nu in nus:
        exact, kernel = bh.SmoothMatern(1, nu)([[0, 0]], lags), bh.AveragedMatern(1, nu)
        assert_allclose(kernel([[0, 0]], lags), exact, rtol=1e-12, atol=1e-300)
        # One set with any size brings in the mixture.
        assert_allclose(kernel(bh.Balls([[0, 0]], 1e-30), lags), exact, rtol=0, atol=error)


def of_all_sizes(rng, n, space):
    centers = rng.normal(size=(n, 2)) * np.exp(rng.uniform(-12, 2.5, (n, 1)))
    radii = np.exp(rng.uniform(-12, 3, n)) * (rng.random(n) > 0.2)
    return Sites(space, Parts(centers, radii), np.zeros(n, np.int32))


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("nu", [0.01, 0.5, 0.123456, 1.5, 7, 100])
def test_averaged_matern_is_its_closed_form_to_rounding(rng, nu, space):
    sites = of_all_sizes(rng, 90, space)
    # A weight is the exponential of a difference of terms as large as ν·ln ν.
    error = 1e-14 * max(1, nu / 10)
    for scale in (1e-4, 0.1, 3.0, 1e3):
        kernel = bh.AveragedMatern(scale, nu)
        found, slope = correlations(kernel, sites, kernel.values(), ["scale"])
        exact = averaged(kernel, sites.balls.centers, sites.balls.radii, space)
        assert_allclose(found, exact, rtol=0, atol=error)
        assert_allclose(slope, differences(kernel, sites, kernel.values(), "scale"), 0, 1e-8)
        assert found.min() >= 0
        assert bh.check_validity(found).verdict != "indefinite"


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("nu", [0.5, np.e])
def test_an_averaged_entry_ignores_its_company(rng, nu, space):
    sites, kernel = of_all_sizes(rng, 150, space), bh.AveragedMatern(0.05, nu)
    whole = correlations(kernel, sites, kernel.values(), ["scale"])
    for size in (2, 7, 33, 150):
        rows = rng.permutation(150)[:size]
        rows[0] = sites.balls.radii.argmax()
        found = correlations(kernel, sites[rows], kernel.values(), ["scale"])
        assert_array_equal(found, whole[:, rows][:, :, rows])


@pytest.mark.parametrize("space", SURFACES)
@pytest.mark.parametrize("scale", [1e-300, 1e-40, 1e40, 1e300])
def test_averaged_matern_at_extreme_scales(rng, scale, space):
    balls = bh.Balls(rng.uniform(-50, 50, (6, 2)), [0, 0, 0, 1, 2, 3], space=space)
    expected = np.ones((6, 6)) if scale > 1 else np.diag([1.0, 1, 1, 0, 0, 0])
    assert_allclose(bh.AveragedMatern(scale, 0.5)(balls), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("space", [bh.Euclidean(), bh.Sphere(1.0)])
def test_averaged_matern_is_the_mean_over_two_gaussian_discs(rng, space):
    balls = bh.Balls(
        [[0, 0], [50, 20]] if space.angular else [[0, 0], [1, 0.3]], [0.6, 1.1], space=space
    )
    clouds = []
    for (a, b), radius in zip(balls.centers, balls.radii, strict=True):
        frame = np.array([[a, b, 0], [1, 0, 0], [0, 1, 0]])
        if space.angular:
            lon, lat = np.radians([a, b])
            up = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
            east = [-np.sin(lon), np.cos(lon), 0]
            frame = np.array([up, east, np.cross(up, east)])
        nodes, weights = np.polynomial.hermite_e.hermegauss(30)
        grid = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
        clouds.append(frame[0] + radius / 2 * grid @ frame[1:])
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    t = cdist(*clouds) / 0.5
    expected = weights @ ((1 + t + t * t / 3) * np.exp(-t)) @ weights
    assert bh.AveragedMatern(0.5, 2.5)(balls)[0, 1] == pytest.approx(expected, abs=1e-5)


def test_block_average_converges_to_the_integral():
    square, line = shapely.box(0, 0, 1, 1), shapely.LineString([(2, 0), (2, 0.25), (2, 1)])
    # Differences of uniform coordinates have triangular densities.
    own = integrate.dblquad(
        lambda u, v: 4 * (1 - u) * (1 - v) * np.exp(-np.hypot(u, v)), 0, 1, 0, 1
    )
    cross = integrate.dblquad(lambda u, v: 2 * (1 - v) * np.exp(-np.hypot(u, v)), 0, 1, 1, 2)
    exact = np.array([[own[0], cross[0]], [cross[0], 2 / np.e]])
    for points, error in [(16, 3e-2), (64, 5e-3), (1024, 3e-4)]:
        found = bh.BlockAverage(bh.Exponential(1), points)([square, line])
        assert np.abs(found - exact).max() < error


def samples(shape, crs=None, points=1000, seed=0):
    kernel = bh.BlockAverage(bh.Exponential(), points, seed)
    return kernel.sites(read(gpd.GeoSeries([shape], crs=crs))).parts(kernel.support).centers


@pytest.mark.parametrize(
    "wkt",
    [
        "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 8 1, 8 5, 1 5, 1 1))",
        "POLYGON ((0 0, 4 4, 4 0, 0 2, 0 0))",
        "POLYGON ((0 0, 1000 1000, 1000 1000.001, 0 0.001, 0 0))",
        "MULTIPOLYGON (((0 0, 1 0, 1 1, 0 0)), ((0 1e6, 3 1e6, 3 1000001, 0 1e6)))",
        "GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 0)), POLYGON ((1 0, 5 0, 5 1, 1 0)))",
        "MULTILINESTRING ((0 0, 1 0), (5 5, 5 8))",
        "POLYGON ((0 0, 1 0, 3 0, 0 0))",
        "MULTIPOINT (0 0, 1 5, 2 2, 7 7)",
    ],
)
def test_samples_lie_in_the_set_and_spread_evenly(wkt):
    shape = shapely.from_wkt(wkt)
    points, true = samples(shape), shapely.union_all(shapely.make_valid(shape))
    assert shapely.distance(shapely.points(points), true).max() < 1e-9
    miss = points.mean(axis=0) - shapely.get_coordinates(true.centroid)[0]
    assert np.hypot(*miss) < 5e-3 * bh.balls(shape).radii[0]


def test_samples_on_the_sphere_go_by_true_area():
    lon, lat = samples(shapely.Polygon([(135, 0), (-135, 0), (180, 90)]), 4326).T
    assert (np.abs(lon) >= 134.99).all()
    assert np.sin(np.radians(lat)).mean() == pytest.approx(0.5, abs=3e-3)


def test_the_seed_alone_moves_the_samples(rng):
    shapes = mixed(rng, 12)
    first, again, other = (bh.BlockAverage(bh.Exponential(9), 8, seed) for seed in (1, 1, 2))
    assert_array_equal(first(shapes)[::-1, ::-1], again(shapes[::-1]))
    assert not np.array_equal(first(shapes), other(shapes))


def test_block_average_says_what_it_needs():
    with pytest.raises(TypeError, match="pass the geometries"):
        bh.BlockAverage(bh.Exponential(1))(bh.balls(np.eye(2)))
    with pytest.raises(ValueError, match="at most 1024"):
        bh.BlockAverage(bh.Exponential(1), 5000)
    with pytest.raises(ValueError, match="already averages"):
        bh.BlockAverage(bh.AveragedMatern())
