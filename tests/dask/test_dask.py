import multiprocessing
import queue
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import dask_geopandas as dgpd
import numpy as np
import pandas as pd
import pytest
import shapely
from dask_support import ROUNDING, fitted
from every_model import OPTIONS, mixed_map, survey
from geopandas.testing import assert_geodataframe_equal
from threadpoolctl import threadpool_info

import ball_hausdorff as bh
from ball_hausdorff._base import _runtime

KERNELS = [
    bh.Exponential(3e5, variance=2.3, radius_weight=0.4),
    bh.PoweredExponential(3e5, 0.7),
    bh.Matern(3e5, 1.3, 0.6),
    bh.SmoothMatern(3e5, 2.5),
    bh.SmoothMatern(3e5, 0.8, 1.7),
    bh.AveragedMatern(3e5, 1.1, 3.1),
    bh.Exponential(3e5, anisotropy=3, angle=20),
    bh.AveragedMatern(3e5, 0.5, anisotropy=2, angle=100),
    bh.AveragedMatern(1e5, 1.5, 0.3) + bh.BlockAverage(bh.Exponential(4e5, anisotropy=2), 3),
    bh.BlockAverage(bh.Matern(3e5, 0.9, 1.4), points=5),
]


def split(frame, parts=4):
    return dgpd.from_geopandas(frame, npartitions=parts, sort=False)


def assert_same_bits(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert lazy.compute().tobytes() == expected.tobytes()


def assert_same_balls(found, expected):
    assert found.embed().tobytes() == expected.embed().tobytes()
    assert found.has_area.tolist() == expected.has_area.tolist()
    assert (found.space, found.crs) == (expected.space, expected.crs)
    assert found.index.tolist() == expected.index.tolist()


@pytest.mark.parametrize("crs", [None, 3857, 4326])
def test_balls_equal_those_in_memory(crs):
    frame = mixed_map(50, crs)
    assert_same_balls(bh.dask.balls(split(frame)), bh.balls(frame))
    assert_same_balls(bh.dask.balls(split(frame.geometry)), bh.balls(frame))
    assert_same_balls(bh.dask.balls(frame), bh.balls(frame))
    space = bh.Manhattan()
    assert_same_balls(bh.dask.balls(split(frame), space=space), bh.balls(frame, space=space))


def from_parquet(frame, folder):
    split(frame).to_parquet(folder / "parts")
    return dgpd.read_parquet(folder / "parts")


def from_geopackage(frame, folder):
    frame.to_file(folder / "map.gpkg")
    return dgpd.read_file(folder / "map.gpkg", npartitions=3)


def from_coordinates(frame, folder):
    table = dd.from_pandas(pd.DataFrame(frame.bounds.join(frame.drop(columns="geometry"))), 3)
    return table.set_geometry(dgpd.points_from_xy(table, "minx", "miny", crs=frame.crs))


FRAMES = {
    "parquet": from_parquet,
    "geopackage": from_geopackage,
    "coordinates": from_coordinates,
    "shuffled": lambda frame, _: split(frame.reset_index(drop=True)).spatial_shuffle(),
    "reprojected": lambda frame, _: split(frame.to_crs(3857)).to_crs(4326),
    "renamed": lambda frame, _: split(frame.rename_geometry("shape")),
    "some empty": lambda frame, _: (lambda d: d[(d.row > 30) & (d.row < 40)])(split(frame, 6)),
    "all empty": lambda frame, _: (lambda d: d[d.row < 0])(split(frame)),
    "two levels": lambda frame, _: split(frame).map_partitions(
        lambda part: part.set_index("row", append=True)
    ),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_frames_as_users_make_them(make, tmp_path):
    lazy = make(mixed_map(60), tmp_path)
    frame = lazy.compute()
    assert frame.crs == 4326
    assert_same_balls(bh.dask.balls(lazy), bh.balls(frame))
    assert_same_bits(bh.dask.pairwise(lazy), bh.pairwise(frame))
    assert_same_bits(bh.dask.covariance(KERNELS[-1], lazy), KERNELS[-1](frame))
    assert_same_predictions(bh.dask.predict(fitted(), lazy), fitted().predict(frame))


@pytest.mark.parametrize("chunks", ["auto", 7, (11, 4), (-1, 13), "1 KiB", {0: 9}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_distances_equal_those_in_memory(chunks, dtype):
    x, y = mixed_map(37), mixed_map(20, seed=1)
    for other, lazy_other in [(None, None), (y, y), (y, split(y)), (y, bh.balls(y))]:
        lazy = bh.dask.pairwise(split(x), lazy_other, chunks=chunks, dtype=dtype)
        assert_same_bits(lazy, bh.pairwise(x, other, dtype=dtype))


def test_the_in_memory_calls_refuse_a_partitioned_frame():
    lazy = dgpd.from_geopandas(mixed_map(9), npartitions=2)
    for x in (lazy, lazy.geometry):
        with pytest.raises(TypeError, match=r"dask_geopandas\.Geo.*use bh\.dask"):
            bh.pairwise(x)


def test_every_form_of_input(rng):
    points, frame = rng.random((9, 3)), mixed_map(9)
    for x in [points, list(rng.random((9, 4, 3))), list(frame.geometry), frame.geometry.iloc[0]]:
        assert_same_bits(bh.dask.pairwise(x, chunks=4), bh.pairwise(x))
    assert_same_bits(bh.dask.pairwise(da.from_array(points, 2)), bh.pairwise(points))
    with pytest.raises(TypeError, match="plain DataFrame"):
        bh.dask.pairwise(dd.from_pandas(pd.DataFrame(points), 2))
    torus = bh.Torus(1.0)
    assert_same_bits(bh.dask.pairwise(points, space=torus), bh.pairwise(points, space=torus))
    # Bare points take the frame's CRS, and a frame takes the space of Balls.
    for x in [points[:, :2], bh.balls(frame, space=bh.Sphere(1.0)), frame[:0]]:
        assert_same_bits(bh.dask.pairwise(x, split(frame)), bh.pairwise(x, frame))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("crs", [3857, 4326])
def test_covariances_equal_those_in_memory(kernel, dtype, crs, rng):
    x, y = mixed_map(41, crs), mixed_map(18, crs, seed=1)
    sd, y_sd, nugget = rng.random(41), rng.random(18), rng.random(41)
    for other, chunks, options in [
        (None, 16, {}),
        (None, 16, {"nugget": 0.3}),
        (None, (17, 10), {"sd": sd, "nugget": nugget}),
        (None, (10, 17), {"sd": 1.9, "nugget": nugget}),
        (x, 16, {"nugget": nugget}),
        (y, 16, {"sd": sd, "y_sd": y_sd, "nugget": 0.3}),
    ]:
        lazy = bh.dask.covariance(kernel, split(x, 2), other, chunks=chunks, dtype=dtype, **options)
        assert_same_bits(lazy, kernel(x, other, dtype=dtype, **options))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_a_block_of_points_is_computed_as_part_of_the_whole(kernel):
    x = mixed_map(30)
    x = x.iloc[np.argsort(x.geom_type != "Point", kind="stable")]
    assert_same_bits(bh.dask.covariance(kernel, split(x, 3), chunks=5), kernel(x))
    assert_same_bits(bh.dask.covariance(kernel, split(x[:10]), chunks=5), kernel(x[:10]))


def test_matrices_that_differ_stay_apart_in_one_graph():
    x, kernel = mixed_map(12), KERNELS[0]
    calls = [
        (kernel, x, {}),
        (kernel, x[::-1], {}),
        (kernel, x, {"nugget": 0.1}),
        (kernel, x, {"nugget": 0.1, "y": x}),
        (kernel, x, {"sd": 2.0}),
        (kernel, x, {"space": bh.Sphere(1e6)}),
        (kernel, x, {"dtype": np.float32}),
        (bh.Exponential(1e5), x, {}),
        (bh.BlockAverage(kernel, 4, seed=1), x, {}),
        (bh.BlockAverage(kernel, 4, seed=2), x, {}),
    ]
    together = dask.compute(*(bh.dask.covariance(k, rows, **more) for k, rows, more in calls))
    for found, (k, rows, more) in zip(together, calls, strict=True):
        assert found.tobytes() == k(rows, **more).tobytes()


def test_a_corner_of_a_huge_matrix_computes_one_block(rng, monkeypatch):
    balls = bh.Balls(rng.random((10**6, 2)), rng.random(10**6))
    expected = bh.pairwise(balls[-5:], balls[:7])
    calls, fill = [], bh.dask._matrices._distances
    monkeypatch.setattr(bh.dask._matrices, "_distances", lambda *a: calls.append(fill(*a)))
    assert_same_bits(bh.dask.pairwise(balls)[-5:, :7], expected)
    assert len(calls) == 1


def assert_same_predictions(lazy, expected, rtol=ROUNDING):
    assert isinstance(lazy, dgpd.GeoDataFrame)
    assert lazy.crs == expected.crs
    found = lazy.compute()
    assert found.index.tolist() == expected.index.tolist()
    assert_geodataframe_equal(
        found[["geometry"]].reset_index(drop=True), expected[["geometry"]].reset_index(drop=True)
    )
    assert list(found) == list(expected)
    assert found["source"].tolist() == expected["source"].tolist()
    columns = expected.columns.drop(["geometry", "source"])
    np.testing.assert_allclose(found[columns], expected[columns], rtol=rtol, atol=ROUNDING)


@pytest.mark.parametrize("neighbors", [None, 5])
@pytest.mark.parametrize("crs", [None, 4326])
def test_predictions_equal_those_in_memory(neighbors, crs):
    fit, new = fitted(neighbors, crs), mixed_map(45, crs, seed=2)
    for options in [{}, {"target": "latent", "level": 0.5, "source": "point"}]:
        lazy = bh.dask.predict(fit, split(new), **options)
        assert_same_predictions(lazy, fit.predict(new, **options))


def test_predictions_keep_the_spatial_partitions(tmp_path):
    new = split(mixed_map(45).reset_index(drop=True)).spatial_shuffle()
    lazy = bh.dask.predict(fitted(), new)
    assert lazy.spatial_partitions.equals(new.spatial_partitions)
    lazy.to_parquet(tmp_path)
    assert_same_predictions(dgpd.read_parquet(tmp_path), fitted().predict(new.compute()))


def test_an_error_names_the_partition_and_the_row():
    frame = mixed_map(40)
    frame.loc["site 23", "geometry"] = shapely.Point(0, 100)
    row = r"in partition 2, .* at position 3 \(index 'site 23'\)"
    for call in [
        bh.dask.balls,
        lambda x: bh.dask.pairwise(mixed_map(3), x),
        lambda x: bh.dask.covariance(KERNELS[-1], x),
        lambda x: bh.dask.predict(fitted(), x).compute(),
    ]:
        with pytest.raises(ValueError, match=row):
            call(split(frame))


@pytest.mark.parametrize("crs", [3857, 4326])
def test_missing_rows_give_nan_and_one_warning(crs):
    frame = mixed_map(40, crs)
    frame.iloc[10:20, -1], frame.iloc[23, -1] = None, shapely.Polygon()
    for name, others, options in [
        ("balls", [], {}),
        ("pairwise", [], {"dtype": np.float32}),
        ("pairwise", [frame[5:]], {}),
    ]:
        with pytest.warns(bh.MissingWarning) as expected:
            whole = getattr(bh, name)(frame, *others, **options)
        with pytest.warns(bh.MissingWarning) as found:
            (lazy,) = dask.compute(getattr(bh.dask, name)(split(frame), *others, **options))
        assert [str(w.message) for w in found] == [str(w.message) for w in expected]
        np.testing.assert_array_equal(*(v.embed() if name == "balls" else v for v in (lazy, whole)))
    with pytest.raises(ValueError, match=r"partition [12], .*'site (10|23)'.* is missing"):
        bh.dask.covariance(KERNELS[0], split(frame))


def test_missing_rows_are_predicted_as_nan():
    frame = mixed_map(40)
    frame.iloc[10:20, -1], frame.loc["site 23", "height"] = None, np.nan
    with pytest.warns(bh.MissingWarning):
        expected = fitted().predict(frame)
    with pytest.warns(bh.MissingWarning) as found:
        assert_same_predictions(bh.dask.predict(fitted(), split(frame)), expected)
    first, second = sorted(str(w.message) for w in found)
    assert first.startswith("in partition 1, ")
    assert second.startswith("in partition 2, ")
    assert "position 3 (index 'site 23')" in second
    assert expected["mean"].isna().sum() == 11


OBJECTS = {
    "integers": [1, 2, 5],
    "floats": [0.1, 1 / 3, 1e-9],
    "decimals": [Decimal("0.10"), Decimal(3), Decimal("1E+1")],
    "booleans": [True, False],
    "dates": [date(2020, 1, 1), date(2020, 3, 9), date(2021, 1, 1)],
    "zoned": list(pd.date_range("2020-03-28", periods=3, tz="Europe/London")),
    "tuples": [("a", 1), ("a", 2)],
    "bytes": [b"clay", b"sand"],
    "words": ["clay", " sand", "NA"],
}


@pytest.mark.parametrize("values", OBJECTS.values(), ids=OBJECTS)
@pytest.mark.parametrize("role", ["covariates", "source"])
def test_the_fitted_table_is_predicted_though_dask_makes_its_objects_text(values, role, rng):
    frame = mixed_map(40)
    frame["own"] = np.fromiter(values, object)[rng.integers(len(values), size=40)]
    frame["own"] = frame["own"].astype(object)
    fit = bh.fit(frame, "value", kernel=bh.Exponential(3e5), by_source="intercept", **{role: "own"})
    assert_same_predictions(bh.dask.predict(fit, split(frame)), fit.predict(frame))


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize(
    "times",
    [
        (pd.Period("2024-06-02"), pd.Timestamp("2024-06-02")),
        (pd.Period("2024-06-02"), pd.Period("2024-06")),
        (pd.Period("2024-06-02 05:00", "h"), pd.Timestamp("2024-06-02 05:00")),
    ],
    ids=["day and instant", "day and month", "hour and instant"],
)
def test_a_period_that_dask_makes_text_is_never_read_as_an_instant(times, partitions):
    frame = mixed_map(40).assign(t=np.tile(pd.date_range("2024-06-01", periods=10, freq="6h"), 4))
    fit = bh.fit(frame, "value", time="t")
    new = frame[:2].assign(t=list(times))
    with pytest.raises(ValueError, match="look alike"):
        bh.dask.predict(fit, split(new, partitions)).compute()
    # Both remedies work.
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_predictions(bh.dask.predict(fit, split(new, partitions)), fit.predict(new))
    spans = [pd.Interval(t.start_time, (t + 1).start_time) for t in times[:1]]
    lazy = split(new.assign(t=[*spans, times[1]]), partitions)
    assert_same_predictions(bh.dask.predict(fit, lazy), fit.predict(new))


def test_dates_that_dask_makes_text_stay_dates():
    frame = mixed_map(40).assign(t=[date(2024, 6, 1 + k % 5) for k in range(40)])
    fit = bh.fit(frame, "value", time="t")
    assert_same_predictions(bh.dask.predict(fit, split(frame)), fit.predict(frame))


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_every_kind_of_model_is_predicted(options):
    frame = survey(45)
    fit, lazy = bh.fit(frame, **options), split(frame, 3)
    # A mean of probabilities is found by iteration, to a millionth of its sd.
    rtol = ROUNDING
    assert_same_predictions(bh.dask.predict(fit, lazy, above=2), fit.predict(frame, above=2), rtol)
    expected = fit.predict(frame, above=frame["height"], target="latent")
    found = bh.dask.predict(fit, lazy, above=lazy["height"], target="latent")
    assert_same_predictions(found, expected, rtol)


def test_a_partition_in_another_crs_is_refused():
    parts = [mixed_map(5), mixed_map(5, 3857)]
    lazy = dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0][:0])
    with pytest.raises(ValueError, match="in partition 1, the CRSs differ"):
        bh.dask.balls(lazy)
    with pytest.raises(ValueError, match="in partition 1, the CRSs differ"):
        bh.dask.predict(fitted(), lazy).compute()


def test_bad_arguments_are_refused_before_any_partition_is_read():
    frame = mixed_map(8)
    x = split(frame).map_partitions(lambda _: 1 / 0, meta=frame[:0])
    torus = bh.Torus(1e3, norm=2)
    for call, message in [
        (lambda: bh.dask.pairwise(x, frame.to_crs(3857)), "CRSs differ"),
        (lambda: bh.dask.pairwise(x, dtype=int), "float64 or float32"),
        (lambda: bh.dask.covariance(bh.Exponential(), x), "scale is None"),
        (lambda: bh.dask.covariance(x, KERNELS[0]), "kernel must be"),
        (lambda: bh.dask.covariance(KERNELS[0], x, space=torus), "not valid"),
        (lambda: bh.dask.predict(fitted(), x, above=np.ones(8)), "a column of new"),
        (lambda: bh.dask.predict(fitted(), x, level=95), "level"),
        (lambda: bh.dask.predict(fitted(), x.geometry), "no column 'height'"),
        (lambda: bh.dask.predict(fitted(crs=None), x), "CRSs differ"),
        (lambda: bh.dask.predict(fitted(), frame), "from_geopandas"),
        (lambda: bh.dask.predict(x, fitted()), "result of bh.fit"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_bad_sd_is_named_by_its_place_in_the_whole_frame():
    with pytest.raises(ValueError, match=r"position 7 \(index 'site 7'\)"):
        bh.dask.covariance(KERNELS[0], split(mixed_map(8)), sd=[1] * 7 + [-1])


def test_a_block_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="smaller chunks"):
        bh.dask.pairwise(np.zeros((10**6, 2)), chunks=-1).sum().compute()


def test_tasks_use_one_thread_and_draw_no_bar(monkeypatch):
    x, fit, jobs, job = split(mixed_map(20)), fitted(), [], _runtime.Job
    prediction = bh.dask.predict(fit, x)
    # As in a notebook, where a bar is the default.
    monkeypatch.setitem(_runtime.sys.modules, "ipykernel", None)
    monkeypatch.setattr(_runtime, "Job", lambda *args: jobs.append(args) or job(*args))
    bh.dask.covariance(KERNELS[-1], x).compute()
    assert set(jobs) == {(1,)}
    prediction.compute()
    assert {workers for workers, *_ in jobs} == {1}


def blas_threads_around_overlapping_tasks():
    """Before two tasks, in each of them, and after. The first to start is the first to end."""

    def look():
        seen.append(
            {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        )

    def watched(*args, **options):
        turn = threading.Event()
        waiting.put(turn)
        assert turn.wait(60)
        look()
        return predict(*args, **options)

    parts = bh.dask.predict(fitted(), split(mixed_map(20), 2)).to_delayed()
    seen, waiting, predict = [], queue.Queue(), bh.Fit.predict
    bh.Fit.predict = watched
    look()
    with ThreadPoolExecutor(2) as pool:
        started = [
            (pool.submit(p.compute, scheduler="sync"), waiting.get(timeout=60)) for p in parts
        ]
        for task, turn in started:
            turn.set()
            task.result()
        look()
    return seen


def test_blas_has_one_thread_until_the_last_task_ends():
    # This process holds a limit of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        before, first, second, after = fresh.submit(blas_threads_around_overlapping_tasks).result()
    assert first | second <= {1}
    assert after == before
