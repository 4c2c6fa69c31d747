"""The default model is right on supports that it was not fitted to."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from bounds import assert_covers
from calibration import SUPPORTS, shares_by_world
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from zoo import fusion

import ball_hausdorff as bh

SOLVERS = [None, 30]
SHAPES = {
    "square": shapely.box(20, 20, 70, 70),
    "ring": shapely.Point(50, 50).buffer(40).difference(shapely.Point(50, 50).buffer(34)),
    "road": shapely.LineString([(5, 5), (90, 30), (20, 95)]),
    "islands": shapely.MultiPolygon([shapely.box(0, 0, 12, 12), shapely.box(80, 70, 99, 99)]),
    "wells": shapely.MultiPoint([(10, 80), (50, 50), (90, 15)]),
    "all": shapely.box(0, 0, 100, 100),
}


def rms(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def stations(rng, n, noise=0.3, scale=30):
    """With the ``truth`` drawn without the library."""
    xy = rng.uniform(0, 100, (n, 2))
    truth = np.linalg.cholesky(np.exp(-cdist(xy, xy) / scale)) @ rng.normal(size=n)
    return gpd.GeoDataFrame(
        {"truth": truth, "y": truth + rng.normal(0, noise, n)}, geometry=shapely.points(xy)
    )


def lattice(shape):
    """Points spread evenly over it."""
    if shape.area:
        xy = np.indices((60, 60)).reshape(2, -1).T * (100 / 60) + 100 / 120
        if shape.area < 2000:
            xy = np.indices((150, 150)).reshape(2, -1).T * (100 / 150) + 100 / 300
        return xy[shapely.contains_xy(shape, *xy.T)]
    along = (
        shape.interpolate((np.arange(500) + 0.5) / 500, normalized=True) if shape.length else shape
    )
    return shapely.get_coordinates(along)


@pytest.mark.parametrize("neighbors", SOLVERS)
@pytest.mark.parametrize("name", SHAPES)
def test_a_targets_mean_and_sd_are_those_of_its_true_shape(rng, name, neighbors):
    table, points = stations(rng, 200), lattice(SHAPES[name])
    model = bh.fit(
        table, "y", kernel=bh.AveragedMatern(30, 0.5, 1), nugget=0.09, neighbors=neighbors
    )
    xy = table.get_coordinates().to_numpy()
    bordered = np.ones((201, 201))
    bordered[:200, :200], bordered[200, 200] = np.exp(-cdist(xy, xy) / 30) + 0.09 * np.eye(200), 0
    cross = np.append(np.exp(-cdist(xy, points) / 30).mean(axis=1), 1)
    weights = np.linalg.solve(bordered, cross)
    sd = np.sqrt(np.exp(-cdist(points, points) / 30).mean() - weights @ cross)
    found = model.predict([SHAPES[name]], target="latent").iloc[0]
    assert found["mean"] == pytest.approx(weights[:200] @ table["y"], abs=0.2 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize(("neighbors", "more"), [(None, 0), (30, 0), (30, 2100)])
def test_draws_of_areas_agree_with_their_prediction(rng, neighbors, more):
    model = bh.fit(stations(rng, 300), "y", neighbors=neighbors)
    new = [*SHAPES.values(), *shapely.points(rng.uniform(0, 100, (more, 2)))]
    found = model.predict(new[:6], target="latent")
    draws = model.simulate(new, 1500, seed=0, target="latent")[:, :6]
    scores = (draws - found["mean"].to_numpy()) / found["sd"].to_numpy()
    assert_allclose(scores.mean(axis=0), 0, atol=0.12)
    assert_allclose(scores.std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_an_observed_ring_informs_the_ring_and_not_its_hole(rng, neighbors):
    table = stations(rng, 100).assign(se=1.0)
    ring = gpd.GeoDataFrame({"y": [3.0], "se": 0.0}, geometry=[SHAPES["ring"]])
    options = {
        "kernel": bh.AveragedMatern(5, 0.5, 1),
        "nugget": 1e-4,
        "error": "se",
        "by_source": "field",
    }
    both = pd.concat([table, ring]).assign(kind="one")
    model = bh.fit(
        both, "y", source="kind", neighbors=None if neighbors is None else 100, **options
    )
    on_ring, in_hole = model.predict([shapely.Point(87, 50), shapely.Point(50, 50)])["mean"]
    assert on_ring > in_hole + 1


def test_a_mean_across_the_antimeridian_is_that_of_its_halves(rng):
    table = stations(rng, 150)
    table = table.set_geometry(table.affine_transform([0.2, 0, 0, 0.2, 170, 40]), crs=4326)
    halves = [shapely.box(174, 45, 180, 55), shapely.box(-180, 45, -174, 55)]
    new = gpd.GeoSeries([*halves, shapely.MultiPolygon(halves)], crs=4326)
    west, east, whole = bh.fit(table, "y").predict(new)["mean"]
    assert whole == pytest.approx((west + east) / 2, abs=0.01)


@pytest.mark.parametrize("training", SUPPORTS)
def test_intervals_from_a_few_rows_hold_the_means_on_every_support(training):
    for shares in shares_by_world(training, 12, range(25)):
        assert_covers(shares)


def test_a_few_large_areas_leave_room_for_what_they_average_away():
    for shares in shares_by_world("areas", 10, range(40), scale=3):
        assert_covers(shares)


def test_the_fused_map_on_the_cells_uses_the_stations(rng):
    table = fusion(rng)
    table.loc[table["kind"] == "station", "y"] += table.centroid.x / 2000
    model, cells = bh.fit(table, "y", covariates="height"), table[:144].assign(height=500)
    fused, alone = (
        model.predict(cells, source=s, target="latent")["mean"] for s in ("point", "area")
    )
    assert (fused - alone).corr(cells.centroid.x) > 0.8


def test_a_few_noisy_stations_get_wide_intervals():
    shares = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = stations(rng, 164, 0.1).assign(kind=["grid"] * 100 + ["station"] * 64)
        table.loc[100:, "y"] += rng.normal(0, 1.5, 64)
        found = bh.fit(table[:104], "y", source="kind").predict(table[104:])
        shares.append(table["y"][104:].between(found["lower"], found["upper"]).mean())
    assert_covers(shares)


@pytest.mark.parametrize("neighbors", SOLVERS)
def test_a_source_may_fall_where_another_rises(rng, neighbors):
    table = stations(rng, 300, 0.1).assign(kind=["a"] * 30 + ["b"] * 270)
    flipped = table.assign(y=table["y"].where(table["kind"] == "a", -table["y"]))
    same, opposite = (
        bh.fit(t[:250], "y", source="kind", neighbors=neighbors) for t in (table, flipped)
    )
    assert opposite.params["loading[a]"] == pytest.approx(-same.params["loading[a]"])
    assert opposite.correlations.loc["a", "b"] < -0.8
    assert rms(opposite.predict(table[250:], source="a")["mean"], table["truth"][250:]) < 0.5


@pytest.mark.parametrize("jitter", [0, 1e-3])
@pytest.mark.parametrize(
    "options", [{}, {"error": "se"}, {"kernel": bh.Exponential(), "by_source": ()}], ids=str
)
def test_many_readings_at_each_station_say_as_much_as_their_means(rng, jitter, options):
    table = stations(rng, 400)
    long = table.loc[np.repeat(range(100), 60)].assign(se=0.0)
    long["y"] = long["truth"] + rng.normal(0, 1, len(long))
    long["se"] = rng.uniform(0, 0.2, len(long))
    short = table[:100].assign(y=long.groupby(level=0)["y"].mean())
    long.geometry = shapely.points(
        long.get_coordinates().to_numpy() + rng.normal(0, jitter, (len(long), 2))
    )
    models = bh.fit(long, "y", **options), bh.fit(short, "y")
    errors = [rms(m.predict(table[100:])["mean"], table["truth"][100:]) for m in models]
    assert errors[0] < 1.03 * errors[1]


def test_rows_repeated_by_a_join_keep_their_nugget(rng):
    table = stations(rng, 200, 0.7)
    once, twice = (bh.fit(t, "y").params["nugget"] for t in (table, pd.concat([table, table[:20]])))
    assert twice == pytest.approx(once, rel=0.1)
