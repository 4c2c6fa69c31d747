"""Stan's log density against the Rust likelihood and SciPy's priors."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import special, stats
from stan_support import mean_distance, mixed_table

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model import BY_SOURCE, Model
from ball_hausdorff.solvers import Likelihood, Observations, solver_for
from ball_hausdorff.stan._cmdstan import compiled
from ball_hausdorff.stan._setup import set_up

pytestmark = pytest.mark.usefixtures("cmdstan")

#: Both sides are sums of a few hundred doubles.
ROUNDING = 1e-9
#: The spline is within 4e-4, and at random parameters a log density is in the hundreds.
SPLINE = 0.05
#: None is a default, so each must reach Stan.
PRIORS = bh.stan.Priors(
    inverse_scale=0.3,
    log_sd=(0.2, 0.8),
    log_own_sd=(-0.5, 1.2),
    loading=(0.3, 1.1),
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
            "raw_loading": rng.normal(size=data["n_loading"]),
            "inverse_own_scale": rng.uniform(0.5, 20, data["n_own_scale"]),
            "raw_own_sd": rng.normal(-1, 0.5, data["n_own_variance"]),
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
    for _ in range(2):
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


def in_rust(table, out, **options):
    """The log density of the residuals, under the covariance of ``fit`` at Stan's values."""
    setup = set_up(Model("y", ("x",), **options), table, None, None, Job())
    observations, start, labels = (
        setup.observations,
        setup.covariance,
        setup.training.design.sources,
    )
    values = {}
    for name in start.free:
        kind, _, label = name.rstrip("]").partition("[")
        values[name] = np.ravel(out[kind])[labels.index(label) if label else 0]
    none, residuals = (
        np.empty((len(table), 0)),
        table["y"] - observations.regressors @ out["coefficient"],
    )
    bare = Observations(
        observations.sites, none, none[:0], residuals.to_numpy(), observations.errors
    )
    solver = solver_for(observations.sites, setup.neighbors, start, Job())
    objective = Likelihood(bare, False).objective(
        solver, start.with_values(values), Job(), derivatives=False
    )
    return objective.log_likelihood


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"kernel": bh.Exponential(), "by_source": ("intercept", "variance", "nugget")}, 1e-7),
        ({"kernel": bh.PoweredExponential(radius_weight=None)}, 1e-7),
        ({"kernel": bh.Exponential(), "source": "six", "error": "se"}, 1e-7),
        ({}, SPLINE),
        ({"source": "six", "by_source": ("field", "coefficients")}, SPLINE),
        ({"kernel": bh.AveragedMatern(2000.0, 1.5), "by_source": ()}, 1e-7),
        ({"kernel": bh.SmoothMatern(nu=2.5, anisotropy=2, angle=30)}, SPLINE),
        ({"kernel": bh.BlockAverage(bh.Exponential(), 4), "by_source": ()}, SPLINE),
    ],
)
@pytest.mark.parametrize(("crs", "neighbors"), [(27700, None), (4326, 8)])
def test_each_covariance_is_that_of_fit(tmp_path, rng, options, tolerance, crs, neighbors):
    table = mixed_table(rng, 25, 15).assign(six=list("abcdefab") * 5, se=rng.uniform(0, 3, 40))
    # One thin shape, which the default describes by several balls.
    table.loc[0, "geometry"] = shapely.box(1000, 4000, 9000, 4200)
    table = table.to_crs(crs)
    program = Program(tmp_path, table, "y", covariates="x", neighbors=neighbors, **options)
    out = program.outputs(program.random_point(rng))
    expected = in_rust(table, out, neighbors=neighbors, **options)
    expected += len(table) * np.log(table["y"].std(ddof=0))
    assert out["log_field"] == pytest.approx(expected, abs=tolerance)


def test_each_source_has_priors_in_its_own_scale(tmp_path, rng):
    table = mixed_table(rng, 25, 15)
    table.loc[25:, "y"] = 900 - 40 * table["y"][25:]
    program, unit = Program(tmp_path, table, "y"), table["y"].std(ddof=0)
    point = program.random_point(rng)
    out, groups = program.outputs(point), table["y"].groupby(table.area == 0)
    sds = unit * (groups.std() / unit).to_numpy() ** (1 - 1 / groups.size().to_numpy())
    levels = (out["coefficient"] - groups.mean()) / np.maximum(sds, unit)
    inverses = mean_distance(table) / np.append(out["scale"], out["own_scale"])
    terms = [
        stats.norm(*PRIORS.intercept).logpdf(levels) - np.log(np.maximum(sds / unit, 1)),
        stats.expon(scale=1 / PRIORS.inverse_scale).logpdf(inverses),
        stats.norm(*PRIORS.log_sd).logpdf(np.log(out["variance"][:1] ** 0.5 / sds[0])),
        stats.norm(*PRIORS.log_own_sd).logpdf(np.log(out["own_variance"] ** 0.5 / sds)),
        stats.norm(*PRIORS.log_noise_sd).logpdf(np.log(out["nugget"] ** 0.5 / sds)),
        stats.norm(*PRIORS.loading).logpdf(out["loading"][1:] * sds[0] / sds[1]),
        [np.log(sds[0] / sds[1]), out["log_volume"], out["log_field"]],
    ]
    assert program.density(point)[0] == pytest.approx(np.concatenate(terms).sum(), rel=ROUNDING)


@pytest.mark.parametrize(
    "by_source",
    [("variance", "nugget"), ("nugget",), ("field",), ("field", "variance"), BY_SOURCE],
)
def test_the_samplers_change_of_variables_has_its_jacobian(tmp_path, rng, by_source):
    program = Program(tmp_path, mixed_table(rng, 8, 10), "y", by_source=by_source)
    point, step, columns = program.random_point(rng), 1e-6, []
    middle, loaded = program.outputs(point), np.array(program.data["loaded"], int) - 1

    def priors_are_on(out):
        logs = [out.get(name, []) for name in ("log_sd", "log_noise_sd", "log_own_sd")]
        return np.hstack([*logs, out["loading"][loaded]])

    for name in ("raw_sd", "raw_noise_sd", "raw_own_sd", "raw_loading"):
        for move in step * np.eye(len(point[name])):
            moved = program.outputs(point | {name: point[name] + move})
            columns.append((priors_are_on(moved) - priors_are_on(middle)) / step)
    assert np.linalg.slogdet(columns)[1] == pytest.approx(middle["log_volume"], abs=10 * step)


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
    options = {"covariates": "x", "by_source": (), "latent": True, "kernel": bh.Exponential()}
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


def counted(table, family):
    """The options, the overall log rate or log odds, and the density of each count."""
    cases, size = table["cases"].to_numpy(), table["expected"].to_numpy()
    options = {"covariates": "x", "by_source": (), "kernel": bh.Exponential(), "family": family}
    if family == "poisson":
        centre = np.log(cases.sum() / size.sum())
        return (
            options | {"offset": "expected"},
            centre,
            lambda eta: stats.poisson.logpmf(cases, size * np.exp(eta)),
        )
    size = table["trials"].to_numpy()
    centre = special.logit(cases.sum() / size.sum())
    return (
        options | {"trials": "trials"},
        centre,
        lambda eta: stats.binom.logpmf(cases, size, special.expit(eta)),
    )


@pytest.mark.parametrize(
    ("family", "neighbors", "nugget"),
    [("poisson", None, None), ("binomial", 3, None), ("poisson", 3, 0)],
)
def test_the_density_of_counts_is_the_rust_likelihood_of_their_field(
    tmp_path, rng, family, neighbors, nugget
):
    table = with_twins(mixed_table(rng, 5, 5)).assign(one="source")
    table.loc[3, "cases"] = 0
    options, centre, log_density = counted(table, family)
    program = Program(
        tmp_path, table, "cases", source="one", nugget=nugget, neighbors=neighbors, **options
    )
    k, point = program.data["K"], program.random_point(rng)
    assert k == (10 if nugget == 0 else 13)
    out = program.outputs(point)
    moved = [program.outputs(point | {"steps": point["steps"] + e})["eta"] for e in np.eye(k)]
    log_jacobian = np.linalg.slogdet((moved - out["eta"])[:, :k])[1]
    eta = out["eta"] + centre
    field, noise = (eta - trend_at(out, table))[:k], out["nugget"][0]
    expected = bh.log_likelihood(
        table[:k], field, kernel_at(out), nugget=noise, neighbors=neighbors
    )
    expected += log_density(eta).sum() + log_jacobian + program.log_prior(point, out, 1)
    assert program.density(point)[0] == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize("neighbors", [None, 3])
def test_the_pointwise_likelihood_of_a_reading_is_that_given_the_rest(tmp_path, rng, neighbors):
    table = mixed_table(rng, 6, 6).assign(one="source")
    options = {"source": "one", "kernel": bh.Exponential(), "neighbors": neighbors}
    program = Program(tmp_path, table, "y", covariates="x", transform="log", **options)
    out = program.outputs(program.random_point(rng))
    residuals = np.log(table["y"].to_numpy()) - trend_at(out, table)

    def joint(values):
        noise = out["nugget"][0]
        return bh.log_likelihood(table, values, kernel_at(out), nugget=noise, neighbors=neighbors)

    # The joint density is normal along each row, so three values of it give the conditional one.
    middle, step = joint(residuals), residuals.std()
    low, high = (np.array([joint(residuals + h * e) for e in np.eye(12)]) for h in (-step, step))
    slope, precision = (high - low) / (2 * step), (2 * middle - low - high) / step**2
    expected = stats.norm.logpdf(slope / precision, scale=precision**-0.5) - np.log(table["y"])
    np.testing.assert_allclose(out["log_lik"], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "nugget"), [("poisson", None), ("binomial", None), ("poisson", 0), ("gaussian", 4)]
)
def test_the_pointwise_likelihood_integrates_a_rows_own_field(tmp_path, rng, family, nugget):
    table = mixed_table(rng, 4, 4).assign(cases=[0, 0, 1, 2, 5, 30, 200, 9], trials=200)
    table = pd.concat([table, table[-1:]], ignore_index=True)
    if family == "gaussian":
        options = {"covariates": "x", "by_source": (), "kernel": bh.Exponential(), "latent": True}
        centre, unit = table["cases"].mean(), table["cases"].std(ddof=0)
        log_density = stats.norm(table["cases"], nugget**0.5).logpdf
    else:
        (options, centre, log_density), unit = counted(table, family), 1
    program = Program(tmp_path, table, "cases", nugget=nugget, **options)
    out, k = program.outputs(program.random_point(rng)), program.data["K"]
    eta, trend = centre + unit * out["eta"], trend_at(out, table)
    precision = np.linalg.inv(kernel_at(out)(table[:k], nugget=out["nugget"][0] * (k == 9)))
    means = eta[:k] - precision @ (eta - trend)[:k] / precision.diagonal()
    # Where the last two rows share their field, each shows it to the other.
    alone, expected = 9 if k == 9 else 7, log_density(eta)
    for row in range(alone):
        grid = eta[row] + np.linspace(-12, 12, 4001) * (1 if unit == 1 else nugget)
        prior = stats.norm.logpdf(grid, means[row], precision[row, row] ** -0.5)
        logs = log_density(grid[:, None])[:, row] + prior
        expected[row] = special.logsumexp(logs) + np.log(grid[1] - grid[0])
    np.testing.assert_allclose(out["log_lik"], expected, atol=1e-3)
