"""Columns as users keep them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ball_hausdorff.tables import _columns

NAN = np.nan
#: 1 March 2021 in days since 1970.
MARCH = dt.date(2021, 3, 1).toordinal() - dt.date(1970, 1, 1).toordinal()
STAMPS = pd.Series(pd.to_datetime(["2021-03-01", None, "2021-03-03"]))
DATES = [dt.date(2021, 3, 1), None, dt.date(2021, 3, 3)]
TEXT = ["object", "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string())]


def objects(*values):
    return pd.Series(values, dtype=object, name="c")


def arrow(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array), name="c")


def as_dask_keeps(values):
    return values.astype("string[pyarrow]")


QUANTITIES = [
    (pd.Series(np.ma.masked_equal([1, -999, 3], -999)), [1, NAN, 3]),
    (pd.Series([1, None, 3], dtype="Int8"), [1, NAN, 3]),
    (pd.Series([True, None, False], dtype="boolean"), [1, NAN, 0]),
    (pd.Series([1, NAN, 3], dtype="Sparse[float]"), [1, NAN, 3]),
    (arrow(pa.array([Decimal("1.5"), None])), [1.5, NAN]),
    (objects(True, None, np.False_), [1, NAN, 0]),
    (objects(1, pd.NA, 0.1 + 0.2, Decimal("2.5")), [1, NAN, 0.1 + 0.2, 2.5]),
    (objects(" 1.5", "\u00a0", "-2e3", "nan", 4), [1.5, NAN, -2000, NAN, 4]),
    (objects(None, None), [NAN, NAN]),
    (
        objects(dt.timedelta(hours=6), dt.timedelta(hours=-6), pd.Timedelta(days=2)),
        [0.25, -0.25, 2],
    ),
    (STAMPS - STAMPS[0], [0, NAN, 2]),
    (arrow(pa.array([dt.timedelta(hours=6), None])), [0.25, NAN]),
    *(
        (dates, [MARCH, NAN, MARCH + 2])
        for dates in (
            STAMPS,
            STAMPS.astype("datetime64[s]"),
            STAMPS.astype(object),
            STAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            STAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object),
            STAMPS.dt.to_period("D"),
            objects(*DATES),
            arrow(pa.array(DATES)),
            arrow(pa.array(STAMPS).cast(pa.timestamp("ms", "Asia/Tokyo"))),
        )
    ),
]


@pytest.mark.parametrize(("values", "expected"), QUANTITIES)
def test_quantities(values, expected):
    assert not _columns.is_categorical(values)
    assert_array_equal(_columns.numbers(values, "covariate"), expected)
    if values.dtype == object:
        assert_array_equal(_columns.numbers(as_dask_keeps(values), "covariate"), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series([1, np.inf, NAN], index=[7, 8, 9]), r"finite number at position 1 \(index 8\),"),
        (objects("1.5", "n/a", None), "position 1, such as 'n/a'.*na_values="),
        (objects("1,5"), "decimal="),
        (objects("1_000"), "position 0"),
        (objects("1e999"), "finite"),
        (objects("01/02/2024"), "not a date.*to_datetime"),
        (objects("2021-03-01", "2021-02-31"), "not a date at position 1"),
        (objects(DATES[0], 2021), "dates at position 0.*numbers at position 1"),
        (objects([1], [2]), "one value in each row"),
        (pd.Series([1j]), "plain numbers"),
    ],
)
def test_what_is_no_number_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        _columns.numbers(values, "response")


@pytest.mark.parametrize("dtype", TEXT)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (["01", "02"], "codes or quantities"),
        (["1\u00a0200", "3\u202f400"], "decimal="),
        (["1,5", "2,5"], "decimal="),
        (["$3", "$4"], "decimal="),
        (["0.5", "low", "none", "n/a"], "positions 1, 2, 3.*category"),
        (["0.5", "0.6", "0.7", "n/a"], "position 3.*category"),
        (["2021-03-01", "2021-03-02"], "to_datetime.*category"),
        (["5 Mar 2021", "6 Mar 2021"], "to_datetime"),
        (["March 5, 2021", "March 6, 2021"], "to_datetime"),
        (["1.3.2021", "2.3.2021"], "to_datetime"),
    ],
)
def test_text_that_could_be_a_quantity_is_never_a_label(text, message, dtype):
    values = pd.Series(text, dtype=dtype)
    with pytest.raises(ValueError, match=message):
        _columns.is_categorical(values)
    assert _columns.is_categorical(values.astype("category"))


@pytest.mark.parametrize("dtype", [*TEXT, "category"])
def test_blanks_are_not_labels(dtype):
    values = pd.Series(["10-20", None, "3+ ", " ", "3+", "-"], dtype=dtype)
    assert _columns.is_categorical(values)
    assert _columns.levels(values, "source") == ("-", "10-20", "3+")
    assert _columns.codes(values, ["3+", "10-20", "-"], "source").tolist() == [1, -1, 0, -1, 0, 2]
    assert np.flatnonzero(_columns.blank(values)).tolist() == [1, 3]
    with pytest.raises(ValueError, match="'-' at position 5, which the model has not seen"):
        _columns.codes(values, ["3+", "10-20"], "source")


@pytest.mark.parametrize("labels", [["wood", "farm", "town"], [30, 10, 20]])
def test_an_arrow_dictionary_is_a_category(labels):
    first, second, third = labels
    chunks = [
        pa.array(part).dictionary_encode() for part in ([first, None, second], [third, first])
    ]
    values = arrow(pa.chunked_array(chunks))
    assert _columns.is_categorical(values)
    assert _columns.levels(values, "covariate") == tuple(labels)
    assert _columns.codes(values, labels, "covariate").tolist() == [0, -1, 1, 2, 0]


@pytest.mark.parametrize(
    "labels", [(False, True), (1, 2.5), (1, "a"), (b"a", b"b"), DATES[::2], tuple(STAMPS[::2])]
)
def test_labels_survive_being_turned_into_text(labels):
    values = objects(labels[1], None, labels[0])
    known = _columns.levels(values, "source")
    assert _columns.codes(as_dask_keeps(values), known, "source").tolist() == [1, -1, 0]


def test_one_column_holds_instants_and_periods():
    cells = [
        (dt.date(2021, 3, 1), 0, 0),
        (pd.Timestamp("2021-03-01"), 0, 0),
        (pd.Timestamp("2021-03-01 15:00", tz="Asia/Tokyo"), 0.25, 0),
        (dt.datetime(2021, 3, 1, 18), 0.75, 0),
        (pd.Period("2021-03"), 15.5, 15.5),
        (pd.Period("2021Q2"), 31 + 45.5, 45.5),
        (pd.Period("2421-03"), 146_097 + 15.5, 15.5),
        (pd.Interval(STAMPS[0], STAMPS[2]), 1, 1),
        (pd.NaT, NAN, NAN),
    ]
    values, middle, half = zip(*cells, strict=True)
    for column in (objects(*values), as_dask_keeps(objects(*values))):
        assert_allclose(_columns.times(column), [np.add(middle, MARCH), half], rtol=0, atol=1e-9)
        assert _columns.is_dated(column)


@pytest.mark.parametrize(
    ("values", "middle", "half", "dated"),
    [
        (pd.Series([2020, NAN]), [2020, NAN], [0, NAN], False),
        (pd.Series(pd.interval_range(0, 4, 2)), [1, 3], [1, 1], False),
        (objects(pd.Interval(0, 4), 3), [2, 3], [2, 0], False),
        (pd.Series([pd.Period("2021-03-01", "8D")]), [MARCH + 4], [4], True),
        (arrow(pa.array(DATES[:1])), [MARCH], [0], True),
        (STAMPS[:1], [MARCH], [0], True),
        (objects(None), [NAN], [NAN], None),
    ],
)
def test_times_of_each_dtype(values, middle, half, dated):
    assert_array_equal(_columns.times(values), [middle, half])
    assert _columns.is_dated(values) is dated


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize("layout", ["%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M"])
def test_dates_packed_into_numbers_are_refused_with_a_remedy_that_works(layout, kind):
    dates = pd.Series(pd.date_range("2020-11-01", periods=4, freq="MS"))
    packed = dates.dt.strftime(layout).astype(kind)
    with pytest.raises(ValueError, match=f"dates as numbers.*format='{layout}'"):
        _columns.times(packed.reindex(range(5)))
    assert (pd.to_datetime(packed.astype("Int64").astype("string"), format=layout) == dates).all()


@pytest.mark.parametrize(
    ("start", "step"),
    [(1990, 10), (45_000, 1), (200_001, 6), (20_200_101, 0.5), (2_000_010_100, 3600), (0, 1e7)],
)
def test_other_numbers_are_times_as_they_stand(start, step):
    values = start + step * np.arange(5)
    assert_array_equal(_columns.times(pd.Series(values))[0], values)


def test_a_misspelt_column_gets_the_nearest_name():
    table = pd.DataFrame(columns=[*range(40), "PM2.5"])
    with pytest.raises(ValueError, match=r"did you mean 'PM2\.5'.* and 11 more"):
        _columns.column(table, "pm25", "response")
    with pytest.raises(ValueError, match="response; the columns are"):
        _columns.column(table, "ozone", "response")


def test_a_path_in_place_of_a_table_says_how_to_read_it():
    with pytest.raises(TypeError, match=r"read_file.*bh\.raster\.cells"):
        _columns.require_table("data", "map.gpkg")
