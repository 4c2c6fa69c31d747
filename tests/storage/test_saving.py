import datetime as dt
import enum
import inspect
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from uuid import UUID
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from every_model import OPTIONS, survey
from geopandas.testing import assert_geodataframe_equal
from numpy.testing import assert_array_equal
from pyproj import CRS

import ball_hausdorff as bh
from ball_hausdorff.model import internals
from ball_hausdorff.storage._models import KERNEL
from ball_hausdorff.storage._schema import SPACE

CONTENTS = "ball-hausdorff.json"
QUICK = {"kernel": bh.Exponential(3e5, 1), "nugget": 0.1}
ROME = ZoneInfo("Europe/Rome")
DAYS = pd.date_range("2024-03-30", periods=3)

LABELS = [
    *["", '{"tuple": [1]}', "null", "NaN", "é\U0001f30d\ud800\0 ", b"\xff\0", 10**30, -0.0, True],
    *[float("inf"), float("nan"), 1j, None, pd.NA, pd.NaT, (), ("a", (1, 2.0)), frozenset([1])],
    *[np.int8(3), np.uint64(2**63), np.float32(0.1), np.float64(2), np.True_],
    *[np.str_("a"), np.str_(""), np.datetime64("2024-03"), np.timedelta64(3, "h")],
    *[dt.date(1, 1, 1), dt.time(3, 4), dt.timedelta(-1, 2, 3), dt.datetime(9999, 1, 1, 2)],
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=ROME, fold=1),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=5.5))),
    *[pd.Timestamp(1), pd.Timestamp(1, tz=ROME), pd.Timedelta(1), pd.Interval(0, 1.5, "both")],
    *[pd.Period("2024-03-01 04:00", unit) for unit in ("Y", "Q-NOV", "M", "W-SAT", "3h", "min")],
    *[Decimal("1.10"), Fraction(1, 3), UUID(int=5), shapely.Point(1, 2)],
]
INDEXES = {
    "range": pd.RangeIndex(9, 0, -3, name=("a", 1)),
    "small": pd.Index([3, 3, 1], "uint8"),
    "floats": pd.Index([0.1, np.nan, np.inf]),
    "text": pd.Index(["a", None, "[1]"], name="{}"),
    "objects": pd.Index(["a", "b", "c"], object),
    "tuples": pd.Index([(1, 2), (1, 3), (2, 2)], tupleize_cols=False),
    "string": pd.Index(["a", None, "<NA>"], "string"),
    "nullable": pd.Index([2**62 + 1, None, 3], "Int64"),
    "flags": pd.Index([True, None, False], "boolean"),
    "arrow": pd.Index([1, None, 3], "int32[pyarrow]"),
    "arrow dates": pd.Index(DAYS.date, pd.ArrowDtype(pa.date32())),
    "dates": DAYS.as_unit("s").insert(1, pd.NaT)[:3],
    "zoned": DAYS.tz_localize(ROME),
    "named zone": DAYS.tz_localize("Asia/Kolkata"),
    "utc": DAYS.tz_localize("UTC"),
    "durations": DAYS - DAYS[0],
    "periods": pd.PeriodIndex(["2020", None, "1066"], freq="Y"),
    "intervals": pd.IntervalIndex.from_breaks(pd.date_range("2024", periods=4, tz=ROME), "left"),
    "categories": pd.CategoricalIndex(["b", None, "a"], ["z", "b", "a"], ordered=True),
    "bins": pd.CategoricalIndex(pd.cut([1, 5, 9], 2)),
    "levels": pd.MultiIndex.from_arrays(
        [DAYS.tz_localize(ROME), ["a", None, "a"], pd.Categorical([2, 1, 2])], names=[0, None, "c"]
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@cache
def fitted(name):
    return bh.fit(survey(45), **OPTIONS[name])


def again(value, path):
    value.save(path)
    return bh.load(path)


def labelled(index):
    return bh.Balls(np.ones((len(index), 2)), 1, index=index)


def rewrite(path, change, **entries):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()} | entries
    entries[CONTENTS] = change(entries[CONTENTS].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_kind_of_fit_comes_back_the_same(name, path):
    fit, new = fitted(name), survey(9, seed=1)
    expected = fit.predict(new, above=1)
    for found in (again(fit, path), pickle.loads(pickle.dumps(fit))):
        assert (found.summary(), internals(found).model, found.kernel) == (
            fit.summary(),
            internals(fit).model,
            fit.kernel,
        )
        pd.testing.assert_frame_equal(found.predict(new, above=1), expected, check_exact=True)
        assert_array_equal(found.simulate(new, 2, seed=1), fit.simulate(new, 2, seed=1))
        if "family" in OPTIONS[name]:
            assert_geodataframe_equal(found.relative_risk(), fit.relative_risk())
    before = path.read_bytes()
    bh.load(path).save(path)
    assert path.read_bytes() == before


def test_the_file_holds_every_option(path):
    fitted("paper").save(path)
    with np.load(path) as file:
        record = json.loads(file[CONTENTS])["value"]
    assert list(record) == ["kind", "options", "observations", "parameters"]
    # A finer map is not kept, and the rest change no result.
    unsaved = {"data", "fine", "workers", "progress"}
    assert set(record["options"]) >= set(inspect.signature(bh.fit).parameters) - unsaved


def test_the_schema_names_every_public_kernel_and_space():
    classes = [value for name in bh.__all__ if isinstance(value := getattr(bh, name), type)]
    for base, kinds in [(bh.Kernel, KERNEL.kinds), (bh.Space, SPACE.kinds)]:
        assert {cls.__name__ for cls in classes if base in cls.__mro__[1:]} <= set(kinds)


def test_another_process_predicts_the_same(tmp_path):
    new = survey(9, seed=1)
    new.to_pickle(tmp_path / "new")
    for name in OPTIONS:
        fitted(name).save(tmp_path / name)
    program = f"""
import os, pandas as pd, ball_hausdorff as bh
os.chdir({str(tmp_path)!r})
new = pd.read_pickle("new")
pd.to_pickle({{name: bh.load(name).predict(new) for name in {list(OPTIONS)}}}, "found")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    for name, found in pd.read_pickle(tmp_path / "found").items():
        pd.testing.assert_frame_equal(found, fitted(name).predict(new), check_exact=True)


def test_missing_rows_keep_their_places(path):
    data = survey(30)
    data.loc["site 3", "geometry"], data.loc["site 4", "geometry"] = None, shapely.Polygon()
    with pytest.warns(bh.MissingWarning):
        fit = bh.fit(data, **OPTIONS["poisson"])
    assert_geodataframe_equal(again(fit, path).relative_risk(), fit.relative_risk())


@pytest.mark.parametrize(
    ("crs", "space"),
    [
        (None, bh.Torus([7, 9], 2)),
        (4807, None),
        ("+proj=laea +lat_0=5 +lon_0=5", bh.Manhattan()),
        (CRS(3035).to_wkt("WKT1_ESRI"), None),
        (4326, bh.Sphere(1)),
    ],
)
@pytest.mark.parametrize("rows", [0, 3])
def test_balls_come_back_the_same(crs, space, rows, path):
    centers, radii = [[1, 2], [np.nan] * 2, [3, 4]], [0.5, np.nan, 0.1]
    balls = bh.Balls(centers, radii, has_area=[0, 0, 1], crs=crs, space=space)[:rows]
    found = again(balls, path)
    assert (repr(found), found.crs, found.index) == (repr(balls), balls.crs, None)
    assert_array_equal(found.embed(), balls.embed())
    assert_array_equal(found.has_area, balls.has_area)
    assert not found.centers.flags.writeable


def test_each_label_keeps_its_type_and_value(path):
    found = again(labelled(pd.Index(np.fromiter(LABELS, object), object)), path).index
    assert [(type(v), repr(v)) for v in found] == [(type(v), repr(v)) for v in LABELS]


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_each_index_keeps_its_type_and_values(index, path):
    for own in (index, index[:0]):
        found = again(labelled(own), path).index
        pd.testing.assert_index_equal(found, own, exact=True, check_exact=True)


def test_what_needs_its_own_code_comes_back_as_an_equal_value(path):
    zone = dateutil.tz.gettz("Europe/Rome")
    labels = [
        namedtuple("Pair", "a b")(1, 2),
        enum.IntEnum("Grade", "low").low,
        enum.Enum("Soil", {"clay": "c"}, type=str).clay,
        dt.datetime(2024, 7, 1, tzinfo=zone),
    ]
    decimals = pd.Index([Decimal("1.5")], pd.ArrowDtype(pa.decimal128(3, 1)))
    days = DAYS.tz_localize(dateutil.tz.tzlocal())
    for index in (pd.Index(np.fromiter(labels, object)), days, decimals):
        assert again(labelled(index), path).index.tolist() == index.tolist()


@pytest.mark.parametrize("name", ["tuples", "zoned", "bins", "small", "text", "periods"])
def test_sources_classes_and_columns_keep_their_labels(name, path):
    labels = INDEXES[name].dropna().unique()
    data = survey(30).assign(kind=labels[np.arange(30) % 2].array)
    data["soil"] = pd.Categorical(labels[np.arange(30) // 15].array)
    data.columns = [{"value": ("v", 1), "soil": dt.date(2020, 1, 1)}.get(c, c) for c in data]
    options = {"covariates": [dt.date(2020, 1, 1)], "source": "kind", "by_source": "intercept"}
    fit = bh.fit(data, ("v", 1), **options, **QUICK)
    found = again(fit, path)
    assert (found.sources, found.summary()) == (fit.sources, fit.summary())
    pd.testing.assert_frame_equal(found.predict(data), fit.predict(data), check_exact=True)


def test_numpy_reads_the_file_and_finds_no_array_twice(path):
    fitted("paper").save(path)
    with np.load(path, allow_pickle=False) as file:
        assert json.loads(file[CONTENTS])["version"] == bh.__version__
        arrays = [file[name] for name in file if name != CONTENTS]
    centers = internals(fitted("paper")).training.rows.balls.centers
    assert sum(np.array_equal(array, centers) for array in arrays) == 1


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    @dataclass(frozen=True)
    class Exponential(bh.Exponential):
        pass

    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    with pytest.raises(TypeError, match=r"cannot be saved.*use text"):
        labelled([object()]).save(path)
    with pytest.raises(TypeError, match="cannot be saved"):
        bh.fit(survey(30), "value", kernel=Exponential(), by_source=()).save(path)
    with pytest.raises(FileNotFoundError, match=r"absent.+fit'"):
        labelled([1]).save(path.parent / "absent" / "fit")
    with pytest.raises(ValueError, match="is a folder"):
        labelled([1]).save(path.parent)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*saved"):
        labelled([1]).save(path)
    assert [(own.name, own.read_text()) for own in path.parent.iterdir()] == [("saved", "old")]


@pytest.mark.skipif(os.name == "nt", reason="needs links and permissions")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    labelled([7]).save(str(link))
    assert (bh.load(path).index[0], path.stat().st_mode & 0o777) == (7, 0o600)


@pytest.mark.skipif(os.name == "nt", reason="needs groups")
def test_saving_again_keeps_the_group(path):
    path.touch()
    # Only root may give a file a group that is not its own.
    group = 1234 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(path, -1, group)
    labelled([7]).save(path)
    assert path.stat().st_gid == group


def test_saving_again_works_where_modes_and_groups_cannot_be_set(path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    path.touch()
    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "chown", refuse, raising=False)
    labelled([7]).save(path)
    assert bh.load(path).index[0] == 7


def test_damage_anywhere_is_refused_or_changes_nothing(path):
    balls = bh.Balls([[1, 2], [3, 4]], [5, 6], index=["a", "b"])
    balls.save(path)
    data = path.read_bytes()
    for at in range(0, len(data), 3):
        path.write_bytes(data[:at])
        with pytest.raises(ValueError, match="saved' is truncated or damaged"):
            bh.load(path)
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :])
        try:
            found = bh.load(path)
        except ValueError as error:
            found = str(error)
        if isinstance(found, str):
            assert found.startswith(repr(str(path)))
        else:
            assert found.to_geodataframe().equals(balls.to_geodataframe())


def test_other_files_are_named(path):
    for write in (lambda f: np.savez(f, a=[1]), lambda f: np.save(f, 1), lambda f: f.write(b"a,b")):
        with path.open("wb") as file:
            write(file)
        with pytest.raises(ValueError, match=r"saved' was not written by Fit\.save"):
            bh.load(path, allow_pickle=True)
    labelled([1]).save(path)
    rewrite(path, lambda text: json.dumps(json.loads(text) | {"format": 99, "version": "9.0"}))
    with pytest.raises(ValueError, match=r"newer format, by ball-hausdorff 9\.0; upgrade"):
        bh.load(path)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_of_today_needs_the_flag(protocol, path):
    path.write_bytes(pickle.dumps(fitted("paper"), protocol))
    with pytest.raises(ValueError, match="is a pickle"):
        bh.load(path)
    assert bh.load(path, allow_pickle=True).summary() == fitted("paper").summary()


@pytest.mark.parametrize("name", ["builtins.dict", "NeighborIndex", "balls"])
def test_a_file_can_name_only_the_schemas_kinds(name, path):
    labelled([1]).save(path)
    rewrite(path, lambda text: text.replace("Euclidean", name))
    with pytest.raises(ValueError, match=f"damaged .*{name}"):
        bh.load(path)


def test_a_pickle_inside_the_file_is_refused_even_with_the_flag(path):
    labelled([1]).save(path)
    np.save(entry := io.BytesIO(), np.array([None]), allow_pickle=True)
    rewrite(path, str, **{"0.npy": entry.getvalue()})
    with pytest.raises(ValueError, match=r"damaged .*Object arrays"):
        bh.load(path, allow_pickle=True)
