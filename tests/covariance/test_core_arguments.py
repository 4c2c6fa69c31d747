"""The core refuses what it cannot use with an ordinary exception, and never panics."""

import contextlib
import itertools

import numpy as np
import pytest
import shapely

import ball_hausdorff as bh
from ball_hausdorff import _core
from ball_hausdorff._base import Job
from ball_hausdorff.geometry import native_space, read

FAMILIES = ["Exponential", "PoweredExponential", "Matern", "SmoothMatern", "AveragedMatern"]
ODD = [0.0, -1.0, 5e-324, 1e308, np.inf, np.nan]
NO_LABELS, PLANE = np.empty((0, 3)), bh.Euclidean()


def offsets(*values):
    return np.array(values, np.uintp)


def places(n=3, sets=None, labels=NO_LABELS, space=PLANE, dimension=2):
    centers = np.arange(n * dimension, dtype=float).reshape(n, dimension)
    return _core.Sites(native_space(space, dimension), centers, np.ones(n), sets, labels)


def correlation(name="AveragedMatern", wanted=(), is_separate=False, **values):
    return _core.Correlation(name, list(values.items()), list(wanted), True, is_separate)


def matrix(own, x, y, shape, loadings=None, condensed=False):
    _core.covariances([(own, (x, y), 1.0, loadings)], condensed, np.empty(shape), Job())


def field(x, sources=(0, 0, 0)):
    return [(correlation(), x, np.ones(1))], np.array(sources, np.int32), np.ones(len(sources))


def krige(own, neighbors, rows=(0, 1, 2)):
    graph = np.array(rows, np.int32), np.array(neighbors, np.int32)
    return _core.conditionals(own, graph, Job())


REFUSED = {
    "an unknown kernel": lambda: correlation("Gaussian"),
    "an unknown parameter": lambda: correlation(range=1.0),
    "an unknown slope": lambda: correlation(wanted=["range"]),
    "a slope twice": lambda: correlation(wanted=["nu", "nu"]),
    "no scale": lambda: correlation(scale=0.0),
    "a scale that is no number": lambda: correlation(scale=np.nan),
    "an invalid power": lambda: correlation("PoweredExponential", nu=1.5),
    "an empty set": lambda: places(3, (np.ones(3), offsets(0, 0, 3))),
    "offsets past the end": lambda: places(3, (np.ones(3), offsets(0, 4))),
    "no offsets": lambda: places(3, (np.ones(3), offsets())),
    "too few weights": lambda: places(3, (np.ones(2), offsets(0, 3))),
    "too few labels": lambda: places(labels=np.zeros((2, 3))),
    "no terms": lambda: _core.covariances([], False, np.empty((3, 3)), Job()),
    "a short output": lambda: matrix(correlation(), places(), places(), (3, 2)),
    "a condensed rectangle": lambda: matrix(correlation(), places(), places(4), 3, None, True),
    "short loadings": lambda: matrix(correlation(), places(), places(), (3, 3), [np.ones(2)] * 2),
    "time without labels": lambda: matrix(correlation(time_scale=1.0), places(), places(), (3, 3)),
    "sources without labels": lambda: correlation(is_separate=True).variances(places(), Job()),
    "two spaces": lambda: matrix(correlation(), places(), places(space=bh.Sphere()), (3, 3)),
    "three dimensions": lambda: correlation().variances(places(dimension=3), Job()),
    "a short stack": lambda: correlation(wanted=["nu"]).matrices(places(), np.empty((3, 3)), Job()),
    "a variance with derivatives": lambda: correlation(wanted=["nu"]).variances(places(), Job()),
    "a tree of sets": lambda: _core.Tree(places(3, (np.ones(3), offsets(0, 3))), 1, None, Job()),
    "too many neighbours": lambda: _core.Tree(places(), 1, None, Job()).nearest(
        places(1), offsets(4), np.ones(1), Job()
    ),
    "a neighbour past the end": lambda: krige(field(places()), [[3]] * 3),
    "a row past the end": lambda: krige(field(places()), [[0]], [3]),
    "an unknown source": lambda: krige(field(places(), (0, 1, -1)), [[0]] * 3),
    "too few sources": lambda: krige(field(places(4)), [[0]] * 3),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_does_not_fit_is_refused(name):
    with pytest.raises(ValueError, match=r"\w"):
        REFUSED[name]()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("space", [PLANE, bh.Sphere()])
def test_odd_numbers_spoil_only_their_own_rows(family, space):
    rows = np.array([(1.0, 1.0), (2.0, 3.0), *itertools.product(ODD, ODD)])
    names = ["scale", "nu", "radius_weight", "time_scale"]

    def entries(rows, own):
        centers, labels = np.repeat(rows[:, :1], 2, axis=1), np.column_stack([rows, rows[:, 0]])
        x = _core.Sites(native_space(space, 2), centers, rows[:, 1].copy(), None, labels)
        out = np.empty((5, len(rows), len(rows)))
        own.matrices(x, out, Job())
        return out[:, :2, :2]

    for name, value in itertools.product(names, [0.5, *ODD]):
        with contextlib.suppress(ValueError):
            own = correlation(family, names, **{"scale": 1e5, "time_scale": 1.0, name: value})
            assert np.array_equal(entries(rows, own), entries(rows[:2], own), equal_nan=True)


@pytest.mark.parametrize("sphere", [None, 1.0])
@pytest.mark.parametrize("size", ODD)
def test_any_size_gives_parts(sphere, size):
    shapes = [shapely.box(0, 0, 1, 1), shapely.LineString([(0, 0), (0, 0)]), shapely.Point(1, 1)]
    paths, sizes = read(shapes).paths("a test"), np.full(3, size)
    counts, fields = _core.split(paths, np.zeros((3, 2)), sphere, (sizes, np.ones(3), 0.125), Job())
    assert np.isfinite(fields).all()
    assert fields[3::5].sum() == pytest.approx(3)
    assert counts.max() <= 64
    with pytest.raises(ValueError, match="a centre and a tolerance"):
        _core.split(paths, np.zeros((2, 2)), sphere, (sizes, np.ones(3), 0.125), Job())
