"""The fitted power of a link, and means that stay right under it."""

import numpy as np
import pandas as pd
import pytest
from fields import WHOLE, cell_means, cells, coverage, field, grid, rmse, table
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

import ball_hausdorff as bh


def places(rng, n):
    return rng.uniform(0, 100, (n, 2))


@pytest.mark.parametrize("power", [0.2, 0.7])
def test_a_gaussian_power_is_at_the_peak_of_a_dense_likelihood(rng, power):
    xy = places(rng, 150)
    y = 40 * special.inv_boxcox(0.4 * field(0, 20)(xy) + rng.normal(0, 0.1, 150), power)
    model = bh.fit(table(xy, y=y), "y", transform="auto", kernel=bh.Exponential(20), by_source=())
    centre, correlations = stats.gmean(y), np.exp(-cdist(xy, xy) / 20)

    def log_likelihood(power, variance, nugget):
        matrix = np.exp(variance) * correlations + np.exp(nugget) * np.eye(150)
        values, weights = special.boxcox(y / centre, power), np.linalg.solve(matrix, np.ones(150))
        law = stats.multivariate_normal(np.full(150, weights @ values / weights.sum()), matrix)
        return law.logpdf(values) + np.log((y / centre) ** power / y).sum()

    best = optimize.minimize(lambda p: (p[0] - 4) ** 2 / 2 - log_likelihood(*p), [0.5, -2, -4]).x
    assert model.params["link_power"] == pytest.approx(best[0], abs=0.005)
    assert model.log_likelihood == pytest.approx(log_likelihood(*best), abs=0.02)
    assert "so a coefficient is a log ratio only near" in model.summary()


def test_negative_values_make_the_fitted_transform_the_identity(rng):
    xy = places(rng, 60)
    data = table(xy, y=field(0, 20)(xy))
    auto, plain = (bh.fit(data, "y", transform=name) for name in ("auto", None))
    assert auto.predict(grid(4)).equals(plain.predict(grid(4)))
    assert "Link: the identity" in auto.summary()


def test_each_named_source_has_its_own_power(rng, tmp_path):
    xy = places(rng, 300)
    z = field(0, 20)(xy) + rng.normal(0, 0.2, 300)
    kinds = np.arange(300) % 3
    data = table(xy, y=np.choose(kinds, [np.exp(1.5 * z), 4 + z, z]), kind=kinds)
    model = bh.fit(data, "y", source="kind", transform="auto")
    found = model.estimates.loc[["link_power[0]", "link_power[1]"]]
    assert (abs(found["estimate"] - [0, 1]) < 3 * found["se"]).all()
    assert "Link of 2: the identity" in model.summary()
    model.save(tmp_path / "fit")
    assert bh.load(tmp_path / "fit").predict(data).equals(model.predict(data))


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_weak_lognormal_field_keeps_the_log_exactly(rng, family):
    xy, x = places(rng, 150), rng.normal(size=150)
    data = table(xy, x=x, y=rng.poisson(20 * np.exp(0.2 * field(0, 20)(xy) + 0.2 * x)))
    fitted, held = (
        bh.fit(data, "y", family=family, covariates="x", transform=t) for t in (None, "log")
    )
    assert fitted.params["link_power"] == 0
    assert "Link: the log, so a coefficient is a log rate ratio" in fitted.summary()
    assert "link_power" not in held.params
    assert fitted.params["x"] == pytest.approx(
        held.params["x"], abs=0.05 * held.estimates["se"]["x"]
    )


def test_a_covariate_acts_beyond_the_highest_count(rng):
    xy, x = places(rng, 200), rng.uniform(-1, 1, 200)
    z = field(1, 15)(xy)
    data = table(xy, x=x, y=rng.poisson(20 * np.exp(0.5 * z + x) * (z > 0)))
    model = bh.fit(data, "y", family="poisson", covariates="x")
    new = data.iloc[[data["y"].argmax()] * 3].assign(x=[1, 2, 2.9])
    found = model.predict(new, target="latent", above=2 * data["y"].max())
    assert (np.diff(found[["mean", "sd", "exceedance"]], axis=0) > 0).all()


@pytest.mark.parametrize(
    "options", [{"transform": "auto"}, {"transform": "sqrt"}, {"family": "tweedie"}], ids=str
)
def test_patchy_rain_converges(rng, options):
    xy = places(rng, 700)
    rain = np.maximum(field(3, 60)(xy) - 0.5 + rng.normal(0, 0.15, 700), 0) ** 2
    model = bh.fit(table(xy, y=rain), "y", **options)
    assert model.converged
    found = model.predict(xy)
    assert found["mean"].mean() == pytest.approx(rain.mean(), rel=0.1)


def test_only_a_search_that_ran_out_advises_more_iterations(rng, monkeypatch):
    xy = places(rng, 60)
    data = table(xy, y=rng.poisson(5 * np.exp(field(0, 20)(xy))))
    with pytest.warns(bh.ConvergenceWarning, match="raise max_iterations"):
        bh.fit(data, "y", family="poisson", max_iterations=1)
    monkeypatch.setattr("ball_hausdorff.solvers._search._SETTLED", 0)
    with pytest.warns(bh.ConvergenceWarning, match="iterations; hold a parameter"):
        bh.fit(data, "y", family="poisson")


@pytest.mark.parametrize(
    ("options", "sd", "scale"), [({"family": "poisson"}, 2.5, 6), ({"transform": "sqrt"}, 1.5, 20)]
)
def test_a_whole_is_the_mean_of_thousands_of_rough_parts(rng, options, sd, scale):
    rates = 10 * cell_means(lambda xy: np.exp(sd * field(2, scale)(xy)), 40)
    model = bh.fit(table(cells(40), y=rng.poisson(rates)), "y", neighbors=10, **options)
    whole = model.predict(WHOLE, target="latent").iloc[0]
    each = model.predict(cells(40), target="latent")["mean"]
    # As for a few parts: a fifth of an sd, or 1% of what the link bends.
    assert whole["mean"] == pytest.approx(each.mean(), abs=0.2 * whole["sd"], rel=0.01)


def test_many_rows_leave_the_sd_of_a_whole_as_the_estimates_give_it(rng):
    xy = places(rng, 1200)
    data = table(xy, y=field(0, 15)(xy) + rng.normal(0, 0.3, 1200))
    model = bh.fit(data, "y")
    known = bh.fit(data, "y", kernel=model.kernel, nugget=model.params["nugget"])
    widened, plain = (own.predict(WHOLE, target="latent")["sd"].item() for own in (model, known))
    # That sd is as well known as the sd of 1,200 residuals, which is to 2%.
    assert widened == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("target", ["observed", "latent"])
@pytest.mark.parametrize("new", [grid(3), cells(3)], ids=["points", "areas"])
def test_the_widening_moves_no_mean(rng, target, new):
    xy = places(rng, 10)
    data = table(xy, y=np.exp(1.5 * field(0, 20)(xy) + rng.normal(0, 0.3, 10)))
    model = bh.fit(data, "y", transform="log")
    known = bh.fit(data, "y", transform="log", kernel=model.kernel, nugget=model.params["nugget"])
    widened, plain = (own.predict(new, target=target) for own in (model, known))
    assert_allclose(widened["mean"], plain["mean"], rtol=1e-6)
    assert stats.gmean(widened["sd"] / plain["sd"]) > 1


def test_presences_leave_room_for_a_strong_field():
    shares = []
    for seed in range(12):
        rng, z = np.random.default_rng(seed), field(seed, 20)
        xy = places(rng, 100)
        data = table(xy, y=rng.binomial(1, special.expit(2 * z(xy))))
        found = bh.fit(data, "y", family="binomial").predict(grid(12), target="latent")
        shares.append(coverage(found, special.expit(2 * z(grid(12)))))
    # The prior's variance is a thirteenth of the truth, so 95% is out of reach.
    assert np.mean(shares) > 0.85


def typed(values, low, high):
    return [f"<{low}" if v < low else f"> {high}" if v > high else str(v) for v in values]


@pytest.mark.parametrize("transform", [None, "log"])
def test_censored_readings_give_the_tobit_model(rng, transform):
    """Without a field, that likelihood is a product."""
    x = rng.normal(size=400)
    z = 5 + x + rng.normal(0, 0.7, 400)
    forward, inverse = (np.log, np.exp) if transform else (np.asarray, np.asarray)
    limits = inverse([4.8, 6.0]).round(1)
    data = table(places(rng, 400), x=x, y=typed(inverse(z), *limits))
    options = {"kernel": bh.Exponential(1, 1e-9), "by_source": (), "transform": transform}
    model = bh.fit(data, "y", covariates="x", **options)
    low, high = forward(limits)

    def cost(p):
        law = stats.norm(p[0] + p[1] * x, np.exp(p[2] / 2))
        return -np.select(
            [z < low, z > high], [law.logcdf(low), law.logsf(high)], law.logpdf(z)
        ).sum()

    best = optimize.minimize(cost, [5, 1, 0]).x
    found = model.estimates.loc[["intercept", "x", "nugget"]]
    # The cavities integrate the coefficients out, which moves each by a tenth of its error.
    assert (abs(found["estimate"] - [*best[:2], np.exp(best[2])]) < 0.2 * found["se"]).all()


@pytest.mark.parametrize(("below", "above"), [("<5", ">9"), ("≤ 4", ">=10"), ("<4.5", "≥9.5")])
def test_suppressed_counts_give_the_censored_poisson_model(rng, below, above):
    y = rng.poisson(6, 200)
    data = table(places(rng, 200), y=[below if n < 5 else above if n > 9 else n for n in y])
    options = {"family": "poisson", "nugget": 0, "kernel": bh.Exponential(1, 1e-9)}
    model = bh.fit(data, "y", transform="log", **options)

    def cost(level):
        law = stats.poisson(np.exp(level))
        return -np.select([y < 5, y > 9], [law.logcdf(4), law.logsf(9)], law.logpmf(y)).sum()

    best = optimize.minimize_scalar(cost, (1, 2))
    found = model.estimates.loc["intercept"]
    assert found["estimate"] == pytest.approx(best.x, abs=0.1 * found["se"])
    assert model.log_likelihood == pytest.approx(-best.fun, abs=0.05)


@pytest.mark.parametrize("text", ["ND", "<LOD", "0.5U", "<0.5 mg/l"])
def test_a_limit_that_cannot_be_read_is_not_to_be_blanked(rng, text):
    data = table(places(rng, 4), y=["1.5", text, "<0.5", "2"])
    with pytest.raises(ValueError, match=f"position 1, such as '{text}'; write .* such as '<0.5'"):
        bh.fit(data, "y")


def test_censored_rows_are_scored_saved_and_mapped(rng, tmp_path):
    xy = places(rng, 150)
    y = np.exp(field(0, 25)(xy) + rng.normal(0, 0.2, 150))
    data = table(xy, y=pd.Series(typed(y, 1, np.inf), dtype="string"))
    model = bh.fit(data, "y", transform="log")
    assert rmse(model.predict(xy[y < 1]), y[y < 1]) < np.sqrt(np.mean((1 - y[y < 1]) ** 2)) / 2
    model.save(tmp_path / "fit")
    assert bh.load(tmp_path / "fit").residuals().equals(model.residuals())
    held = bh.cross_validate(data, "y", transform="log", folds=3).predictions
    assert (held["observed"][y < 1] <= 1).all()
    assert stats.kstest(held["rank"], "uniform").pvalue > 0.002


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["<1", "<2", "<1", "<3"], {}, "beyond a limit in every row"),
        (["<0", 1, 2, 3], {"transform": "log"}, "has no log at position 0, such as '<0'"),
        ([1, 2, "<0", 3], {"family": "poisson"}, "is negative at position 2, such as '<0'"),
        ([1, ">1", 0, 1], {"family": "binomial"}, "is above its trials at position 1"),
        ([1, "<LOD", 0, 1], {}, "not a finite number at position 1"),
    ],
)
def test_limits_that_say_nothing_are_refused(rng, values, options, message):
    with pytest.raises(ValueError, match=message):
        bh.fit(table(places(rng, 4), y=values), "y", **options)


def test_errors_of_0_and_of_next_to_0_give_one_model(rng):
    xy = places(rng, 60)
    data = table(xy, y=field(0, 20)(xy) + rng.normal(0, 0.7, 60))
    exact, nearly = (bh.fit(data.assign(e=e), "y", error="e") for e in (0, 1e-9))
    a, b = (own.predict(np.vstack([xy, grid(3)]), target="latent") for own in (exact, nearly))
    assert_allclose(a[["mean", "sd"]], b[["mean", "sd"]], atol=1e-6)


def test_an_error_of_0_among_large_ones_is_named(rng):
    data = table(cells(5), y=rng.normal(size=25), e=np.where(np.arange(25) == 7, 0, 0.5))
    with pytest.warns(UserWarning, match="error 'e' is 0, or next to it, at position 7"):
        bh.fit(data, "y", error="e")


def test_cross_validation_advises_on_negative_amounts(rng):
    xy, x = places(rng, 100), rng.normal(size=100)
    data = table(xy, x=x, y=np.exp(x + rng.normal(0, 0.3, 100)))
    with pytest.warns(UserWarning, match="never negative.*transform='auto'"):
        bh.cross_validate(data, "y", covariates="x", folds=3)


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_without_a_field_a_few_skewed_rows_give_their_own_mean(rng, family):
    data = table(rng.uniform(0, 100, (25, 2)), y=np.round(rng.gamma(0.25, 400, 25)))
    model = bh.fit(data, "y", family=family, kernel=bh.Exponential(1, 1e-6))
    found = model.predict([[50, 50]], target="latent")["mean"]
    assert found[0] == pytest.approx(data["y"].mean(), rel=0.03)


@pytest.mark.parametrize("busy", [20, 1000])
def test_areas_that_are_empty_at_random_keep_nearly_their_total(rng, busy):
    data = table(cells(5), y=rng.poisson(busy * rng.lognormal(0, 0.3, 25) * (rng.random(25) < 0.5)))
    found = bh.fit(data, "y", family="poisson").predict(data)
    assert 1 < found["mean"].sum() / data["y"].sum() < 1.3
