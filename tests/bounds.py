"""Bounds for statistical tests, from theory rather than from the output."""

import numpy as np
from scipy import stats

#: The chance that one statistical check fails although the code is right.
FALSE_ALARM = 0.002


def assert_covers(shares, level=0.95):
    """Check the coverage of intervals, given its share in each of several independent worlds.

    Intervals in one world miss together, so the standard error is taken across worlds. It is
    at least 0.5%, since a few worlds can agree by chance.
    """
    error = max(stats.sem(shares), 0.005)
    margin = stats.t.isf(FALSE_ALARM / 2, len(shares) - 1) * error
    assert abs(np.mean(shares) - level) < margin, f"{np.mean(shares):.3f} ± {margin:.3f}"


def assert_binomial(hits, chance=0.95):
    """Check that independent events, given as booleans, happen with this ``chance``."""
    hits = np.ravel(hits)
    assert stats.binomtest(int(hits.sum()), hits.size, chance).pvalue > FALSE_ALARM, hits.mean()
