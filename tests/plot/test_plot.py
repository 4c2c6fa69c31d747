import itertools

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from every_model import survey
from numpy.testing import assert_allclose
from zoo import SPACES, fusion, mixed

import ball_hausdorff as bh


def outlines(ax):
    return [line for c in ax.collections if c.get_label() == "ball" for line in c.get_segments()]


@pytest.mark.parametrize("space", SPACES)
def test_an_outline_lies_at_its_balls_radius(rng, ax, space):
    shape = mixed(rng, 3)[2]
    assert bh.plot.balls(shape, space=space, ax=ax, label="ball") is ax
    ball = bh.balls(shape, space=space)
    reach = bh.distance(ball.centers, np.vstack(outlines(ax)), space=space)
    assert_allclose(reach, ball.radii[0], rtol=1e-9)


def test_a_cap_across_the_antimeridian_is_drawn_in_one_piece(ax):
    shapes = [shapely.box(178, -2, -178, 2), shapely.Point(-175, 0)]
    bh.plot.balls(gpd.GeoSeries(shapes, crs=4326), ax=ax, label="ball")
    assert np.ptp(ax.get_xlim()) < 10
    assert np.ptp(np.vstack(outlines(ax))[:, 0]) < 6


def test_a_polar_cap_spans_the_whole_map(ax):
    bh.plot.balls(bh.Balls([[100, 85]], 2e6, crs=4326), ax=ax, label="ball")
    lon = np.concatenate([line[:, 0] for line in outlines(ax)])
    assert np.histogram(lon, 36, (-180, 180))[0].all()


def test_distances_and_scans_show_their_numbers(rng, ax):
    shapes = mixed(rng, 9)
    points = bh.plot.distances(shapes, ax=ax).lines[0]
    assert_allclose(points.get_xdata(), bh.pairwise(shapes, metric="hausdorff", condensed=True))
    assert_allclose(points.get_ydata(), bh.pairwise(shapes, condensed=True))
    ax.clear()
    table = bh.validity_scan(shapes, bh.Exponential(), [1, 10])
    line = bh.plot.validity_scan(table, ax=ax).lines[1]
    assert_allclose(line.get_ydata(), table["min_eigenvalue"][2:])


def test_users_labels_stay_text(rng, ax):
    data = fusion(rng).rename(columns={"y": r"$\cost{$"})
    data["kind"] = data["kind"].map({"cell": "_cell", "station": "$^$"})
    bh.plot.ecdf(data, r"$\cost{$", source="kind", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$^\$", "_cell"]
    assert len(ax.lines[0].get_xdata()) == 41


def test_calibration_and_maps_show_their_numbers(rng, ax):
    result = bh.cross_validate(fusion(rng), "y", folds=3)
    cells = bh.plot.calibration(result, ax=ax).lines[0]
    covered = cells.get_ydata()[cells.get_xdata() <= 0.95].max()
    assert covered == pytest.approx(result.scores.loc["area", "coverage"])
    ax.clear()
    table = result.predictions[144:]
    assert_allclose(bh.plot.prediction(table, "sd", ax=ax).collections[0].get_array(), table["sd"])


def test_the_calibration_of_sparse_counts_follows_the_diagonal(rng, ax):
    data = gpd.GeoDataFrame(
        {"y": rng.poisson(0.3, 400)}, geometry=shapely.points(rng.random((400, 2)))
    )
    options = {"family": "poisson", "kernel": bh.Exponential(0.1, 1e-3), "nugget": 0}
    line = bh.plot.calibration(bh.cross_validate(data, "y", folds=2, **options), ax=ax).lines[0]
    assert_allclose(line.get_ydata(), line.get_xdata(), atol=0.07)


@pytest.mark.parametrize("crs", [3857, 4326])
@pytest.mark.parametrize(
    "draw",
    [
        bh.plot.balls,
        bh.plot.distances,
        lambda data, ax: bh.plot.ecdf(data, "value", ax=ax),
        lambda data, ax: bh.plot.prediction(data, "value", ax=ax),
        lambda data, ax: bh.plot.prediction(data, "soil", ax=ax),
    ],
)
def test_missing_rows_are_left_out_with_one_warning(draw, crs, ax):
    def pixels(data):
        ax.figure.clear()
        draw(data, ax=ax.figure.add_subplot()).figure.canvas.draw()
        return np.array(ax.figure.canvas.buffer_rgba())

    data = survey(12, crs)
    data.loc["site 3", "geometry"], data.loc["site 4", "geometry"] = None, shapely.Point()
    with pytest.warns(bh.MissingWarning, match="site 3.*site 4") as found:
        picture = pixels(data)
    assert len(found) == 1
    assert np.array_equal(picture, pixels(data.drop(["site 3", "site 4"])))


def cells(x, y, side, crs):
    x, y = (values.ravel() for values in np.meshgrid(x, y))
    shapes = shapely.box(x - side / 2, y - side / 2, x + side / 2, y + side / 2)
    return gpd.GeoDataFrame({"mean": x + 7 * y}, geometry=shapes, crs=crs)


def assert_shows(ax, table):
    """Reads the image at each row's middle."""
    (image,), (x, y) = ax.images, shapely.get_coordinates(shapely.centroid(table.geometry.array)).T
    (left, right, low, high), values = image.get_extent(), image.get_array()
    x = np.where(x < left, x + 360, x)
    at = ((y - low) / (high - low), (x - left) / (right - left))
    rows, columns = ((share * n).astype(int) for share, n in zip(at, values.shape, strict=True))
    assert_allclose(values[rows, columns].filled(np.nan), table["mean"])
    assert values.count() == len(table)


@pytest.mark.parametrize("as_points", [False, True])
@pytest.mark.parametrize(
    "table",
    [
        cells(4.5e6 + 100 * np.arange(7), 5.6e6 - 100 * np.arange(4), 100, 3035),
        cells(np.float32(0.1) * np.arange(50, 57, dtype="f"), [3, 3.1], 0.1, 4326),
        cells([178.5, 179.5, -179.5, -178.5], [0, 1, 2], 1, 4326),
    ],
)
def test_a_grid_is_an_image(table, as_points, ax):
    table = table.sample(frac=0.9, random_state=0)
    table = table.set_geometry(shapely.centroid(table.geometry.array)) if as_points else table
    assert_shows(bh.plot.prediction(table, ax=ax), table)
    assert ax.images[0].get_array().size <= 28


def test_what_is_no_grid_keeps_its_shapes(ax):
    grid = cells(range(4), range(4), 1, None)
    for table, style in [
        (grid.set_geometry(grid.rotate(45)), {}),
        (cells([0, 1, 2.5], [0, 1], 1, None), {}),
        (cells([0, 1e6], [0, 1e6], 1, None), {}),
        (pd.concat([grid, grid]), {}),
        (grid, {"edgecolor": "black"}),
    ]:
        ax.clear()
        bh.plot.prediction(table, ax=ax, legend=False, **style)
        assert_allclose(ax.collections[0].get_array(), table["mean"])


def test_a_raster_is_an_image(ax):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("rioxarray")
    x, y = 4.5e6 + 2000 * np.arange(5), 5.6e6 - 2000 * np.arange(3)
    variables = {"mean": (("x", "y"), x[:, None] + 7 * y)}
    raster = xarray.Dataset(variables, {"x": x, "y": y}).rio.write_crs(3035)
    assert_shows(bh.plot.prediction(raster.expand_dims("time"), ax=ax), cells(x, y, 2000, 3035))
    assert ax.get_xlabel() == "easting (km)"
    with pytest.raises(ValueError, match="also varies along"):
        bh.plot.prediction(raster.expand_dims(time=2), ax=ax)
    with pytest.raises(ValueError, match="no variable 'sd'"):
        bh.plot.prediction(raster, "sd", ax=ax)


@pytest.mark.parametrize("name", ["map.tif", "map.nc"])
def test_a_saved_raster_is_drawn_with_its_crs(name, tmp_path, ax):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("rioxarray")
    x, y = 4.5e6 + 2000 * np.arange(5), 5.6e6 - 2000 * np.arange(3)
    layer = ("y", "x"), x + 7 * y[:, None]
    raster = xarray.Dataset({"mean": layer, "sd": layer}, {"x": x, "y": y}).rio.write_crs(3035)
    (raster.rio.to_raster if name.endswith("tif") else raster.to_netcdf)(tmp_path / name)
    assert_shows(bh.plot.prediction(tmp_path / name, ax=ax), cells(x, y, 2000, 3035))
    assert ax.get_xlabel() == "easting (km)"


@pytest.mark.parametrize("west", [-20, 160, 330])
def test_a_raster_in_degrees_is_drawn_in_one_piece(west, ax):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("rioxarray")
    lon = west + 10 * np.arange(5)
    raster = xarray.DataArray([lon, lon], {"lat": [10, 0], "lon": lon}, name="ozone")
    bh.plot.prediction(raster, ax=ax)
    assert ax.figure.axes[1].get_ylabel() == "ozone"
    assert np.ptp(ax.get_xlim()) == 50
    assert_allclose(ax.images[0].get_array()[0], lon)
    assert ax.get_xlabel() == "longitude (°)"


@pytest.mark.parametrize("style", [{}, {"linewidth": 1}])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_each_label_has_its_colour_in_the_legend(style, dtype, ax):
    labels = pd.Series(["b", "_a", "$c$", "b"], dtype=dtype)
    bh.plot.prediction(cells(range(4), [0], 1, None).assign(k=labels), "k", ax=ax, **style)
    ax.figure.canvas.draw()
    key, pixels = ax.get_legend(), np.array(ax.figure.canvas.buffer_rgba())[::-1]
    names = [text.get_text().replace("\\", "") for text in key.get_texts()]
    for x, label in enumerate(labels):
        column, row = ax.transData.transform((x, 0)).astype(int)
        colour = key.get_patches()[names.index(label)].get_facecolor()
        assert_allclose(pixels[row, column] / 255, colour, atol=0.01)


@pytest.mark.parametrize("width", [2.5, 4, 9])
@pytest.mark.parametrize(
    ("crs", "corner", "side", "label"),
    [
        (3035, 4.5e6, 10, "easting (m)"),
        (3035, 4.5e6, 1e4, "easting (km)"),
        (2263, 1e6, 1e3, "easting (US survey foot)"),
        (3857, -8e6, 1e3, "easting (map unit)"),
        (4326, -45, 1e-4, "longitude (°)"),
        (None, 0, 1, "x"),
    ],
)
def test_axes_have_units_and_labels_that_stay_apart(crs, corner, side, label, width, ax):
    ax.figure.set_size_inches(width, 4)
    bh.plot.prediction(cells(*[corner + side * np.arange(9)] * 2, side, crs), ax=ax)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    assert ax.get_xlabel() == label


def test_values_that_hide_others_get_a_warning(ax, recwarn):
    day = gpd.GeoDataFrame({"mean": [1.0, 2.0]}, geometry=shapely.box([0, 1], 0, [1, 2], 1))
    bh.plot.prediction(pd.concat([day, day]), ax=ax)
    assert not recwarn
    with pytest.warns(UserWarning, match="1 of the values lie under another"):
        bh.plot.prediction(pd.concat([day, day.assign(mean=[1.0, 5.0])]), ax=ax)


@pytest.mark.parametrize(("style", "limits"), [({}, (0, 1)), ({"vmin": 0.5}, (0.5, 1))])
def test_a_chance_is_coloured_from_zero_to_one(style, limits, ax):
    points = shapely.points([0, 1, 7], [3, 0, 9])
    table = gpd.GeoDataFrame({"exceedance": [1e-9, 1e-6, 1e-3]}, geometry=points)
    bh.plot.prediction(table, "exceedance", ax=ax, **style)
    assert ax.collections[0].get_clim() == limits


@pytest.mark.parametrize("x", [[0, 1, 2], [0, 1, 7.3]], ids=["image", "shapes"])
def test_a_norm_may_be_named(x, ax):
    boxes = shapely.box(x, 0, np.add(x, 1), 1)
    table = gpd.GeoDataFrame({"mean": [0.0, 10, 100]}, geometry=boxes)
    bh.plot.prediction(table, norm="log", vmax=1000, ax=ax)
    bar = ax.figure.axes[1]
    assert bar.get_yscale() == "log"
    assert_allclose(bar.get_ylim(), (10, 1000))
