"""Slow, plain twins of the fast paths."""

from itertools import combinations, product

import mpmath as mp
import numpy as np
from scipy.optimize import linprog

EARTH = 6_371_008.8
#: Enough digits that nearly dependent supports still solve exactly.
DIGITS = 60


def _smallest_ball(points):
    """The circumball that covers the points and is a convex combination of its support."""
    tiny = mp.mpf(10) ** -40
    for size in range(1, len(points[0]) + 2):
        for base, *others in combinations(points, size):
            edges = [other - base for other in others]
            weights = []
            if edges:
                gram = mp.matrix([[mp.fdot(a, b) for b in edges] for a in edges])
                try:
                    weights = mp.lu_solve(gram, mp.matrix([mp.fdot(a, a) / 2 for a in edges]))
                except (ZeroDivisionError, TypeError):
                    continue
            if min([1 - sum(weights), *weights]) < -tiny:
                continue
            center = sum((w * edge for w, edge in zip(weights, edges, strict=True)), base)
            radius = mp.norm(base - center)
            if all(mp.norm(point - center) <= radius * (1 + tiny) for point in points):
                return center, radius
    raise AssertionError("no support covers the points")


@mp.workdps(DIGITS)
def ball(points):
    center, radius = _smallest_ball([mp.matrix(p) for p in np.unique(points, axis=0).tolist()])
    return np.array(center.tolist(), float).ravel(), float(radius)


def _unit_vector(lon, lat):
    lon, lat = mp.mpf(float(lon)) / 180, mp.mpf(float(lat)) / 180
    return mp.matrix([mp.cospi(lat) * mp.cospi(lon), mp.cospi(lat) * mp.sinpi(lon), mp.sinpi(lat)])


@mp.workdps(DIGITS)
def cap_radius(points):
    """In metres, for points within a hemisphere."""
    return float(EARTH * mp.asin(_smallest_ball([_unit_vector(*p) for p in points])[1]))


@mp.workdps(DIGITS)
def great_circle(a, b):
    a, b = _unit_vector(*a), _unit_vector(*b)
    return float(2 * EARTH * mp.atan2(mp.norm(a - b), mp.norm(a + b)))


def l1_ball(points):
    """The tie rule of bh.Manhattan, by one linear programme for each coordinate."""
    p = points.shape[1]
    signs = np.array(list(product([-1.0, 1.0], repeat=p)))
    rows, limits = -np.column_stack([np.ones(len(signs)), signs]), -(signs @ points.T).max(axis=1)
    extremes = []
    for order in (1, -1):
        bounds = [(None, None)] * (p + 1)
        for k in range(p + 1):
            best = linprog(np.eye(p + 1)[k] * (order if k else 1), rows, limits, bounds=bounds).x
            bounds[k] = (best[k] - 1e-12, best[k] + 1e-12)
        extremes.append(best)
    middle = np.mean(extremes, axis=0)
    return middle[1:], middle[0]
