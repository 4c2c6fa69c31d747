"""The methods that a model's options imply, each under its own name."""

from __future__ import annotations

from dataclasses import dataclass

from ..solvers import EXACT_PLAIN_SITES, EXACT_SITES


@dataclass(frozen=True)
class Settings:
    """How a model is built and estimated. The defaults are those of the default model."""

    #: Whether the likelihood is restricted (REML) rather than ordinary (ML).
    is_restricted: bool = True
    #: Whether the covariance parameters have priors.
    has_priors: bool = True
    #: Whether intervals allow for the uncertainty of the covariance parameters.
    has_uncertainty: bool = True
    #: Whether an averaged kernel splits each shape into parts, rather than using its ball.
    splits_shapes: bool = True
    #: Whether a source has a signed loading on a shared field, rather than a positive sd.
    has_loadings: bool = True
    #: Whether to add a time-invariant field and correlated noise, where the data can show them.
    has_extra_terms: bool = True
    #: Whether a model with noise reads its kernels from a table.
    is_tabulated: bool = True
    #: The most sites that ``neighbors="auto"`` solves exactly.
    exact_sites: int = EXACT_SITES
    #: The gain in log-likelihood at which the search ends. None lets it grow with the data.
    tolerance: float | None = None
    #: Whether to add a field of short range for what varies within the rows, and any variance at
    #: which to hold it. Unlike noise, it has a finite mean over any area.
    has_short_range: bool = False
    short_range_variance: float | None = None
    #: In place of the usual prior on the coefficients, one over the sd of each slope's.
    slope_precisions: tuple[float, ...] = ()
    #: The neighbours of a tile of predictions, where fewer than usual will do.
    tile: int | None = None


#: The paper's method. Its tolerance leaves each estimate within 0.005 standard errors.
MAXIMUM_LIKELIHOOD = Settings(
    is_restricted=False,
    has_priors=False,
    has_uncertainty=False,
    splits_shapes=False,
    has_loadings=False,
    has_extra_terms=False,
    is_tabulated=False,
    exact_sites=EXACT_PLAIN_SITES,
    tolerance=1e-5,
)
