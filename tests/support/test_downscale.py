import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from supports import blocks, california_cells, glasgow_groups, merged

import ball_hausdorff as bh

pytestmark = pytest.mark.filterwarnings("error::ball_hausdorff.CoverageWarning")
COLUMNS = ["mean", "sd", "lower", "upper"]


def grid(edges, crs=3857):
    (x0, y0), (x1, y1) = (np.reshape(np.meshgrid(e, e), (2, -1)) for e in (edges[:-1], edges[1:]))
    return gpd.GeoDataFrame(geometry=shapely.box(x0, y0, x1, y1), crs=crs)


@pytest.fixture
def fine(rng):
    """Uneven cells with a known truth, in 36 blocks."""
    table = grid(np.cumsum(np.tile([0.6, 1.4], 7))[:13] - 0.6)
    x, y = table.centroid.get_coordinates().to_numpy().T
    table["block"] = (x // 2 * 6 + y // 2).astype(int)
    table["people"], table["x"] = rng.integers(1, 99, 144), rng.normal(size=144)
    table["v"] = 9 + table["x"] + bh.simulate(table, bh.Exponential(5), seed=rng)[0]
    return table.set_axis(range(1000, 856, -1))


@pytest.fixture
def coarse(fine):
    return merged(fine, fine["block"], "v")


def block_means(fine, weights):
    means = pd.get_dummies(fine["block"]).to_numpy().T * np.asarray(weights)
    return means / means.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("weights", [None, "people"])
@pytest.mark.parametrize("nugget", [None, 0.3])
def test_it_is_universal_kriging_at_the_likeliest_parameters(coarse, fine, weights, nugget):
    found = bh.downscale(coarse, "v", fine, weights=weights, covariates="x", nugget=nugget)
    a, y = block_means(fine, fine[weights] if weights else fine.area), coarse["v"].to_numpy()
    x, p = np.column_stack([np.ones(144), fine["x"]]), found.attrs["params"]

    def likelihood(scale, variance):
        k = bh.Exponential(scale, variance)(fine, nugget=p["nugget"])
        return multivariate_normal(a @ x @ [p["intercept"], p["x"]], a @ k @ a.T).logpdf(y), k

    best, k = likelihood(p["scale"], p["variance"])
    assert found.attrs["log_likelihood"] == pytest.approx(best)
    for by in ([1.1, 1], [0.9, 1], [1, 1.1], [1, 0.9]):
        assert likelihood(p["scale"] * by[0], p["variance"] * by[1])[0] < best
    right = np.vstack([a @ k, x.T])
    solved = np.linalg.solve(np.block([[a @ k @ a.T, a @ x], [(a @ x).T, np.zeros((2, 2))]]), right)
    assert_allclose(found["mean"], y @ solved[:36], rtol=1e-9)
    assert_allclose(found["sd"] ** 2, k.diagonal() - (solved * right).sum(axis=0), rtol=1e-8)
    assert_allclose(a @ found["mean"], y, rtol=1e-14)
    assert found.index.equals(fine.index)
    assert found.equals(
        bh.downscale(coarse, "v", fine, weights=weights, covariates="x", nugget=nugget, workers=1)
    )


@pytest.mark.parametrize("weights", [None, "people"])
def test_counts_add_up_and_are_never_negative(rng, coarse, fine, weights):
    coarse["n"] = rng.poisson(300 * rng.random(36) ** 6)
    fine.loc[fine["block"] == coarse["n"].idxmin(), "people"] = 0
    fine.loc[1000, "people"] = 0
    found = bh.downscale(coarse, "n", fine, weights=weights, counts=True)
    assert_allclose(found["mean"].groupby(fine["block"]).sum(), coarse["n"], rtol=1e-13)
    assert (found[COLUMNS] >= 0).all(axis=None)
    assert (found.loc[1000, "upper"] == 0) == (weights is not None)


def test_moving_up_to_a_nested_map_is_exact(coarse, fine):
    found = bh.downscale(fine, "v", coarse)
    assert_allclose(found["mean"], coarse["v"], rtol=1e-13)
    assert found["sd"].max() < 1e-6


def test_misaligned_maps_agree_with_their_common_pieces(coarse):
    other = grid(np.array([0, 3, 6, 9, 12.0])).assign(target=range(16))
    pieces = coarse.overlay(other, keep_geom_type=True)
    expected = merged(
        pieces.assign(v=bh.downscale(coarse, "v", pieces)["mean"]), pieces["target"], "v"
    )
    assert_allclose(bh.downscale(coarse, "v", other)["mean"], expected["v"], rtol=1e-7)
    total = bh.downscale(coarse, "v", other, counts=True)["mean"].sum()
    assert total == pytest.approx(coarse["v"].sum(), rel=1e-13)


def test_slivers_and_invalid_polygons_hardly_matter(rng, coarse, fine):
    clean, rough = bh.downscale(coarse, "v", fine), fine.copy()
    dense = shapely.segmentize(coarse.geometry.array, 0.1)
    ragged = coarse.set_geometry(
        [
            shapely.Polygon(r + rng.normal(0, 0.004, r.shape))
            for r in (shapely.get_coordinates(g)[:-1] for g in dense)
        ],
        crs=3857,
    )
    spiked = "POLYGON ((0 0, 1.4 0, 1.4 1.4, 1.401 1.4, 1.4 1.401, 1.4 1.4, 0 1.4, 0 0, -5 0, 0 0))"
    rough.loc[1000, "geometry"] = shapely.from_wkt(spiked)
    assert not rough.is_valid.all()
    assert_allclose(bh.downscale(ragged, "v", rough)[COLUMNS], clean[COLUMNS], atol=0.03)


@pytest.mark.parametrize("style", ["0 to 360", "jumping", "cut"])
def test_the_antimeridian_is_no_boundary(coarse, fine, style):
    def placed(table, east):
        return table.set_geometry(table.translate(east, 55)).set_crs(4326, allow_override=True)

    expected = bh.downscale(placed(coarse, 0), "v", placed(fine, 0))
    across = placed(coarse, 174.6)
    if style == "jumping":
        across.geometry = shapely.transform(across.geometry.array, lambda p: (p + 180) % 360 - 180)
    if style == "cut":
        halves = (across.clip_by_rect(w, 0, w + 180, 90) for w in (0, 180))
        across.geometry = next(halves).union(next(halves).translate(-360))
    found = bh.downscale(across, "v", placed(fine, 174.6))
    assert_allclose(found[COLUMNS], expected[COLUMNS], atol=1e-3)
    true_areas = placed(fine, 0).to_crs("+proj=cea +R=6371000").area
    assert_allclose(block_means(fine, true_areas) @ found["mean"], coarse["v"], rtol=1e-9)


def test_untouched_units_are_reported(coarse, fine):
    with pytest.warns(bh.CoverageWarning, match=r"fine at positions 0 \(index 1000\).*NaN"):
        found = bh.downscale(coarse[1:], "v", fine)
    assert found["mean"].isna().equals(fine["block"] == 0)
    with pytest.warns(bh.CoverageWarning, match="coarse at positions 1, 2.*no fine unit"):
        alone = bh.downscale(coarse, "v", fine[fine["block"] == 0])
    assert np.average(alone["mean"], weights=alone.area) == pytest.approx(coarse["v"][0])
    assert np.ptp(alone["mean"]) > 0.01


def test_an_uncovered_part_keeps_its_share_unless_it_is_empty(coarse, fine):
    kept, whole = fine.drop(1000), bh.downscale(coarse, "v", fine, counts=True)
    with pytest.warns(bh.CoverageWarning, match="coarse at position 0: .* only part"):
        found = bh.downscale(coarse, "v", kept, counts=True)
    assert_allclose(found[COLUMNS], whole.drop(1000)[COLUMNS], rtol=1e-6)
    emptied = bh.downscale(coarse, "v", kept, counts=True, gaps_are_empty=True)
    assert emptied["mean"].sum() == pytest.approx(coarse["v"].sum())


def test_a_fine_unit_that_sticks_out_is_less_certain(coarse):
    target = gpd.GeoDataFrame(
        geometry=[shapely.box(0, 0, 12, 12).union(shapely.box(0, 0, 30, 9))], crs=3857
    )
    assert bh.downscale(coarse, "v", target)["sd"][0] > 0.05
    with pytest.warns(bh.CoverageWarning, match="count is for that part"):
        assert bh.downscale(coarse, "v", target, counts=True)["mean"][0] == pytest.approx(
            coarse["v"].sum()
        )


def test_a_constant_stays_constant(coarse, fine):
    assert_allclose(bh.downscale(coarse.assign(v=7), "v", fine)[COLUMNS], [[7, 0, 7, 7]] * 144)


@pytest.mark.parametrize(
    "kernel", [bh.AveragedMatern(nu=0.5), bh.BlockAverage(bh.Exponential(), 3)]
)
def test_other_kernels_keep_the_means(coarse, fine, kernel):
    found = bh.downscale(coarse, "v", fine, kernel=kernel)
    assert_allclose(block_means(fine, fine.area) @ found["mean"], coarse["v"], rtol=1e-14)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda f: f.assign(people=f["people"] - 50),
            {"weights": "people"},
            "negative at positions",
        ),
        (lambda f: f.assign(people=0), {"weights": "people"}, "all zero; leave them out"),
        (
            lambda f: f.assign(people=f["block"] != 3),
            {"weights": "people"},
            "all zero within .* position 3",
        ),
        (lambda f: f, {"weights": "pop"}, "no column 'pop'"),
        (lambda f: f.set_geometry(f.translate(99)), {}, "do not overlap"),
        (lambda f: f.to_crs(4326), {}, "CRSs differ"),
        (lambda f: f.set_geometry(f.centroid), {}, "fine's geometry at positions 0 .* no area"),
        (lambda f: pd.concat([f, f]), {}, "2.0 times over"),
        (lambda f: f.assign(z=f["x"] * 2), {"covariates": ["x", "z"]}, "collinear"),
        (lambda f: f[:0], {}, "fine has no rows"),
    ],
)
def test_bad_input_is_named(coarse, fine, change, options, message):
    with pytest.raises(ValueError, match=message):
        bh.downscale(coarse, "v", change(fine), **options)


def test_california_beats_area_weighting(real_map):
    cells = california_cells(real_map("pm25_california"))
    found, truth = bh.downscale(blocks(cells, 4), "pm25", cells), cells["pm25"]
    # Area weighting scores 0.893 here; the benchmarks run it.
    assert np.sqrt(np.mean((found["mean"] - truth) ** 2)) <= 0.92 * 0.893
    assert truth.between(found["lower"], found["upper"]).mean() >= 0.9


def test_glasgows_groups_keep_their_means(real_map):
    zones, groups = glasgow_groups(real_map("glasgow_iz"), 25, 0)
    found = bh.downscale(groups, "incomedep", zones)
    group = gpd.sjoin(zones.set_geometry(zones.representative_point()), groups)["label"]
    assert_allclose(merged(found, group, "mean")["mean"], groups["incomedep"], rtol=1e-12)


def test_no_municipality_is_lost_to_nearly_matching_borders(real_map):
    brazil = real_map("brazil_municipalities")
    # A floating-point overlay finds no area of Cupira within its own state.
    towns = brazil[brazil["id"].astype(str).str.startswith(("25", "26"))]
    states = towns.set_geometry(towns.make_valid()).dissolve(towns["id"].astype(str).str[:2])
    found = bh.downscale(states.assign(n=[100, 900]), "n", towns, counts=True)
    assert (found["upper"] > 0).all()
    assert found["mean"].sum() == pytest.approx(1000)
