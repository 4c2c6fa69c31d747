"""Weights and covariates from a finer map."""

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from supports import shapes, squares

import ball_hausdorff as bh
from ball_hausdorff.model import internals
from ball_hausdorff.model._pieces import thinned

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:Use `@` matmul", "ignore:numpy.ndarray size"
)
BLOCKS = np.indices((20, 20)).reshape(2, -1).T // 4 @ [5, 1]
COUNTS = {"family": "poisson", "covariates": "x", "weights": "people"}
KERNEL = {"kernel": bh.AveragedMatern(6, 0.5, 0.1), "nugget": 0.01}


@pytest.fixture
def fine(rng):
    """Cells with people, a covariate, a label and cases."""
    cells = squares(20, crs=32618)
    cells["people"] = rng.integers(1, 400, 400)
    cells["x"] = rng.normal(size=400) + rng.normal(size=25)[BLOCKS]
    cells["soil"] = rng.choice(["clay", "sand"], 400)
    field = bh.simulate(cells, KERNEL["kernel"], seed=rng)[0]
    return cells.assign(n=rng.poisson(cells["people"] * np.exp(0.7 * cells["x"] + field - 2)))


@pytest.fixture
def zones(fine):
    return fine[["n", "geometry"]].dissolve(BLOCKS, "sum")


def by_people(fine, values):
    return np.bincount(BLOCKS, fine["people"] * values) / np.bincount(BLOCKS, fine["people"])


def as_raster(fine):
    """The cells' columns as the variables of a raster."""
    pytest.importorskip("rioxarray")
    places = pd.MultiIndex.from_frame(fine.centroid.get_coordinates(), names=["x", "y"])
    table = pd.DataFrame(fine.drop(columns="geometry")).rename(columns={"x": "z"})
    return table.set_axis(places).to_xarray().rio.write_crs(fine.crs)


def test_a_covariate_acts_within_the_areas(fine, zones):
    model = bh.fit(zones, "n", fine=fine, **COUNTS)
    slope = model.estimates.loc["x"]
    assert abs(slope["estimate"] - 0.7) < 3 * slope["se"] < 0.3
    found = model.predict(zones, fine=fine)
    assert_allclose(found["weight"], np.bincount(BLOCKS, fine["people"]))
    # The cells and their zone are cut into different balls.
    cells = np.bincount(BLOCKS, model.predict(fine)["mean"])
    assert np.abs((cells - found["mean"]) / found["sd"]).max() < 0.25


@pytest.mark.parametrize("form", ["polygons", "points", "raster", "lon/lat"])
def test_a_linear_model_sees_the_weighted_mean_of_a_covariate(fine, zones, form):
    maps = {
        "polygons": lambda: fine,
        "points": lambda: fine.set_geometry(fine.centroid),
        "raster": lambda: as_raster(fine),
        "lon/lat": lambda: fine.set_geometry(fine.centroid).to_crs(4326),
    }
    name = "z" if form == "raster" else "x"
    options = {"covariates": [name, "soil"], "weights": "people"}
    model = bh.fit(zones, "n", fine=maps[form](), **options, **KERNEL)
    wanted = [np.ones(25), by_people(fine, fine["x"]), by_people(fine, fine["soil"] == "sand")]
    assert_allclose(internals(model).training.rows.regressors.T, wanted, atol=1e-9)


def test_rows_are_converted_to_a_raster_s_crs(fine, zones):
    big = fine.set_geometry(fine.scale(1e3, 1e3, origin=(0, 0)).translate(4e5, 4e6))
    rows = big[["n", "geometry"]].dissolve(BLOCKS, "sum")
    options = {"fine": as_raster(big), "covariates": "z", "weights": "people", "family": "poisson"}
    here, there = (
        bh.fit(r, "n", **options)
        for r in (rows, rows.segmentize(200).to_crs(4326).to_frame("geometry").assign(n=rows["n"]))
    )
    assert_allclose(
        internals(there).training.rows.sizes, internals(here).training.rows.sizes, rtol=1e-4
    )
    assert abs(there.params["z"] - here.params["z"]) < 0.2 * here.estimates.loc["z", "se"]


@pytest.mark.parametrize("is_raster", [False, True])
def test_a_point_takes_the_value_at_its_place_and_a_line_the_mean_along_it(fine, rng, is_raster):
    at = rng.permutation(400)[:30]
    line = shapely.LineString([(0.5, 0), (0.5, 4)])
    rows = shapes(*fine.centroid[at], line, crs=fine.crs).assign(v=rng.normal(size=31), s="a")
    options = (
        {"fine": as_raster(fine), "covariates": "z"}
        if is_raster
        else {"fine": fine, "covariates": "x"}
    )
    found = internals(bh.fit(rows, "v", source="s", **options, **KERNEL)).training.rows.regressors[
        :, 1
    ]
    assert_allclose(found, [*fine["x"][at], fine["x"][:4].mean()])


def test_a_point_on_a_border_is_counted_once(zones):
    homes = squares(19, start=0.5, crs=zones.crs).centroid.to_frame("geometry").assign(homes=2)
    model = bh.fit(zones, "n", family="poisson", fine=homes, weights="homes", **KERNEL)
    assert internals(model).training.rows.sizes.sum() == pytest.approx(2 * 19**2)


@pytest.mark.parametrize("is_raster", [False, True])
def test_rows_of_a_timed_map_apply_to_their_own_times(fine, zones, is_raster):
    months = pd.period_range("2020-01", periods=3, freq="M")
    days = months.to_timestamp()
    if is_raster:
        timed = as_raster(fine)[["people"]] * pd.Series([1, 2, 4], days.rename("t")).to_xarray()
    else:
        timed = pd.concat(
            fine.assign(t=t, people=k * fine["people"])
            for t, k in zip(months, (1, 2, 4), strict=True)
        )
    spans = pd.IntervalIndex.from_arrays(days[[0, 1]], [days[1], pd.Timestamp("2020-04-01")])
    rows = pd.concat([zones.assign(t=span) for span in spans], ignore_index=True)
    rows["n"] *= np.repeat([1, 6], len(zones))
    model = bh.fit(rows, "n", family="poisson", time="t", fine=timed, weights="people", **KERNEL)
    people = np.bincount(BLOCKS, fine["people"])
    assert_allclose(internals(model).training.rows.sizes, np.append(people, 6 * people))


@pytest.mark.parametrize(
    "kernel", [bh.AveragedMatern(6, 0.5, 1), bh.BlockAverage(bh.Exponential(6))]
)
def test_a_weighted_mean_is_that_of_its_cells(fine, rng, kernel):
    sites = shapes(*shapely.points(rng.uniform(0, 20, (150, 2))), crs=fine.crs)
    sites["v"] = bh.simulate(sites, bh.Exponential(6), seed=rng)[0]
    model, region = bh.fit(sites, "v", kernel=kernel, nugget=0.01), fine[["geometry"]].dissolve()
    fine["people"] *= fine.centroid.x < 8
    options = {"fine": fine, "weights": "people", "target": "latent"}
    found = model.predict(region, **options).iloc[0]
    cells = model.simulate(fine, 1000, seed=0, target="latent") @ fine["people"] / found["weight"]
    for draws in (cells, model.simulate(region, 1000, seed=0, **options)):
        assert abs(draws.mean() - found["mean"]) < 0.3 * found["sd"]
        assert draws.std() == pytest.approx(found["sd"], rel=0.25)


def test_a_large_target_is_cut_finely_however_large_the_units(rng):
    sites = shapes(*shapely.points(rng.uniform(0, 20, (300, 2))))
    sites["v"] = bh.simulate(sites, bh.Exponential(3), seed=rng)[0]
    model, region = bh.fit(sites, "v", **KERNEL), squares(1, 20)
    wanted = model.predict(region, target="latent").iloc[0]
    found = model.predict(region, target="latent", fine=region.assign(w=1), weights="w").iloc[0]
    assert abs(found["mean"] - wanted["mean"]) < 0.3 * wanted["sd"]
    assert found["sd"] == pytest.approx(wanted["sd"], rel=0.1)


def test_a_binomial_s_trials_are_its_weight(fine, zones):
    zones["n"] //= 10
    model = bh.fit(zones, "n", family="binomial", fine=fine, weights="people", **KERNEL)
    assert_allclose(internals(model).training.rows.sizes, np.bincount(BLOCKS, fine["people"]))


def test_rows_without_weight_are_named_and_left_out(fine, zones):
    fine.loc[BLOCKS == 3, "people"] = 0
    fine.loc[(BLOCKS == 9) & (fine.index % 2 == 0), "x"] = np.nan
    zones["n"] -= 1000
    options = {"fine": fine[BLOCKS != 7], "weights": "people"}
    message = (
        "misses the rows at position 7.*all 0 at position 3.*under 90% of the rows at position 9"
    )
    with pytest.warns(bh.CoverageWarning, match=message):
        model = bh.fit(zones, "n", covariates="x", **options, **KERNEL)
    with pytest.warns(bh.CoverageWarning, match=message):
        found = model.predict(zones, **options)
    assert len(internals(model).training.rows) == 23
    assert np.flatnonzero(found["mean"].isna()).tolist() == [3, 7]


@pytest.mark.parametrize("is_raster", [False, True])
def test_people_count_where_a_covariate_is_blank(fine, zones, is_raster):
    fine.loc[0, ["people", "x"]] = 5000, np.nan
    options = {"fine": as_raster(fine) if is_raster else fine, "weights": "people"}
    name = "z" if is_raster else "x"
    with pytest.warns(bh.CoverageWarning, match="under 90% of the rows at position 0, by"):
        model = bh.fit(zones, "n", family="poisson", covariates=name, **options, **KERNEL)
    assert_allclose(internals(model).training.rows.sizes, np.bincount(BLOCKS, fine["people"]))


def test_bad_input_is_named(fine, zones):
    with pytest.raises(ValueError, match="names a column of fine="):
        bh.fit(zones, "n", weights="people")
    with pytest.raises(ValueError, match="no column 'people' for the weights"):
        bh.fit(zones, "n", fine=fine.drop(columns="people"), weights="people")
    with pytest.raises(ValueError, match="negative at position 2"):
        bh.fit(zones, "n", fine=fine.assign(w=np.where(fine.index == 2, -9, 1)), weights="w")
    with pytest.raises(ValueError, match="CRSs differ"):
        bh.fit(zones, "n", fine=fine.set_crs(None, allow_override=True), weights="people")
    with pytest.raises(ValueError, match="maps overlap"):
        bh.fit(zones, "n", fine=fine.set_geometry(fine.translate(99)), **COUNTS)


def test_a_new_label_is_named_by_its_row(fine, zones):
    model = bh.fit(zones, "n", covariates="soil", fine=fine, **KERNEL)
    fine.loc[399, "soil"] = "peat"
    with pytest.raises(ValueError, match="'peat' at position 24, which"):
        model.predict(zones, fine=fine)


def test_a_raster_s_flags_are_labels(fine, zones):
    raster = as_raster(fine.assign(cover=np.where(fine["soil"] == "clay", 11, 41)))
    raster["cover"].attrs["flag_values"] = [11, 21, 41]
    model = bh.fit(zones, "n", covariates="cover", fine=raster, family="poisson", **KERNEL)
    wanted = bh.fit(zones, "n", covariates="soil", fine=fine, family="poisson", **KERNEL)
    assert model.params["cover[41]"] == pytest.approx(wanted.params["soil[sand]"], abs=0.01)
    assert model.predict(raster, target="latent")["mean"].notnull().all()


def test_cross_validation_holds_out_rows_with_their_pieces(fine, zones):
    options = {"fine": fine, **COUNTS, **KERNEL}
    folds = np.where(zones.index < 5, 0, np.nan)
    found = bh.cross_validate(zones, "n", folds=folds, **options).predictions
    wanted = bh.fit(zones[5:], "n", **options).predict(zones[:5], fine=fine, weights="people")
    assert np.abs((found["mean"] - wanted["mean"]) / wanted["sd"]).max() < 0.1
    models = {"with": {"covariates": "x"}, "without": {"covariates": ()}}
    scores = bh.compare(zones, "n", models, folds=2, **options)["crps"]
    assert scores["with", "overall"] < scores["without", "overall"]


def test_a_saved_fit_predicts_the_same(fine, zones, tmp_path):
    model = bh.fit(zones, "n", fine=fine, **COUNTS, **KERNEL)
    model.save(tmp_path / "fit")
    found, wanted = (
        m.predict(zones, fine=fine, weights="people") for m in (bh.load(tmp_path / "fit"), model)
    )
    assert found.equals(wanted)


def test_dask_predicts_the_same(fine, zones):
    partitioned = pytest.importorskip("dask_geopandas").from_geopandas(zones, npartitions=3)
    from ball_hausdorff.dask import predict

    model, options = (
        bh.fit(zones, "n", fine=fine, **COUNTS, **KERNEL),
        {"fine": fine, "weights": "people"},
    )
    found, wanted = (
        predict(model, partitioned, **options).compute(),
        model.predict(zones, **options),
    )
    assert_allclose(found[["mean", "sd", "weight"]], wanted[["mean", "sd", "weight"]])


def test_thinning_keeps_each_row_s_moments(rng):
    x, y, z, weight = rng.random((4, 5000))
    pieces = pd.DataFrame({"row": rng.integers(0, 3, 5000), "x": x, "y": y, "weight": weight})
    pieces = pieces.assign(radius=0.01, area=1.0, cover=1.0, share=1.0, is_tile=True, is_known=True)
    pieces = pieces.assign(covariate_0=z**3, covariate_1=rng.choice(["a", "b"], 5000))
    few = thinned(pieces, bh.Euclidean(), 32)
    assert len(few) <= 3 * 2 * 32

    def moments(own):
        spread = own["x"] ** 2 + own["y"] ** 2 + own["radius"] ** 2 / 2
        terms = own[["x", "y", "covariate_0"]].assign(
            one=1, spread=spread, square=own["covariate_0"] ** 2
        )
        return terms.mul(own["weight"], axis=0).groupby([own["row"], own["covariate_1"]]).sum()

    assert_allclose(moments(few), moments(pieces), rtol=1e-10)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_fit_remembers_the_weights_of_its_own_rows(fine, zones, family, tmp_path):
    # Nearly everyone lives in the west of a zone, so means by area are far off.
    fine["people"] *= np.where(np.arange(400) // 20 % 4 == 0, 100, 1)
    rates = np.exp(np.sin(np.arange(400) // 20 / 3))
    people = np.bincount(BLOCKS, fine["people"])
    zones["n"] = by_people(fine, rates) * (people // 100 if family == "poisson" else 1)
    bh.fit(zones, "n", family=family, fine=fine, weights="people").save(tmp_path / "fit")
    model = bh.load(tmp_path / "fit")
    # The order of the rows, and of their corners, does not matter.
    found = model.predict(zones.geometry[::-1].reverse())[::-1]
    assert_allclose(found["mean"], zones["n"], rtol=0.03)
    gaps = model.simulate(zones, 400, seed=0).mean(axis=0) - found["mean"]
    assert (gaps.abs() < 4 * found["sd"] / np.sqrt(400)).all()

    moved = zones.translate(1e-3)
    with pytest.warns(bh.CoverageWarning, match="averaged by area; pass fine="):
        by_area = model.predict(moved, target="latent")
    own = model.predict(zones, target="latent")
    assert np.abs(by_area["mean"] / own["mean"] - 1).max() > 0.1
    with pytest.warns(bh.CoverageWarning, match="position 0"):
        mixed = model.predict(pd.concat([moved[:1], zones.geometry[1:]]), target="latent")
    assert_allclose(mixed["mean"], [by_area["mean"][0], *own["mean"][1:]], rtol=1e-6)


def test_a_forecast_keeps_the_weights_of_its_districts(fine, zones, rng):
    years = pd.concat([zones.assign(year=t, n=zones["n"] + rng.poisson(30, 25)) for t in range(3)])
    model = bh.fit(years, "n", family="poisson", time="year", fine=fine, weights="people")
    # The districts differ fivefold, and change by a few cases a year.
    assert_allclose(model.predict(zones.assign(year=3))["mean"], zones["n"] + 30, rtol=0.1)
