"""Stan's pointwise log likelihood, against conditioning and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from stan_program import Program, counted, kernel_at, trend_at
from stan_support import mixed_table

import ball_hausdorff as bh

pytestmark = pytest.mark.usefixtures("cmdstan")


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
