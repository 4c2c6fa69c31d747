"""Quantiles that come from a table are those of a search at each target."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ball_hausdorff.families import FAMILIES, LINKS, Power
from ball_hausdorff.model._responses import Responses

ROWS = 10_000
LOG, BENT = LINKS["log"], Power(0.4, 2.0, 0.1)
#: The family, its link, its parameters, and the range of the sizes.
CASES = {
    "few cases": ("poisson", LOG, {"nugget": 0.0}, (1, 1)),
    "overdispersed": ("poisson", BENT, {"nugget": 2.0}, (1, 1)),
    "populations": ("poisson", LOG, {"nugget": 0.02}, (3, 3000)),
    "populations under a power": ("poisson", BENT, {"nugget": 0.1}, (1, 30)),
    "presence": ("binomial", LINKS["logit"], {}, (1, 1)),
    "trials": ("binomial", LINKS["logit"], {}, (1, 40)),
    "catches": ("tweedie", LOG, {"dispersion": 2.0, "power": 1.6}, (1, 1)),
    "lumpy catches": ("tweedie", BENT, {"dispersion": 0.5, "power": 1.15}, (1, 1)),
}


def responses(case, rng):
    name, link, parameters, sizes = CASES[case]
    sizes = np.exp(rng.uniform(*np.log(sizes), ROWS)).round()
    parameters = {key: np.full(ROWS, value) for key, value in parameters.items()}
    family = FAMILIES[name](link, sizes, parameters)
    means, sds = rng.normal(0, 1.5, (1, ROWS)), rng.uniform(0.2, 0.9, (1, ROWS))
    return Responses(link, means, sds**2, [family], np.zeros(ROWS, np.int32))


@pytest.fixture
def searched(monkeypatch):
    """The number of rows that each call left to the search."""
    counts, search = [], Responses._searched
    monkeypatch.setattr(
        Responses,
        "_searched",
        lambda self, rows, *rest: counts.append(len(rows)) or search(self, rows, *rest),
    )
    return counts


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("p", [0.025, 0.5, 0.975])
def test_each_quantile_is_where_the_cdf_reaches_its_level(rng, searched, case, p):
    found = responses(case, rng)
    quantiles = found.quantile(p)
    # A count is exact. An amount is within a thousandth of its spread and its way into the tail.
    middle, width, _ = found._scales
    above, below = [(width + np.abs(quantiles - middle)) / 1000] * 2
    if found.families[0].is_discrete:
        above, below = 0, 1
    assert (found.cdf(quantiles + above) >= p).all()
    assert (found.cdf(quantiles - below) < p).all()
    assert searched[0] < ROWS, "the table settled no row"


def test_each_source_has_its_own_table(rng):
    found = responses("few cases", rng)
    sources = np.arange(ROWS, dtype=np.int32) % 2
    family = replace(found.families[0], parameters={"nugget": np.where(sources, 0.0, 1.5)})
    found = replace(found, families=[family], sources=sources)
    # A mixture of two like draws has no table.
    twice = replace(
        found,
        means=found.means.repeat(2, 0),
        variances=found.variances.repeat(2, 0),
        families=[family] * 2,
    )
    assert_array_equal(found.quantile(0.9), twice.quantile(0.9))
