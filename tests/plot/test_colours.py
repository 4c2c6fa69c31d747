"""What a map shows by default."""

import itertools

import geopandas as gpd
import numpy as np
import pytest
import shapely
from matplotlib import pyplot
from numpy.testing import assert_allclose

import ball_hausdorff as bh


def strips(values, crs=32633, **attrs):
    """A result on strips 1 km high, which are 1, 2, 3 and more km wide."""
    edges = 5e5 + 1e3 * np.arange(len(values) + 1).cumsum()
    shapes = gpd.GeoSeries(shapely.box(edges[:-1], 0, edges[1:], 1e3), crs=32633).to_crs(crs)
    found = gpd.GeoDataFrame(dict.fromkeys(["mean", "sd", "exceedance"], values), geometry=shapes)
    found.attrs = attrs
    return found


def drawn(ax, table, *column, **style):
    """The map's collection, and its colour bar's label."""
    ax.figure.clear()
    own = bh.plot.prediction(table, *column, ax=ax.figure.add_subplot(), **style)
    return own.collections[0], ax.figure.axes[1].get_ylabel()


@pytest.mark.parametrize("zeros", [0, 10])
def test_skewed_values_spread_over_the_colours(ax, zeros):
    values = np.append(np.zeros(zeros), np.geomspace(1, 1e4, 21))
    shown, _ = drawn(ax, strips(values))
    # On a logarithmic scale, the geometric middle is halfway.
    assert_allclose(shown.norm([values.min(), 100, 1e4]), [0, 0.5, 1], atol=0.07)
    for style in ({"norm": "linear"}, {"vmax": 1e4}):
        assert drawn(ax, strips(values), **style)[0].norm(100) == pytest.approx(0.01, abs=1e-3)


def test_values_about_zero_keep_a_linear_scale(ax):
    shown, _ = drawn(ax, strips(np.linspace(-4, 4, 21)))
    assert shown.norm(2) == 0.75


@pytest.mark.parametrize("risks", [[0.8, 1, 4], [0.25, 0.9, 1.1], [2, 3, 4]])
def test_a_risk_and_its_inverse_lie_equally_far_from_the_middle(ax, risks):
    shown, label = drawn(ax, strips(risks, quantity="relative risk"))
    assert label == "relative risk"
    assert_allclose(shown.norm([0.25, 0.5, 1, 2, 4]), [0, 0.25, 0.5, 0.75, 1], atol=1e-6)


@pytest.mark.parametrize("highest", [1.1, 2.5, 60])
def test_a_bar_of_risks_has_ticks_at_1_and_on_both_sides(ax, highest):
    shown, _ = drawn(ax, strips([1, highest], quantity="relative risk"))
    places = shown.norm(ax.figure.axes[1].get_yticks())
    assert ((places >= 0) & (places < 0.49)).any()
    assert np.isclose(places, 0.5).any()
    assert ((places > 0.51) & (places <= 1)).any()


def test_areas_of_one_chance_are_told_apart(ax):
    shown, label = drawn(ax, strips([1.0, 1, 1], quantity="pm25", above=12.0), "exceedance")
    assert label == "P(pm25 > 12)"
    assert_allclose(shown.get_edgecolor(), [[0.7, 0.7, 0.7, 1]])


@pytest.mark.parametrize("crs", [32633, 4326])
def test_counts_over_uneven_areas_are_densities(ax, crs):
    table = strips([6.0, 6, 6], crs, quantity="cases", counts=1)
    shown, label = drawn(ax, table, "sd")
    assert label == "sd of cases per km²"
    # The sphere's areas are within 1% of the ellipsoid's.
    assert_allclose(shown.get_array(), [6, 3, 2], rtol=0.01)
    shown, label = drawn(ax, table, density=False)
    assert (label, shown.get_array().tolist()) == ("cases", [6, 6, 6])


def test_a_point_has_no_density(ax):
    table = strips([1.0, 2, 3], counts=1)
    table.geometry = table.centroid
    assert drawn(ax, table)[1] == "mean"
    with pytest.raises(ValueError, match="positions 0, 1, 2 has no area"):
        drawn(ax, table, density=True)


def test_maps_side_by_side_do_not_collide():
    figure, panels = pyplot.subplots(1, 3, figsize=(10, 4))
    for panel in panels:
        bh.plot.prediction(strips([0.125, 0.25, 0.3]), ax=panel)
    figure.canvas.draw()
    boxes = [own.get_tightbbox() for own in figure.axes]
    pyplot.close(figure)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_results_name_their_own_colour_bars(ax, rng):
    data = strips(np.ones(12)).assign(cases=rng.poisson(20, 12), expected=20)
    fit = bh.fit(data, "cases", family="poisson", offset="expected")
    assert drawn(ax, fit.relative_risk(), "exceedance")[1] == "P(relative risk > 1)"
    assert drawn(ax, fit.predict(data), "sd")[1] == "sd of cases"
