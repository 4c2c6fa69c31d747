"""Warnings name the rows, and the user's line."""

import inspect

import geopandas as gpd
import pytest
import shapely

import ball_hausdorff as bh


def test_a_warning_points_at_the_calling_line():
    rows = gpd.GeoSeries([shapely.Point(0, 0), None], index=["a", "b"])
    with pytest.warns(bh.MissingWarning, match=r"missing at position 1 \(index 'b'\);") as caught:
        _, line = bh.balls(rows), inspect.currentframe().f_lineno
    assert [(warning.filename, warning.lineno) for warning in caught] == [(__file__, line)]
