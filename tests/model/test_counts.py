import geopandas as gpd
import numpy as np
import pytest
import shapely
from bounds import assert_covers
from numpy.testing import assert_allclose
from scipy import special, stats
from zoo import KERNELS, mixed

import ball_hausdorff as bh
from ball_hausdorff import families
from ball_hausdorff.model._responses import Responses

FAMILIES = {
    "poisson": ({"offset": "size"}, np.exp, lambda n, p: stats.poisson(n * p)),
    "binomial": ({"trials": "size"}, special.expit, stats.binom),
}


def counts(rng, n, family, size, level=-1.0, shapes=None):
    _, inverse, law = FAMILIES[family]
    shapes = shapely.points(rng.uniform(0, 100, (n, 2))) if shapes is None else shapes
    table = gpd.GeoDataFrame({"size": np.full(n, size)}, geometry=shapes)
    table["rate"] = inverse(level + bh.simulate(table, bh.Exponential(25, 0.8), seed=rng)[0])
    return table.assign(y=law(size, table["rate"]).rvs(random_state=rng))


def fitted(table, family, **options):
    return bh.fit(table, "y", family=family, **FAMILIES[family][0], **options)


@pytest.mark.parametrize("neighbors", [None, 1000])
@pytest.mark.parametrize("family", FAMILIES)
def test_small_counts_match_importance_sampling(rng, family, neighbors):
    table, kernel = counts(rng, 8, family, 3), bh.Exponential(40, 0.6)
    table.geometry = table.geometry.array[[0, 0, *range(2, 8)]]
    model = fitted(table, family, kernel=kernel, nugget=0.1, neighbors=neighbors)
    (_, inverse, law), y = FAMILIES[family], table["y"].to_numpy()
    # These are worth 2,500 independent draws, so the bounds below are four standard errors.
    field = rng.multivariate_normal(np.zeros(8), kernel(table), 1_000_000)
    if family == "poisson":
        field += np.log(rng.gamma(10, 0.1, field.shape))
    else:
        field += rng.normal(0, 0.1**0.5, field.shape)
    at_estimate = law(3, inverse(model.params["intercept"] + field)).pmf(y).prod(axis=1)
    assert model.log_likelihood == pytest.approx(np.log(at_estimate.mean()), abs=0.05)
    # The intercept's prior has the sd 2.5 about the overall rate. Its draws are about the estimate.
    overall = np.log((y.sum() + 0.5) / (24 if family == "poisson" else 24.5 - y.sum()))
    proposal = stats.norm(model.params["intercept"], 1)
    intercepts = proposal.rvs(len(field), random_state=rng)
    rates = inverse(intercepts[:, None] + field)
    weights = law(3, rates).pmf(y).prod(axis=1)
    weights *= stats.norm.pdf(intercepts, overall, 2.5) / proposal.pdf(intercepts)
    mean = np.average(rates, 0, weights)
    sd = np.sqrt(np.average((rates - mean) ** 2, 0, weights))
    found = model.relative_risk(reference=1)
    assert_allclose((found["mean"] - mean) / sd, 0, atol=0.08)
    assert_allclose(found["sd"], sd, rtol=0.08)


@pytest.mark.parametrize("neighbors", [None, 20])
@pytest.mark.parametrize(("family", "size"), [("poisson", 1), ("poisson", 100), ("binomial", 1)])
def test_intervals_hold_the_rates_even_where_most_counts_are_0_or_1(family, size, neighbors):
    shares = []
    for seed in range(10, 22):
        table = counts(np.random.default_rng(seed), 400, family, size)
        model = fitted(table[:300], family, neighbors=neighbors)
        found = model.predict(table[300:], target="latent")
        assert model.converged
        shares.append(table["rate"][300:].between(found["lower"], found["upper"]).mean())
    assert_covers(shares)


@pytest.mark.parametrize("is_binomial", [False, True])
@pytest.mark.parametrize("sd", [0.01, 0.3, 1.5])
def test_a_counts_distribution_matches_a_fine_sum(is_binomial, sd):
    _, inverse, law = FAMILIES["binomial" if is_binomial else "poisson"]
    sizes, z = np.array([1.0, 6, 300]), np.linspace(-8, 8, 2001)
    kind = families.FAMILIES["binomial" if is_binomial else "poisson"]
    family = kind(families.LINKS[kind.link_name], sizes)
    found = Responses(
        family.link, np.full((1, 3), -1.0), np.full((1, 3), sd**2), [family], np.zeros(3, int)
    )
    weights, values = stats.norm.pdf(z) / stats.norm.pdf(z).sum(), np.array([0.0, 2, 90])
    laws = law(sizes, inverse(-1 + sd * z)[:, None])
    assert_allclose(found.cdf(values), weights @ laws.cdf(values), atol=2e-3)
    mean = weights @ laws.mean()
    assert_allclose(
        found.moments(), [mean, weights @ (laws.var() + laws.mean() ** 2) - mean**2], rtol=1e-4
    )
    for p in (0.025, 0.5, 0.975):
        limit = found.quantile(p)
        assert (found.cdf(limit - 1) < p).all()
        assert (found.cdf(limit) >= p).all()
    ks = np.arange(3000 if sd > 1 and not is_binomial else 400)[:, None]
    masses = [law(n, inverse(-1 + sd * z[::10])).pmf(ks) @ weights[::10] * 10 for n in sizes[:2]]
    expected = ((np.cumsum(masses, axis=1).T - (values[:2] <= ks)) ** 2).sum(axis=0)
    assert_allclose(found.crps(values)[:2], expected, rtol=3e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_count_has_its_offset_or_else_one(rng, family):
    table = counts(rng, 80, family, 30)
    model, new = fitted(table, family), table[:4].assign(size=[10, 200, 1, 0])
    rate, found = model.predict(new, target="latent"), model.predict(new, above=3)
    assert_allclose(found["mean"], rate["mean"] * [10, 200, 1, 0], rtol=0.15)
    assert_allclose(model.predict(new.geometry)["mean"].iloc[2], found["mean"].iloc[2])
    blank = new.assign(size=[10, 200, np.nan, 0])
    assert model.predict(blank, target="latent").equals(rate)
    with pytest.warns(bh.MissingWarning, match="'size'.*position 2"):
        assert model.predict(blank)["mean"].isna().tolist() == [False, False, True, False]
    draws = model.simulate(new, 5000, seed=0)
    assert (draws % 1 == 0).all()
    assert_allclose((draws > 3).mean(axis=0), found["exceedance"], atol=0.03)
    assert_allclose(draws.std(axis=0), found["sd"], rtol=0.1)


@pytest.mark.parametrize("neighbors", [None, 12])
@pytest.mark.parametrize("kernel", [None, *KERNELS[::2]], ids=repr)
def test_every_kernel_smooths_fractional_counts_on_any_support(rng, kernel, neighbors):
    table = counts(rng, 90, "poisson", 4, shapes=mixed(rng, 90, 40, 4))
    free = (
        kernel
        and type(kernel.summands[0]) is not bh.BlockAverage
        and kernel.summands[0].replace(scale=None, variance=None)
    )
    kernel = free or (kernel and kernel.with_practical_range(75))
    model = fitted(
        table.assign(y=table["y"] * 0.99),
        "poisson",
        kernel=kernel,
        by_source=(),
        neighbors=neighbors,
    )
    risks = model.relative_risk(reference=1)
    assert risks.geometry.array.equals(table.geometry.array)
    assert (risks["mean"] - table["rate"]).std() < (table["y"] / 4 - table["rate"]).std()


@pytest.mark.parametrize("family", FAMILIES)
def test_no_cases_give_a_small_risk_with_an_honest_limit(rng, family):
    table = counts(rng, 60, family, 20).assign(soil=["rare"] * 3 + ["common"] * 57)
    table.loc[:2, "y"] = 0
    risks = fitted(table, family, covariates="soil").relative_risk(reference=1)[:3]
    assert risks["mean"].between(1e-3, 0.1).all()
    assert risks["upper"].between(0.02, 0.5).all()
    none = fitted(table.assign(y=0), family)
    assert none.converged
    assert none.relative_risk()["upper"].between(1e-4, 0.02).all()


def test_counts_are_scored_by_their_own_distribution(rng):
    found = bh.cross_validate(
        counts(rng, 300, "poisson", 2), "y", family="poisson", offset="size", folds=3
    )
    assert (found.predictions[["lower", "upper"]] % 1 == 0).all(axis=None)
    assert stats.kstest(found.predictions["rank"], "uniform").pvalue > 0.01


def test_rounding_takes_no_chance_below_zero(rng):
    table = gpd.GeoDataFrame(geometry=shapely.points(rng.uniform(0, 100, (100, 2))))
    table["births"] = rng.integers(300, 30_000, 100)
    table["deaths"] = rng.poisson(0.002 * table["births"])
    fit = bh.fit(table, "deaths", family="poisson", offset="births")
    for found in (fit.relative_risk(reference=1), fit.predict(table, above=1000)):
        assert found["exceedance"].between(0, 1e-9).all()


def test_a_population_gives_the_risks_of_its_expected_counts(rng):
    table = counts(rng, 60, "poisson", 20_000, level=-7)
    overall = table["y"].sum() / table["size"].sum()
    people, expected = (fitted(t, "poisson") for t in (table, table.assign(size=20_000 * overall)))
    assert f"against the overall rate, {overall:.5g}" in people.summary()
    risks = [fit.relative_risk(above=1.5).iloc[:, :-1] for fit in (people, expected)]
    assert_allclose(*risks, atol=1e-3)
    assert (risks[0]["exceedance"] > 0.5).equals(risks[0]["median"] > 1.5)
    assert 0.1 < (risks[0]["median"] > 1.5).mean() < 0.5


@pytest.mark.parametrize(("family", "mean"), [("poisson", 0.5), ("binomial", 1)])
def test_only_expected_counts_keep_their_own_standard(rng, family, mean):
    table = counts(rng, 40, family, 100).assign(y=[40, 60] * 20)
    assert fitted(table, family).relative_risk()["mean"].mean() == pytest.approx(mean, rel=0.02)


def test_only_counts_have_a_relative_risk(rng):
    with pytest.raises(ValueError, match="family='poisson'"):
        bh.fit(counts(rng, 20, "poisson", 9), "y").relative_risk()


def test_the_summary_names_each_baseline(rng):
    table = counts(rng, 30, "poisson", 20).assign(soil=["sand", "clay"] * 15)
    assert "Baseline: soil[clay]\n" in fitted(table, "poisson", covariates="soil").summary()


def test_the_habits_of_glm_are_refused(rng):
    table = counts(rng, 30, "binomial", 50).assign(size=rng.integers(50, 900, 30))
    expected = table["size"] * table["y"].sum() / table["size"].sum()
    for offset in (table["size"], expected):
        with pytest.raises(ValueError, match="holds logarithms"):
            fitted(table.assign(size=np.log(offset)), "poisson")
    with pytest.raises(ValueError, match="holds proportions"):
        fitted(table.assign(y=table["y"] / table["size"]), "binomial")
    # Single trials, and cases that were shared out, are no such mistake.
    assert fitted(table.assign(y=table["y"] % 2, size=1), "binomial").converged
    assert fitted(table.assign(y=table["y"] % 3 / 2, size=2), "binomial").converged


def test_the_warning_names_an_offset_of_zero_and_a_source_that_is_lost(rng):
    table = counts(rng, 30, "poisson", 20).assign(kind=["a"] * 28 + ["b"] * 2)
    table.loc[28:, ["y", "size"]] = 0
    with pytest.warns(bh.MissingWarning, match="a positive 'size'.*every row of the source 'b'"):
        fitted(table, "poisson", source="kind")


def test_scotlands_slope_is_the_published_one(real_map):
    lip = real_map("scotland_lip").assign(aff=lambda t: 10 * t["aff"])
    model = bh.fit(lip, "cases", covariates="aff", family="poisson", offset="expected")
    # The published BYM2 model's estimate, and its posterior sd.
    assert abs(model.params["aff"] - 0.365) < 0.134
