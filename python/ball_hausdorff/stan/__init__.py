"""The Bayesian model in Stan. Only :func:`sample` needs the ``stan`` extra and CmdStan."""

from ._export import Exported, export
from ._posterior import Posterior
from ._priors import Priors
from ._sample import sample

__all__ = ["Exported", "Posterior", "Priors", "export", "sample"]
