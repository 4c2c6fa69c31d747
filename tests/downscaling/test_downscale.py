"""Rates, and what every call returns."""

import pickle

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from bounds import assert_covers
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from supports import glasgow_groups, merged, shapes, squares

import ball_hausdorff as bh
from ball_hausdorff.model.downscaling import _surface
from ball_hausdorff.model.downscaling._intervals import spread

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = ["mean", "sd", "lower", "upper"]
FIXED = {"kernel": bh.AveragedMatern(5, 0.5, 1), "nugget": 0.3}


@pytest.fixture
def fine(rng):
    """Uneven cells with a known truth, in 16 blocks."""
    edges = np.cumsum(np.tile([0.6, 1.4], 5))[:9] - 0.6
    (x0, y0), (x1, y1) = (np.reshape(np.meshgrid(e, e), (2, -1)) for e in (edges[:-1], edges[1:]))
    table = shapes(*shapely.box(x0, y0, x1, y1), crs=3857)
    x, y = table.centroid.get_coordinates().to_numpy().T
    table["block"] = (x // 2 * 4 + y // 2).astype(int)
    table["people"], table["x"] = rng.integers(1, 99, 64), rng.normal(size=64)
    table["v"] = 9 + table["x"] + bh.simulate(table, bh.Exponential(5), seed=rng)[0]
    return table.set_axis(range(1000, 936, -1))


@pytest.fixture
def coarse(fine):
    return merged(fine, fine["block"], "v")


def block_means(fine, weights):
    means = pd.get_dummies(fine["block"]).to_numpy().T * np.asarray(weights)
    return means / means.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("weights", [None, "people"])
def test_it_is_universal_kriging_of_means_over_the_true_shapes(coarse, fine, weights):
    found = bh.downscale(coarse, "v", fine, weights=weights, covariates="x", **FIXED)
    points = squares(40, 0.2).centroid
    gaps = cdist(*[points.get_coordinates()] * 2)
    inside = shapely.contains(np.asarray(fine.geometry)[:, None], np.asarray(points))
    inside = inside / inside.sum(axis=1, keepdims=True)
    detail = 0.3 * np.exp(-gaps / found.attrs["params"]["nugget_scale"])
    k = inside @ (np.exp(-gaps / 5) + detail) @ inside.T
    a, y = block_means(fine, fine[weights] if weights else fine.area), coarse["v"].to_numpy()
    x = np.column_stack([np.ones(64), fine["x"]])
    right = np.vstack([a @ k, x.T])
    solved = np.linalg.solve(np.block([[a @ k @ a.T, a @ x], [(a @ x).T, np.zeros((2, 2))]]), right)
    sd = np.sqrt(k.diagonal() - (solved * right).sum(axis=0))
    # Balls stand for squares, and the lattice has an error of its own.
    assert np.abs((found["mean"] - y @ solved[:16]) / sd).max() < 0.15
    assert_allclose(found["sd"], sd, rtol=0.15)
    assert_allclose(found["upper"] - found["mean"], 1.959964 * found["sd"], rtol=1e-6)
    assert_allclose(a @ found["mean"], y, rtol=1e-13)
    assert found.index.equals(fine.index)


@pytest.mark.parametrize("options", [{}, {"counts": True}, {"bounds": (0, None)}])
@pytest.mark.parametrize(("slope", "noise", "most"), [(0, 1, 1.3), (0.3, 1e-3, 0.5)])
def test_nine_zones_trust_a_covariate_as_far_as_it_explains_them(rng, options, slope, noise, most):
    """The covariate hardly varies between zones. The rival gives each unit its zone's mean."""
    labels = np.indices((24, 24)).reshape(2, -1).T // 8 @ [3, 1]
    for _ in range(3):
        units = squares(24).assign(x=rng.normal(size=24**2))
        truth = slope * units["x"] + noise * bh.simulate(units, bh.Exponential(5), seed=rng)[0]
        truth = 1e6 * np.exp(truth) if options else truth
        means = truth.groupby(labels).mean()
        zones = squares(3, 8).assign(v=means * (64 if "counts" in options else 1))
        found = bh.downscale(zones, "v", units, covariates="x", **options)["mean"]
        assert (found - truth).std() < most * (means.to_numpy()[labels] - truth).std()


def test_progress_is_shown(capsys, coarse, fine):
    bh.downscale(coarse.assign(c=0.5), ["v", "c"], fine, progress=True)
    assert "downscale" in capsys.readouterr().err


def test_threads_do_not_matter(coarse, fine):
    assert bh.downscale(coarse, "v", fine, workers=1).equals(bh.downscale(coarse, "v", fine))


def test_moving_up_to_a_nested_map_is_exact(coarse, fine):
    found = bh.downscale(fine, "v", coarse)
    assert_allclose(found["mean"], coarse["v"], rtol=1e-13)
    assert not found["sd"].any()


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 20)}, {"counts": True}])
def test_splitting_the_targets_changes_nothing(coarse, options):
    whole, split = squares(3, 8 / 3, crs=3857), squares(12, 2 / 3, crs=3857)
    found, parts = (bh.downscale(coarse, "v", units, **options) for units in (whole, split))
    i, j = np.indices((12, 12)).reshape(2, -1) // 4
    added = parts["mean"].groupby(3 * i + j).agg("sum" if "counts" in options else "mean")
    assert np.abs((added - found["mean"]) / found["sd"]).max() < 0.05


def test_the_sd_settles_as_the_grid_is_refined(rng):
    zones = squares(4, 10).assign(v=rng.normal(size=16))
    with pytest.warns(bh.CoverageWarning):
        sds = [bh.downscale(zones, "v", squares(1, size, 14))["sd"][0] for size in (4, 0.1, 0.001)]
    assert sds[0] < sds[1] < sds[2] < 1.05 * sds[1]


def test_intervals_cover_a_field_of_the_model(rng):
    units, shares = squares(16), []
    i, j = np.indices((16, 16)).reshape(2, -1) // 4
    # The second field's scale is 0.16 of a zone's radius.
    kernel = bh.AveragedMatern(6, 0.5, 1) + bh.AveragedMatern(0.45, 0.5, 0.5)
    for truth in bh.simulate(units, kernel, 12, seed=rng):
        zones = merged(units.assign(v=truth - 9), 4 * i + j, "v")
        found = bh.downscale(zones, "v", units, kernel=kernel.summands[0], nugget=0.5)
        shares.append(np.mean((found["lower"] <= truth - 9) & (truth - 9 <= found["upper"])))
    assert_covers(shares)


def test_intervals_cover_a_simulated_truth(rng):
    units, covered = squares(16), []
    gaps = cdist(*[units.centroid.get_coordinates()] * 2)
    i, j = np.indices((16, 16)).reshape(2, -1) // 4
    for truth in rng.multivariate_normal(np.full(256, 9), np.exp(-gaps / 6), 8, method="cholesky"):
        found = bh.downscale(merged(units.assign(v=truth), 4 * i + j, "v"), "v", units)
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
    # The prior on the second field makes them too wide for a field that has none.
    assert 0.9 < np.mean(covered) < 0.995


def test_many_zones_are_fitted_another_way_to_the_same_end(monkeypatch, coarse, fine):
    wanted = bh.downscale(coarse, "v", fine)
    monkeypatch.setattr(_surface, "_EXACT_ZONES", len(coarse) - 1)
    found = bh.downscale(coarse, "v", fine)
    assert not found.equals(wanted)
    assert np.abs((found["mean"] - wanted["mean"]) / wanted["sd"]).max() < 0.15
    assert_allclose(found["sd"], wanted["sd"], rtol=0.15)


def test_a_thousand_zones_leave_no_doubt_about_the_covariance(monkeypatch, rng):
    zones, units = squares(32), squares(21, 32 / 21)
    zones["v"] = bh.simulate(zones, bh.AveragedMatern(5, 0.5), seed=rng)[0]
    found = bh.downscale(zones, "v", units)
    monkeypatch.setattr(_surface, "_SURE_ZONES", len(zones))
    wanted = bh.downscale(zones, "v", units)
    assert not found.equals(wanted)
    assert_allclose(found["sd"], wanted["sd"], rtol=0.02)


def test_whole_numbers_are_not_averaged_in_silence(coarse, fine):
    with pytest.warns(UserWarning, match="whole numbers.*counts=True.*counts=False"):
        bh.downscale(coarse.assign(v=coarse["v"].round()), "v", fine)


def test_maps_may_differ_in_crs(coarse, fine):
    found, wanted = bh.downscale(coarse, "v", fine.to_crs(4326)), bh.downscale(coarse, "v", fine)
    assert found.crs == 4326
    assert_allclose(found[COLUMNS], wanted[COLUMNS], rtol=1e-3)


@pytest.mark.parametrize(
    ("bounds", "values"),
    [
        ((0, 100), [0, 0, 5, 90, 100, 100]),
        ((0, 1), [0, 1, 0, 1, 1, 1]),
        ((0, 1), [1e-12, 0.5, 1 - 1e-9, 0.5, 0.1, 0.2]),
        ((0, None), [0, 0.01, 5, 900, 1e6, 3]),
        ((None, -2), [-2, -2.5, -80, -3, -2.01, -9]),
        ((0, None), [0] * 6),
    ],
)
def test_a_rate_stays_within_its_bounds_and_keeps_the_means(bounds, values):
    x, (i, j) = np.arange(6) * 4, np.indices((24, 4)).reshape(2, -1)
    zones = shapes(*shapely.box(x, 0, x + 4, 4)).assign(p=values)
    units = shapes(*shapely.box(i, j, i + 1, j + 1))
    found = bh.downscale(zones, "p", units, bounds=bounds, draws=2, seed=0)
    low, high = -np.inf if bounds[0] is None else bounds[0], bounds[1] or np.inf
    assert found.drop(columns=["sd", "geometry"]).stack().between(low, high).all()
    assert found["mean"].between(found["lower"], found["upper"]).all()
    for name in ("mean", "draw_1"):
        assert_allclose(found[name].groupby(i // 4).mean(), values, rtol=1e-10)


@pytest.mark.parametrize("sign", [1, -1])
def test_dry_zones_leave_the_wet_ones_an_sd_near_their_error(rng, sign):
    units, labels = squares(32), np.indices((32, 32)).reshape(2, -1).T // 4 @ [8, 1]
    field = bh.simulate(units, bh.AveragedMatern(5, 1.5), seed=rng)[0]
    rain = np.maximum(field - np.median(field), 0) ** 2
    means = np.bincount(labels, rain) / 16
    bounds = (0, None)[::sign]
    found, damp = (
        bh.downscale(squares(8, 4).assign(v=sign * (means + trace)), "v", units, bounds=bounds)
        for trace in (0, 1e-9)
    )
    is_wet = means[labels] > np.median(means[means > 0])
    assert 0.5 < found["sd"][is_wet].mean() / (found["mean"] - sign * rain)[is_wet].std() < 3
    assert_allclose(damp[COLUMNS][is_wet], found[COLUMNS][is_wet], rtol=1e-3)


def test_a_negative_estimate_of_what_never_is_names_the_option():
    zones = squares(3, 4).assign(p=[0, 0, 0, 0, 50, 0, 0, 0, 0])
    with pytest.warns(UserWarning, match=r"never negative.*bounds=\(0, None\)"):
        bh.downscale(zones, "p", squares(12), counts=False)
    assert bh.downscale(zones.assign(p=zones["p"] - 1), "p", squares(12))["mean"].min() < -1


@pytest.mark.parametrize(("floor", "ceiling"), [(1, 9e4), (-7e4, 4), (1, 9), (-40, 4)])
def test_limits_and_sd_are_those_of_one_distribution(floor, ceiling):
    given = [np.array([value], float) for value in (3, 0.8, floor, ceiling)]
    deviates, weights = np.polynomial.hermite_e.hermegauss(9)
    weights, sd = weights / weights.sum(), spread(*given, 2.0)[0][0]
    _, lower, upper = spread(*given, 2.0)
    ends = stats.norm.ppf((np.r_[lower, upper] - floor) / (ceiling - floor))
    values = floor + (ceiling - floor) * stats.norm.cdf(ends.mean() + np.ptp(ends) / 4 * deviates)
    assert weights @ values == pytest.approx(3, rel=1e-4)
    assert np.sqrt(weights @ (values - 3) ** 2) == pytest.approx(sd, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 20)}, {"covariates": "x"}])
def test_draws_keep_the_means_and_share_the_moments(coarse, fine, options):
    found = bh.downscale(coarse, "v", fine, draws=600, seed=1, **options)
    draws = found.filter(like="draw_")
    assert_allclose(block_means(fine, fine.area) @ draws, coarse[["v"] * 600], rtol=1e-12)
    assert np.abs((draws.mean(axis=1) - found["mean"]) / found["sd"]).max() < 0.2
    assert_allclose(draws.std(axis=1), found["sd"], rtol=0.15)


def test_a_list_gives_what_each_response_would(coarse, fine):
    coarse["w"] = coarse["v"].where(coarse.index != 5) ** 2
    with pytest.warns(bh.MissingWarning, match="coarse at position 5"):
        found = bh.downscale(coarse, ["v", "w"], fine)
    assert found["v"].equals(bh.downscale(coarse, "v", fine))
    with pytest.warns(bh.CoverageWarning):
        alone = bh.downscale(coarse.dropna(), "w", fine)
    assert_allclose(found["w"][COLUMNS], alone[COLUMNS], rtol=1e-6)


def test_missing_rows_are_left_out_with_one_warning(coarse, fine):
    holed, gappy = coarse.copy(), fine.copy()
    holed.loc[5, "v"], holed.loc[15, "geometry"] = np.nan, shapely.Polygon()
    gappy.loc[1000, "geometry"], gappy.loc[996, "x"] = None, np.nan
    gappy["people"] = gappy["people"].where(gappy.index != 994)
    options = {"weights": "people", "covariates": "x"}
    with pytest.warns((bh.MissingWarning, bh.CoverageWarning)) as caught:
        found = bh.downscale(holed, "v", gappy, **options)
    (message,) = [str(w.message) for w in caught if w.category is bh.MissingWarning]
    assert "coarse at positions 5, 15, and in fine at positions 0 (index 1000), 4" in message
    assert {w.filename for w in caught} == {__file__}
    is_blank = fine["block"].isin([5, 15]) | fine.index.isin([1000, 996, 994])
    assert found[COLUMNS].isna().eq(is_blank, axis=0).all(axis=None)
    with pytest.warns(bh.CoverageWarning):
        clean = bh.downscale(coarse.drop([5, 15]), "v", fine[~is_blank], **options)
    assert_allclose(found[COLUMNS].dropna(), clean[COLUMNS], rtol=0.02)
    assert "Zones: 14; 2 missing" in found.attrs["summary"]


def test_the_result_is_a_plain_table(coarse, fine, tmp_path):
    pytest.importorskip("pyarrow")
    found = bh.downscale(coarse, "v", fine, covariates="x")
    assert {"intercept", "x", "scale", "variance", "nugget"} <= set(found.attrs["params"])
    assert found.attrs["converged"]
    assert np.isfinite(found.attrs["log_likelihood"])
    found.to_parquet(tmp_path / "found.parquet")
    assert gpd.read_parquet(tmp_path / "found.parquet").equals(found)
    for other in (found.copy(), pd.concat([found, found]), pickle.loads(pickle.dumps(found))):
        assert other.attrs == found.attrs
        assert other.crs == fine.crs


def test_a_constant_stays_constant(coarse, fine):
    assert_allclose(
        bh.downscale(coarse.assign(v=7), "v", fine, counts=False)[COLUMNS], [[7, 0, 7, 7]] * 64
    )


def test_one_zone_gives_its_rate_and_admits_to_no_sd():
    zone = squares(1, 2).assign(v=0.4)
    with pytest.warns(UserWarning, match="one zone cannot show"):
        found = bh.downscale(zone, "v", squares(2))
    assert_allclose(found[COLUMNS], [[0.4, np.nan, np.nan, np.nan]] * 4)
    assert (bh.downscale(zone, "v", squares(2), bounds=(0, 1))["sd"] > 0.01).all()


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": bh.Exponential()},
        {"kernel": bh.SmoothMatern(nu=1.5), "nugget": 0},
        {"kernel": bh.BlockAverage(bh.Exponential(), 3)},
        {"kernel": bh.AveragedMatern(nu=0.5) + bh.Exponential(20)},
        {"kernel": bh.AveragedMatern(nu=0.5, anisotropy=2, angle=30)},
    ],
)
def test_other_kernels_follow_a_trend_within_the_zones(fine, options):
    truth = fine.assign(v=np.sin(fine.centroid.x / 3) + fine.centroid.y / 8 - 1)
    zones = merged(truth, fine["block"], "v")
    found = bh.downscale(zones, "v", fine, **options)["mean"]
    assert_allclose(block_means(fine, fine.area) @ found, zones["v"], rtol=1e-11)
    assert (found - truth["v"]).std() < 0.5 * (fine["block"].map(zones["v"]) - truth["v"]).std()


def test_a_kernel_between_points_may_be_shorter_than_the_pieces(rng):
    zones, (i, j) = squares(3, 8).assign(v=rng.normal(size=9)), np.indices((24, 24)).reshape(2, -1)
    found = bh.downscale(zones, "v", squares(24), kernel=bh.Exponential(0.01), nugget=0)
    assert_allclose(found["mean"], zones["v"][i // 8 * 3 + j // 8], atol=1e-6)


def test_a_search_cut_short_says_so(coarse, fine):
    with pytest.warns(bh.ConvergenceWarning, match="'v' did not converge in 0 .* max_iterations"):
        assert not bh.downscale(coarse, "v", fine, max_iterations=0).attrs["converged"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(people=f["people"] - 50), {"weights": "people"}, "negative at pos"),
        (lambda f: f.assign(people=0), {"weights": "people"}, "all zero; leave them out"),
        (lambda f: f.assign(people=np.nan), {"weights": "people"}, "no row of fine"),
        (lambda f: f.assign(n=f["block"] != 3), {"weights": "n"}, "all zero within .* position 3"),
        (lambda f: f, {"weights": "pop"}, "no column 'pop'"),
        (lambda f: f, {"bounds": (0, 1)}, "outside 0 to 1 at positions 0"),
        (lambda f: f, {"bounds": (1, 0)}, "lower one first"),
        (lambda f: f, {"bounds": (0, 99), "counts": True}, "leave out bounds="),
        (lambda f: f, {"draws": 5}, "needs a seed"),
        (lambda f: f.set_geometry(f.translate(99)), {}, "do not overlap"),
        (lambda f: f.set_crs(None, allow_override=True), {}, "CRSs differ"),
        (lambda f: f.set_geometry(f.boundary), {}, "fine's geometry at positions 0 .* no area"),
        (lambda f: f.assign(z=f["x"] * 2), {"covariates": ["x", "z"]}, "collinear"),
        (lambda f: f[:0], {}, "fine has no rows"),
    ],
)
def test_bad_input_is_named(coarse, fine, change, options, message):
    with pytest.raises(ValueError, match=message):
        bh.downscale(coarse, "v", change(fine), **options)


def test_glasgows_groups_keep_their_means(real_map):
    zones, groups = glasgow_groups(real_map("glasgow_iz"), 25, 0)
    found = bh.downscale(groups, "incomedep", zones, bounds=(0, 100))
    group = gpd.sjoin(zones.set_geometry(zones.representative_point()), groups)["label"]
    assert_allclose(merged(found, group, "mean")["mean"], groups["incomedep"], rtol=1e-11)


def test_swapped_arguments_are_named(coarse, fine):
    with pytest.raises(TypeError, match="response is a table"):
        bh.downscale(coarse, fine, "v")
