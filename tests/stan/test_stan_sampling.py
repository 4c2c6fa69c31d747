"""Real runs of CmdStan."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats
from stan_support import mixed_table, quick_sample, ranks_of_truth

import ball_hausdorff as bh
from ball_hausdorff.stan._cmdstan import compiled

pytestmark = pytest.mark.usefixtures("cmdstan")

POISSON = {"family": "poisson", "offset": "expected"}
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
    return bh.stan.sample(table, "y", covariates="x", seed=1, chains=2, adapt_delta=0.99)


@pytest.fixture(scope="module")
def poisson(table):
    return quick_sample(table, "cases", covariates="x", seed=1, draws=600, **POISSON)


def test_the_summary_names_parameters_as_fit_does(table, gaussian):
    assert list(gaussian.params.index) == list(bh.fit(table, "y", covariates="x").params.index)
    assert gaussian.converged
    assert "Converged: yes" in gaussian.summary()
    slope = gaussian.estimates.loc["x"]
    assert slope["lower"] < 0.4 < slope["upper"] < 0.6


def test_covariates_may_be_nearly_collinear_and_explain_nearly_everything(table, rng):
    close = table.assign(again=table["x"] + rng.normal(0, 0.01, len(table)))
    close["y"] += 1000 * close["x"]
    draws = quick_sample(close, "y", covariates=["x", "again"], seed=1).draws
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
    found = gaussian.predict(new, level=0.8, parameter_draws=20)
    assert found.index.equals(new.index)
    assert found.crs == new.crs
    np.testing.assert_allclose(found["mean"], np.mean(means, axis=0))
    np.testing.assert_allclose(found["sd"] ** 2, np.var(means, 0) + np.mean(np.square(sds), 0))
    for limit, share in [("lower", 0.1), ("upper", 0.9)]:
        np.testing.assert_allclose(stats.norm(means, sds).cdf(found[limit]).mean(axis=0), share)


@short_run
@pytest.mark.parametrize("target", ["observed", "latent"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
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


def test_batches_and_empty_targets(new, gaussian, monkeypatch):
    whole = gaussian.predict(new, parameter_draws=5)
    monkeypatch.setattr("ball_hausdorff.stan._posterior._BATCH", 20)
    pd.testing.assert_frame_equal(gaussian.predict(new, parameter_draws=5), whole)
    assert list(gaussian.predict(new[:0])) == list(whole)
    assert gaussian.simulate(new[:0], 3, seed=0).shape == (3, 0)


@short_run
def test_the_latent_field_agrees_with_the_one_integrated_out(table, new, gaussian):
    latent = quick_sample(table, "y", covariates="x", latent=True, seed=2, draws=1000)
    # Each side has a few hundred effective draws, so a mean is good to about 0.07 sd.
    ours, theirs = latent.predict(new), gaussian.predict(new)
    assert (abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.15)
    sampled, recovered = latent.field(400, seed=1), gaussian.field(400, seed=1)
    assert (abs(sampled.mean(0) - recovered.mean(0)) < 0.3 * recovered.std(0)).all()
    np.testing.assert_allclose(sampled.std(0), recovered.std(0), rtol=0.25)
    np.testing.assert_allclose(recovered[:, 0], recovered[:, -1], atol=1e-6)


@short_run
def test_without_a_nugget_the_predicted_risk_is_the_sampled_one(table):
    options = {"covariates": "x", "nugget": 0, "neighbors": 5, **POISSON}
    posterior = quick_sample(table, "cases", seed=1, draws=100, **options)
    risk, found = posterior.relative_risk(), posterior.predict(table, target="latent")
    np.testing.assert_allclose(found[["mean", "sd"]], risk[["mean", "sd"]], rtol=1e-6)


@short_run
def test_relative_risks_follow_the_counts(table, new, poisson, gaussian):
    risk = poisson.relative_risk()
    assert risk.index.equals(table.index)
    # The intercepts make the totals agree, to within a Poisson sd or so.
    total = table["cases"].sum()
    assert (risk["mean"] * table["expected"]).sum() == pytest.approx(total, abs=total**0.5)
    assert (risk["exceedance"] > 0.975).equals(risk["lower"] > 1)
    np.testing.assert_allclose(poisson.relative_risk(reference=2)["upper"], risk["upper"] / 2)
    with pytest.raises(ValueError, match=r"no column 'expected'.*target='latent'"):
        poisson.predict(new.drop(columns="expected"))
    with pytest.raises(ValueError, match="only family='poisson'"):
        gaussian.relative_risk()


@pytest.mark.filterwarnings("ignore::FutureWarning")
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
    assert poisson.to_arviz().posterior["relative_risk"].shape == (1, 600, 35)


@short_run
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_awkward_names_scarce_sources_and_fixed_numbers(table):
    odd = table.assign(kind=["rare"] * 2 + ["usual"] * 33, chain=["a/b", "c/d"] * 17 + ["a/b"])
    options = {"covariates": ["scale", "chain"], "source": "kind"}
    options["kernel"] = bh.PoweredExponential(scale=2500.0)
    odd = odd.rename(columns={"x": "scale"})
    posterior = quick_sample(odd, "y", seed=1, draws=50, **options)
    assert list(posterior.params.index) == list(bh.fit(odd, "y", **options).params.index)
    assert posterior.params["scale"] == pytest.approx(2500)
    assert posterior.draws["variance[rare]"].equals(posterior.draws["variance[usual]"])
    assert "fewer than 8 rows" in posterior.summary()
    found = posterior.to_arviz().posterior
    assert list(found["covariate"].values) == ["scale", "chain[c/d]"]
    assert np.isfinite(posterior.predict(odd[:2], source="usual")["upper"]).all()


def test_a_seed_repeats_whatever_the_workers_and_survives_pickling(table, new):
    first, again, other = (
        quick_sample(table[:12], "y", chains=2, draws=20, seed=seed, workers=workers)
        for seed, workers in [(5, 1), (5, 2), (6, 2)]
    )
    assert first.draws.equals(again.draws)
    assert not first.draws.equals(other.draws)
    assert not first.draws.loc[0].equals(first.draws.loc[1])
    with pytest.warns(bh.ConvergenceWarning):
        a, b = (p.simulate(new, 5, seed=1) for p in (first, pickle.loads(pickle.dumps(again))))
    np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("draws", [2, 40])
def test_a_poor_sample_warns_and_says_so(table, new, draws):
    with pytest.warns(bh.ConvergenceWarning, match="effective sample size"):
        posterior = bh.stan.sample(table, "y", seed=1, chains=2, warmup=100, draws=draws)
    assert "Converged: NO" in posterior.summary()
    assert "DID NOT CONVERGE" in repr(posterior)
    with pytest.warns(bh.ConvergenceWarning, match="did not converge"):
        posterior.predict(new)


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


def test_the_example_maps_a_users_file(tmp_path, table):
    pytest.importorskip("matplotlib", reason="the plot extra is not installed")
    table[:12].assign(cases=[np.nan, 0, *table["cases"][2:12]]).to_file(tmp_path / "zones.gpkg")
    script = Path(__file__).parents[2] / "examples" / "disease_map.py"
    command = [sys.executable, script, "zones.gpkg", "--counts", "cases", "--draws", "50"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "Leaving out 1 of 12 rows" in printed
    assert (tmp_path / "disease_map.png").read_bytes().startswith(b"\x89PNG")


def test_simulated_parameters_fall_inside_their_intervals():
    ranks = pd.DataFrame([ranks_of_truth(seed, 30) for seed in range(30)])
    # Of 210 intervals, with binomial sds of 0.021 and 0.035. The long version is a benchmark.
    assert (abs(ranks - 0.5) < 0.45).mean(axis=None) == pytest.approx(0.9, abs=0.06)
    assert (abs(ranks - 0.5) < 0.25).mean(axis=None) == pytest.approx(0.5, abs=0.1)


@pytest.mark.long
def test_the_papers_model_on_los_angeles(real_map):
    data, grid = real_map("pm25_la"), real_map("pm25_la_grid")
    paper = {"kernel": bh.Exponential(), "by_source": ("variance",)}
    posterior = bh.stan.sample(data, "pm25", seed=1, **paper)
    assert posterior.r_hat <= 1.01
    assert posterior.divergences == 0
    gap = posterior.predict(grid)["mean"] - bh.fit(data, "pm25", **paper).predict(grid)["mean"]
    assert np.sqrt(np.mean(gap**2)) <= 0.15 * data["pm25"].std()


@pytest.mark.long
def test_glasgows_admissions_converge(real_map):
    zones = real_map("glasgow_iz").dropna(subset="observed")
    # Twice the default, since chains differ between processors and the scale's tail mixes slowly.
    options = {"covariates": "incomedep", "draws": 2000, **POISSON}
    posterior = bh.stan.sample(zones, "observed", seed=1, **options)
    assert posterior.converged
    assert posterior.estimates.loc["incomedep", "lower"] > 0
    risk, raw = posterior.relative_risk()["mean"], zones["observed"] / zones["expected"]
    assert risk.corr(raw) > 0.95
    assert risk.std() < raw.std()
