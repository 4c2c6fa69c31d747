"""Whole records, means as neighbours and series, each against a dense solve."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.covariance import (
    SHAPE,
    Coincident,
    Covariance,
    Parameter,
    Parts,
    Sites,
    Term,
    cut_periods,
)
from ball_hausdorff.solvers import _levels, _means, _records
from ball_hausdorff.solvers._kriging import Kriging
from ball_hausdorff.solvers._solver import KrigingSystem

JOB = Job(1)
#: The neighbours of a tile. Over 72 sites then need tiles, and up to 24 places are one record.
SIZE = 12
#: The covariances are of order 1, and their condition numbers are below 10⁶.
ROUNDING = 1e-8


def covariance(rng, kernel):
    """Weather, levels, what a time shares, each source's own field, and noise on one geometry."""
    values = {"range": 40, "near": 5, "nu": 0.5, "brief": 1e-12, "nugget": 0.1, "sign": -0.7}
    values |= {name: np.exp(rng.uniform(-3, 3)) for name in ("fast", "slow")}
    values |= {name: rng.uniform(0.3, 2) for name in "abcde"}
    parameters = {name: Parameter(value) for name, value in values.items()}
    parameters["sign"] = Parameter(-0.7, transform="linear")
    nu = {"nu": "nu"} if kernel.is_mean else {}
    terms = (
        Term(kernel, {"scale": "range", "time_scale": "fast", **nu}, (("a",), ("a", "sign"))),
        Term(kernel, {"scale": "near", **nu}, (("b",), ("b",))),
        Term(kernel, {"time_scale": "slow"}, (("c",), None)),
        Term(kernel, {"scale": "near", "time_scale": "slow", **nu}, (("d",),) * 2, True),
        Term(Coincident(), {"time_scale": "brief"}, (("e",), ("e", "sign"))),
    )
    return Covariance(parameters, terms, ("nugget",) * 2, (None,) * 2)


def sites_at(centers, sources, times, weights=None):
    """Points, or with ``weights`` shapes of two discs each."""
    balls = Parts(centers, np.full(len(centers), 0.0 if weights is None else 3.0))
    sites = Sites(bh.Euclidean(), balls, sources.astype(np.int32), times=times)
    if weights is None:
        return sites
    pairs = (centers[:, None] + [[-2, 0], [2, 0]]).reshape(-1, 2)
    shares = np.column_stack([weights, 1 - weights]).ravel()
    return sites.with_shape(Parts.of(pairs, np.ones(len(pairs)), shares, np.full(len(centers), 2)))


def world(seed, kind, places=14, times=20):
    """A system, its sites, and targets at old and new places, before, among and after the times."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 100, (places, 2))
    # The two sources share some places.
    xy[1:6:2] = xy[0:6:2]
    place, step = np.nonzero(rng.random((places, times)) < 0.7)
    edges = np.cumsum(rng.uniform(0.5, 1.5, times + 1))
    periods = np.column_stack([edges[1:] + edges[:-1], np.diff(edges)]) / 2
    if kind in ("instants", "bh", "shapes", "reweighted"):
        periods[:, 1] = 0
    when = periods[step]
    if kind == "bh periods":
        when[:, 1] = rng.choice([0.1, 0.2], len(when))
    if kind == "spanning":
        when[::9, 1] = rng.uniform(2, 6, len(when[::9]))
    weights = {"shapes": np.full(len(place), 0.3), "reweighted": rng.uniform(0.1, 0.9, len(place))}
    sites = sites_at(xy[place], place % 2, when, weights.get(kind))
    kernel = bh.Exponential() if kind.startswith("bh") else bh.AveragedMatern()
    noise = rng.uniform(0.01, 0.5, len(sites))
    system = KrigingSystem(covariance(rng, kernel), noise, rng.normal(size=(len(sites), 2)))

    count = 240
    centers = np.vstack([xy[rng.integers(places, size=40)], rng.uniform(0, 100, (count - 40, 2))])
    wanted = np.column_stack([rng.uniform(-5, times + 8, count), rng.choice([0, 0.3, 7], count)])
    wanted[:20] = periods[rng.integers(times, size=20)]
    # So many with one period are kriged together.
    wanted[60:] = times / 2, rng.choice([0, 4])
    shares = np.full(count, 0.6) if kind in weights else None
    return system, sites, sites_at(centers, rng.integers(2, size=count), wanted, shares)


def dense(system, sites, targets, functions=None):
    """Kriging from all the sites, or from some linear ``functions`` of them with extra noise."""
    covariance, sides = system.covariance, [sites, targets]
    functions, extra = functions or (np.eye(len(sites)), np.zeros(len(sites)))
    among = covariance.matrix(sites, sites, JOB, sides) + np.diag(system.noise)
    between = functions @ covariance.matrix(sites, targets, JOB)
    weights = np.linalg.solve(functions @ among @ functions.T + np.diag(extra), between)
    variances = covariance.variances(targets, JOB, sides) - (weights * between).sum(axis=0)
    return weights.T @ functions @ system.columns, variances, weights


def assert_exact(system, sites, targets):
    found = Kriging(sites, system.covariance, SIZE, JOB).krige([system], targets, JOB)[0]
    columns, variances, _ = dense(system, sites, targets)
    assert_allclose(found.columns, columns, atol=ROUNDING)
    assert_allclose(found.variances, variances, atol=ROUNDING)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["instants", "periods", "spanning", "shapes", "reweighted", "bh"])
def test_whole_records_are_exact_kriging(kind, seed):
    system, sites, targets = world(seed, kind)
    assert_exact(system, sites, replace(targets, is_latent=bool(seed % 2)))


def test_each_part_of_a_period_may_have_its_own_weight(rng):
    system, sites, targets = world(0, "shapes")
    targets = replace(targets[:70], is_latent=True)
    parts = cut_periods(targets.parts(SHAPE), targets.times, np.where(targets.times[:, 1], 5, 1))
    weights = rng.uniform(0.1, 1, len(parts.radii))
    weights /= np.bincount(parts.owners, weights)[parts.owners]
    assert_exact(system, sites, targets.with_shape(replace(parts, weights=weights)))


def test_a_record_too_long_to_keep_still_gives_exact_means_over_periods(monkeypatch):
    monkeypatch.setattr(_records, "_QUICK", 0)
    system, sites, targets = world(1, "periods")
    middles, halves = targets.times.T
    assert_exact(system, sites, targets[np.flatnonzero((halves > 3) & (abs(middles - 10) < 9))])


def test_readings_without_noise_are_honoured():
    system, sites, _ = world(2, "instants")
    system = replace(system, noise=0 * system.noise)
    found = Kriging(sites, system.covariance, SIZE, JOB).krige([system], sites, JOB)[0]
    assert_allclose(found.columns, system.columns, atol=ROUNDING)


def tiled(kriging, system, targets):
    """For each tile: its targets, its weights, and its neighbours as functions of the sites."""
    sites = kriging.sites
    averaging = kriging._means.extended(system, [sites, targets], JOB).averaging.toarray()
    functions = np.vstack([np.eye(len(sites)), averaging])
    extra = np.append(np.zeros(len(sites)), _means._SLACK * averaging**2 @ system.noise)
    for members, rows, weights in kriging.tiling.tiles(targets, JOB).each():
        yield rows, weights, (functions[members], extra[members])


@pytest.mark.parametrize("kind", ["instants", "periods", "spanning", "shapes", "bh", "bh periods"])
def test_a_tile_krigs_exactly_from_its_readings_and_means(kind):
    system, sites, targets = world(3, kind, places=8)
    targets = targets[:30].merged()
    kriging = Kriging(sites, system.covariance, SIZE, JOB, is_rough=True)
    expected = np.zeros((30, 3))
    has_means = False
    for rows, weights, functions in tiled(kriging, system, targets):
        columns, variances, _ = dense(system, sites, targets[rows], functions)
        expected[rows] += weights[:, None] * np.column_stack([columns, variances])
        has_means |= functions[1].any()
    assert has_means
    assert_allclose(np.column_stack(kriging.krige([system], targets, JOB)[0]), expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["instants", "spanning"])
def test_a_period_in_pieces_has_the_variance_of_its_definition(kind, monkeypatch):
    monkeypatch.setattr(Kriging, "_records", None)
    monkeypatch.setattr(_means, "_SLACK", 0)
    system, sites, targets = world(4, kind, places=8, times=60)
    target = replace(targets[50:51], times=np.array([[30.0, 28]]), is_latent=True)
    # Kriging each site's own column shows its weight.
    system = replace(system, columns=np.eye(len(sites)))
    kriging = Kriging(sites, system.covariance, SIZE, JOB)
    assert kriging.tiling.is_wide(kriging.cut(target), JOB).all()
    (weights,), (variance,) = kriging.krige([system], target, JOB)[0]
    covariance = system.covariance
    among = covariance.matrix(sites, sites, JOB, [target]) + np.diag(system.noise)
    expected = covariance.variances(target, JOB) + weights @ among @ weights
    expected -= 2 * weights @ covariance.matrix(sites, target, JOB)
    assert variance == pytest.approx(expected[0], rel=1e-6)
    assert set(np.flatnonzero(weights)) <= set(kriging.used(target, JOB))


def test_fused_areas_have_means_unless_they_are_too_many_for_exact_levels(monkeypatch):
    areas, points = (world(5, kind)[1] for kind in ("shapes", "instants"))
    fused = Sites.joined([areas, points])
    assert _means.Means(fused).firsts.min() < len(areas)
    monkeypatch.setattr(_levels, "_WORK_A_ROW", 0)
    assert len(_means.Means(areas).firsts)
    means = _means.Means(fused)
    assert min(means.firsts.min(), means.lone.min()) >= len(areas)


@pytest.mark.parametrize("starts", [[0, 0, 3], [0, 2], [0, 3], []])
def test_the_core_refuses_readings_that_make_no_series(starts):
    system, sites, _ = world(0, "instants")
    correlation = system.covariance.field(sites, system.noise, [sites])[0][0][0]
    backwards = np.array([[0.0, 0], [2, 0], [1, 0]])
    with pytest.raises(ValueError, match="do not make series"):
        correlation.with_series(np.array(starts, np.uintp), backwards, np.ones(3), JOB)
