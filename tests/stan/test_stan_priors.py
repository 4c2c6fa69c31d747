"""Stan's priors and its change of variables, against SciPy and the priors of ``fit``."""

import numpy as np
import pytest
from scipy import stats
from stan_program import PRIORS, ROUNDING, Program, counted, kernel_of, of_variance
from stan_support import mean_distance, mixed_table

import ball_hausdorff as bh
from ball_hausdorff.model import BY_SOURCE, internals

pytestmark = pytest.mark.usefixtures("cmdstan")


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
