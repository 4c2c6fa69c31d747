"""The Stan model: its speed, its calibration, and how near ``fit`` comes to its risks."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from stan_support import agreement, mixed_table, ranks_of_truth

import ball_hausdorff as bh

# Compiled before any clock starts.
pytestmark = pytest.mark.usefixtures("cmdstan")

PAPER = {"kernel": bh.Exponential(), "by_source": ("variance",)}
COUNTS = {"family": "poisson", "offset": "expected"}
#: For each map of counts: its response, and the rest of its model.
MAPS = {
    "glasgow_iz": ("observed", {"covariates": "incomedep", **COUNTS}),
    "scotland_lip": ("cases", {"covariates": "aff", **COUNTS}),
    "nc_sids": ("SID74", {"family": "poisson", "offset": "BIR74"}),
    "loaloa": (
        "positive",
        {"covariates": ["elevation", "max_ndvi"], "family": "binomial", "trials": "tested"},
    ),
}


def timed(*args, **options):
    start = time.perf_counter()
    posterior = bh.stan.sample(*args, seed=1, **options)
    seconds = time.perf_counter() - start
    return posterior, (
        f"{seconds:.0f} s, {posterior.ess / seconds:.0f} effective draws a second, "
        f"R-hat {posterior.r_hat:.3f}, {posterior.divergences} divergences"
    )


@pytest.mark.parametrize("model", ["paper", "default"])
def test_los_angeles(real_map, report, model):
    data, grid = real_map("pm25_la"), real_map("pm25_la_grid")
    options = PAPER if model == "paper" else {}
    posterior, measured = timed(data, "pm25", **options)
    report(f"Los Angeles, {model} model", measured, "120 s, R-hat 1.01, no divergences")
    start = time.perf_counter()
    mean = posterior.predict(grid, source="area")["mean"]
    seconds = time.perf_counter() - start
    fitted = bh.fit(data, "pm25", **options).predict(grid, source="area")["mean"]
    gap = np.sqrt(np.mean((mean - fitted) ** 2))
    measured = f"{seconds:.1f} s, {gap / data['pm25'].std():.3f} sd from fit's"
    report(f"Predicting {len(grid)} cells, {model} model", measured, "0.15 sd")


@pytest.mark.parametrize("name", MAPS)
def test_fit_beside_stan(real_map, report, name):
    response, options = MAPS[name]
    data = real_map(name).dropna(subset=response)
    options = options | {"kernel": bh.AveragedMatern(nu=0.5)}
    (posterior, measured), fit = timed(data, response, **options), bh.fit(data, response, **options)
    report(f"Sampling {name}", measured)
    gap, ratios = agreement(fit.relative_risk(), posterior.relative_risk())
    measured = (
        f"{gap:.3f} sd; sds {ratios.median():.3f}× ({ratios.min():.2f} to {ratios.max():.2f})"
    )
    report(f"Risks of fit from Stan's, {name}", measured, "0.25 sd; within 10%")
    if name == "scotland_lip":
        ours, drawn = fit.estimates.loc["aff"], posterior.estimates.loc["aff"]
        slopes = np.divide([ours["estimate"], ours["se"], drawn["mean"], drawn["sd"]], 10)
        measured = "fit {:.3f} ± {:.3f}, Stan {:.3f} ± {:.3f}".format(*slopes)
        report("Scotland's slope on 10 × aff", measured, "0.365 ± 0.134")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_gradient_time(cmdstan, tmp_path, rng, report, family):
    sizes, seconds = [500, 1000, 2000, 5000], []
    response, options = ("cases", COUNTS) if family == "poisson" else ("y", {})
    for n in sizes:
        table = mixed_table(rng, n // 2, n // 2)
        data = bh.stan.export(table, response, tmp_path / str(n), **options).data
        # Steps this short never turn back, so each draw takes up to 63 gradients.
        steps = {"adapt_engaged": False, "step_size": 1e-6, "max_treedepth": 6, "inits": 0.1}
        fit = cmdstan.sample(
            data, chains=1, seed=1, iter_warmup=0, iter_sampling=3, show_progress=False, **steps
        )
        elapsed = re.search(r"([\d.]+) seconds \(Sampling", Path(fit.csv_files[0]).read_text())
        seconds.append(float(elapsed[1]) / fit.method_variables()["n_leapfrog__"].sum())
    each = ", ".join(f"{1e3 * s:.1f} ms at {n:,}" for n, s in zip(sizes, seconds, strict=True))
    power = np.polyfit(np.log(sizes), np.log(seconds), 1)[0]
    report(f"One gradient, {family}", f"{each}: rows^{power:.2f}", "linear")


@pytest.mark.parametrize(
    ("tables", "options"),
    [
        pytest.param(200, {"rows": 40}, id="exact"),
        pytest.param(200, {"rows": 40, "own_priors": False}, id="default-priors"),
        pytest.param(60, {"rows": 120}, id="nngp"),
        pytest.param(80, {"rows": 30, "family": "poisson"}, id="poisson"),
    ],
)
def test_calibration(request, report, tables, options):
    with ThreadPoolExecutor(2) as pool:
        ranks = pd.DataFrame(pool.map(lambda seed: ranks_of_truth(seed, **options), range(tables)))
    inside = {level: (abs(ranks - 0.5) < level / 2).mean() for level in (0.5, 0.9)}
    uniform = min(stats.kstest(ranks[name], "uniform").pvalue for name in ranks)
    report(
        f"Calibration, {request.node.callspec.id}, {tables} tables of {options['rows']} rows",
        f"{inside[0.5].mean():.1%} and {inside[0.9].mean():.1%} (by parameter "
        f"{inside[0.9].min():.0%} to {inside[0.9].max():.0%}), least KS p {uniform:.2g}",
        "50% and 90%",
    )
