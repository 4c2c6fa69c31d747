"""Each public function through each door, against what an expert would use instead.

Every figure is a ratio of best times in one run. Set BH_SIMD=Avx2 to try a narrower machine.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from timeit import Timer

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import linalg
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import ball_hausdorff as bh
from ball_hausdorff import _core
from ball_hausdorff.geometry import unit_vectors

SPACES = {"plane": bh.Euclidean(), "sphere": bh.Sphere()}


@pytest.fixture(autouse=True)
def _simd():
    widest = _core.simd_levels()[-1]
    _core.limit_simd(os.environ.get("BH_SIMD", widest))
    yield
    _core.limit_simd(widest)


def duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"


@pytest.fixture
def survey(report):
    """Times ours and a peer in turn, and reports the ratio beside the ``most`` that it may be."""

    def run(work, ours, peer, most=None, rounds=7):
        timers = Timer(ours), Timer(peer)
        # A call of microseconds is repeated, so that the clock does not matter.
        repeats = [max(1, int(0.005 / timer.timeit(1))) for timer in timers]
        times = [
            [t.timeit(n) / n for t, n in zip(timers, repeats, strict=True)] for _ in range(rounds)
        ]
        mine, theirs = np.min(times, axis=0)
        target = (
            "" if most is None else f"≤ {most:.3g}" + " **MISSED**" * bool(mine > most * theirs)
        )
        report(work, f"{mine / theirs:.3g} ({duration(mine)}, {duration(theirs)})", target)

    return run


def fill(n):
    """A new n × n array, written on every core."""
    out = np.empty((n, n))
    cores = os.cpu_count()
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(lambda part: part.fill(1.0), np.array_split(out, cores)))


def scattered(rng, n, space="plane", size=1.0):
    centers = rng.uniform([-180, -90], [180, 90], (n, 2))
    return bh.Balls(centers, size * rng.random(n), space=SPACES[space])


@pytest.fixture(scope="module")
def brazil(real_map):
    return real_map("brazil_municipalities").to_crs(5880)


@pytest.mark.parametrize(("space", "most"), [("plane", 1.3), ("sphere", 2.2)])
def test_square_matrix(survey, rng, space, most):
    ours = partial(bh.pairwise, scattered(rng, 10_000, space))
    survey(f"10,000² bh, {space}; filling an array", ours, partial(fill, 10_000), most, 15)


def test_square_exponential(survey, rng):
    ours = partial(bh.Exponential(50), scattered(rng, 10_000))
    survey("10,000² `Exponential`; filling an array", ours, partial(fill, 10_000), 2.1, 15)


def test_matrix_of_a_map(survey, brazil):
    def peer():
        circles = shapely.minimum_bounding_circle(brazil.geometry.array)
        centers = shapely.get_coordinates(shapely.centroid(circles))
        radii = shapely.minimum_bounding_radius(brazil.geometry.array)[:, None]
        matrix = cdist(centers, centers)
        matrix += cdist(radii, radii, "cityblock")

    survey("`pairwise`, Brazil; shapely and `cdist`", partial(bh.pairwise, brazil), peer, 1 / 18)


def test_tall_matrix(survey, rng):
    x, y = scattered(rng, 10**6), scattered(rng, 3)
    peer = partial(cdist, x.centers, y.centers)
    survey("10⁶ × 3 bh; `cdist` of the centres", partial(bh.pairwise, x, y), peer, 0.5, 15)


def test_nearest(survey, rng):
    x, y = scattered(rng, 10**6), scattered(rng, 200_000)
    points, queries = x.embed(), y.embed()
    survey(
        "Index 10⁶ balls, 10 nearest of 200,000; `cKDTree`",
        lambda: bh.NeighborIndex(x).query(y, 10),
        lambda: cKDTree(points).query(queries, 10, workers=-1),
        0.5,
        3,
    )


@pytest.mark.parametrize("r", [0.3, 1.5])
def test_radius(survey, rng, r):
    x, y = scattered(rng, 10**6, size=0), scattered(rng, 100_000, size=0)
    index, tree = bh.NeighborIndex(x), cKDTree(x.centers)
    found = np.mean([len(rows) for rows in index.query_radius(y[:1000], r)[1]])
    survey(
        f"`query_radius`, 100,000 with {found:.0f} each; `cKDTree`, without distances",
        partial(index.query_radius, y, r),
        partial(tree.query_ball_point, y.centers, r, workers=-1),
        1,
        3,
    )


def test_two_boxes(survey):
    a, b = shapely.box(0, 0, 1, 1), shapely.box(2, 2, 5, 5)
    peer = partial(shapely.minimum_bounding_radius, [a, b])
    survey("`distance` of two boxes; their radii in shapely", partial(bh.distance, a, b), peer, 10)


@pytest.mark.parametrize(("name", "metres", "most"), [("Glasgow", 1, 0.5), ("Brazil", 100, None)])
def test_two_versions_of_a_map(survey, real_map, brazil, name, metres, most):
    zones = (brazil if name == "Brazil" else real_map("glasgow_iz")).geometry
    simple = zones.simplify(metres)
    survey(
        f"Exact Hausdorff, {name} against itself simplified by {metres} m; GEOS's vertex distance",
        partial(bh.distance, zones, simple, metric="hausdorff"),
        partial(shapely.hausdorff_distance, zones.array, simple.array),
        most,
        5 if most else 1,
    )


def test_matching_two_versions_of_a_map(survey, brazil):
    simple = brazil.simplify(100)
    survey(
        "Match Brazil to a simplified copy by Hausdorff; measuring the known matches",
        lambda: bh.NeighborIndex(brazil, metric="hausdorff").query(simple),
        partial(bh.distance, brazil, simple, metric="hausdorff"),
        1.5,
        2,
    )


def test_hausdorff_on_the_sphere(survey, brazil):
    zones = brazil[::8]
    ours, peer = (partial(bh.pairwise, x, metric="hausdorff") for x in (zones.to_crs(4326), zones))
    survey(f"{len(zones)}² Hausdorff, sphere; the plane", ours, peer, rounds=3)


def test_smallest_eigenvalue(survey, rng):
    matrix = bh.Exponential(50)(scattered(rng, 3000))
    ours, peer = partial(bh.check_validity, matrix), partial(linalg.eigvalsh, matrix)
    survey("`check_validity`, 3,000 rows; every eigenvalue", ours, peer, 1, 3)


def readings(rng, n, areas=0.0):
    """A share of the rows are cells."""
    x, y = rng.uniform(0, 100, (2, n))
    side = 100 / n**0.5
    shapes = np.where(
        rng.random(n) < areas, shapely.box(x, y, x + side, y + side), shapely.points(x, y)
    )
    values = bh.simulate(np.column_stack([x, y]), bh.Exponential(20), seed=rng, nugget=0.2)[0]
    return gpd.GeoDataFrame({"y": values}, geometry=shapes)


@pytest.mark.parametrize("areas", [0, 0.8])
@pytest.mark.parametrize("n", [500, 501, 1000, 2000])
def test_a_smaller_fit_is_no_slower(survey, rng, n, areas):
    new = rng.uniform(0, 100, (50_000, 2))
    ours, peer = (
        partial(lambda t: bh.fit(t, "y").predict(new), readings(rng, k, areas)) for k in (n, 4000)
    )
    survey(
        f"`fit` of {n:,} rows, {areas:.0%} cells, and `predict` at 50,000; from 4,000",
        ours,
        peer,
        1.5,
        2,
    )


def test_the_default_fit(survey, real_map):
    ours = partial(bh.fit, real_map("pm25_us"), "pm25")
    peer = partial(ours, kernel=bh.Exponential(), by_source=("intercept", "variance", "nugget"))
    survey("Default `fit` of `pm25_us`; one plain bh field", ours, peer, 3, 2)


def test_ten_folds(survey, rng):
    table = readings(rng, 2000, 0.8)
    ours, peer = partial(bh.cross_validate, table, "y"), partial(bh.fit, table, "y")
    survey("Ten folds on 2,000 rows; one fit", ours, peer, 10, 1)


@pytest.mark.parametrize("options", [{}, {"kernel": bh.Exponential(), "by_source": ()}], ids=str)
def test_many_covariates(survey, rng, options):
    table = readings(rng, 2001).join(pd.DataFrame(rng.normal(size=(2001, 499))))
    ours, peer = (
        partial(bh.fit, t, "y", covariates=range(499), **options) for t in (table, table[:-1])
    )
    survey(
        f"499 covariates at 2,001 rows, {'plain' if options else 'default'}; at 2,000",
        ours,
        peer,
        1.5,
        1,
    )


def test_importing(report):
    program = (
        "import geopandas, time; t = time.time(); import ball_hausdorff; print(time.time() - t)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(3))
    report("`import ball_hausdorff`, after geopandas", duration(seconds))


DOORS = {
    "GeoDataFrame": lambda corners, crs: gpd.GeoDataFrame(
        geometry=shapely.polygons(corners), crs=crs
    ),
    "array": lambda corners, _: corners,
    "Balls": lambda corners, crs: bh.balls(corners, space=SPACES["sphere" if crs else "plane"]),
}

#: Each call, with the rows of its large input.
CALLS = {
    "balls": (300_000, lambda x, **on: bh.balls(x, **on)),
    "distance": (300_000, lambda x, **on: bh.distance(x, x, **on)),
    "pairwise": (4000, lambda x, **on: bh.pairwise(x, **on)),
    "condensed": (4000, lambda x, **on: bh.pairwise(x, condensed=True, **on)),
    "query": (100_000, lambda x, **on: bh.NeighborIndex(x, **on).query(x, 5)),
    "graph": (100_000, lambda x, **on: bh.NeighborIndex(x, **on).graph(5)),
    "Hausdorff matrix": (700, lambda x, **on: bh.pairwise(x, metric="hausdorff", **on)),
    "Hausdorff graph": (10_000, lambda x, **on: bh.NeighborIndex(x, "hausdorff", **on).graph(5)),
    "directed_hausdorff": (
        100_000,
        lambda x, **on: bh.directed_hausdorff(x, shapely.Point(0, 0), **on),
    ),
}


def peer_for(call, corners, space):
    """The nearest job in shapely or SciPy. It ignores radii and interiors, so it does less."""
    shapes, centers = shapely.polygons(corners), corners.mean(axis=1)
    points = unit_vectors(centers) if space == "sphere" else centers
    if call == "Hausdorff matrix":
        return "GEOS", partial(shapely.hausdorff_distance, shapes[:, None], shapes)
    if call == "directed_hausdorff":
        return "GEOS", partial(shapely.hausdorff_distance, shapes, shapely.Point(0, 0))
    if call in ("balls", "distance"):
        return "shapely's radii", partial(shapely.minimum_bounding_radius, shapes)
    if call in ("pairwise", "condensed"):
        return "`cdist`", partial(cdist, points, points)
    return "`cKDTree`", lambda: cKDTree(points).query(points, 5, workers=-1)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize(
    ("call", "door"),
    [(c, d) for c in CALLS for d in DOORS if d != "Balls" or not ("ausdorff" in c or c == "balls")],
)
def test_every_door(survey, rng, call, door, is_large, space):
    large, function = CALLS[call]
    n = large if is_large else 100
    turn = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    outline = np.column_stack([np.cos(turn), np.sin(turn)]) * rng.uniform(0.5, 1, (n, 8, 1))
    corners = rng.uniform(-60, 60, (n, 1, 2)) + outline * 50 / np.sqrt(n)
    x = DOORS[door](corners, 4326 if space == "sphere" else None)
    name, peer = peer_for(call, corners, space)
    ours = partial(function, x, space=SPACES[space])
    survey(f"{call}, {n:,} rows, {door}, {space}; {name}", ours, peer, rounds=2 if is_large else 5)
