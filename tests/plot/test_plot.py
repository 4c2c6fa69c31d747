import geopandas as gpd
import matplotlib
import numpy as np
import pytest
import shapely
from matplotlib import pyplot
from numpy.testing import assert_allclose
from zoo import SPACES, fusion, mixed

import ball_hausdorff as bh

matplotlib.use("Agg")


@pytest.fixture
def ax():
    figure, ax = pyplot.subplots()
    yield ax
    figure.canvas.draw()
    pyplot.close(figure)


def outlines(ax):
    return [line for c in ax.collections if c.get_label() == "ball" for line in c.get_segments()]


@pytest.mark.parametrize("space", SPACES)
def test_an_outline_lies_at_its_balls_radius(rng, ax, space):
    shape = mixed(rng, 3)[2]
    assert bh.plot.balls(shape, space=space, ax=ax, label="ball") is ax
    ball = bh.balls(shape, space=space)
    reach = bh.distance(ball.centers, np.vstack(outlines(ax)), space=space)
    assert_allclose(reach, ball.radii[0], rtol=1e-9)


def test_a_cap_across_the_antimeridian_is_drawn_in_one_piece(ax):
    shapes = [shapely.box(178, -2, -178, 2), shapely.Point(-175, 0)]
    bh.plot.balls(gpd.GeoSeries(shapes, crs=4326), ax=ax, label="ball")
    assert np.ptp(ax.get_xlim()) < 10
    assert np.ptp(np.vstack(outlines(ax))[:, 0]) < 6


def test_a_polar_cap_spans_the_whole_map(ax):
    bh.plot.balls(bh.Balls([[100, 85]], 2e6, crs=4326), ax=ax, label="ball")
    lon = np.concatenate([line[:, 0] for line in outlines(ax)])
    assert np.histogram(lon, 36, (-180, 180))[0].all()


def test_distances_and_scans_show_their_numbers(rng, ax):
    shapes = mixed(rng, 9)
    points = bh.plot.distances(shapes, ax=ax).lines[0]
    assert_allclose(points.get_xdata(), bh.pairwise(shapes, metric="hausdorff", condensed=True))
    assert_allclose(points.get_ydata(), bh.pairwise(shapes, condensed=True))
    ax.clear()
    table = bh.validity_scan(shapes, bh.Exponential(), [1, 10])
    line = bh.plot.validity_scan(table, ax=ax).lines[1]
    assert_allclose(line.get_ydata(), table["min_eigenvalue"][2:])


def test_users_labels_stay_text(rng, ax):
    data = fusion(rng).rename(columns={"y": r"$\cost{$"})
    data["kind"] = data["kind"].map({"cell": "_cell", "station": "$^$"})
    bh.plot.ecdf(data, r"$\cost{$", source="kind", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$^\$", "_cell"]
    assert len(ax.lines[0].get_xdata()) == 41


def test_the_variogram_of_a_true_model_follows_its_curve(rng, ax):
    data = gpd.GeoDataFrame(geometry=shapely.points(rng.random((2500, 2))))
    data["y"] = bh.simulate(data, bh.Exponential(0.02, 2), seed=1, nugget=0.5)[0]
    seen, fitted = bh.plot.variogram(bh.fit(data, "y"), ax=ax).lines
    assert_allclose(seen.get_ydata(), fitted.get_ydata(), rtol=0.1)


def test_calibration_and_maps_show_their_numbers(rng, ax):
    result = bh.cross_validate(fusion(rng), "y", folds=3)
    cells = bh.plot.calibration(result, ax=ax).lines[0]
    assert cells.get_ydata()[95] == pytest.approx(result.scores.loc["area", "coverage"])
    ax.clear()
    table = result.predictions[144:]
    assert_allclose(bh.plot.prediction(table, "sd", ax=ax).collections[0].get_array(), table["sd"])
