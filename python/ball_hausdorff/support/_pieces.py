"""Both maps' units as weighted means over one set of pieces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
from scipy import sparse

from .._base import Flags, Floats, Geometries, Indices, Job, describe_rows
from ..geometry import Side, overlay, read_together, report
from ..model import _columns
from ..model._design import Design


@dataclass(frozen=True)
class Pieces:
    """The overlay's pieces, then the uncovered parts of the fine units and of the coarse."""

    polygons: Geometries
    #: The area or population of each.
    masses: Floats
    design: Design
    regressors: Floats
    #: For each coarse unit that serves as data, the weight of each piece in its mean.
    coarse: sparse.csr_array
    coarse_rows: Indices
    coarse_masses: Floats
    #: For each fine unit, the share of each piece. The row of an untouched unit is empty.
    fine: sparse.csr_array
    fine_masses: Floats
    fine_side: Side


def divide(
    coarse: gpd.GeoDataFrame,
    fine: gpd.GeoDataFrame,
    values: Floats,
    *,
    weights: Hashable | None,
    covariates: Sequence[Hashable],
    counts: bool,
    gaps_are_empty: bool,
    job: Job,
) -> Pieces:
    """Reports what either map leaves uncovered. See :func:`downscale` for the options."""
    design = Design.learn(fine, np.ones(len(fine), bool), covariates, None, False)
    by_fine = design.matrix(fine, np.zeros(len(fine), np.int32))
    sizes = None if weights is None else _sizes(fine, weights)
    maps = read_together({"coarse": coarse, "fine": fine})
    polygons, areas, big, small = overlay(maps[0], maps[1], job)
    sizes = small.areas if sizes is None else sizes

    # A fine unit's mass goes to its pieces, and so does that of its slivers.
    inside = np.where(small.sticks_out, small.covered, 1)
    shares = areas * (inside / np.maximum(small.total(areas), np.finfo(float).tiny))[small.owners]
    masses, regressors = sizes[small.owners] * shares, by_fine[small.owners]
    known = big.total(masses)
    is_void = big.is_touched & (known == 0)
    if len(bad := np.flatnonzero(is_void & ((values != 0) | (not counts)))):
        raise ValueError(
            f"the weights {weights!r} are all zero within the coarse unit at "
            f"{describe_rows(bad, coarse.index)}, so its value belongs to nobody; correct the "
            "weights, or drop that unit"
        )
    # An untouched coarse unit still informs the field, unless it lacks what the fine map gives.
    stands_alone = ~big.is_touched & (not covariates and not (counts and weights is not None))
    is_open = big.sticks_out & (known > 0) & (not gaps_are_empty)
    outer = np.flatnonzero(small.sticks_out & small.is_touched & (not counts))
    rest = np.flatnonzero(is_open | stands_alone)
    _report(big, small, is_open, counts)

    # The uncovered part of a coarse unit is taken to be like the covered part.
    with np.errstate(invalid="ignore", divide="ignore"):
        rest_masses = np.where(is_open, known * (1 / big.covered - 1), big.areas)[rest]
    typical = (
        _means(big.owners, np.arange(len(masses)), masses, len(coarse), len(masses)) @ regressors
    )
    typical[:, 0] = 1
    parts = [polygons, small.remainders(outer, polygons), big.remainders(rest, polygons)]
    inner, n = np.arange(len(masses)), sum(map(len, parts))
    in_fine = np.append(small.owners, outer), np.arange(len(masses) + len(outer))
    in_coarse = np.append(big.owners, rest), np.append(inner, np.arange(n - len(rest), n))
    coarse_masses = np.append(masses, rest_masses)
    totals = np.bincount(in_coarse[0], coarse_masses, len(coarse)).astype(float)
    rows = np.flatnonzero(totals > 0)
    return Pieces(
        np.concatenate(parts),
        np.concatenate([masses, np.zeros(len(outer)), rest_masses]),
        design,
        np.vstack([regressors, by_fine[outer], typical[rest]]),
        _means(*in_coarse, coarse_masses, len(coarse), n)[rows],
        rows,
        totals[rows],
        _means(*in_fine, np.append(shares, 1 - inside[outer]), len(fine), n),
        small.total(masses),
        small,
    )


def _sizes(fine: gpd.GeoDataFrame, weights: Hashable) -> Floats:
    sizes = _columns.numbers(_columns.column(fine, weights, "weights"), "weight")
    if len(bad := np.flatnonzero(sizes < 0)):
        raise ValueError(
            f"the weight {weights!r} is negative at {describe_rows(bad, fine.index)}, which may "
            "stand for missing data; give 0 or more"
        )
    if not sizes.any():
        raise ValueError(f"the weights {weights!r} are all zero; leave them out to weight by area")
    return sizes


def _means(
    units: Indices, pieces: Indices, masses: Floats, rows: int, columns: int
) -> sparse.csr_array:
    """Each unit's pieces, weighted to sum to 1, or to 0 if they have no mass."""
    totals = np.bincount(units, masses, rows)
    weights = masses / np.where(totals > 0, totals, 1)[units]
    return sparse.csr_array((weights, (units, pieces)), (rows, columns))


def _report(big: Side, small: Side, is_open: Flags, counts: bool) -> None:
    report("fine", ~small.is_touched, small.given, "no coarse unit touches it, so it gets NaN")
    report("coarse", ~big.is_touched, big.given, "no fine unit touches it, so none gets its value")
    report(
        "coarse",
        is_open,
        big.given,
        "the fine map covers only part of it, so the rest keeps its share of the value; "
        "if nothing lies there, pass gaps_are_empty=True",
    )
    report(
        "fine",
        small.sticks_out & small.is_touched & counts,
        small.given,
        "the coarse map covers only part of it, so its count is for that part",
    )
