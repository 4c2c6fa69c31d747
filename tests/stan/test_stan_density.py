"""Stan's log density against the Rust likelihood and SciPy's priors."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats
from stan_support import mean_distance, mixed_table

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model._covariance import Covariance
from ball_hausdorff.model._likelihood import likelihood
from ball_hausdorff.model._problem import prepare
from ball_hausdorff.stan._cmdstan import compiled

pytestmark = pytest.mark.usefixtures("cmdstan")

#: Both sides are sums of a few hundred doubles.
ROUNDING = 1e-9
#: None is a default, so each must reach Stan.
PRIORS = bh.stan.Priors(
    inverse_scale=0.3,
    log_sd=(0.2, 0.8),
    log_noise_sd=(-1, 0.7),
    intercept=(0.1, 2),
    coefficients=(-0.3, 0.6),
    log_radius_weight=(0.4, 0.9),
    nu=(3, 1.5),
)


class Program:
    """The exported data, evaluated at random parameters."""

    def __init__(self, folder, table, response, **options):
        self.model, self.table = compiled(), table
        self.path = bh.stan.export(table, response, folder, priors=PRIORS, **options).data
        self.data = json.loads(self.path.read_text())

    def random_point(self, rng):
        data = self.data
        return {
            "raw_beta": rng.normal(size=data["P"]),
            "inverse_scale": rng.uniform(0.5, 6, data["n_scale"]),
            "free_nu": rng.uniform(0.3, 1, data["n_nu"]),
            "log_radius_weight": rng.normal(size=data["n_radius_weight"]),
            "raw_sd": rng.normal(-1, 0.5, data["n_variance"]),
            "raw_noise_sd": rng.normal(-1, 0.5, data["n_nugget"]),
            "steps": rng.normal(size=data["K"] * data["is_latent"]),
        }

    def density(self, point):
        """The log density, and then its gradient."""
        return self.model.log_prob(point, self.path, jacobian=False, sig_figs=17).to_numpy()[0]

    def outputs(self, point):
        options = {"fixed_param": True, "adapt_engaged": False, "show_progress": False}
        fit = self.model.sample(
            self.path, chains=1, iter_warmup=0, iter_sampling=1, inits=point, sig_figs=17, **options
        )
        return {name: values[0] for name, values in fit.stan_variables().items()}

    def log_prior(self, point, out, unit):
        """From the reported scale and variances, so that their units are checked too."""
        data, slopes = self.data, 1
        sds = np.sqrt(out["variance"][: data["n_variance"]]) / unit
        noises = np.sqrt(out["nugget"][: data["n_nugget"]]) / unit
        inverse = np.repeat(mean_distance(self.table) / out["scale"], data["n_scale"])
        terms = [
            stats.norm(*PRIORS.intercept).logpdf(out["beta"][:-slopes]),
            stats.norm(*PRIORS.coefficients).logpdf(out["beta"][-slopes:]),
            stats.expon(scale=1 / PRIORS.inverse_scale).logpdf(inverse),
            stats.beta(*PRIORS.nu).logpdf(point["free_nu"]),
            stats.norm(*PRIORS.log_radius_weight).logpdf(point["log_radius_weight"]),
            stats.norm(*PRIORS.log_sd).logpdf(np.log(sds)),
            stats.norm(*PRIORS.log_noise_sd).logpdf(np.log(noises)),
        ]
        return np.concatenate(terms).sum()


def kernel_at(out):
    return bh.PoweredExponential(out["scale"], out["nu"], out["variance"][0], out["radius_weight"])


def trend_at(out, table):
    return out["coefficient"][0] + out["coefficient"][1] * table["x"].to_numpy()


def with_twins(table):
    """Three rows again, one of them moved by no more than rounding."""
    twins = table.iloc[[0, 0, -1]].assign(y=lambda t: t["y"] + [1, -2, 3])
    twins.geometry = [
        *twins.geometry[:2],
        shapely.affinity.translate(twins.geometry.iloc[2], 1e-11),
    ]
    return pd.concat([table, twins], ignore_index=True)


@pytest.mark.parametrize("neighbors", [None, 1, 6, 39])
@pytest.mark.parametrize(
    "kernel", [bh.Exponential(), bh.PoweredExponential(radius_weight=2.5)], ids=["exp", "powered"]
)
@pytest.mark.parametrize("crs", [27700, 4326])
def test_the_marginal_density_is_the_rust_likelihood(tmp_path, rng, crs, kernel, neighbors):
    table = with_twins(mixed_table(rng, 20, 17)).to_crs(crs).assign(one="source")
    options = {"covariates": "x", "source": "one", "kernel": kernel, "neighbors": neighbors}
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    for _ in range(3):
        point = program.random_point(rng)
        out = program.outputs(point)
        residuals, nugget = table["y"] - trend_at(out, table), out["nugget"][0]
        rust = bh.log_likelihood(
            table, residuals, kernel_at(out), nugget=nugget, neighbors=neighbors
        )
        expected = rust + len(table) * np.log(unit) + program.log_prior(point, out, unit)
        density = program.density(point)
        assert density[0] == pytest.approx(expected, rel=ROUNDING)
        assert np.isfinite(density).all()


@pytest.mark.parametrize("neighbors", [None, 8])
def test_each_source_has_its_own_parameters(tmp_path, rng, neighbors):
    table = mixed_table(rng, 25, 15)
    program = Program(tmp_path, table, "y", covariates="x", neighbors=neighbors)
    problem, unit = prepare(table, "y", covariates="x"), table["y"].std(ddof=0)
    for _ in range(3):
        point = program.random_point(rng)
        out = program.outputs(point)
        residuals = problem.values - problem.regressors @ out["coefficient"]
        solver = likelihood(problem.sites, problem.sources, residuals[:, None], neighbors, 1, Job())
        covariance = Covariance(kernel_at(out), out["variance"], out["nugget"])
        expected = solver.score(covariance, None, Job()).log_likelihood
        expected += len(table) * np.log(unit) + program.log_prior(point, out, unit)
        assert len({*out["variance"], *out["nugget"], *out["coefficient"]}) == 7
        assert program.density(point)[0] == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize("by_source", [("variance", "nugget"), ("variance",), ("nugget",)])
def test_the_samplers_change_of_variables_keeps_volume(tmp_path, rng, by_source):
    program = Program(tmp_path, mixed_table(rng, 8, 10), "y", by_source=by_source)
    point, step, columns = program.random_point(rng), 1e-6, []

    def logs(at):
        out = program.outputs(at)
        return np.hstack([out["log_sd"], out["log_noise_sd"]])

    for name in ("raw_sd", "raw_noise_sd"):
        for move in step * np.eye(len(point[name])):
            columns.append((logs(point | {name: point[name] + move}) - logs(point)) / step)
    assert np.linalg.det(columns) == pytest.approx(1, abs=10 * step)


def test_numbers_are_held_in_the_tables_units(tmp_path, rng):
    table, kernel = mixed_table(rng, 10, 10), bh.PoweredExponential(2500.0, 0.7, 30.0, 0.5)
    options = {"covariates": "x", "by_source": (), "kernel": kernel, "nugget": 2.0}
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    point = program.random_point(rng)
    out = program.outputs(point)
    expected = bh.log_likelihood(table, table["y"] - trend_at(out, table), kernel, nugget=2.0)
    expected += len(table) * np.log(unit) + program.log_prior(point, out, unit)
    assert program.density(point)[0] == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize("one_place", [False, True])
def test_integrating_the_latent_field_gives_the_marginal(tmp_path, rng, one_place):
    table = with_twins(mixed_table(rng, 6, 6))
    if one_place:
        table = gpd.GeoDataFrame(table, geometry=[shapely.Point(1, 2)] * 15, crs=table.crs)
    options = {"covariates": "x", "by_source": (), "latent": True}
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    k = program.data["K"]
    assert k == (1 if one_place else 12)
    point = program.random_point(rng) | {"steps": np.zeros(k)}
    out, at_zero = program.outputs(point), program.density(point)
    # The density is normal in the steps, so k more gradients integrate it exactly.
    slope = at_zero[-k:]
    curvature = np.array([slope - program.density(point | {"steps": e})[-k:] for e in np.eye(k)])
    integral = at_zero[0] + slope @ np.linalg.solve(curvature, slope) / 2
    integral -= np.linalg.slogdet(curvature / (2 * np.pi))[1] / 2
    residuals = table["y"] - trend_at(out, table)
    expected = bh.log_likelihood(table, residuals, kernel_at(out), nugget=out["nugget"][0])
    expected += len(table) * np.log(unit) + program.log_prior(point, out, unit)
    assert integral == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize(("neighbors", "nugget"), [(None, None), (3, None), (3, 0)])
def test_the_poisson_density_is_the_rust_likelihood_of_its_field(tmp_path, rng, neighbors, nugget):
    table = with_twins(mixed_table(rng, 5, 5)).assign(one="source")
    table.loc[3, "cases"] = 0
    options = {"covariates": "x", "source": "one", "kernel": bh.Exponential(), "nugget": nugget}
    options |= {"family": "poisson", "offset": "expected", "neighbors": neighbors}
    program = Program(tmp_path, table, "cases", **options)
    k, point = program.data["K"], program.random_point(rng)
    assert k == (10 if nugget == 0 else 13)
    out = program.outputs(point)
    moved = [program.outputs(point | {"steps": point["steps"] + e})["eta"] for e in np.eye(k)]
    log_jacobian = np.linalg.slogdet((moved - out["eta"])[:, :k])[1]
    eta = out["eta"] + np.log(table["cases"].sum() / table["expected"].sum())
    field, noise = (eta - trend_at(out, table))[:k], out["nugget"][0]
    expected = bh.log_likelihood(
        table[:k], field, kernel_at(out), nugget=noise, neighbors=neighbors
    )
    expected += stats.poisson(table["expected"] * np.exp(eta)).logpmf(table["cases"]).sum()
    expected += log_jacobian + program.log_prior(point, out, 1)
    assert program.density(point)[0] == pytest.approx(expected, rel=ROUNDING)
