"""Export, and the errors that come before Stan. None of this needs CmdStan."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.interpolate import BSpline
from scipy.linalg import eigvalsh
from stan_support import mixed_table

import ball_hausdorff as bh
from ball_hausdorff.model import internals
from ball_hausdorff.stan import _cmdstan, _draws, _parameters

POISSON = {"family": "poisson", "offset": "expected"}
#: Standardising other units rounds differently, and a centre is less exact than its vertices.
UNIT_ROUNDING = 1e-7


@pytest.fixture
def table(rng):
    return mixed_table(rng, 20, 12).rename(index=lambda row: f"r{row}")


@pytest.fixture(params=["sample", "export"])
def start(request, tmp_path, monkeypatch):
    """Either entry point, where reaching Stan or leaving a file fails the test."""
    monkeypatch.setattr(_cmdstan, "run", lambda *_, **__: pytest.fail("Stan was started"))
    if request.param == "sample":
        yield bh.stan.sample
    else:
        yield lambda *args, **options: bh.stan.export(*args, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def exported(table, response, folder, **options):
    return json.loads(bh.stan.export(table, response, folder, **options).data.read_text())


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda t: t.drop(columns="y"), {}),
        (lambda t: t.assign(y=t["y"].mask(t.index == "r3", np.inf)), {}),
        (lambda t: t.assign(y=np.nan), {}),
        (lambda t: t, {"family": "gamma"}),
        (lambda t: t, {"family": "binomial", "trials": "expected"}),
        (lambda t: t.assign(twice=2 * t["x"]), {"covariates": ["x", "twice"]}),
        (lambda t: pd.concat([t, t[:1]]), {"nugget": 0}),
        (lambda t: t[:0], {}),
        (pd.DataFrame, {}),
        (lambda t: t, {"by_source": ["scale"]}),
        (lambda t: t, {"neighbors": 0}),
        (lambda t: t, {"space": bh.Torus([1e5, 1e5], norm=2)}),
    ],
)
def test_bad_input_gets_the_error_of_fit(start, table, change, options):
    with pytest.raises((ValueError, TypeError)) as of_fit:
        bh.fit(change(table), "y", **options)
    with pytest.raises(of_fit.type, match=re.escape(str(of_fit.value))):
        start(change(table), "y", **options)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("cases", -1, "is negative"),
        ("expected", 0, "is not positive"),
        ("expected", -0.2, "is not positive"),
    ],
)
def test_a_bad_count_or_offset_is_named(start, table, column, value, cause):
    table[column] = table[column].astype(float).mask(table.index == "r4", value)
    with pytest.raises(ValueError, match=rf"'{column}' {cause}.* position 4 \(index 'r4'\)"):
        start(table, "cases", **POISSON)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": bh.Matern()}, "cannot sample nu in Matern"),
        ({"kernel": bh.SmoothMatern(nu=1, radius_weight=None)}, "cannot sample radius_weight"),
        ({"kernel": bh.Exponential(anisotropy=None)}, "cannot sample anisotropy"),
        ({"kernel": bh.Exponential() + bh.Exponential()}, "no sum of kernels"),
        ({"time": "x"}, "no time="),
        ({"family": "tweedie"}, "no family='tweedie'"),
        ({"fine": "population.tif"}, "no fine="),
        ({"offset": "expected"}, "family='poisson'"),
        ({"family": "poisson", "offset": "population"}, "no column 'population' for the offset"),
        ({"family": "poisson", "latent": False}, "cannot be integrated out"),
        ({"latent": True, "nugget": 0}, "leave out latent=True"),
        ({"priors": {"log_sd": (0, 1)}}, "bh.stan.Priors"),
    ],
)
def test_unsupported_options_are_refused(start, table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        start(table, "cases", **options)


def test_a_term_that_the_program_lacks_is_refused(table):
    covariance = internals(bh.fit(table, "y", time="x")).solution.estimate.covariance
    with pytest.raises(ValueError, match=r"cannot sample .*time_scale"):
        _parameters.names_by_variable(covariance)


def test_a_constant_response_is_refused(start, table):
    with pytest.raises(ValueError, match="is constant"):
        start(table.assign(y=7.0), "y")


def test_missing_rows_are_left_out_with_one_warning(tmp_path, table):
    gaps = table.assign(cases=table["cases"].mask(table.index == "r1"))
    gaps.loc["r3", "geometry"], gaps.loc["r30", ["cases", "expected"]] = None, 0
    with pytest.warns(bh.MissingWarning, match="r1.*r3.*r30") as caught:
        files = bh.stan.export(gaps, "cases", tmp_path / "gaps", **POISSON)
    assert len(caught) == 1
    assert "[1, 3, 30]" in files.legend.read_text()
    whole = exported(table.drop(["r1", "r3", "r30"]), "cases", tmp_path / "whole", **POISSON)
    assert json.loads(files.data.read_text()) == whole


@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_the_table_of_correlations_is_accurate_and_valid_between_its_knots(tmp_path, rng, nu):
    points, kernel = mixed_table(rng, 0, 60), bh.SmoothMatern(nu=nu)
    data = exported(points, "y", tmp_path, kernel=kernel)
    knots, ordered = np.array(data["knots"]), points.iloc[np.subtract(data["row_of"], 1)]
    padded = knots[0] + (knots[1] - knots[0]) * np.arange(-3, len(knots) + 3)
    spline = BSpline(padded, np.transpose(data["pairs"]), 3)
    for at in (knots[1:] + knots[:-1]) / 2:
        found = spline(at)[np.subtract(data["among_first"], 1)].reshape(60, 60)
        exact = kernel.replace(scale=data["length_unit"] * np.exp(at))(ordered)
        np.testing.assert_allclose(found, exact, atol=4e-4)
        # In every direction above rounding, the variance is right to a small share of itself.
        floor = 1e-9 * np.eye(60)
        np.testing.assert_allclose(eigvalsh(found + floor, exact + floor), 1, atol=0.02)


def test_a_model_too_large_for_memory_is_refused(start, rng, monkeypatch):
    monkeypatch.setattr("ball_hausdorff._base._output.available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="use fewer neighbours"):
        start(mixed_table(rng, 0, 1500), "y", neighbors=None)


@pytest.mark.parametrize(
    "prior",
    [
        {"log_scale": (5000, 1)},
        {"log_sd": 1},
        {"log_sd": (0, 0)},
        {"intercept": (np.nan, 1)},
        {"log_nu": (0, -1)},
    ],
)
def test_a_bad_prior_is_named(prior):
    with pytest.raises((ValueError, TypeError), match=next(iter(prior))):
        bh.stan.Priors(**prior)


def test_export_overwrites_only_when_asked(tmp_path, table):
    (tmp_path / "data.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"data\.json exists.*overwrite=True"):
        bh.stan.export(table, "y", tmp_path)
    with pytest.raises(ValueError, match="no column"):
        bh.stan.export(table, "absent", tmp_path, overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"data.json": "mine"}
    assert exported(table, "y", tmp_path, overwrite=True)["N"] == len(table)


def test_names_reach_only_the_legend_and_the_table_is_unchanged(tmp_path, table):
    name = 'µg/m³ "}\n model {'
    odd = table.rename(columns={"x": name, "y": "target"})
    before = odd.copy()
    plain = bh.stan.export(table, "y", tmp_path / "plain", covariates="x")
    files = bh.stan.export(odd, "target", tmp_path / "a" / "odd", covariates=name)
    assert files.program.read_bytes() == plain.program.read_bytes()
    assert files.data.read_bytes() == plain.data.read_bytes()
    assert f"coefficient[3]: {name!r}" in files.legend.read_text(encoding="utf-8").splitlines()
    pd.testing.assert_frame_equal(odd, before)


@pytest.mark.parametrize(("response", "options"), [("y", {}), ("cases", POISSON)])
def test_stan_sees_the_same_model_in_any_units(tmp_path, table, response, options):
    other = table.assign(y=1e6 * table["y"] - 3e9, x=table["x"] / 1e4 + 1)
    other = other.assign(expected=1e3 * table["expected"])
    other.geometry = table.scale(1e-3, 1e-3, origin=(0, 0))
    options = {"covariates": "x", "neighbors": 5, **options}
    a, b = (exported(t, response, tmp_path, overwrite=True, **options) for t in (table, other))
    back = {"length_unit", "response_unit", "coefficient_shift", "coefficient_map", "log_jacobian"}
    for name in a.keys() - back:
        np.testing.assert_allclose(a[name], b[name], atol=UNIT_ROUNDING, err_msg=name)


@pytest.mark.parametrize(("rows", "neighbors"), [(100, 99), (101, 15)])
def test_auto_is_exact_only_for_small_tables(tmp_path, rng, rows, neighbors):
    assert exported(mixed_table(rng, 0, rows), "y", tmp_path)["M"] == neighbors


@pytest.mark.parametrize("neighbors", [1, 4, 15])
def test_each_later_site_has_distinct_earlier_neighbours(tmp_path, rng, neighbors):
    table = mixed_table(rng, 40, 30).assign(kind=rng.choice(list("aaaaaaabbc"), 70))
    table = pd.concat([table, table[:9].assign(kind="d"), table[:3]])
    data = exported(
        table, "y", tmp_path, source="kind", kernel=bh.Exponential(), neighbors=neighbors
    )
    for site, near in enumerate(data["neighbors"], data["B"] + 1):
        assert len(set(near)) == neighbors
        assert max(near) < site


def test_rows_share_a_site_when_the_kernel_cannot_tell_them_apart(tmp_path, table):
    table.loc["r25", "geometry"] = shapely.Point(bh.balls(table).centers[0])
    for weight, sites in [(1.0, 32), (0.0, 31)]:
        options = {"kernel": bh.Exponential(radius_weight=weight), "latent": True, "by_source": ()}
        data = exported(table, "y", tmp_path / str(sites), **options)
        assert data["K"] == sites
        assert (data["site_of"][0] == data["site_of"][25]) == (weight == 0)


def test_without_the_extra_export_works_and_sample_says_what_to_install(tmp_path, table):
    table.to_pickle(tmp_path / "table.pickle")
    program = """
import sys
sys.modules.update(cmdstanpy=None, arviz=None, platformdirs=None)
import pandas, ball_hausdorff as bh
table = pandas.read_pickle(sys.argv[1] + "/table.pickle")
bh.stan.export(table, "y", sys.argv[1])
bh.stan.sample(table, "y")
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "install the stan extra" in done.stderr.splitlines()[-1]
    assert (tmp_path / "model.stan").exists()


@pytest.mark.parametrize("is_set", [False, True])
def test_without_cmdstan_sample_says_how_to_install_it(tmp_path, table, monkeypatch, is_set):
    pytest.importorskip("cmdstanpy", reason="the stan extra is not installed")
    monkeypatch.setenv("CMDSTAN", str(tmp_path) if is_set else "")
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    with pytest.raises(RuntimeError, match="micromamba create -y -p DIR -c conda-forge cmdstan"):
        bh.stan.sample(table, "y")


def test_an_old_cmdstan_is_refused_before_compiling(tmp_path, table, monkeypatch):
    cmdstanpy = pytest.importorskip("cmdstanpy", reason="the stan extra is not installed")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / f"stanc{cmdstanpy.utils.EXTENSION}").touch()
    (tmp_path / "makefile").write_text("CMDSTAN_VERSION := 2.36.0\n")
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"is older than version 2\.37"):
        bh.stan.sample(table, "y")


@pytest.mark.parametrize(
    ("changed", "divergences", "message"),
    [
        ({}, 3, "3 transitions were divergent"),
        ({"r_hat": 1.02}, 0, "R-hat is 1.020 for scale"),
        ({"ess_bulk": 399}, 0, "sample size is 399 for scale"),
        ({"ess_tail": 50}, 0, "sample size is 50 for scale"),
        ({"r_hat": np.nan}, 0, "undefined"),
    ],
)
def test_each_fault_of_a_sample_is_reported_alone(changed, divergences, message):
    good = {"r_hat": 1.01, "ess_bulk": 400, "ess_tail": 400}
    checks = pd.DataFrame([good, good | changed], ["intercept", "scale"])
    assert not list(_draws.problems(checks[:1], 0))
    (problem,) = _draws.problems(checks, divergences)
    assert message in problem
