"""Each link and family against an independent oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from ball_hausdorff.families import FAMILIES, LINKS, Log, Power
from ball_hausdorff.model._responses import Responses


class Compound:
    """The Tweedie distribution, by its series over the number of amounts."""

    def __init__(self, mean, dispersion, power):
        number = mean ** (2 - power) / dispersion / (2 - power)
        n = np.arange(1, 400).reshape(-1, *[1] * np.ndim(mean))
        self.zero, self.chances = np.exp(-number), stats.poisson.pmf(n, number)
        scale = dispersion * (power - 1) * mean ** (power - 1)
        self.sums = stats.gamma(n * (2 - power) / (power - 1), scale=scale)
        self.var = lambda: dispersion * mean**power

    def logpmf(self, y):
        with np.errstate(divide="ignore"):
            return np.log((self.chances * self.sums.pdf(y)).sum(axis=0) if y else self.zero)

    def cdf(self, y):
        return self.zero + (self.chances * self.sums.cdf(y)).sum(axis=0)


class Normal:
    def __init__(self, mean, sd):
        law = stats.norm(mean, sd)
        self.logpmf, self.cdf, self.var = law.logpdf, law.cdf, law.var


def tweedie(power):
    parameters = {"dispersion": 2.0, "power": power}
    return "tweedie", "log", 3, parameters, lambda eta: Compound(3 * np.exp(eta), 2.0, power)


#: The family, its link, size and parameters, and the law of a response given η.
CASES = {
    "poisson": ("poisson", "log", 6, {}, lambda eta: stats.poisson(6 * np.exp(eta))),
    "gamma effect": (
        *("poisson", "log", 6, {"nugget": 2.0}),
        lambda eta: stats.nbinom(0.5, 1 / (1 + 12 * np.exp(eta))),
    ),
    "binomial": ("binomial", "logit", 9, {}, lambda eta: stats.binom(9, special.expit(eta))),
    "tweedie 1.3": tweedie(1.3),
    "tweedie 1.8": tweedie(1.8),
    "known error": ("gaussian", "log", 0.7, {}, lambda eta: Normal(np.exp(eta), 0.7)),
}
#: The Tweedie cdf takes three or more amounts as one gamma, which the manual bounds by 0.03.
TWEEDIE_CDF = 0.015


def one(case, rows=1):
    name, link, size, parameters, law = CASES[case]
    own = {key: np.full(rows, value) for key, value in parameters.items()}
    return FAMILIES[name](LINKS[link], np.full(rows, float(size)), own), law


def tilted(family, y, mean, sd):
    belief = np.array([[y], [mean], [sd**2]], float)
    return family.tilted(*belief, family.rule(*belief))


def is_refused(family, y):
    return any(rows.any() for rows, *_ in family.faults(np.full(len(family.sizes), float(y))))


def test_every_family_has_a_case():
    assert {case[0] for case in CASES.values()} == set(FAMILIES)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("y", [0.0, 1.0, 7.0])
def test_the_density_the_cdf_and_the_variance(case, y):
    (family, law), eta, values = one(case, 4), np.array([-2, -0.5, 0, 1.5]), np.full(4, y)
    if is_refused(family, y):
        assert not np.any(law(eta).cdf(y))
        return
    density = family.log_kernel(values, eta) + family.log_constant(values)
    assert_allclose(density, law(eta).logpmf(y), rtol=1e-9)
    assert_allclose(family.variance(eta), law(eta).var(), rtol=1e-9)
    tolerance = TWEEDIE_CDF if family.name == "tweedie" and y else 1e-12
    assert_allclose(family.cdf(values, eta), law(eta).cdf(y), atol=tolerance)


@pytest.mark.parametrize("case", CASES)
def test_draws_have_the_distribution(case, rng):
    family, law = one(case, 40_000)
    draws = family.draw(np.zeros(40_000), rng)
    for y in (0, 1, 4):
        # Four standard errors.
        assert (draws <= y).mean() == pytest.approx(law(0.0).cdf(y), abs=0.01)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("y", "mean", "sd"), [(1e-9, 0.5, 0.7), (1.0, -1, 1.0), (7.0, 1, 0.1)])
def test_tilted_moments_match_a_fine_sum(case, y, mean, sd):
    (family, law), eta = one(case), np.linspace(mean - 9 * sd, mean + 9 * sd, 601)
    y = y if family.name == "gaussian" else round(y)
    if is_refused(family, y):
        y = 0.1
    heights = np.exp(law(eta).logpmf(y)) * stats.norm.pdf(eta, mean, sd)
    middle = np.average(eta, weights=heights)
    spread = np.average((eta - middle) ** 2, weights=heights)
    found = tilted(family, y, mean, sd)
    assert found.log_mass[0] == pytest.approx(np.log(heights.sum() * (eta[1] - eta[0])), abs=1e-3)
    assert found.mean[0] == pytest.approx(middle, abs=5e-3 * spread**0.5)
    assert found.variance[0] == pytest.approx(spread, rel=1e-2)


@pytest.mark.parametrize("mean", [-3.0, 0.2, 5.0])
def test_a_dry_day_truncates_the_normal(mean):
    family = FAMILIES["gaussian"](LINKS["sqrt"], np.zeros(1))
    found = tilted(family, 0, mean, 0.8)
    law = stats.truncnorm(-np.inf, -mean / 0.8, mean, 0.8)
    assert_allclose(np.ravel(found), [stats.norm.logcdf(0, mean, 0.8), law.mean(), law.var()])


POWERS = [Power(0.01, 2.0, 0.1), Power(0.4, 2.0, 0.1), Power(0.3, 2.0, 0), Power(0.9, 2.0, 0)]


@pytest.mark.parametrize("link", POWERS, ids=repr)
def test_a_power_is_box_and_coxs_above_its_corner(link):
    values = np.geomspace(1e-3, 1e3, 13)
    eta = link.forward(values)
    assert_allclose(link.inverse(eta), values, rtol=1e-9)
    slopes = (link.forward(values * 1.0001) - link.forward(values / 1.0001)) / (2e-4 * values)
    assert_allclose(link.derivative(values), slopes, rtol=1e-4)
    # The rounding leaves exp(−10) of itself at the centre.
    assert_allclose(eta[7:], np.log(2) + special.boxcox(values[7:] / 2, link.power), rtol=1e-4)


@pytest.mark.parametrize("power", [1.05, 1.1, 1.5, 1.95])
def test_the_tweedie_density_of_many_amounts(power):
    number = np.geomspace(0.01, 5000, 30)
    y, n = (number * (2 - power)) ** (1 / (2 - power)), np.arange(1, 6000)[:, None]
    sums = stats.gamma.logpdf(
        y, n * (2 - power) / (power - 1), scale=(power - 1) * y ** (power - 1)
    )
    exact = special.logsumexp(stats.poisson.logpmf(n, number) + sums, axis=0)
    family = FAMILIES["tweedie"](LINKS["log"], y, {"dispersion": 1 + 0 * y, "power": power + 0 * y})
    assert_allclose(family.log_kernel(y, 0 * y) + family.log_constant(y), exact, atol=1e-5)


@pytest.mark.parametrize(("y", "side"), [(0, 0), (4, -1), (3000, 1)])
@pytest.mark.parametrize("mean", [-6.0, -1.0, 3.0])
def test_tilted_moments_of_a_step_far_sharper_than_the_belief(y, side, mean):
    link, eta = Power(0.5, 1.0, 0.1), np.linspace(mean - 27, mean + 27, 100_001)
    family = FAMILIES["poisson"](link, np.full(1, 1000.0), {}, np.array([side]))
    law = stats.poisson(1000 * link.inverse(eta))
    heights = (law.sf(y) if side > 0 else law.cdf(y)) * stats.norm.pdf(eta, mean, 3)
    middle = np.average(eta, weights=heights)
    spread = np.average((eta - middle) ** 2, weights=heights)
    found = tilted(family, y, mean, 3)
    assert found.mean[0] == pytest.approx(middle, abs=5e-3 * spread**0.5)
    assert found.variance[0] == pytest.approx(spread, rel=1e-2)


@pytest.mark.parametrize(
    "link", [*LINKS.values(), Log(2.0), *POWERS], ids=lambda link: type(link).__name__
)
@pytest.mark.parametrize(("mean", "sd"), [(-1.0, 0.5), (0.5, 1.2), (9.0, 0.01)])
def test_a_links_moments_match_quadrature(link, mean, sd):
    def expected(f):
        def integrand(z):
            return f(link.inverse(np.array(mean + sd * z)), z) * stats.norm.pdf(z)

        return integrate.quad(integrand, -12, 12, points=[0], limit=200)[0]

    first = expected(lambda y, z: y)
    # By Stein's lemma, the mean slope is a covariance.
    moments = first, expected(lambda y, z: (y - first) ** 2), expected(lambda y, z: y * z / sd)
    found = link.moments(np.array([mean]), np.array([sd**2]))[:, 0]
    assert_allclose(found, moments, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("sd", [0.05, 0.8])
def test_a_new_response_has_the_distribution_of_its_draws(case, sd, rng):
    (family, _), (many, _) = one(case), one(case, 200_000)
    draws = many.draw(rng.normal(0.3, sd, 200_000), rng)
    found = Responses(
        family.link, np.full((1, 1), 0.3), np.full((1, 1), sd**2), [family], np.zeros(1, int)
    )
    assert_allclose(np.ravel(found.moments()), [draws.mean(), draws.var()], rtol=0.06)
    # Four standard errors of a share of the draws.
    slack = 0.005 + (TWEEDIE_CDF if family.name == "tweedie" else 0)
    for p in (0.025, 0.5, 0.975):
        limit = found.quantile(p)[0]
        assert (draws < limit).mean() - slack <= p <= (draws <= limit).mean() + slack
    energy = np.abs(draws - 2).mean() - np.abs(draws - rng.permutation(draws)).mean() / 2
    assert found.crps(np.array([2.0]))[0] == pytest.approx(energy, rel=0.03)
