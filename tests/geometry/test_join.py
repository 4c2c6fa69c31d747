import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from numpy.testing import assert_array_equal
from zoo import mixed

import ball_hausdorff as bh

HOWS = ["inner", "left", "right"]
#: Each changes both tables alike.
LAYOUTS = {
    "plain": lambda table: table,
    "labels": lambda table: table.set_axis([f"row {at // 2}" for at in range(len(table))]),
    "named index": lambda table: table.set_index("name"),
    "levels": lambda table: table.set_index(["name", "count"]),
    "unnamed levels": lambda table: table.set_index(["name", "count"]).rename_axis([None, None]),
    "other geometry": lambda table: table.rename_geometry("shape").assign(home=table.geometry),
    "only geometry": lambda table: table[["geometry"]],
    "odd names": lambda table: table.rename(columns={"name": "match", "count": 7}),
}


def stations(rng, n, **columns):
    shared = {"name": [f"site {at}" for at in range(n)], "count": rng.integers(9, size=n)}
    places = shapely.points(rng.uniform(0, 100, (n, 2)))
    return gpd.GeoDataFrame(shared | columns, geometry=places, crs=27700)


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"max_distance": 12, "lsuffix": "a", "rsuffix": "b"}])
def test_points_are_joined_as_geopandas_joins_them(rng, how, layout, options):
    left, right = map(LAYOUTS[layout], (stations(rng, 15, a=1.5), stations(rng, 20, b=True)))
    options = options | {"how": how, "distance_col": "distance"}
    expected = gpd.sjoin_nearest(left, right, **options)
    assert_geodataframe_equal(bh.sjoin_nearest(left, right, **options), expected)


@pytest.mark.parametrize("metric", ["bh", "hausdorff"])
@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.parametrize("k", [1, 3, 99])
@pytest.mark.parametrize("share", [0.1, 1])
def test_the_matches_are_the_least_of_the_matrix(rng, metric, crs, k, share):
    left = gpd.GeoDataFrame(geometry=mixed(rng, 25, 60), crs=crs)
    # Each shape is there twice, and a tie goes to the earlier.
    right = gpd.GeoDataFrame(geometry=np.tile(mixed(rng, 15, 60), 2), crs=crs)
    matrix = bh.pairwise(left, right, metric=metric)
    limit = np.quantile(matrix, share, method="nearest")
    nearest = matrix.argsort(axis=1, kind="stable")[:, :k]
    expected = [(i, j) for i, row in enumerate(nearest) for j in row if matrix[i, j] <= limit]
    found = bh.sjoin_nearest(left, right, metric, k, limit, "distance")
    assert list(zip(found.index, found["index_right"], strict=True)) == expected
    assert_array_equal(found["distance"], matrix[found.index, found["index_right"]])
    kept = bh.sjoin_nearest(left, right, metric, k, limit, "distance", "left")
    assert kept.index.unique().equals(left.index)
    assert kept.crs == found.crs == left.crs
    # Older versions of GEOS cannot compare collections.
    pd.testing.assert_frame_equal(kept.dropna().to_wkb(), found.to_wkb(), check_dtype=False)


@pytest.mark.parametrize("metric", ["bh", "hausdorff"])
def test_a_missing_geometry_matches_nothing_and_is_named(metric):
    left = gpd.GeoDataFrame(geometry=[None, shapely.Point(0, 0)], index=["a", "b"])
    right = gpd.GeoDataFrame(geometry=[shapely.Polygon(), shapely.Point(3, 4)])
    with pytest.warns(bh.MissingWarning, match="left's .*'a'.* right's .*position 0") as caught:
        found = bh.sjoin_nearest(left, right, metric, 2, distance_col="d", how="left")
    assert len(caught) == 1
    assert_array_equal(found[["index_right", "d"]], [[np.nan, np.nan], [1, 5]])


@pytest.mark.parametrize("metric", ["bh", "hausdorff"])
@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("sizes", [(0, 3), (3, 0), (0, 0)])
def test_an_empty_table_matches_nothing(rng, metric, how, sizes):
    left, right = (stations(rng, 3)[:size] for size in sizes)
    found = bh.sjoin_nearest(left, right, metric, distance_col="d", how=how)
    assert len(found) == {"inner": 0, "left": sizes[0], "right": sizes[1]}[how]
    assert found["d"].isna().all()
    assert found.crs == left.crs


def test_a_column_named_as_the_other_geometry_does_not_replace_it(rng):
    right = stations(rng, 3).rename_geometry("shape").assign(geometry="round")
    found = bh.sjoin_nearest(left := stations(rng, 3), right)
    assert found.geometry.equals(left.geometry)
    assert (found["geometry_right"] == "round").all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"how": "outer"}, ValueError, "how must be"),
        ({"metric": "vertex_hausdorff"}, ValueError, "metric must be"),
        ({"k": 0}, ValueError, "at least 1"),
        ({"max_distance": -1}, ValueError, "zero or positive"),
        ({"distance_col": "geometry"}, ValueError, "two columns called 'geometry'"),
        ({"lsuffix": "right"}, ValueError, "two columns called 'name_right'"),
        ({"right": pd.DataFrame()}, TypeError, "right must be a GeoDataFrame"),
        ({"right": gpd.GeoDataFrame(geometry=[], crs=4326)}, ValueError, "CRSs differ"),
    ],
)
def test_refusals(rng, options, error, message):
    with pytest.raises(error, match=message):
        bh.sjoin_nearest(**{"left": stations(rng, 3), "right": stations(rng, 3)} | options)
