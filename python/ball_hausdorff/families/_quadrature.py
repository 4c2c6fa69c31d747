"""The Gauss–Hermite rule for the mean of a function of a standard normal."""

import numpy as np

NODES, _HEIGHTS = np.polynomial.hermite_e.hermegauss(24)
WEIGHTS = _HEIGHTS / _HEIGHTS.sum()
