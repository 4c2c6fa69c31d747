"""The Stan program at chosen parameters, and what the tests compare it with."""

import json

import numpy as np
import pandas as pd
import shapely
from scipy import special, stats
from stan_support import mean_distance

import ball_hausdorff as bh
from ball_hausdorff.stan._cmdstan import compiled

#: Both sides are sums of a few hundred doubles.
ROUNDING = 1e-9
#: None is a default, so each must reach Stan.
PRIORS = bh.stan.Priors(
    log_scale=(-0.8, 1.3),
    log_sd=(0.2, 0.8),
    log_own_sd=(-0.5, 1.2),
    loading=(0.3, 1.1),
    log_noise_sd=(-1, 0.7),
    intercept=(0.1, 2),
    coefficients=(-0.3, 0.6),
    log_radius_weight=(0.4, 0.9),
    log_nu=(-0.2, 0.5),
)


class Program:
    """The exported data, evaluated at random parameters."""

    def __init__(self, folder, table, response, priors=PRIORS, **options):
        self.model, self.table = compiled(), table
        self.path = bh.stan.export(table, response, folder, priors=priors, **options).data
        self.data = json.loads(self.path.read_text())

    def random_point(self, rng):
        data = self.data
        return {
            "raw_beta": rng.normal(size=data["P"]),
            "free_log_scale": -np.log(rng.uniform(0.5, 6, data["n_scale"])),
            "log_nu": np.log(rng.uniform(0.3, 1, data["n_nu"])),
            "log_radius_weight": rng.normal(size=data["n_radius_weight"]),
            "raw_sd": rng.normal(-1, 0.5, data["n_variance"]),
            "raw_noise_sd": rng.normal(-1, 0.5, data["n_nugget"]),
            "raw_loading": rng.normal(size=data["n_loading"]),
            "free_log_own_scale": -np.log(rng.uniform(0.5, 20, data["n_own_scale"])),
            "raw_own_sd": rng.normal(-1, 0.5, data["n_own_variance"]),
            "log_repeat": rng.normal(-2, 0.5, data["n_repeat"]),
            "steps": rng.normal(size=data["K"] * data["is_latent"]),
        }

    def density(self, point):
        """The log density, and then its gradient."""
        return self.model.log_prob(point, self.path, jacobian=False, sig_figs=17).to_numpy()[0]

    def outputs(self, point):
        options = {"fixed_param": True, "adapt_engaged": False, "show_progress": False}
        fit = self.model.sample(
            self.path, chains=1, iter_warmup=0, iter_sampling=1, inits=point, sig_figs=17, **options
        )
        return {name: values[0] for name, values in fit.stan_variables().items()}

    def log_prior(self, point, out, unit):
        """From the reported scale and variances, so that their units are checked too."""
        data, slopes = self.data, 1
        sds = np.sqrt(out["variance"][: data["n_variance"]]) / unit
        noises = np.sqrt(out["nugget"][: data["n_nugget"]]) / unit
        scales = np.repeat(out["scale"], data["n_scale"]) / mean_distance(self.table)
        terms = [
            kernel_of(PRIORS.intercept, out["beta"][:-slopes]),
            kernel_of(PRIORS.coefficients, out["beta"][-slopes:]),
            stats.norm(*PRIORS.log_scale).logpdf(np.log(scales)),
            stats.norm(*PRIORS.log_nu).logpdf(point["log_nu"]),
            stats.norm(*PRIORS.log_radius_weight).logpdf(point["log_radius_weight"]),
            of_variance(PRIORS.log_sd, sds),
            of_variance(PRIORS.log_noise_sd, noises),
            [out["log_stretch"]],
        ]
        return np.concatenate(terms).sum()


def kernel_of(prior, values):
    """A normal log density without its constant, which a flat prior would not have."""
    return -(((np.asarray(values) - prior[0]) / prior[1]) ** 2) / 2


def of_variance(prior, sds):
    """The log density of each log variance, given the prior on the log sd."""
    return stats.norm(*prior).logpdf(np.log(sds)) - np.log(2)


def kernel_at(out):
    return bh.PoweredExponential(out["scale"], out["nu"], out["variance"][0], out["radius_weight"])


def trend_at(out, table):
    return out["coefficient"][0] + out["coefficient"][1] * table["x"].to_numpy()


def with_twins(table):
    """Three rows again, one of them moved by no more than rounding."""
    twins = table.iloc[[0, 0, -1]].assign(y=lambda t: t["y"] + [1, -2, 3])
    twins.geometry = [
        *twins.geometry[:2],
        shapely.affinity.translate(twins.geometry.iloc[2], 1e-11),
    ]
    return pd.concat([table, twins], ignore_index=True)


def counted(table, family):
    """The options, the overall log rate or log odds, and the density of each count."""
    cases = table["cases"].to_numpy()
    options = {"covariates": "x", "by_source": (), "kernel": bh.Exponential(), "family": family}
    if family == "poisson":
        size = table["expected"].to_numpy()

        def log_density(eta, nugget):
            mean = size * np.exp(eta)
            if nugget == 0:
                return stats.poisson.logpmf(cases, mean)
            return stats.nbinom.logpmf(cases, 1 / nugget, 1 / (1 + nugget * mean))

        centre = np.log((cases.sum() + 0.5) / size.sum())
        return options | {"offset": "expected"}, centre, log_density
    size = table["trials"].to_numpy()
    centre = special.logit((cases.sum() + 0.5) / (size.sum() + 1))
    return (
        options | {"trials": "trials"},
        centre,
        lambda eta, _: stats.binom.logpmf(cases, size, special.expit(eta)),
    )
