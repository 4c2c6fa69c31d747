"""Real runs of CmdStan."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import pytest
import shapely
from bounds import assert_covers
from scipy import stats
from stan_support import agreement, mixed_table, quick_sample, ranks_of_truth

import ball_hausdorff as bh
from ball_hausdorff.stan._cmdstan import compiled

pytestmark = pytest.mark.usefixtures("cmdstan")

POISSON = {"family": "poisson", "offset": "expected"}
#: One field of bh, with a level, an sd and a nugget for each source.
SET_INDEXED = {
    "kernel": bh.Exponential(radius_weight=None),
    "by_source": ("intercept", "variance", "nugget"),
}
#: Short runs are compared with their own draws, which need not have converged.
short_run = pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")


@pytest.fixture(scope="module")
def table():
    rows = mixed_table(np.random.default_rng(1), 20, 14).rename(index=lambda row: f"r{row}")
    return pd.concat([rows, rows[:1].assign(y=rows["y"].iloc[0] + 1)])


@pytest.fixture(scope="module")
def new():
    return mixed_table(np.random.default_rng(2), 3, 3).set_axis(list("abcdef"))


@pytest.fixture(scope="module")
def gaussian(table):
    # Chains differ between processors, and at the default step a rare one diverges.
    options = {"seed": 1, "chains": 2, "adapt_delta": 0.99, **SET_INDEXED}
    return bh.stan.sample(table, "y", covariates="x", **options)


@pytest.fixture(scope="module")
def default(table):
    return quick_sample(table, "y", covariates="x", seed=1, warmup=100, draws=40)


@pytest.fixture(scope="module")
def poisson(table):
    return quick_sample(table, "cases", covariates="x", seed=1, **POISSON)


@pytest.fixture(scope="module")
def binomial(table):
    gaps = table.assign(cases=(table["cases"] / 2).mask(table.index == "r2"))
    with pytest.warns(bh.MissingWarning, match="r2"):
        return quick_sample(gaps, "cases", by_source=(), family="binomial", trials="trials", seed=1)


def test_the_summary_names_parameters_as_fit_does(table, gaussian, default):
    for posterior, options in [
        (gaussian, SET_INDEXED),
        (default, {"kernel": bh.AveragedMatern(nu=0.5)}),
    ]:
        fit = bh.fit(table, "y", covariates="x", **options)
        sampled = fit.params.index.drop("intercept_variance", errors="ignore")
        assert list(posterior.params.index) == list(sampled)
    assert gaussian.converged
    assert "Converged: yes" in gaussian.summary()
    slope = gaussian.estimates.loc["x"]
    assert slope["lower"] < 0.4 < slope["upper"] < 0.6


def test_covariates_may_be_nearly_collinear_and_explain_nearly_everything(table, rng):
    close = table[:16].assign(again=table["x"][:16] + rng.normal(0, 0.01, 16))
    close["y"] += 1000 * close["x"]
    draws = quick_sample(
        close, "y", covariates=["x", "again"], seed=1, draws=50, **SET_INDEXED
    ).draws
    assert (draws["x"] + draws["again"]).mean() == pytest.approx(1000.4, abs=0.3)


def test_prediction_is_the_mixture_of_dense_kriging_over_the_draws(table, new, gaussian):
    both, n = pd.concat([table, new]), len(table)
    labels, means, sds = np.where(both.area > 0, "area", "point"), [], []
    for _, draw in gaussian.draws[::100].iterrows():
        level, variance, nugget = (
            draw[[f"{name}[{label}]" for label in labels]].to_numpy()
            for name in ("intercept", "variance", "nugget")
        )
        kernel = bh.Exponential(draw["scale"], radius_weight=draw["radius_weight"])
        cov = kernel(both, sd=np.sqrt(variance), nugget=nugget)
        trend = level + draw["x"] * both["x"].to_numpy()
        weights = np.linalg.solve(cov[:n, :n], cov[:n, n:]).T
        means.append(trend[n:] + weights @ (table["y"].to_numpy() - trend[:n]))
        sds.append(np.sqrt(np.diag(cov[n:, n:] - weights @ cov[:n, n:])))
    found = gaussian.predict(new, level=0.8, above=120, parameter_draws=20)
    np.testing.assert_allclose(found["exceedance"], stats.norm(means, sds).sf(120).mean(axis=0))
    assert found.index.equals(new.index)
    assert found.crs == new.crs
    np.testing.assert_allclose(found["mean"], np.mean(means, axis=0))
    np.testing.assert_allclose(found["sd"] ** 2, np.var(means, 0) + np.mean(np.square(sds), 0))
    for limit, share in [("lower", 0.1), ("upper", 0.9)]:
        np.testing.assert_allclose(stats.norm(means, sds).cdf(found[limit]).mean(axis=0), share)


@short_run
def test_cells_give_the_means_of_counties_and_the_values_at_points(rng):
    # A field on 48 by 48 pixels, seen as 8 by 8 cells.
    pixels = np.stack(np.meshgrid(*[np.arange(48) + 0.5] * 2), -1).reshape(-1, 2)
    truth = bh.simulate(pixels, bh.Exponential(25.0), seed=rng)[0]

    def means(shapes):
        return np.array([truth[shapely.contains_xy(s, *pixels.T)].mean() for s in shapes])

    corners = 6 * np.stack(np.meshgrid(*[np.arange(8)] * 2), -1).reshape(-1, 2)
    cells = gpd.GeoDataFrame(geometry=shapely.box(*corners.T, *(corners + 6).T))
    cells["y"] = means(cells.geometry) + rng.normal(0, 0.02, 64)
    posterior = quick_sample(cells, "y", seed=1, draws=100)
    seeds = shapely.multipoints(rng.uniform(0, 48, (8, 2)))
    whole = shapely.box(0, 0, 48, 48)
    counties = shapely.intersection(shapely.voronoi_polygons(seeds, extend_to=whole).geoms, whole)
    counties = [*counties, whole - shapely.box(6, 6, 42, 42), shapely.box(0, 18, 48, 24)]
    found = posterior.predict(counties, target="latent", parameter_draws=20)
    errors = found["mean"] - means(counties)
    assert np.sqrt(np.mean(errors**2)) < 0.1 * means(counties).std()
    assert (abs(errors) < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.15 * means(counties).std()).all()
    found = posterior.predict(pixels[::5], target="latent", parameter_draws=20)
    assert 0.9 < ((found["lower"] < truth[::5]) & (truth[::5] < found["upper"])).mean() < 0.99
    own_cell = cells["y"].to_numpy()[(pixels[::5] // 6 @ [1, 8]).astype(int)]
    assert np.std(found["mean"] - truth[::5]) < np.std(own_cell - truth[::5])


@short_run
def test_a_scarce_source_learns_from_one_that_falls_where_it_rises(rng):
    table = mixed_table(rng, 0, 90)
    z = bh.simulate(table, bh.Exponential(3000.0), seed=rng)[0]
    table = table.assign(kind="dense", y=z + rng.normal(0, 0.1, 90))
    other = table.assign(kind="scarce", y=500 - 80 * z + rng.normal(0, 8, 90))
    posterior = quick_sample(
        pd.concat([table[:20], other[:10]]), "y", source="kind", seed=1, draws=40
    )
    assert posterior.estimates.loc["loading[scarce]", "upper"] < 0
    errors = posterior.predict(other[10:20], parameter_draws=20)["mean"] - other["y"][10:20]
    assert np.sqrt(np.mean(errors**2)) < 0.4 * other["y"].std()


@short_run
@pytest.mark.parametrize("target", ["observed", "latent"])
@pytest.mark.parametrize("family", ["default", "poisson", "binomial"])
def test_simulation_shares_the_predicted_distribution(request, new, family, target):
    posterior, options = request.getfixturevalue(family), {"target": target, "parameter_draws": 20}
    found = posterior.predict(new, **options)
    draws = posterior.simulate(new, 20_000, seed=3, **options)
    # Four standard errors of a mean, and about as many of a tail's share.
    assert (abs(draws.mean(axis=0) - found["mean"]) < 0.03 * found["sd"]).all()
    # One lognormal draw can swamp a variance, so its error is estimated too.
    squares = ((draws - draws.mean(axis=0)) / found["sd"].to_numpy()) ** 2
    assert (abs(squares.mean(axis=0) - 1) < 0.05 + 4 * stats.sem(squares)).all()
    assert (draws > found["upper"].to_numpy()).mean(axis=0).max() < 0.025 + 0.008
    assert (draws >= found["upper"].to_numpy()).mean(axis=0).min() > 0.025 - 0.008


def test_a_finer_map_weights_the_mean_of_a_target(gaussian):
    left, right = shapely.box(0, 0, 500, 500), shapely.box(500, 0, 1000, 500)
    fine = gpd.GeoDataFrame({"x": [0, 100], "people": [1, 3]}, geometry=[left, right], crs=27700)
    whole = gpd.GeoDataFrame(geometry=[left | right], crs=27700)
    options = {"fine": fine, "weights": "people", "parameter_draws": 5}
    found = gaussian.predict(whole, **options)
    expected = gaussian.predict(whole.assign(x=75), parameter_draws=5)
    assert found["weight"].item() == pytest.approx(4)
    assert found["mean"].item() == pytest.approx(expected["mean"].item())
    assert gaussian.simulate(whole, 3, seed=0, **options).shape == (3, 1)


def test_batches_and_empty_targets(new, gaussian, monkeypatch):
    whole = gaussian.predict(new, parameter_draws=5)
    monkeypatch.setattr("ball_hausdorff.model._request._BATCH", 20)
    pd.testing.assert_frame_equal(gaussian.predict(new, parameter_draws=5), whole)
    assert list(gaussian.predict(new[:0])) == list(whole)
    assert gaussian.simulate(new[:0], 3, seed=0).shape == (3, 0)


@short_run
def test_the_latent_field_agrees_with_the_one_integrated_out(table, new, gaussian):
    latent = quick_sample(
        table, "y", covariates="x", latent=True, seed=2, draws=1000, **SET_INDEXED
    )
    # Each side has a few hundred effective draws, so a mean is good to about 0.07 sd.
    ours, theirs = (p.predict(new, parameter_draws=200) for p in (latent, gaussian))
    assert (abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.15)
    sampled, recovered = latent.field(400, seed=1), gaussian.field(400, seed=1)
    assert (abs(sampled.mean(0) - recovered.mean(0)) < 0.3 * recovered.std(0)).all()
    np.testing.assert_allclose(sampled.std(0), recovered.std(0), rtol=0.25)
    np.testing.assert_allclose(recovered[:, 0], recovered[:, -1], atol=1e-6)


@short_run
def test_without_a_nugget_the_predicted_risk_is_the_sampled_one(table):
    options = {"covariates": "x", "nugget": 0, "neighbors": 5, **POISSON, **SET_INDEXED}
    posterior = quick_sample(table, "cases", seed=1, draws=100, **options)
    risk, found = posterior.relative_risk(), posterior.predict(table, target="latent")
    np.testing.assert_allclose(found[["mean", "sd"]], risk[["mean", "sd"]], rtol=1e-6)


@short_run
@pytest.mark.parametrize("options", [{}, {"family": "binomial", "trials": "trials"}], ids=str)
def test_rows_doubled_by_a_join_are_known_for_copies(rng, options):
    once = mixed_table(rng, 0, 25)
    once["y"] = once["cases"] if options else once["y"] + rng.normal(0, 3, 25)
    posterior = quick_sample(pd.concat([once, once]), "y", seed=1, **options)
    assert "repeat_correlation" in posterior.to_arviz().posterior
    if not options:
        assert posterior.params["repeat_correlation"] > 0.999
        ours = posterior.predict(once[:5].translate(300), parameter_draws=100)
        single = quick_sample(once, "y", seed=1).predict(ours.geometry, parameter_draws=100)
        # Each side has about 100 effective draws, which leave 0.1 of the parameters' share.
        assert (abs(ours["mean"] - single["mean"]) < 0.2 * single["sd"]).all()
        np.testing.assert_allclose(ours["sd"], single["sd"], rtol=0.1)


@short_run
@pytest.mark.parametrize("options", [{**POISSON, "nugget": 0}, {"transform": "log"}], ids=str)
def test_the_cells_of_large_areas_add_up_to_what_was_observed(rng, options):
    x, y = np.indices((20, 20)).reshape(2, -1)
    cells = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + 1, y + 1))
    kernel = bh.AveragedMatern(2.0, 0.5, 1.5)
    cells["y"] = rng.poisson(50 * np.exp(bh.simulate(cells.centroid, kernel, seed=rng)[0]))
    areas = cells.dissolve(x // 4 * 5 + y // 4, "sum").assign(expected=1.0)
    posterior = quick_sample(areas, "y", kernel=kernel, seed=1, draws=100, **options)
    # The field varies so much within an area that a link outside its mean would add 50%.
    found = posterior.predict(cells, target="latent", parameter_draws=20)["mean"]
    assert found.mean() == pytest.approx(areas["y"].mean(), rel=0.05)


@short_run
def test_relative_risks_follow_the_counts(table, new, poisson, gaussian):
    risk = poisson.relative_risk()
    assert risk.index.equals(table.index)
    # The intercepts make the totals agree, to within a Poisson sd or so.
    total = table["cases"].sum()
    assert (risk["mean"] * table["expected"]).sum() == pytest.approx(total, abs=total**0.5)
    assert (risk["exceedance"] > 0.975).equals(risk["lower"] > 1)
    np.testing.assert_allclose(poisson.relative_risk(reference=2)["upper"], risk["upper"] / 2)
    assert risk.geometry.geom_equals(table.geometry, align=False).all()
    assert list(table[:-1].join(risk[:-1])) == [*table, *risk]
    count, rate = (
        poisson.predict(new.drop(columns="expected"), target=target, parameter_draws=5)["mean"]
        for target in ("observed", "latent")
    )
    np.testing.assert_allclose(count, rate, rtol=1e-6)
    with pytest.raises(ValueError, match="needs counts"):
        gaussian.relative_risk()


@short_run
def test_a_missing_row_keeps_its_place_and_counts_may_be_fractional(table, binomial):
    risk, is_missing = binomial.relative_risk(reference=1)["mean"], table.index == "r2"
    np.testing.assert_array_equal(risk.isna(), is_missing)
    np.testing.assert_array_equal(np.isnan(binomial.field(2, seed=0)), [is_missing] * 2)
    assert "1 missing and left out" in binomial.summary()
    total = table["cases"][~is_missing].sum() / 2
    assert (risk.to_numpy() * table["trials"]).sum() == pytest.approx(total, abs=total**0.5)


@short_run
@pytest.mark.parametrize("options", [POISSON, {"family": "binomial", "trials": "trials"}])
def test_fit_approximates_the_sampled_risks(rng, options):
    table = mixed_table(rng, 30, 0)
    options = {"covariates": "x", "kernel": bh.AveragedMatern(nu=0.5), **options}
    sampled = quick_sample(table, "cases", seed=1, draws=500, **options).relative_risk()
    gap, ratios = agreement(bh.fit(table, "cases", **options).relative_risk(), sampled)
    assert gap < 0.25
    assert ratios.median() == pytest.approx(1, abs=0.1)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Estimated shape parameter")
def test_arviz_gets_the_users_scale_and_agrees_on_diagnostics(gaussian, poisson):
    arviz = pytest.importorskip("arviz", reason="the stan extra is not installed")
    data = gaussian.to_arviz()
    theirs = arviz.summary(data, round_to="none").rename({"coefficient[x]": "x"})
    ours = gaussian.estimates
    assert set(theirs.index) == set(ours.index)
    np.testing.assert_allclose(theirs.loc[ours.index, "mean"], ours["mean"])
    # CmdStan prints six digits, and ends its sum of autocorrelations a little differently.
    np.testing.assert_allclose(theirs.loc[ours.index, "r_hat"], ours["r_hat"], rtol=1e-4)
    np.testing.assert_allclose(theirs.loc[ours.index, "ess_bulk"], ours["ess_bulk"], rtol=0.02)
    assert data.sample_stats["diverging"].shape == (2, 1000)
    assert arviz.loo(data, pointwise=True).pareto_k.median() < 0.5
    counts = poisson.to_arviz()
    assert (
        counts.posterior["relative_risk"].shape == counts.log_likelihood["y"].shape == (1, 300, 35)
    )
    assert list(counts.posterior["other_source"].values) == ["point"]


@short_run
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_awkward_names_scarce_sources_and_fixed_numbers(table):
    odd = table.assign(kind=["rare"] * 2 + ["usual"] * 33, chain=["a/b", "c/<d>"] * 17 + ["a/b"])
    options = {"covariates": ["scale", "chain"], "source": "kind", **SET_INDEXED}
    options["kernel"] = bh.PoweredExponential(scale=2500.0)
    odd = odd.rename(columns={"x": "scale"})
    posterior = quick_sample(odd, "y", seed=1, draws=50, **options)
    assert set(posterior.params.index) == set(bh.fit(odd, "y", **options).params.index)
    assert posterior.params["scale"] == pytest.approx(2500)
    spreads = np.log(posterior.draws[["variance[rare]", "variance[usual]"]]).std()
    assert spreads.is_monotonic_decreasing
    found = posterior.to_arviz().posterior
    assert list(found["covariate"].values) == ["scale", "chain[c/<d>]"]
    assert "chain[c/&lt;d&gt;]" in posterior._repr_html_()
    assert np.isfinite(posterior.predict(odd[:2], source="usual")["upper"]).all()


@short_run
@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda t: t.set_geometry([t.geometry.iloc[0]] * len(t)), {}),
        (lambda t: t.set_geometry([t.geometry.iloc[0]] * len(t)), {"nugget": 0, **POISSON}),
        (lambda t: t.assign(cases=0), POISSON),
        (lambda t: t.assign(cases=t["trials"]), {"family": "binomial", "trials": "trials"}),
        (lambda t: t.assign(cases=t["cases"] > 20), {"family": "binomial"}),
        (lambda t: t.assign(kind=list("abcdeeeeeeef")), {"source": "kind"}),
        (lambda t: t.to_crs(4326), {"transform": "sqrt", "error": "expected"}),
        (lambda t: t, {"kernel": bh.AveragedMatern(2000.0, 0.5, 100.0), "nugget": 3.0}),
        (lambda t: t[-3:], {"space": bh.Torus([1e5, 1e5], norm=1)}),
    ],
)
def test_unusual_tables_are_sampled(table, change, options):
    data = change(table[14:26])
    posterior = quick_sample(data, "cases", seed=1, warmup=50, draws=10, **options)
    found = posterior.predict(data, parameter_draws=2)
    assert np.isfinite(found[["mean", "sd"]]).all(axis=None)
    pointwise = posterior._sampled.draws.log_likelihood
    assert pointwise is None if "error" in options else np.isfinite(pointwise).all()


def test_a_seed_repeats_whatever_the_workers(table):
    first, again, other = (
        quick_sample(table[:12], "y", chains=2, draws=20, seed=seed, workers=workers)
        for seed, workers in [(5, 1), (5, 2), (6, 2)]
    )
    assert first.draws.equals(again.draws)
    assert not first.draws.equals(other.draws)
    assert not first.draws.loc[0].equals(first.draws.loc[1])


@short_run
@pytest.mark.parametrize("name", ["default", "poisson", "binomial"])
def test_a_saved_posterior_gives_the_same(request, tmp_path, new, name):
    posterior = request.getfixturevalue(name)
    posterior.save(tmp_path / "posterior")
    loaded = bh.load(tmp_path / "posterior")
    assert loaded.summary() == posterior.summary()
    np.testing.assert_array_equal(*(p.simulate(new, 5, seed=1) for p in (loaded, posterior)))
    if name != "default":
        pd.testing.assert_frame_equal(loaded.relative_risk(), posterior.relative_risk())


@pytest.mark.parametrize("draws", [2, 40])
def test_a_poor_sample_warns_and_says_so(table, new, draws):
    with pytest.warns(bh.ConvergenceWarning, match="effective sample size"):
        posterior = bh.stan.sample(table, "y", seed=1, chains=2, warmup=100, draws=draws)
    assert "Converged: NO" in posterior.summary()
    assert "DID NOT CONVERGE" in repr(posterior)
    with pytest.warns(bh.ConvergenceWarning, match="did not converge"):
        posterior.predict(new, parameter_draws=2)


def test_divergences_warn_and_are_counted(table):
    with pytest.warns(bh.ConvergenceWarning, match="divergent"):
        posterior = bh.stan.sample(table, "y", seed=1, chains=1, draws=100, adapt_delta=0.3)
    assert posterior.divergences > 0
    assert f"Divergences: {posterior.divergences} " in posterior.summary()


def test_a_failure_in_stan_is_quoted(table):
    with pytest.raises(RuntimeError, match=r"(?s)Stan stopped.*Initialization"):
        bh.stan.sample(table, "y", chains=1, priors=bh.stan.Priors(intercept=(1e300, 1)))


def test_the_compiled_program_is_reused_from_outside_the_package(monkeypatch):
    executable = Path(compiled().exe_file)
    monkeypatch.setattr("cmdstanpy.compile_stan_file", lambda *_, **__: pytest.fail("compiled"))
    assert Path(compiled().exe_file) == executable
    assert not executable.is_relative_to(Path(bh.__file__).parent)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stops_running_and_waiting_chains(tmp_path, table):
    table.to_pickle(tmp_path / "table.pickle")
    program = """
import signal, sys, pandas, ball_hausdorff as bh
signal.signal(signal.SIGINT, signal.default_int_handler)
bh.stan.sample(pandas.read_pickle(sys.argv[1]), "y", warmup=10**6, workers=1)
"""
    command = [sys.executable, "-c", program, tmp_path / "table.pickle"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as python:
        try:
            while not any(map(_is_chain, python.children())):
                assert python.poll() is None
                time.sleep(0.05)
            python.send_signal(signal.SIGINT)
            # Python exits only after its chains, each of which would take many minutes.
            assert "KeyboardInterrupt" in python.communicate(timeout=60)[1]
        finally:
            if python.poll() is None:
                for process in [*python.children(), python]:
                    process.kill()


def _is_chain(process):
    try:
        return "method=sample" in process.cmdline()
    except psutil.Error:
        return False


def test_simulated_parameters_fall_inside_their_intervals():
    ranks = pd.DataFrame([ranks_of_truth(seed, 30) for seed in range(20)])
    # The long version is a benchmark.
    for level in (0.5, 0.9):
        assert_covers((abs(ranks - 0.5) < level / 2).mean(axis=1), level)
