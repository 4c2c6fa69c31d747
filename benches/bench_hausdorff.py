from functools import partial
from timeit import repeat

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
