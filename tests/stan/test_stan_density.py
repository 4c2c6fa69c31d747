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
from ball_hausdorff.model import BY_SOURCE, Model, internals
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
    log_scale=(-0.8, 1.3),
    log_sd=(0.2, 0.8),
    log_own_sd=(-0.5, 1.2),
    loading=(0.3, 1.1),
    log_noise_sd=(-1, 0.7),
    intercept=(0.1, 2),
    coefficients=(-0.3, 0.6),
    log_radius_weight=(0.4, 0.9),
    log_nu=(-0.2, 0.5),
)


class Program:
    """The exported data, evaluated at random parameters."""

    def __init__(self, folder, table, response, priors=PRIORS, **options):
        self.model, self.table = compiled(), table
        self.path = bh.stan.export(table, response, folder, priors=priors, **options).data
        self.data = json.loads(self.path.read_text())

    def random_point(self, rng):
        data = self.data
        return {
            "raw_beta": rng.normal(size=data["P"]),
            "free_log_scale": -np.log(rng.uniform(0.5, 6, data["n_scale"])),
            "log_nu": np.log(rng.uniform(0.3, 1, data["n_nu"])),
            "log_radius_weight": rng.normal(size=data["n_radius_weight"]),
            "raw_sd": rng.normal(-1, 0.5, data["n_variance"]),
            "raw_noise_sd": rng.normal(-1, 0.5, data["n_nugget"]),
            "raw_loading": rng.normal(size=data["n_loading"]),
            "free_log_own_scale": -np.log(rng.uniform(0.5, 20, data["n_own_scale"])),
            "raw_own_sd": rng.normal(-1, 0.5, data["n_own_variance"]),
            "log_repeat": rng.normal(-2, 0.5, data["n_repeat"]),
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
        scales = np.repeat(out["scale"], data["n_scale"]) / mean_distance(self.table)
        terms = [
            kernel_of(PRIORS.intercept, out["beta"][:-slopes]),
            kernel_of(PRIORS.coefficients, out["beta"][-slopes:]),
            stats.norm(*PRIORS.log_scale).logpdf(np.log(scales)),
            stats.norm(*PRIORS.log_nu).logpdf(point["log_nu"]),
            stats.norm(*PRIORS.log_radius_weight).logpdf(point["log_radius_weight"]),
            of_variance(PRIORS.log_sd, sds),
            of_variance(PRIORS.log_noise_sd, noises),
            [out["log_stretch"]],
        ]
        return np.concatenate(terms).sum()


def kernel_of(prior, values):
    """A normal log density without its constant, which a flat prior would not have."""
    return -(((np.asarray(values) - prior[0]) / prior[1]) ** 2) / 2


def of_variance(prior, sds):
    """The log density of each log variance, given the prior on the log sd."""
    return stats.norm(*prior).logpdf(np.log(sds)) - np.log(2)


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
    options["by_source"] = ()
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
    observations, start = setup.observations, setup.covariance
    labels = setup.training.design.sources
    values = {}
    for name in start.free:
        kind, _, label = name.rstrip("]").partition("[")
        source = labels.index(label) if label else 0
        values[name] = np.ravel(out[kind])[source]
        if kind == "repeat_correlation":
            values[name] = out["nugget"][source] * (1 / values[name] - 1)
    none, residuals = (
        np.empty((len(table), 0)),
        table["y"] - observations.regressors @ out["coefficient"],
    )
    bare = Observations(
        observations.sites,
        none,
        none[:0],
        residuals.to_numpy(),
        observations.errors,
        observations.pools,
    )
    solver = solver_for(observations.distinct, setup.neighbors, start, Job())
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


@pytest.mark.parametrize("options", [{}, {"error": "se"}, {"source": "one"}], ids=str)
def test_repeated_rows_share_their_noise_as_in_fit(tmp_path, rng, options):
    table = mixed_table(rng, 10, 10).assign(se=rng.uniform(0, 3, 20), one="source")
    table = pd.concat([table, table[:4], table[:2].assign(y=lambda t: t["y"] + 1)])
    options = {"kernel": bh.Exponential(), **options}
    program = Program(tmp_path, table, "y", covariates="x", **options)
    assert program.data["repeated"] == [1]
    out = program.outputs(program.random_point(rng))
    expected = in_rust(table, out, **options) + len(table) * np.log(table["y"].std(ddof=0))
    assert out["log_field"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_default_priors_are_those_of_fit(tmp_path, rng, family):
    table = mixed_table(rng, 15, 12)
    options = {"covariates": "x", "kernel": bh.PoweredExponential(radius_weight=None)}
    if family != "gaussian":
        options = counted(table, family)[0] | options | {"by_source": BY_SOURCE}
    program = Program(tmp_path, table, "cases", priors=None, **options)
    held = {"transform": "log"} if family == "poisson" else {}
    solution = internals(bh.fit(table, "cases", **options, **held)).solution
    parameters = dict(solution.estimate.covariance.free)
    # The program does not shrink a scarce source's intercept.
    del parameters["intercept_variance"]
    constants = []
    for point in (program.random_point(rng) for _ in range(3)):
        out = program.outputs(point)
        rest = program.density(point)[0] - out["log_field"] - out["log_response"]
        for name, parameter in parameters.items():
            value = np.ravel(out[name.partition("[")[0]])[int(name.endswith("[point]"))]
            median, sd = parameter.prior
            rest -= stats.norm(parameter.unconstrained(median), sd).logpdf(
                parameter.unconstrained(value)
            )
        if (linear := solution.observations.prior) is not None:
            rest -= stats.norm.logpdf(linear @ np.append(out["coefficient"], -1)).sum()
        constants.append(rest - out["log_volume"] - out["log_stretch"])
    assert np.ptp(constants) < 1e-7


def test_each_source_has_priors_in_its_own_scale(tmp_path, rng):
    table = mixed_table(rng, 25, 15)
    table.loc[25:, "y"] = 900 - 40 * table["y"][25:]
    program, unit = Program(tmp_path, table, "y"), table["y"].std(ddof=0)
    point = program.random_point(rng)
    out, groups = program.outputs(point), table["y"].groupby(table.area == 0)
    sds = unit * (groups.std() / unit).to_numpy() ** (1 - 1 / groups.size().to_numpy())
    levels = (out["coefficient"] - groups.mean()) / np.maximum(sds, unit)
    scales = np.append(out["scale"], out["own_scale"]) / mean_distance(table)
    terms = [
        kernel_of(PRIORS.intercept, levels),
        stats.norm(*PRIORS.log_scale).logpdf(np.log(scales)),
        of_variance(PRIORS.log_sd, out["variance"][:1] ** 0.5 / sds[0]),
        of_variance(PRIORS.log_own_sd, out["own_variance"] ** 0.5 / sds),
        of_variance(PRIORS.log_noise_sd, out["nugget"] ** 0.5 / sds),
        stats.norm(*PRIORS.loading).logpdf(out["loading"][1:] * sds[0] / sds[1]),
        [np.log(sds[0] / sds[1]), out["log_volume"], out["log_stretch"], out["log_field"]],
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
        return np.hstack([*logs, out["loading"][loaded], out["beta"]])

    for name in ("raw_sd", "raw_noise_sd", "raw_own_sd", "raw_loading", "raw_beta"):
        for move in step * np.eye(len(point[name])):
            moved = program.outputs(point | {name: point[name] + move})
            columns.append((priors_are_on(moved) - priors_are_on(middle)) / step)
    # The coefficients' axes come from least squares, and add a constant.
    x, y = np.array(program.data["X"]), np.array(program.data["y"])
    squares = np.linalg.lstsq(x, y, rcond=None)[1][0]
    axes = -np.linalg.slogdet(x.T @ x / squares)[1] / 2
    expected = middle["log_volume"] + middle["log_stretch"] + axes
    assert np.linalg.slogdet(columns)[1] == pytest.approx(expected, abs=10 * step)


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
    # More sites than the 16 whose steps are taken together.
    table = with_twins(mixed_table(rng, 10, 10))
    if one_place:
        table = gpd.GeoDataFrame(table, geometry=[shapely.Point(1, 2)] * 23, crs=table.crs)
    options = {"covariates": "x", "by_source": (), "latent": True, "kernel": bh.Exponential()}
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    k = program.data["K"]
    assert k == (1 if one_place else 20)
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


@pytest.mark.parametrize("neighbors", [None, 5])
def test_under_a_long_range_the_first_step_is_scaled_by_every_row(tmp_path, rng, neighbors):
    options = {"kernel": bh.Exponential(1e10, 1), "nugget": 1, "by_source": (), "latent": True}
    program = Program(tmp_path, mixed_table(rng, 0, 40), "y", neighbors=neighbors, **options)
    point = program.random_point(rng)
    moved = point | {"steps": point["steps"] + np.eye(40)[0]}
    # The field is constant to a millionth, so its first site holds all of it, and that site's step
    # is standard normal. Scaled by one row alone, its curvature would be about 20.
    curvature = (program.density(point) - program.density(moved))[-40]
    assert curvature == pytest.approx(1, abs=1e-3)


def counted(table, family):
    """The options, the overall log rate or log odds, and the density of each count."""
    cases = table["cases"].to_numpy()
    options = {"covariates": "x", "by_source": (), "kernel": bh.Exponential(), "family": family}
    if family == "poisson":
        size = table["expected"].to_numpy()

        def log_density(eta, nugget):
            mean = size * np.exp(eta)
            if nugget == 0:
                return stats.poisson.logpmf(cases, mean)
            return stats.nbinom.logpmf(cases, 1 / nugget, 1 / (1 + nugget * mean))

        centre = np.log((cases.sum() + 0.5) / size.sum())
        return options | {"offset": "expected"}, centre, log_density
    size = table["trials"].to_numpy()
    centre = special.logit((cases.sum() + 0.5) / (size.sum() + 1))
    return (
        options | {"trials": "trials"},
        centre,
        lambda eta, _: stats.binom.logpmf(cases, size, special.expit(eta)),
    )


def test_the_gradient_is_smooth_where_a_gamma_effect_vanishes(tmp_path, rng):
    table = mixed_table(rng, 0, 20)
    program = Program(tmp_path, table, "cases", **counted(table, "poisson")[0])
    point = program.random_point(rng)
    # The counts are then Poisson, so only the normal prior changes the gradient: linearly.
    gradients = [program.density(point | {"raw_noise_sd": [x]})[1:] for x in (-16, -17, -18)]
    np.testing.assert_allclose(np.diff(gradients, 2, axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_rate_is_the_mean_of_the_inverse_link_over_its_area(tmp_path, rng, family):
    table = mixed_table(rng, 6, 2)
    options, centre, log_density = counted(table, family)
    options |= {"kernel": bh.AveragedMatern(300.0, 0.5, 1.5), "nugget": 0}
    program = Program(tmp_path, table, "cases", **options)
    out = program.outputs(program.random_point(rng))
    held = {"transform": "log"} if family == "poisson" else {}
    setup = set_up(Model("cases", **options, **held), table, None, None, Job())
    hidden = 1.5 - setup.covariance.variances(setup.observations.sites, Job())
    assert hidden[:6].min() > 0.3
    link = np.log if family == "poisson" else special.logit
    inverse = np.exp if family == "poisson" else special.expit
    rates = [
        stats.norm.expect(lambda z, m=mean, s=sd: inverse(m + s * z), lb=-12, ub=12)
        for mean, sd in zip(centre + out["eta"], np.sqrt(abs(hidden)), strict=True)
    ]
    # At a variance of 1.5, the seven-point rule is within 2.1e-4 of the hundred-point one.
    np.testing.assert_allclose(centre + out["linked_rate"], link(rates), atol=2.1e-4)
    expected = log_density(centre + out["linked_rate"], 0).sum()
    assert out["log_response"] == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize(
    ("family", "neighbors", "nugget"),
    [("poisson", None, None), ("binomial", 3, None), ("poisson", 3, 0)],
)
def test_the_density_of_counts_is_the_rust_likelihood_of_their_field(
    tmp_path, rng, family, neighbors, nugget
):
    table = mixed_table(rng, 5, 5).assign(one="source")
    if family == "poisson":
        table = with_twins(table)
    table.loc[3, "cases"] = 0
    options, centre, log_density = counted(table, family)
    program = Program(
        tmp_path, table, "cases", source="one", nugget=nugget, neighbors=neighbors, **options
    )
    k, point = program.data["K"], program.random_point(rng)
    assert k == 10
    out = program.outputs(point)
    moved = [program.outputs(point | {"steps": point["steps"] + e})["eta"] for e in np.eye(k)]
    log_jacobian = np.linalg.slogdet((moved - out["eta"])[:, :k])[1]
    eta = out["eta"] + centre
    field, noise = (eta - trend_at(out, table))[:k], out["nugget"][0]
    expected = bh.log_likelihood(
        table[:k], field, kernel_at(out), nugget=noise * (family == "binomial"), neighbors=neighbors
    )
    expected += log_density(eta, noise).sum() + log_jacobian + program.log_prior(point, out, 1)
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
    if family != "binomial":
        table = pd.concat([table, table[-1:]], ignore_index=True)
    if family == "gaussian":
        options = {"covariates": "x", "by_source": (), "kernel": bh.Exponential(), "latent": True}
        centre, unit = table["cases"].mean(), table["cases"].std(ddof=0)

        def log_density(eta, variance):
            return stats.norm(table["cases"], variance**0.5).logpdf(eta)

    else:
        (options, centre, log_density), unit = counted(table, family), 1
    program = Program(tmp_path, table, "cases", nugget=nugget, **options)
    out, k = program.outputs(program.random_point(rng)), program.data["K"]
    eta, trend = centre + unit * out["eta"], trend_at(out, table)
    noise = out["nugget"][0]
    precision = np.linalg.inv(kernel_at(out)(table[:k], nugget=noise * (family == "binomial")))
    means = eta[:k] - precision @ (eta - trend)[:k] / precision.diagonal()
    # Where the last two rows share their field, each shows it to the other.
    alone, expected = 8 if family == "binomial" else 7, log_density(eta, noise)
    for row in range(alone):
        grid = eta[row] + np.linspace(-12, 12, 4001) * (1 if unit == 1 else nugget)
        prior = stats.norm.logpdf(grid, means[row], precision[row, row] ** -0.5)
        logs = log_density(grid[:, None], noise)[:, row] + prior
        expected[row] = special.logsumexp(logs) + np.log(grid[1] - grid[0])
    np.testing.assert_allclose(out["log_lik"], expected, atol=1e-3)
