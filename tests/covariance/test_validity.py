import _thread

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from zoo import mixed

import ball_hausdorff as bh
from ball_hausdorff.covariance import _spectrum, _validity


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_verdicts_do_not_depend_on_the_unit(unit):
    for off, verdict in [
        (1 - 1e-9, "positive definite"),
        (1, "singular"),
        (1 + 1e-9, "indefinite"),
    ]:
        found = bh.check_validity(unit * np.array([[1, off], [off, 1]]))
        assert (found.verdict, bool(found)) == (verdict, verdict != "indefinite")
        assert found.min_eigenvalue == pytest.approx(unit * (1 - off), abs=found.tolerance)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_singular_matrix_names_its_twins_and_a_nugget_that_works(rng, dtype):
    shapes, sd = mixed(rng, 200), 1 + rng.random(200)
    shapes[[50, 70, 9]] = shapes[[3, 3, 8]]
    found = bh.check_validity(bh.Exponential(50)(shapes, sd=sd, dtype=dtype))
    assert found.coincident_rows == ((3, 50, 70), (8, 9))
    assert "positions 3, 50, 70 coincide" in str(found)
    cured = bh.Exponential(50)(shapes, sd=sd, dtype=dtype, nugget=found.suggested_nugget)
    assert bh.check_validity(cured).verdict == "positive definite"


@pytest.mark.parametrize("check", [bh.check_validity, bh.check_cnd])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.5], [0.6, 1]], r"not symmetric: \[1, 0\]"),
        ([[1, 0], [0, np.nan]], r"not finite at \[1, 1\]"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_a_malformed_matrix_is_refused(check, matrix, message):
    with pytest.raises(ValueError, match=message):
        check(matrix)


def test_cnd_matches_an_explicit_basis(rng):
    shapes = mixed(rng, 40)
    basis = null_space(np.ones((1, 40)))
    for power, valid in [(1, True), (3, False)]:
        found = bh.check_cnd(bh.pairwise(shapes, condensed=True) ** power)
        largest = np.linalg.eigvalsh(basis.T @ bh.pairwise(shapes) ** power @ basis)[-1]
        assert (found.max_eigenvalue, found.valid) == (pytest.approx(largest), valid)
    # Squared Euclidean distances sit exactly on the boundary.
    assert bh.check_cnd(bh.pairwise(rng.random((300, 2))) ** 2)


@pytest.mark.parametrize(
    ("kernel", "km", "root", "hausdorff", "ball"),
    [
        (bh.Exponential(), 200, True, -0.003804, 0.006931),
        (bh.Matern(nu=2.5), 100, True, -0.002801, 0.002136),
        (bh.Matern(nu=2.5), 20, False, -0.2021, -0.1763),
    ],
)
def test_los_angeles(real_map, kernel, km, root, hausdorff, ball):
    table = bh.validity_scan(real_map("pm25_la"), kernel, [km * 1000], root=root)
    assert table["metric"].tolist() == ["bh", "hausdorff"]
    assert table["valid"].tolist() == [root, False]
    assert_allclose(table["min_eigenvalue"], [ball, hausdorff], rtol=3e-4)


def test_a_scan_computes_each_distance_once(rng, monkeypatch):
    calls, shapes = [], mixed(rng, 12)

    def counted(x, **options):
        calls.append(options["metric"])
        return bh.pairwise(x, **options)

    monkeypatch.setattr(_validity, "pairwise", counted)
    table = bh.validity_scan(shapes, bh.Exponential(), [10, 20, 30])
    assert calls == ["bh", "hausdorff"]
    expected = np.linalg.eigvalsh(np.exp(-bh.pairwise(shapes) / 20))[0]
    assert table.loc[1, ["scale", "min_eigenvalue"]].tolist() == pytest.approx([20, expected])
    with pytest.raises(TypeError, match="one plain distance"):
        bh.validity_scan(shapes, bh.SmoothMatern(nu=1), [1])


def spectra(rng, n):
    shapes = mixed(rng, n)
    smooth, noise = bh.SmoothMatern(80, 4)(shapes), rng.normal(size=(n, n))
    yield from (bh.Exponential(50)(shapes), smooth, smooth + 0.1 * np.eye(n), -smooth)
    yield bh.Exponential(50)(np.tile(shapes, 2)[: n + 3])
    yield np.exp(-((bh.pairwise(shapes) / 50) ** 2))
    yield from (noise + noise.T, np.eye(n), np.ones((n, n)), np.zeros((n, n)), np.eye(n) - 2 / n)
    yield np.diag(np.append(np.ones(n - 1), -1e-9))


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_a_large_matrix_gets_the_verdict_of_all_its_eigenvalues(rng, monkeypatch, unit):
    for matrix in spectra(rng, 300):
        monkeypatch.setattr(_spectrum, "_SMALL", 1000)
        expected, cnd = bh.check_validity(unit * matrix), bh.check_cnd(-unit * matrix)
        monkeypatch.setattr(_spectrum, "_SMALL", 0)
        found = bh.check_validity(unit * matrix)
        assert found.verdict == expected.verdict
        assert abs(found.min_eigenvalue - expected.min_eigenvalue) <= expected.tolerance / 2
        assert found.tolerance == pytest.approx(expected.tolerance, rel=0.05, abs=0)
        greatest = bh.check_cnd(-unit * matrix).max_eigenvalue
        assert abs(greatest - cnd.max_eigenvalue) <= cnd.tolerance / 2


@pytest.mark.parametrize("check", [bh.check_validity, bh.check_cnd])
def test_ctrl_c_comes_between_the_panels_of_a_factor(rng, monkeypatch, check):
    sizes, factorise = [], _spectrum.lapack.dpotrf

    def pressed(corner, **options):
        sizes.append(len(corner))
        _thread.interrupt_main()
        return factorise(corner, **options)

    monkeypatch.setattr(_spectrum.lapack, "dpotrf", pressed)
    with pytest.raises(KeyboardInterrupt):
        check(bh.pairwise(rng.random((1100, 2))))
    assert sizes == [256]
