"""A table and a model, checked against what the Stan program can do."""

from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
from scipy import special

from .._base import Job
from ..covariance import Covariance, Exponential, Kernel, PoweredExponential
from ..model import (
    MAXIMUM_LIKELIHOOD,
    Model,
    Structure,
    TrainingData,
    naming_singular,
    observations_of,
)
from ..solvers import Likelihood, Observations, Trend, choose_neighbors, solver_for
from ._priors import Priors

#: The most rows that ``neighbors="auto"`` keeps exact, and its choice above that. A sampler
#: takes thousands of times more gradients than ``fit``, so both are smaller than there.
DENSE_ROWS, AUTO_NEIGHBORS = 100, 15


@dataclass(frozen=True)
class Setup:
    """What is to be sampled."""

    model: Model
    training: TrainingData
    observations: Observations
    #: Only the values of the parameters that are held count.
    covariance: Covariance
    neighbors: int | None
    is_latent: bool
    priors: Priors
    #: On the field's scale, the program's eta is ``centre + unit * eta``.
    centre: float
    unit: float
    #: The program's unit of distance.
    length: float

    @property
    def z_holds_noise(self) -> bool:
        """Whether the NNGP is of the field plus its noise, which no two rows share."""
        return not self.is_latent if self.model.family == "gaussian" else self.model.nugget != 0

    @property
    def has_own_fields(self) -> bool:
        """Whether there are more than the shared one."""
        return len(self.covariance.terms) > 1


def set_up(
    model: Model, data: gpd.GeoDataFrame, latent: bool | None, priors: Priors | None, job: Job
) -> Setup:
    """Raises each error about the table and the options."""
    if not isinstance(priors := Priors() if priors is None else priors, Priors):
        raise TypeError(f"priors must be a bh.stan.Priors(...), not {priors!r}")
    is_count = model.family != "gaussian"
    is_latent = is_count if latent is None else bool(latent)
    _require_supported(model, is_latent)
    training = model.observe(data, job.workers or None)
    observations, counts = observations_of(model, training, job)
    if not is_count:
        centre, unit = observations.values.mean(), observations.values.std()
        if not Trend.of(observations).columns[:, -1].any():
            raise ValueError(
                f"the response {model.response!r} is constant, or the intercepts and covariates "
                "give it exactly, so there is no variation to sample; check the column"
            )
    else:
        # Half a case stands in for none, and half a failure too.
        cases, size = counts.responses.sum(), counts.family.sizes.sum()
        is_binomial = model.family == "binomial"
        half = min(0.5, size / 2) if is_binomial else 0.5
        rate = (size - half if is_binomial and cases == size else cases or half) / size
        centre, unit = special.logit(rate) if is_binomial else np.log(rate), 1.0
    # Without fields of their own, the sources have the paper's form: a positive sd each.
    settings = model.settings if "field" in model.by_source else MAXIMUM_LIKELIHOOD
    # The program's own effects are normal on the link's scale, as a binomial fit's are.
    lognormal = replace(model, family="binomial", offset=None) if is_count else model
    structure = Structure(lognormal, training.design.sources, observations, job, settings)
    covariance = _with_independent_noise(structure.covariance)
    neighbors = choose_neighbors(model.neighbors, len(observations), DENSE_ROWS, AUTO_NEIGHBORS)
    if model.nugget == 0 and not is_count:
        with naming_singular(observations, training.rows.positions, training.index):
            solver = solver_for(observations.distinct, neighbors, covariance, job)
            Likelihood(observations, False).objective(solver, covariance, job, derivatives=False)
    scales = float(centre), float(unit), structure.reach or 1.0
    return Setup(model, training, observations, covariance, neighbors, is_latent, priors, *scales)


def has_formula(kernel: Kernel) -> bool:
    """Whether the program computes it from distances, rather than from a table over scales."""
    is_known = isinstance(kernel, Exponential | PoweredExponential)
    return is_known and "anisotropy" not in kernel.parameters()


def _require_supported(model: Model, is_latent: bool) -> None:
    if model.family not in ("gaussian", "poisson", "binomial"):
        raise ValueError(f"the Stan model has no family={model.family!r}; use bh.fit")
    if model.time is not None:
        raise ValueError("the Stan model has no time=; sample one time at once, or use bh.fit")
    if model.family != "gaussian" and not is_latent:
        raise ValueError("the field cannot be integrated out of counts; leave out latent=False")
    if model.family == "gaussian" and is_latent and model.nugget == 0:
        raise ValueError("with nugget=0 the response is the field itself; leave out latent=True")
    if model.kernel is None or has_formula(model.kernel):
        return
    if len(model.kernel.summands) > 1:
        raise ValueError("the Stan model has no sum of kernels; pass one of them, or use bh.fit")
    for name, value in model.kernel.parameters().items():
        if value is None and name not in ("scale", "variance"):
            raise ValueError(
                f"the Stan model cannot sample {name} in {model.kernel}; give it a value, "
                "such as bh.fit's estimate"
            )


def _with_independent_noise(covariance: Covariance) -> Covariance:
    """Without the noise that readings of one geometry share."""
    terms = tuple(term for term in covariance.terms if not term.is_noise)
    used = {*covariance.nuggets}
    for term in terms:
        used.update(term.names.values(), *filter(None, term.loadings))
    parameters = {name: p for name, p in covariance.parameters.items() if name in used}
    return replace(
        covariance, parameters=parameters, terms=terms, repeats=(None,) * len(covariance.nuggets)
    )
