"""Cod's Tweedie power, from a dense Laplace approximation that shares no code with the library.

sdmTMB publishes 1.58, for a field that is linear between knots at least 10 km apart. What such a
field cannot follow is left to the family, and raises its power.
"""

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, spatial, special

import ball_hausdorff as bh

AMOUNTS = np.arange(1.0, 400)[:, None]


def exponential(h):
    return np.exp(-h)


def whittle(h):
    """The Matérn correlation with ν = 1, which sdmTMB uses."""
    h = np.maximum(h, 1e-9)
    return h * special.k1(h)


def mesh(xy, cutoff):
    """Knots no closer than ``cutoff``, and the matrix that interpolates between them."""
    knots = xy[:1]
    for place in xy:
        if np.hypot(*(knots - place).T).min() > cutoff:
            knots = np.vstack([knots, place])
    hull = xy[spatial.ConvexHull(xy).vertices]
    knots = np.vstack([knots, hull + 0.2 * (hull - xy.mean(axis=0))])
    triangles = spatial.Delaunay(knots)
    homes = triangles.find_simplex(xy)
    affine = triangles.transform[homes]
    weights = np.einsum("ijk,ik->ij", affine[:, :2], xy - affine[:, 2])
    weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
    pattern = triangles.simplices[homes].ravel(), 3 * np.arange(len(xy) + 1)
    return knots, sparse.csr_array((weights.ravel(), *pattern), (len(xy), len(knots)))


def log_density(y, mean, dispersion, power):
    """The sum over the rows, each as a series over its number of gamma amounts."""
    number = mean ** (2 - power) / dispersion / (2 - power)
    scale = (dispersion * (power - 1) * mean ** (power - 1))[y > 0]
    shapes = AMOUNTS * (2 - power) / (power - 1)
    terms = AMOUNTS * np.log(number[y > 0]) + shapes * np.log(y[y > 0] / scale)
    terms -= special.gammaln(AMOUNTS + 1) + special.gammaln(shapes)
    positive = special.logsumexp(terms, axis=0) - y[y > 0] / scale - np.log(y[y > 0])
    return positive.sum() - number.sum()


def laplace_power(y, regressors, knots, interpolation, correlation):
    """The power at the peak of the marginal likelihood, and that peak."""
    lags = spatial.distance.pdist(knots)
    design = sparse.hstack([interpolation, regressors], "csr")
    mode = np.zeros(design.shape[1])
    mode[len(knots)] = np.log(y.mean())

    def deviance(values):
        variance, scale, dispersion = np.exp(values[:3])
        power = values[3] / 10
        field = spatial.distance.squareform(correlation(lags / scale)) + np.eye(len(knots))
        prior = linalg.block_diag(np.linalg.inv(variance * field), np.eye(3) / 1e4)
        step = np.inf
        while np.abs(step).max() > 1e-6:
            mean = np.exp(design @ mode)
            up, down = y * mean ** (1 - power) / dispersion, mean ** (2 - power) / dispersion
            curvature = sparse.diags_array((power - 1) * up + (2 - power) * down)
            factor = linalg.cho_factor(prior + design.T @ curvature @ design)
            step = linalg.cho_solve(factor, design.T @ (up - down) - prior @ mode)
            mode[:] += step / max(1, np.abs(step).max() / 2)
        penalty = mode @ prior @ mode + 2 * np.log(factor[0].diagonal()).sum()
        return penalty - np.linalg.slogdet(prior)[1] - 2 * log_density(y, mean, dispersion, power)

    start = [1.3, 1.7, 2.3, 14.5]
    options = {"initial_tr_radius": 0.3, "final_tr_radius": 0.01}
    peak = optimize.minimize(deviance, start, method="COBYQA", options=options)
    return peak.x[3] / 10, -peak.fun / 2


@pytest.fixture
def tows(real_map):
    cod = real_map("cod")
    depth = np.log(cod["depth"] / cod["depth"].median())
    return cod.assign(one=1.0, depth=depth, squared=depth**2)


def arrays(tows):
    regressors = tows[["one", "depth", "squared"]].to_numpy()
    return tows["density"].to_numpy(), regressors, tows.get_coordinates().to_numpy() / 1000


@pytest.mark.parametrize("cutoff", [10, 5, 2.5])
def test_a_field_on_a_mesh(report, tows, cutoff):
    y, regressors, xy = arrays(tows)
    power, peak = laplace_power(y, regressors, *mesh(xy, cutoff), whittle)
    report(f"Cod, knots {cutoff} km apart: power; log-likelihood", f"{power:.3f}; {peak:.0f}")


def test_the_field_itself(report, tows):
    y, regressors, xy = arrays(tows)
    power, peak = laplace_power(y, regressors, xy, sparse.eye_array(len(y)), exponential)
    model = bh.fit(tows, "density", family="tweedie", covariates=["depth", "squared"])
    found, error = model.estimates.loc["power", ["estimate", "se"]]
    report("Cod, no mesh: power; log-likelihood", f"{power:.3f}; {peak:.0f}", f"fit: {found:.3f}")
    assert found == pytest.approx(power, abs=3 * error)
