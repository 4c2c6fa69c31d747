import geopandas as gpd
import numpy as np
import oracles
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, squareform
from zoo import MAPS, SPACES, from_case, mixed

import ball_hausdorff as bh


@pytest.mark.cases("bh")
def test_cases(case):
    pair, expected = from_case(case), case["expect"]["distance"]
    for found in (bh.pairwise(pair)[0, 1], bh.distance(pair[:1], pair[1:])[0]):
        assert abs(found - expected) <= case["atol"] + case["rtol"] * expected


@pytest.mark.parametrize("p", [1, 2, 3, 10])
def test_flat_distances_match_scipy(rng, p):
    balls = bh.Balls(rng.normal(size=(700, p)), rng.random(700))
    expected = cdist(balls.centers, balls.centers) + np.abs(balls.radii[:, None] - balls.radii)
    assert_allclose(bh.pairwise(balls), expected, rtol=1e-15)


def test_great_circles_match_mpmath_from_zero_to_the_antipode(rng):
    a = rng.uniform([-180, -89], [360, 89], (600, 2))
    nudge = rng.uniform(-1, 1, (200, 2)) * 10.0 ** rng.integers(-10, 0, (200, 1))
    b = np.vstack([a[:200] + nudge, a[200:400] * [1, -1] + [180, 0] + nudge, a[:200]])
    expected = [oracles.great_circle(*pair) for pair in zip(a, b, strict=True)]
    assert_allclose(bh.distance(a, b, space=bh.Sphere()), expected, rtol=0, atol=2e-8)


@pytest.mark.parametrize("space", SPACES)
def test_every_form_of_output_agrees_exactly(rng, space, tmp_path):
    balls = bh.balls(mixed(rng, 601), space=space)
    square = bh.pairwise(balls)
    assert_array_equal(square, square.T)
    assert not square.diagonal().any()
    assert_array_equal(bh.pairwise(balls[:7], balls[3:]), square[:7, 3:])
    assert_array_equal(bh.pairwise(balls, condensed=True), squareform(square))
    assert_array_equal(bh.pairwise(balls, dtype="float32"), square.astype(np.float32), strict=True)
    assert_array_equal(bh.distance(balls[:-1], balls[1:]), square.diagonal(1))
    assert_array_equal(bh.distance(balls, balls[5]), square[5])
    assert_array_equal(bh.distance(balls[5], balls), square[5])
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=square.shape)
    assert bh.pairwise(balls, out=out) is out
    assert_array_equal(np.fromfile(tmp_path / "out", np.float32), square.astype("f4").ravel())


@pytest.mark.parametrize("space", SPACES)
def test_bh_is_a_pseudometric_under_its_upper_bound(rng, space):
    balls = bh.balls(mixed(rng, 60), space=space)
    d = bh.pairwise(balls)
    assert (d[:, None, :] <= (d[:, :, None] + d[None]) * (1 + 1e-14)).all()
    between_centres = bh.pairwise(balls.centers, space=space)
    assert (d <= between_centres + np.maximum.outer(balls.radii, balls.radii)).all()


@pytest.mark.parametrize("space", SPACES)
def test_simd_levels_and_thread_counts_give_the_same_bits(rng, space, at_each_simd_level):
    sets = [rng.uniform(0, 25, (k, 2)) for k in rng.integers(1, 200, 600)]
    fallback, *others = at_each_simd_level(lambda: bh.pairwise(sets, space=space))
    for other in [*others, *(bh.pairwise(sets, space=space, workers=n) for n in (1, 3, -1))]:
        assert_array_equal(other, fallback)


@pytest.mark.parametrize("name", MAPS)
def test_real_maps_give_proper_matrices(real_map, name):
    gdf = real_map(name)
    d = bh.pairwise(gdf[:: len(gdf) // 2000 + 1])
    assert np.isfinite(d).all()
    assert_array_equal(d, d.T)
    assert (squareform(d) >= 0).all()


def test_no_rows_and_one_row():
    one = gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=4326)
    assert bh.pairwise(one).tolist() == [[0]]
    assert bh.pairwise(one[:0]).shape == bh.pairwise([]).shape == (0, 0)
    assert bh.pairwise(one, one[:0]).shape == (1, 0)
    assert bh.pairwise(one[:0], one).shape == (0, 1)
    assert bh.pairwise(one, condensed=True).shape == bh.pairwise([], condensed=True).shape == (0,)
    assert bh.distance(one[:0], one).shape == bh.distance(one, one[:0]).shape == (0,)


def test_a_result_too_large_is_refused_before_any_work():
    # The NaN would raise first if the rows had been looked at.
    with pytest.raises(MemoryError, match=r"72,000\.0 GB.*condensed.*float32.*out="):
        bh.pairwise(np.full((3_000_000, 2), np.nan))


def test_bad_input_leaves_out_untouched():
    out = np.full((1, 2), 7.0)
    with pytest.raises(ValueError, match="y's geometry at position 1"):
        bh.pairwise([[0, 0]], [[1, 1], [np.nan, 0]], out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": np.empty((2, 3))}, "shape"),
        ({"out": np.empty((3, 3), int)}, "dtype"),
        ({"out": np.empty((3, 3), ">f8")}, "dtype"),
        ({"out": np.empty((3, 3)), "dtype": np.float32}, "dtype"),
        ({"out": np.empty((3, 3), order="F")}, "C-contiguous"),
        ({"out": np.frombuffer(bytes(72)).reshape(3, 3)}, "read-only"),
        ({"dtype": np.float16}, "float64 or float32"),
        ({"y": np.eye(3), "condensed": True}, "against itself"),
        ({"metric": "euclidean"}, "metric must be"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bh.pairwise(np.eye(3), **options)


def test_rows_must_pair_up():
    with pytest.raises(ValueError, match="3 rows and y has 2"):
        bh.distance(np.zeros((3, 2)), np.zeros((2, 2)))
