"""Codes for missing data."""

import warnings

import numpy as np
import pandas as pd
import pytest

from ball_hausdorff.tables import warn_of_codes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("readings", [-999]),
        ("readings", [-999, 9999]),
        ("readings", [np.float32(-99.9)]),
        ("readings", [1234.5]),
        ("readings", [np.finfo(float).min]),
        ("incomes", [-666666666, -999999999]),
        ("populations", [-999]),
        ("populations", [9.969209968386869e36]),
        ("flags", [-9999]),
        ("heights", [-32768]),
        ("heights", [-999]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 150])
def test_each_code_is_named_however_often_it_occurs(rng, kind, codes, repeats):
    clean = {
        "readings": rng.normal(10, 1, 100),
        "incomes": rng.normal(6e4, 9e3, 100).round(),
        "populations": rng.lognormal(9, 1.5, 100).round(),
        "flags": rng.integers(2, size=100),
        "heights": np.linspace(-3, 2500, 100),
    }[kind]
    warn_of_codes(pd.Series(clean), "response")
    count = len(codes) * repeats
    rows = f"positions 100, .* and {count - 5} more" if repeats > 1 else "positions? 100(, 101)?"
    with pytest.warns(UserWarning, match=f"'v' .* at {rows}, such as .* code for missing"):
        warn_of_codes(pd.Series([*clean, *codes * repeats], name="v"), "response")


@pytest.mark.parametrize("name", ["cod", "rain_germany_gauges", "us_counties_ncovr", "yelloweye"])
def test_real_skewed_data_raise_no_alarm(real_map, name):
    for _, column in real_map(name).select_dtypes("number").items():
        with warnings.catch_warnings(record=True) as caught:
            warn_of_codes(column, "response")
        assert not caught
