"""Each stage of the search, on a case that goes wrong without it.

The exchange of two fields' roles is tested with fusion, and directions with anisotropy.
"""

import numpy as np
import pytest
from fields import field, table
from scipy.spatial.distance import cdist

import ball_hausdorff as bh
from ball_hausdorff.model import Structure
from ball_hausdorff.solvers import _approximation, _scoring, _search


def draw(rng, xy, scale):
    return np.linalg.cholesky(np.exp(-cdist(xy, xy) / scale)) @ rng.normal(size=len(xy))


@pytest.fixture
def with_and_without(monkeypatch):
    """Gives a call's result, and then its result with one attribute replaced."""

    def run(call, owner, name, value=lambda *_: None):
        first = call()
        monkeypatch.setattr(owner, name, value)
        return first, call()

    return run


def test_a_restart_finds_the_higher_of_two_peaks(with_and_without):
    rng = np.random.default_rng(6)
    xy = rng.uniform(0, 100, (60, 2))
    data = table(xy, y=draw(rng, xy, 3) + 0.6 * draw(rng, xy, 100))

    def peak(scale=None):
        return bh.fit(data, "y", kernel=bh.SmoothMatern(scale, 2.5), by_source=()).log_likelihood

    highest = max(map(peak, np.geomspace(0.3, 100, 12)))
    found, without = with_and_without(peak, _search, "_RESTART", -np.inf)
    assert found > highest - 0.01
    assert without < highest - 1


def test_neighbours_follow_a_direction_as_it_is_learnt(with_and_without, rng):
    xy = rng.uniform(0, 100, (500, 2))
    data = table(xy, y=draw(rng, xy / [20, 1], 4))
    kernel = bh.Exponential(anisotropy=None, angle=None)

    def peak(neighbors=10):
        return bh.fit(data, "y", kernel=kernel, by_source=(), neighbors=neighbors).log_likelihood

    exact = peak(None)
    found, without = with_and_without(peak, _search._Search, "follow_metric")
    assert exact - found < (exact - without) / 4


def test_a_crowd_does_not_fill_the_neighbours(with_and_without, rng):
    places = rng.uniform(0, 100, (40, 2))
    xy = places.repeat(20, axis=0) + rng.normal(0, 1e-3, (800, 2))
    data = table(xy, y=draw(rng, places, 30).repeat(20) + rng.normal(0, 1, 800))

    def mean(neighbors=8):
        model = bh.fit(data, "y", kernel=bh.Exponential(30, 1), nugget=1, neighbors=neighbors)
        return model.log_likelihood

    exact = mean(None)
    found, without = with_and_without(mean, _search._Search, "pool_crowds")
    assert abs(found - exact) < abs(without - exact) / 4


def test_secants_save_steps_where_the_information_is_rough(with_and_without, real_map):
    def steps():
        options = {"family": "poisson", "covariates": ["elev", "strat"]}
        return bh.fit(real_map("league/moose"), "count", **options).iterations

    model = _scoring.LocalModel
    found, without = with_and_without(
        steps,
        _scoring,
        "LocalModel",
        lambda objective, _, multipliers: model(objective, (), multipliers),
    )
    assert found < 0.8 * without


def test_zeros_go_to_a_gamma_factor_or_to_a_power_by_the_likelihood(with_and_without, real_map):
    moose = real_map("league/moose")

    def peaks():
        folds = (moose[moose["fold"] != fold] for fold in range(5))
        fits = [bh.fit(t, "count", family="poisson", covariates=["elev", "strat"]) for t in folds]
        return np.array([own.log_likelihood - 17.5 * own.params["link_power"] for own in fits])

    found, without = with_and_without(peaks, _search, "_OVERDISPERSED", np.inf)
    assert (found - without).max() > 1


def test_a_field_does_not_take_the_part_of_a_large_gamma_factor(with_and_without):
    rng = np.random.default_rng(3)
    xy = rng.uniform(0, 100, (300, 2))
    rates = 30 * np.exp(0.5 * field(3, 25)(xy)) * rng.gamma(1 / 1.5, 1.5, 300)
    data = table(xy, y=rng.poisson(rates))
    found, without = with_and_without(
        lambda: bh.fit(data, "y", family="poisson"), Structure, "_vary_dispersions"
    )
    estimate, error, _ = found.estimates.loc["nugget"]
    assert abs(estimate - 1.5) < 3 * error
    assert found.log_likelihood > without.log_likelihood + 3


@pytest.mark.filterwarnings("ignore::ball_hausdorff.ConvergenceWarning")
def test_sweeps_settle_the_intercept_of_a_rare_event_first(with_and_without):
    rng = np.random.default_rng(1)
    xy = rng.uniform(0, 100, (400, 2))
    data = table(xy, y=np.minimum(rng.poisson(0.01 * np.exp(1.5 * field(1, 12)(xy))), 1))
    found, without = with_and_without(
        lambda: bh.fit(data, "y", family="binomial"), _approximation, "_SWEEPS", 1
    )
    assert found.converged
    assert found.iterations < without.iterations / 2
