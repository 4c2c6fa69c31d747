"""Rules for the mean of a function of a normal variable."""

from collections.abc import Callable

import numpy as np

from .._base import Floats

#: Gauss and Hermite's rule, for a smooth function of a standard normal.
NODES, _HEIGHTS = np.polynomial.hermite_e.hermegauss(24)
WEIGHTS = _HEIGHTS / _HEIGHTS.sum()
#: Gauss and Legendre's rule from −1 to 1, which can start at a corner.
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(32)
#: A normal has next to nothing beyond so many sds.
REACH = 6.5
#: Rows integrated at once, which then stay in the cache.
BATCH = 2**10


def normal_moments(
    function: Callable[[Floats], Floats],
    mean: Floats,
    variance: Floats,
    floor: float = -np.inf,
    peak: Floats | float = 0.0,
) -> Floats:
    """The mean of a ``function`` of a normal, its variance and the mean of its slope, stacked.

    The function is 0 below the ``floor``. The integrands have their ``peak`` so far above the mean.
    """
    # Rounding would swamp a smaller spread, over which the function is as good as straight.
    sd = np.sqrt(np.maximum(variance, 1e-12))
    high = REACH + peak / sd
    low = np.clip((floor - mean) / sd, -REACH, high)
    # About the median, the two moments do not cancel.
    origin = np.where(low > -REACH, 0, function(mean))
    rows = np.reshape(
        np.broadcast_arrays(mean, sd, origin, (high + low) / 2, (high - low) / 2), (5, -1)
    )
    sums = np.empty((3, mean.size))
    for start in range(0, mean.size, BATCH):
        means, sds, origins, middles, halves = rows[:, start : start + BATCH, None]
        z = middles + halves * _POINTS
        gaps = function(means + sds * z) - origins
        weighted = gaps * np.exp(-z * z / 2) * (halves / np.sqrt(2 * np.pi) * _WIDTHS)
        # The last is the slope, by Stein's lemma.
        sums[:, start : start + BATCH] = [
            np.einsum("ij,ij->i", weighted, other) for other in (np.ones_like(z), gaps, z)
        ]
    first, second, slope = sums.reshape(3, *mean.shape)
    return np.maximum([origin + first, (second - first**2) * variance / sd**2, slope / sd], 0)
