"""What fit does about codes for missing data."""

import re

import geopandas as gpd
import pytest
import shapely

import ball_hausdorff as bh

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
QUICK = {"kernel": bh.Exponential(3, 1), "by_source": (), "nugget": 0.1}


def stations(rng, n=40):
    columns = {"y": rng.normal(10, 1, n), "x": rng.normal(size=n)}
    return gpd.GeoDataFrame(columns, geometry=shapely.points(rng.uniform(0, 10, (n, 2))))


@pytest.mark.parametrize(("name", "role"), [("y", "response"), ("x", "covariate")])
def test_fit_names_the_row(rng, name, role):
    data = stations(rng)
    data.loc[5, name] = -999
    with pytest.warns(UserWarning, match=f"the {role} '{name}'") as caught:
        bh.fit(data, "y", covariates="x", **QUICK)
    assert re.search("is far .* position 5,", str(caught[0].message))


def test_each_source_is_judged_in_its_own_unit(rng):
    data = stations(rng).assign(kind=["a"] * 37 + ["b"] * 3)
    data.loc[37:, "y"] *= 1000
    assert bh.fit(data, "y", source="kind", **QUICK).converged
