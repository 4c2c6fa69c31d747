"""A family written by the contributors' page works throughout, with no change elsewhere."""

import numpy as np
import pytest
from bounds import assert_binomial
from fields import field, table
from scipy import special, stats

import ball_hausdorff as bh
from ball_hausdorff.covariance import Parameter
from ball_hausdorff.families import FAMILIES, Family

FREEDOM = 5


class Student(Family):
    link_name = None
    is_rate = False
    is_discrete = False
    lowest = -np.inf
    dispersion_name = "dispersion"

    def declare(self, values):
        start = values.var() / 4
        return {"dispersion": Parameter(start, (1e-6 * start, 1e3 * start), (start, 3.0))}

    @property
    def scale(self):
        return np.sqrt(self.parameters["dispersion"])

    def start(self, values):
        return values, self.scale**2

    def log_kernel(self, values, eta):
        return -(FREEDOM + 1) / 2 * np.log1p(((values - eta) / self.scale) ** 2 / FREEDOM)

    def log_constant(self, values):
        return stats.t.logpdf(0, FREEDOM, scale=self.scale)

    def variance(self, eta):
        return self.scale**2 * FREEDOM / (FREEDOM - 2) + 0 * eta

    def cdf(self, values, eta):
        return special.stdtr(FREEDOM, (values - eta) / self.scale)

    def draw(self, eta, rng):
        return eta + self.scale * rng.standard_t(FREEDOM, eta.shape)


@pytest.fixture
def readings(monkeypatch, rng):
    monkeypatch.setitem(FAMILIES, "student", Student)
    xy = rng.uniform(0, 100, (240, 2))
    return table(xy, y=100 + field(0, 30)(xy) + rng.standard_t(FREEDOM, 240))


def test_its_intervals_cover_held_out_rows(readings):
    found = bh.cross_validate(readings, "y", family="student", folds=3).predictions
    assert_binomial(found["observed"].between(found["lower"], found["upper"]))


def test_it_is_estimated_drawn_and_saved(readings, tmp_path):
    model = bh.fit(readings, "y", family="student")
    estimate, error, _ = model.estimates.loc["dispersion"]
    assert abs(estimate - 1) < 3 * error
    found = model.predict(readings[:3])
    draws = model.simulate(readings[:3], 8000, seed=0)
    # The sd of 8,000 such draws is known to 1.6%.
    np.testing.assert_allclose(draws.std(axis=0), found["sd"], rtol=0.05)
    model.save(tmp_path / "fit")
    assert bh.load(tmp_path / "fit").predict(readings[:3]).equals(found)
