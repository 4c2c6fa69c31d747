from functools import partial
from timeit import repeat

import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy.stats import spearmanr

import ball_hausdorff as bh


def best(call, rounds):
    return min(repeat(call, number=1, repeat=rounds))


def ms(seconds):
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f} ms"


@pytest.mark.parametrize("name", ["glasgow_iz", "pm25_la", "us_counties", "ne50_countries"])
def test_bh_against_hausdorff(benchmark, report, real_map, name):
    x = real_map(name)
    triangle = partial(bh.pairwise, x, condensed=True)
    exact = benchmark.pedantic(
        triangle, kwargs={"metric": "hausdorff"}, rounds=2 if len(x) > 1000 else 7
    )
    exact_time, bh_time = benchmark.stats.stats.min, best(triangle, 25)
    report(
        f"`{name}`: bh against exact Hausdorff",
        f"{exact_time / bh_time:,.0f}× faster ({ms(bh_time)}, {ms(exact_time)})",
    )
    if x.crs.is_projected:
        first, second = x.geometry.to_numpy()[np.array(np.triu_indices(len(x), 1))]
        geos = best(
            partial(shapely.hausdorff_distance, first, second), 1 if name == "glasgow_iz" else 5
        )
        for ours, time, target in [
            ("exact Hausdorff", exact_time, "30×"),
            ("bh", bh_time, "5,000×"),
        ]:
            report(
                f"`{name}`: {ours} against GEOS",
                f"{geos / time:,.0f}× faster ({ms(time)}, {ms(geos)})",
                target if name == "glasgow_iz" else "",
            )
    ratios = np.percentile(triangle() / exact, [0, 5, 50, 95, 100])
    report(
        f"`{name}`: bh over Hausdorff (least, 5%, median, 95%, greatest); rank correlation",
        f"{', '.join(f'{ratio:.3f}' for ratio in ratios)}; {spearmanr(triangle(), exact)[0]:.4f}",
    )


def projected(x):
    return x if x.crs.is_projected else x.to_crs(x.estimate_utm_crs())


@pytest.mark.parametrize(
    "name", ["nyc_tracts", "boston_tracts", "maryland_block_groups", "henrico_blocks"]
)
@pytest.mark.parametrize("workers", [None, 1])
def test_neighbours_by_row(race, report, real_map, name, workers):
    shapes = projected(real_map(name)).geometry.to_numpy()
    pairs = shapely.STRtree(shapes).query(shapes, "intersects")
    x, y = shapes[pairs[:, pairs[0] < pairs[1]]]
    ours, geos = race(
        partial(bh.distance, x, y, metric="hausdorff", workers=workers),
        partial(shapely.hausdorff_distance, x, y),
        rounds=15,
    )
    report(
        f"`{name}`: exact Hausdorff of {len(x):,} pairs that touch, with workers={workers}",
        f"{ours / geos:.2f} of GEOS's time ({ms(ours)}, {ms(geos)})",
        "1" if name.endswith("tracts") else "",
    )


def redrawn_maps(rng, spacing, n=50_000):
    """Two versions of a map of Voronoi cells, with vertices at most ``spacing`` apart."""
    seeds = rng.uniform(0, np.sqrt(n), (n, 2))
    frame = shapely.box(0, 0, np.sqrt(n), np.sqrt(n))
    for moved in (seeds, seeds + rng.normal(0, 0.05, seeds.shape)):
        cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(moved)))
        shapes = shapely.segmentize(shapely.intersection(cells, frame), spacing)
        yield gpd.GeoDataFrame(geometry=shapes[~shapely.is_empty(shapes)]).reset_index(names="id")


@pytest.mark.parametrize(
    ("metric", "spacing"), [("bh", 0.2), ("hausdorff", 0.2), ("hausdorff", 0.1)]
)
def test_a_join(race, report, rng, metric, spacing):
    left, right = redrawn_maps(rng, spacing)

    def with_shapely():
        """It measures only the shapes that meet, so it can miss the nearest."""
        x, y = left.geometry.to_numpy(), right.geometry.to_numpy()
        i, j = shapely.STRtree(y).query(x, "intersects")
        order = np.lexsort([shapely.hausdorff_distance(x[i], y[j]), i])
        best = order[np.diff(i[order], prepend=-1) > 0]
        return left.iloc[i[best]].assign(id_right=right["id"].to_numpy()[j[best]])

    join = partial(bh.sjoin_nearest, left, right, metric)
    ours, peer = race(join, with_shapely, rounds=3, peer_rounds=1)
    agreement = np.mean(join()["id_right"].to_numpy() == with_shapely()["id_right"].to_numpy())
    report(
        f"`sjoin_nearest` of 50,000 polygons of {left.count_coordinates().mean():.0f} vertices by "
        f"{metric}, against an STRtree and GEOS",
        f"{peer / ours:.1f}× faster ({ms(ours)}, {ms(peer)}); {agreement:.1%} of matches agree",
        "4×",
    )


@pytest.mark.parametrize(
    ("name", "k"), [("storms", None), ("nyc_tracts", 5), ("boston_tracts", 5), ("glasgow_iz", 5)]
)
def test_where_bh_is_least_close(report, real_map, name, k):
    x = real_map(name)
    exact = bh.pairwise(x, metric="hausdorff")
    quick = bh.pairwise(x)
    for matrix in (exact, quick):
        np.fill_diagonal(matrix, np.nan)
    nearest = exact.argsort(axis=1)[:, : k or -1]
    low, high = np.percentile(np.take_along_axis(quick / exact, nearest, 1), [5, 95])
    agreement = np.mean(np.nanargmin(quick, axis=1) == nearest[:, 0])
    report(
        f"`{name}`: bh over Hausdorff among the nearest {k or 'of all'} (middle 90%); same nearest",
        f"{low:.2f} to {high:.2f}; {agreement:.0%}",
    )


def test_growth_with_vertices(race, report):
    def against_outline(n):
        turn = np.linspace(0, 2 * np.pi, n)
        disc = shapely.Polygon(np.column_stack([np.cos(turn), np.sin(turn)]))
        return partial(bh.distance, disc, disc.exterior, metric="hausdorff")

    large, small = race(against_outline(10**6), against_outline(10**5), 2)
    report(
        "A disc against its outline, 10⁶ vertices against 10⁵",
        f"{large / small:.1f}× the time ({ms(large)}, {ms(small)})",
    )


@pytest.mark.parametrize("name", ["glasgow_iz", "us_counties"])
def test_memory(peak_memory, report, real_map, data_file, name):
    x = real_map(name)
    peak = peak_memory(
        f"import geopandas; x = geopandas.read_parquet({str(data_file(f'{name}.parquet'))!r})",
        "d = bh.pairwise(x, metric='hausdorff')",
    )
    extra = (peak - 8 * len(x) ** 2) / x.count_coordinates().sum()
    report(
        f"`{name}`: peak memory of exact Hausdorff beyond the result",
        f"{extra:.0f} bytes a vertex",
        "linear",
    )
