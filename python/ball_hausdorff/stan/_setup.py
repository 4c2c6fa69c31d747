"""A table and a model, checked against what the Stan program can do."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np

from .._base import Floats, Job
from ..covariance import Covariance
from ..model import (
    Model,
    Structure,
    TrainingData,
    naming_singular,
    observations_of,
    read_training,
    solve,
)
from ..solvers import (
    Likelihood,
    Observations,
    Trend,
    choose_neighbors,
    solver_for,
)
from ._priors import Priors, with_priors

#: The most rows that ``neighbors="auto"`` keeps exact. A sampler takes thousands of times more
#: gradients than ``fit``, so this and the number of neighbours above it are smaller than there.
DENSE_ROWS = 100
AUTO_NEIGHBORS = 15


@dataclass(frozen=True)
class Setup:
    """What is to be sampled."""

    model: Model
    training: TrainingData
    observations: Observations
    #: With the priors, and the values of the parameters that are held. Under the Poisson
    #: family its nuggets are the variances of the rows' gamma effects.
    covariance: Covariance
    neighbors: int | None
    is_latent: bool
    priors: Priors
    #: On the link's scale, the program's eta stands for ``centre + unit * eta``.
    centre: float
    unit: float
    #: The program's unit of distance.
    length: float
    #: The log of the link's derivative at each response. None if some responses are represented
    #: by pseudo-observations, whose densities are not theirs.
    log_jacobian: Floats | None

    @property
    def is_count(self) -> bool:
        """Whether the family is Poisson or binomial."""
        return self.model.family_class.is_rate

    @property
    def z_holds_noise(self) -> bool:
        """Whether the NNGP is of the field plus its noise, so that each row is a site."""
        if self.model.family == "binomial":
            return self.model.nugget != 0
        return not self.is_latent

    @property
    def has_own_fields(self) -> bool:
        """Whether each source has a field of its own, beside the shared one."""
        return len(self.covariance.terms) > 1

    def source_levels(self) -> tuple[Floats, Floats]:
        """The standardised mean and sd of each source, which a user's priors are about.

        Sources with their own fields may be different variables, so each goes by its own values.
        """
        sources = self.training.rows.sources
        counts = np.bincount(sources)
        if self.is_count or not self.has_own_fields:
            return np.zeros(len(counts)), np.ones(len(counts))
        values = (self.observations.values - self.centre) / self.unit
        means = np.bincount(sources, values) / counts
        variances = np.bincount(sources, (values - means[sources]) ** 2) / np.maximum(counts - 1, 1)
        # A few values can agree by chance, so their sd is shrunk towards the overall one.
        return means, np.where(variances > 1e-20, variances, 1) ** ((1 - 1 / counts) / 2)


def set_up(
    model: Model, data: gpd.GeoDataFrame, latent: bool | None, priors: Priors | None, job: Job
) -> Setup:
    """Read the table for the program, raising each error about it and about the options."""
    priors = Priors() if priors is None else priors
    if not isinstance(priors, Priors):
        raise TypeError(f"priors must be a bh.stan.Priors(...), not {priors!r}")
    is_count = model.family_class.is_rate
    is_latent = is_count if latent is None else bool(latent)
    if is_count and not is_latent:
        raise ValueError("the field cannot be integrated out of counts; leave out latent=False")
    if not is_count and is_latent and model.nugget == 0:
        raise ValueError("with nugget=0 the response is the field itself; leave out latent=True")
    training = read_training(model, data, None, job.workers or None)
    if training.rows.censoring is not None:
        raise ValueError(f"the Stan model has no censoring, as in {model.response!r}; use bh.fit")
    observations, approximation = observations_of(model, training, job)
    responses = approximation.truth.responses
    if not is_count and not Trend.of(observations).columns[:, -1].any():
        raise ValueError(
            f"the response {model.response!r} is constant, or the intercepts and covariates "
            "give it exactly, so there is no variation to sample; check the column"
        )
    # Without fields of their own, the sources have the paper's form: a positive sd each.
    settings = replace(model.settings, has_priors=True, has_loadings="field" in model.by_source)
    structure = Structure(model, training, observations, job, settings)
    covariance = _supported(structure.covariance)
    family = approximation.truth.family_at(covariance)
    neighbors = choose_neighbors(model.neighbors, len(observations), DENSE_ROWS, AUTO_NEIGHBORS)
    if model.nugget == 0 and not is_count:
        with naming_singular(observations, training.rows.positions, training.index):
            solver = solver_for(observations.distinct, neighbors, covariance, job)
            Likelihood(observations, False).objective(solver, covariance, job, derivatives=False)

    log_jacobian: Floats | None = np.zeros(len(responses))
    if is_count:
        centre = family.overall(responses)
        unit = 1.0
        # The program puts the link inside each row's mean, and its eta is net of the shift.
        observations = replace(observations, errors=None, shifts=np.zeros(len(responses)))
    else:
        centre = observations.values.mean()
        unit = observations.values.std()
        if not family.link.is_identity:
            # The program's response is linear in the field, so it takes fit's linearisation.
            linearised = solve(model, training, job).observations
            observations = replace(linearised, pools=observations.pools)
            log_jacobian = None
            if family.is_exact(responses).all():
                log_jacobian = family.log_jacobian(responses)
    setup = Setup(
        model=model,
        training=training,
        observations=observations,
        covariance=covariance,
        neighbors=neighbors,
        is_latent=is_latent,
        priors=priors,
        centre=float(centre),
        unit=float(unit),
        length=structure.reach or 1.0,
        log_jacobian=log_jacobian,
    )
    sds = setup.unit * setup.source_levels()[1]
    covariance = with_priors(covariance, priors, setup.length, sds, structure.reference)
    return replace(setup, covariance=covariance)


def supported_model(response: Hashable, fine: Any = None, **options: Any) -> Model:
    """The model with the ``options`` of ``fit``, unless the program lacks one of them."""
    model = Model(response, **options)
    if fine is not None or model.weights is not None:
        raise ValueError(
            "the Stan model has no fine= or weights=; add each covariate's mean to the table, "
            "or use bh.fit"
        )
    if model.family not in ("gaussian", "poisson", "binomial"):
        raise ValueError(f"the Stan model has no family={model.family!r}; use bh.fit")
    if model.smooth or model.groups:
        raise ValueError("the Stan model has no smooth= or groups=; use covariates=, or bh.fit")
    if model.time is not None:
        raise ValueError("the Stan model has no time=; sample one time at once, or use bh.fit")
    if model.kernel is not None and len(model.kernel.summands) > 1:
        raise ValueError("the Stan model has no sum of kernels; pass one of them, or use bh.fit")
    if "auto" in (
        model.transform.values() if isinstance(model.transform, dict) else [model.transform]
    ):
        raise ValueError("the Stan model has no transform='auto'; name a transform, or use bh.fit")
    return replace(model, transform="log") if model.family == "poisson" else model


def _supported(covariance: Covariance) -> Covariance:
    """Drop the noise that different sources share, and take any nuggets from the family."""
    terms = tuple(term for term in covariance.terms if not term.is_noise)
    nuggets = covariance.family.get("nugget", covariance.nuggets)
    used = {*nuggets, *covariance.repeats}
    for term in terms:
        used.update(term.names.values(), *filter(None, term.loadings))
    parameters = {name: own for name, own in covariance.parameters.items() if name in used}
    return replace(covariance, parameters=parameters, terms=terms, nuggets=nuggets)
