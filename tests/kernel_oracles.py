"""Each kernel written out in NumPy, and the inputs that the kernels' tests share."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gamma, gammaln, kv

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import SHAPE, Bound, Parts, Sites

#: A sphere on which a degree is about a unit of length.
SURFACES = [bh.Euclidean(), bh.Sphere(57.0)]

#: One of each formula, and of each way to compute the averaged one.
DIRECTED = [
    bh.Exponential(9, 2.0, 0.5),
    bh.PoweredExponential(9, 0.6),
    bh.Matern(9, 1.3, radius_weight=2),
    bh.SmoothMatern(9, 0.5),
    bh.SmoothMatern(9, 2.2),
    bh.AveragedMatern(9, 0.5),
    bh.AveragedMatern(9, np.pi),
]


def matern(nu, t):
    with np.errstate(invalid="ignore"):
        return np.where(t == 0, 1, 2 ** (1 - nu) / gamma(nu) * t**nu * kv(nu, t))


def radial(kernel, d, gaps):
    """The correlation of a kernel that is no average, from d and |ΔR|."""
    gaps = kernel.radius_weight * gaps
    if isinstance(kernel, bh.SmoothMatern):
        return matern(kernel.nu, np.hypot(d, gaps) / kernel.scale)
    t = (d + gaps) / kernel.scale
    if isinstance(kernel, bh.Matern):
        return matern(kernel.nu, np.sqrt(t))
    return np.exp(-(t ** getattr(kernel, "nu", 1)))


def mixture(nu):
    """The weights and squared lengths of the Gaussians in `AveragedMatern`."""
    top = np.log(1 + 11.4 / nu + np.sqrt(22.8 / nu))
    span = top + 1 / np.hypot(1 / (8.75 / nu + np.sqrt(10.1 / nu)), 1 / 42)
    bend, x = 0.45 / (1 + nu / 1.45), np.linspace(0, 1, 20)
    s = nu * np.exp(top - span * x * (1 - bend + bend * x**2))
    weights = span * (1 - bend + 3 * bend * x**2) / 19 * np.exp(nu * np.log(s) - s - gammaln(nu))
    weights[-1] += max(1 - weights.sum(), 0)
    return weights / weights.sum(), 2 * s


def unit_vectors(centers):
    lon, lat = np.radians(np.atleast_2d(centers)).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def averaged(kernel, centers, radii, space):
    """The correlations of `AveragedMatern`, with every Gaussian."""
    weights, lengths = (values[:, None, None] for values in mixture(kernel.nu))
    spreads = (radii / kernel.scale) ** 2 / 4
    sums = np.add.outer(spreads, spreads)
    totals = lengths + sums
    if not space.angular:
        gaps = cdist(centers, centers, "sqeuclidean") / (2 * kernel.scale**2)
        return (weights * lengths / totals * np.exp(-gaps / totals)).sum(axis=0)
    tilts = cdist(*[unit_vectors(centers)] * 2, "sqeuclidean") / 4
    minors = lengths * totals + 4 * np.outer(spreads, spreads) * tilts * (1 - tilts)
    falls = 2 * (space.radius / kernel.scale) ** 2 * tilts * (lengths + sums * tilts) / minors
    return (weights * np.sqrt(lengths**3 / (minors * totals)) * np.exp(-falls)).sum(axis=0)


def scattered(rng, n, space, counts=None, sources=1, times=None):
    """Sites with some points and some twins. With `counts`, each row has that many parts."""

    def balls(size):
        radii = rng.uniform(0, 4, size) * (rng.random(size) > 0.2)
        return rng.uniform(-15, 15, (size, 2)), radii

    (centers, radii), sets = balls(n), {}
    centers[1], radii[1] = centers[0], radii[0]
    if counts is not None:
        weights = np.concatenate([rng.dirichlet(np.ones(count)) for count in counts])
        sets[SHAPE] = Parts.of(*balls(len(weights)), weights, counts)
    codes = rng.integers(sources, size=n, dtype=np.int32)
    return Sites(space, Parts(centers, radii), codes, sets, times)


def correlations(kernel, sites, values, wanted=(), is_separate=False):
    """The core's matrix, and then that of each derivative."""
    return Bound.to([sites], kernel, values, is_separate).matrices(sites, list(wanted), Job())


def differences(kernel, sites, values, name, is_separate=False, step=1e-5):
    """The derivative by a parameter's logarithm, or by the angle in radians."""

    def at(move):
        value = values[name] + np.degrees(move) if name == "angle" else values[name] * np.exp(move)
        return correlations(kernel, sites, values | {name: value}, (), is_separate)[0]

    return (at(step) - at(-step)) / (2 * step)
