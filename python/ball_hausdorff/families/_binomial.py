"""Cases out of trials."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from .._base import Floats
from ._family import Family, Fault, are_whole


class Binomial(Family):
    """Binomial, with the log odds η in each trial."""

    name = "binomial"
    link_name = "logit"
    size_option = "trials"

    @property
    def highest(self) -> Floats:
        return self.sizes

    def faults(self, values: Floats) -> Iterator[Fault]:
        yield from super().faults(values)
        remedy = "name the column of trials with trials=, or correct those rows"
        yield values + (self.sides > 0) > self.sizes * (1 + 1e-9), "is above its trials", remedy
        if are_whole(values * self.sizes, values) and np.nanmax(values) <= 1:
            remedy = "give the number of cases, which is that times the trials"
            yield values % 1 > 0, "holds proportions", remedy

    def start(self, values: Floats) -> tuple[Floats, Floats]:
        cases = values + 0.5
        others = np.maximum(self.sizes - values, 0) + 0.5
        return np.log(cases / others), 1 / cases + 1 / others

    def log_kernel(self, values: Floats, eta: Floats) -> Floats:
        return np.asarray(values * eta - self.sizes * np.logaddexp(0, eta))

    def log_constant(self, values: Floats) -> Floats:
        trials = self.sizes
        return np.asarray(-special.betaln(values + 1, trials - values + 1) - np.log(trials + 1))

    def variance(self, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray(self.sizes * odds / (1 + odds) ** 2)

    def cdf(self, values: Floats, eta: Floats) -> Floats:
        is_all = values >= self.sizes
        others = np.where(is_all, 1, self.sizes - values)
        return np.where(is_all, 1, special.betainc(others, values + 1, special.expit(-eta)))

    def draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        trials = np.round(self.sizes).astype(np.int64)
        return np.asarray(rng.binomial(trials, special.expit(eta)), float)
