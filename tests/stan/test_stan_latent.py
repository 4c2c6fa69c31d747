"""Stan's log density where the field is sampled, as it is for counts."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy import special, stats
from stan_program import ROUNDING, Program, counted, kernel_at, trend_at, with_twins
from stan_support import mixed_table

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model import Model
from ball_hausdorff.stan._setup import set_up

pytestmark = pytest.mark.usefixtures("cmdstan")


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
