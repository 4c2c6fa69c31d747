"""The weights and covariates of a finer map's pieces, and fewer pieces that stand for them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base import Flags, Floats, Indices
from ..covariance import SHAPE, Kernel, Parts, Sites, lifted
from ..geometry import Space
from ..solvers import groups
from ..tables import columns, warn_of_codes
from ._model import refuse

#: Of a raster's cells, one in so many is kept to show the usual values.
_SAMPLED = 97


class FineColumns(NamedTuple):
    """The columns of a finer map that a call names."""

    weights: Hashable | None
    covariates: tuple[Hashable, ...]
    #: Those of the covariates that hold labels, even if they are numbers.
    groups: tuple[Hashable, ...] = ()

    @property
    def roles(self) -> dict[Hashable, str]:
        """What each column serves as."""
        weights = {} if self.weights is None else {self.weights: "weights"}
        return weights | dict.fromkeys(self.covariates, "covariate")

    def complete(self, units: pd.DataFrame) -> Flags:
        """Which units have a place and every value."""
        blanks = [columns.blank(columns.column(units, *role)) for role in self.roles.items()]
        if isinstance(units, gpd.GeoDataFrame):
            blanks.append(np.asarray(units.geometry.isna() | units.is_empty))
        return np.asarray(~np.any([np.zeros(len(units), bool), *blanks], axis=0))

    def read(self, units: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
        """Adds each piece's ``weight``, ``covariate_0`` and so on, and ``is_known``."""
        at = pieces["unit"].to_numpy()
        added = {"is_known": np.append(self.complete(units), False)[at], "weight": pieces["area"]}
        if self.weights is not None:
            given = units[self.weights]
            weights = columns.numbers(given, "weight")
            refuse(weights < 0, given, "weight", "is negative", "blank any code for missing data")
            added["weight"] = np.append(np.nan_to_num(weights), 0)[at] * pieces["share"]
        for k, name in enumerate(self.covariates):
            given = units[name].astype("category") if name in self.groups else units[name]
            is_label = columns.is_categorical(given)
            values = given.values if is_label else columns.numbers(given, "covariate")
            added[f"covariate_{k}"] = pd.api.extensions.take(values, at, allow_fill=True)
        return pieces.assign(**added)

    def values(self, pieces: pd.DataFrame) -> pd.DataFrame:
        """The covariates of some pieces, under their own names."""
        return pd.DataFrame(
            {name: pieces[f"covariate_{k}"].array for k, name in enumerate(self.covariates)},
            pd.RangeIndex(len(pieces)),
        )

    def sample(self, units: pd.DataFrame) -> pd.DataFrame:
        """For :meth:`warn_of_codes`: all of a table, or a window's extremes and a few more."""
        if isinstance(units, gpd.GeoDataFrame):
            return units
        numbers = units.select_dtypes("number")
        is_kept = ((numbers == numbers.min()) | (numbers == numbers.max())) & ~numbers.apply(
            pd.Series.duplicated
        )
        return units[is_kept.any(axis=1).to_numpy() | (np.arange(len(units)) % _SAMPLED == 0)]

    def warn_of_codes(self, samples: Iterable[pd.DataFrame]) -> None:
        """Warns of any covariate that seems to hold a code for missing data."""
        table = pd.concat([sample for sample in samples if len(sample)])
        for name in self.covariates:
            if name not in self.groups:
                warn_of_codes(table[name], "covariate")


def thinned(pieces: pd.DataFrame, space: Space, most: int) -> pd.DataFrame:
    """Merges pieces that are near and alike, where a row has over ``most`` of one kind.

    Pieces of one kind have the same labels. Each kind keeps its weight, its area, its centroid and
    spread, and the mean and the variance of each covariate.
    """
    covariates = pieces.filter(like="covariate_")
    numbers = covariates.select_dtypes(float).fillna(0)
    labels = [pd.factorize(covariates[name])[0] for name in covariates if name not in numbers]
    has_weight = pieces["weight"].to_numpy() > 0
    flags = pieces[["row", "is_known", "is_tile"]].to_numpy(np.intp).T
    kinds = groups([*flags, has_weight, *labels])
    is_crowded = np.bincount(kinds)[kinds] > most
    if not is_crowded.any():
        return pieces
    few = pieces[~is_crowded]
    pieces = pieces[is_crowded]
    kinds = pd.factorize(kinds[is_crowded])[0]
    weights = np.where(has_weight[is_crowded], pieces["weight"], pieces["area"])
    values = numbers.to_numpy()[is_crowded].T
    places = _centred(lifted(pieces[["x", "y"]].to_numpy(), space).T, kinds, weights)
    gaps = _centred(values, kinds, weights)
    sds = np.sqrt(_means(gaps**2, kinds, weights))
    reach = np.sqrt(_means(places**2, kinds, weights).sum(axis=0) / 2)
    features = np.vstack([ratio(places, reach[kinds]), ratio(gaps, sds[:, kinds])])
    merged = _bisected(features, kinds, weights, int(np.log2(most)))

    order = np.argsort(merged, kind="stable")
    counts = np.bincount(merged)
    firsts = order[np.cumsum(counts) - counts]
    balls = parts_of(pieces.iloc[order], weights[order], merged[order]).merged(space)
    found = pieces.iloc[firsts].assign(
        x=balls.centers[:, 0], y=balls.centers[:, 1], radius=balls.radii
    )
    for name in ("weight", "area", "cover", "share"):
        found[name] = np.bincount(merged, pieces[name])
    # Merging narrows a covariate, which would bias the mean of a curved function of it.
    narrow = _means(gaps, merged, weights)
    kept = np.sqrt(_means(narrow**2, kinds[firsts], totals(merged, weights, len(firsts))))
    widened = narrow * ratio(sds, kept)[:, kinds[firsts]]
    found[numbers.columns] = ((values - gaps)[:, firsts] + widened).T
    return pd.concat([few, found])


def parts_of(pieces: pd.DataFrame, weights: ArrayLike, owners: ArrayLike) -> Parts:
    """A row for each of the sorted ``owners``, in which its pieces have those ``weights``."""
    rows = np.cumsum(np.diff(owners, prepend=-1) != 0) - 1
    shares = np.asarray(weights) / np.bincount(rows, weights)[rows]
    centers = np.ascontiguousarray(pieces[["x", "y"]], float)
    return Parts.of(centers, pieces["radius"].to_numpy(float, True), shares, np.bincount(rows))


def with_parts(sites: Sites, parts: Parts, kernel: Kernel) -> Sites:
    """The ``sites`` as means over those ``parts``, or for a ``BlockAverage`` over their centres."""
    centers = replace(parts, radii=np.zeros_like(parts.radii))
    sets = {summand.support: centers for summand in kernel.summands if summand.is_mean}
    return replace(sites, sets=sets | {SHAPE: parts})


def totals(owners: ArrayLike, values: ArrayLike, count: int) -> Floats:
    """The sum of the ``values`` of each of ``count`` owners. Those of -1 are left out."""
    return np.bincount(np.asarray(owners) + 1, values, count + 1)[1:].astype(float)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """The quotient, or 0 where ``bottom`` is 0."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.asarray(np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0))


def _means(values: Floats, owners: Indices, weights: Floats) -> Floats:
    """The weighted mean of each owner, in each row of ``values``."""
    wholes = np.bincount(owners, weights)
    sums = [np.bincount(owners, weights * row) for row in values]
    return np.asarray(np.reshape(sums, (len(values), len(wholes))) / wholes)


def _centred(values: Floats, owners: Indices, weights: Floats) -> Floats:
    return values - _means(values, owners, weights)[:, owners]


def _bisected(features: Floats, owners: Indices, weights: Floats, rounds: int) -> Indices:
    """Numbers the groups that come of halving each owner across its widest feature, repeatedly."""
    for _ in range(rounds):
        gaps = _centred(features, owners, weights)
        # The margins keep rounding from settling a tie, such as which way to halve a square.
        spreads = _means(gaps**2, owners, weights) * 0.999 ** np.arange(len(gaps))[:, None]
        halves = 2 * owners + (gaps[spreads.argmax(axis=0)[owners], np.arange(len(owners))] > 1e-6)
        owners = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
    return owners
