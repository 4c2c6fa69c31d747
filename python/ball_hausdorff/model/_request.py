"""One call of ``predict`` or ``simulate``, from the targets to a table, an array or a map."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import Floats, Indices, Job, Spatial, floats, fraction, needs_extra, one_each
from ..solvers import require_draws
from ..tables import is_raster
from ._fitted import Fitted
from ._rows import Rows, frame_of, labelled, table
from ._targets import read_targets

#: Values held at once while predicting from many draws, or with many columns: 32 MB.
_BATCH = 2**22


@dataclass(frozen=True, eq=False)
class Request:
    """The options that :meth:`Fit.predict` and :meth:`Fit.simulate` share, and document."""

    fitted: Fitted
    #: The numbers of the draws of the parameters: those to mix, or one for each joint draw.
    draws: Indices
    is_latent: bool
    source: Hashable | None
    fine: Any = None
    weights: Hashable | None = None
    workers: int | None = None
    progress: bool | None = None
    #: What it has warned of. A raster is read a window at a time, and one warning serves them all.
    warned: set[Hashable] = field(default_factory=set)

    @classmethod
    def of(cls, fitted: Fitted, draws: Indices, arguments: Mapping[str, Any]) -> Request:
        """The request whose options are among a function's ``arguments``."""
        if (target := arguments["target"]) not in ("observed", "latent"):
            raise ValueError(f"target must be 'observed' or 'latent', not {target!r}")
        options = (arguments[name] for name in ("source", "fine", "weights", "workers", "progress"))
        return cls(fitted, draws, target == "latent", *options)

    def predict(self, new: Spatial, level: float, above: ArrayLike | None) -> Any:
        """The table or the map of the predictive distribution."""
        level = fraction("level", level)
        model = self.fitted.model
        quantity = str(model.response)
        if self.is_latent and model.family_class.is_rate and model.sizes is not None:
            quantity += f" / {model.sizes}"
        if self._is_map(new):
            with needs_extra("raster"):
                from ._raster import Map

            return labelled(Map(self, level).on(new, above), quantity, above)
        shapes, rows, totals = read_targets(self, new)
        limits = None
        if above is not None:
            limits = one_each("above", floats("above", above), len(shapes))[rows.positions]
        with self.running("predict", len(rows)) as job:
            columns: dict[str, Any] = self.columns(rows, level, limits, job)
        columns["source"] = pd.Categorical.from_codes(rows.sources, self.fitted.sources)
        return labelled(table(frame_of(shapes), rows.positions, columns | totals), quantity, above)

    def simulate(self, new: Spatial, rng: np.random.Generator) -> Any:
        """Joint values, with a row for each of the draws."""
        if self._is_map(new):
            with needs_extra("raster"):
                from ._raster import simulation

            return simulation(self, new, rng)
        shapes, rows, _ = read_targets(self, new)
        require_draws(len(self.draws), len(shapes))
        result = np.full((len(self.draws), len(shapes)), np.nan)
        with self.running("simulate", len(rows)) as job:
            result[:, rows.positions] = self.fitted.simulated(
                rows, self.is_latent, self.draws, rng, job
            )
        return result

    def columns(
        self, rows: Rows, level: float, limits: Floats | None, job: Job
    ) -> dict[str, Floats]:
        """The columns of numbers that summarise the predictive distribution at some ``rows``."""
        if limits is not None and np.isnan(limits).any():
            raise ValueError("above is missing; give a number, or one for each row")
        parts = []
        batches = (
            len(rows) * max(len(self.draws), len(self.fitted.training.effect_variances)) // _BATCH
            + 1
        )
        for some in np.array_split(np.arange(len(rows)), batches):
            found = self.fitted.predictive(rows[some], self.is_latent, self.draws, job)
            parts.append(found.columns(level, None if limits is None else limits[some]))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self.fitted.warn_of_negatives(rows.sources, columns["mean"])
        return columns

    def running(self, label: str, targets: int) -> AbstractContextManager[Job]:
        """The job for so many targets."""
        total = targets * len(np.unique(self.draws))
        return self.fitted.running(label, total, self.workers, self.progress)

    def _is_map(self, new: Spatial) -> bool:
        return is_raster(new) and self.fine is None and self.weights is None
