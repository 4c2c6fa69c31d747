"""Stan's marginal log density against the Rust likelihood."""

import numpy as np
import pandas as pd
import pytest
import shapely
from stan_program import ROUNDING, Program, kernel_at, trend_at, with_twins
from stan_support import mixed_table

import ball_hausdorff as bh
from ball_hausdorff._base import Job
from ball_hausdorff.model import Model
from ball_hausdorff.solvers import Likelihood, Observations, solver_for
from ball_hausdorff.stan._setup import set_up

pytestmark = pytest.mark.usefixtures("cmdstan")

#: The spline is within 4e-4, and at random parameters a log density is in the hundreds.
SPLINE = 0.05


@pytest.mark.parametrize("neighbors", [None, 1, 6, 39])
@pytest.mark.parametrize(
    "kernel", [bh.Exponential(), bh.PoweredExponential(radius_weight=2.5)], ids=["exp", "powered"]
)
@pytest.mark.parametrize("crs", [27700, 4326])
def test_the_marginal_density_is_the_rust_likelihood(tmp_path, rng, crs, kernel, neighbors):
    table = with_twins(mixed_table(rng, 20, 17)).to_crs(crs).assign(one="source")
    options = {"covariates": "x", "source": "one", "kernel": kernel, "neighbors": neighbors}
    options["by_source"] = ()
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    for _ in range(2):
        point = program.random_point(rng)
        out = program.outputs(point)
        residuals, nugget = table["y"] - trend_at(out, table), out["nugget"][0]
        rust = bh.log_likelihood(
            table, residuals, kernel_at(out), nugget=nugget, neighbors=neighbors
        )
        expected = rust + len(table) * np.log(unit) + program.log_prior(point, out, unit)
        density = program.density(point)
        assert density[0] == pytest.approx(expected, rel=ROUNDING)
        assert np.isfinite(density).all()


def in_rust(table, out, **options):
    """The log density of the residuals, under the covariance of ``fit`` at Stan's values."""
    setup = set_up(Model("y", ("x",), **options), table, None, None, Job())
    observations, start = setup.observations, setup.covariance
    labels = setup.training.design.sources
    values = {}
    for name in start.free:
        kind, _, label = name.rstrip("]").partition("[")
        source = labels.index(label) if label else 0
        values[name] = np.ravel(out[kind])[source]
        if kind == "repeat_correlation":
            values[name] = out["nugget"][source] * (1 / values[name] - 1)
    none, residuals = (
        np.empty((len(table), 0)),
        table["y"] - observations.regressors @ out["coefficient"],
    )
    bare = Observations(
        observations.sites,
        none,
        none[:0],
        residuals.to_numpy(),
        observations.errors,
        observations.pools,
    )
    solver = solver_for(observations.distinct, setup.neighbors, start, Job())
    objective = Likelihood(bare, False).objective(
        solver, start.with_values(values), Job(), derivatives=False
    )
    return objective.log_likelihood


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"kernel": bh.Exponential(), "by_source": ("intercept", "variance", "nugget")}, 1e-7),
        ({"kernel": bh.PoweredExponential(radius_weight=None)}, 1e-7),
        ({"kernel": bh.Exponential(), "source": "six", "error": "se"}, 1e-7),
        ({}, SPLINE),
        ({"source": "six", "by_source": ("field", "coefficients")}, SPLINE),
        ({"kernel": bh.AveragedMatern(2000.0, 1.5), "by_source": ()}, 1e-7),
        ({"kernel": bh.SmoothMatern(nu=2.5, anisotropy=2, angle=30)}, SPLINE),
        ({"kernel": bh.BlockAverage(bh.Exponential(), 4), "by_source": ()}, SPLINE),
    ],
)
@pytest.mark.parametrize(("crs", "neighbors"), [(27700, None), (4326, 8)])
def test_each_covariance_is_that_of_fit(tmp_path, rng, options, tolerance, crs, neighbors):
    table = mixed_table(rng, 25, 15).assign(six=list("abcdefab") * 5, se=rng.uniform(0, 3, 40))
    # One thin shape, which the default describes by several balls.
    table.loc[0, "geometry"] = shapely.box(1000, 4000, 9000, 4200)
    table = table.to_crs(crs)
    program = Program(tmp_path, table, "y", covariates="x", neighbors=neighbors, **options)
    out = program.outputs(program.random_point(rng))
    expected = in_rust(table, out, neighbors=neighbors, **options)
    expected += len(table) * np.log(table["y"].std(ddof=0))
    assert out["log_field"] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("options", [{}, {"error": "se"}, {"source": "one"}], ids=str)
def test_repeated_rows_share_their_noise_as_in_fit(tmp_path, rng, options):
    table = mixed_table(rng, 10, 10).assign(se=rng.uniform(0, 3, 20), one="source")
    table = pd.concat([table, table[:4], table[:2].assign(y=lambda t: t["y"] + 1)])
    options = {"kernel": bh.Exponential(), **options}
    program = Program(tmp_path, table, "y", covariates="x", **options)
    assert program.data["repeated"] == [1]
    out = program.outputs(program.random_point(rng))
    expected = in_rust(table, out, **options) + len(table) * np.log(table["y"].std(ddof=0))
    assert out["log_field"] == pytest.approx(expected, abs=1e-7)


def test_numbers_are_held_in_the_tables_units(tmp_path, rng):
    table, kernel = mixed_table(rng, 10, 10), bh.PoweredExponential(2500.0, 0.7, 30.0, 0.5)
    options = {"covariates": "x", "by_source": (), "kernel": kernel, "nugget": 2.0}
    program, unit = Program(tmp_path, table, "y", **options), table["y"].std(ddof=0)
    point = program.random_point(rng)
    out = program.outputs(point)
    expected = bh.log_likelihood(table, table["y"] - trend_at(out, table), kernel, nugget=2.0)
    expected += len(table) * np.log(unit) + program.log_prior(point, out, unit)
    assert program.density(point)[0] == pytest.approx(expected, rel=ROUNDING)
