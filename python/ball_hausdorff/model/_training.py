"""Reads the table that a model is fitted to."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from .._base import Codes, Flags, Floats, Indices, blas_for, describe_rows, warn, warn_missing
from ..families import LINKS, are_whole
from ..geometry import enclose, read
from ..solvers import places_of
from ..tables import columns, warn_of_codes
from ._design import Design, numbered_sources, only, source_labels
from ._fine import Inside
from ._model import Model, TrainingData, refuse
from ._rows import Rows

#: An error below this share of the response's sd does not matter.
_NEGLIGIBLE = 0.01
#: So many labels, or copied readings, are no accident of a small table.
_MANY = 8


@blas_for()
def read_training(
    model: Model,
    data: gpd.GeoDataFrame,
    fine: Any = None,
    workers: int | None = None,
    warns: bool = True,
) -> TrainingData:
    """Raises each error about the table and any finer map, and warns of the rows left out."""
    columns.require_table("data", data)
    kind = model.family_class
    given = columns.column(data, model.response, "response")
    response, censoring = columns.limits(given, kind.is_discrete)
    remedy = (
        "write a reading below a detection limit as that limit, such as '<0.5', and blank only "
        "what was not measured; or read the file with its decimal=, thousands= and na_values="
    )
    values = columns.numbers(response, "response", remedy)
    if model.response in model.predictors:
        raise ValueError(f"the response {model.response!r} is also a covariate; leave it out there")
    if not len(values):
        raise ValueError("data has no rows; check the filter or join that made it")
    shapes = read(data, model.space, "data")
    model.kernel_in(shapes.space).require_valid(shapes.space, shapes.dimension)
    balls = enclose(shapes, workers)
    times = model.times(data)
    inside = Inside.of(fine, model, data, shapes, workers)
    if inside is not None and inside.pieces.empty:
        raise ValueError(
            "fine gives no row a weight and every value; check that the maps overlap, and "
            "that each has its true CRS"
        )
    covariates = [name for name in model.predictors if inside is None or name in data]
    labels = source_labels(data, balls.has_area, model.source)
    owners = pd.factorize(labels if model.source is None else columns.trimmed(labels))[0]

    gaps = {
        "the geometry": shapes.missing,
        repr(model.response): np.isnan(values),
        repr(model.source): columns.blank(labels),
    }
    if times is not None:
        gaps[repr(model.time)] = np.isnan(times[:, 0])
    roles = dict.fromkeys(covariates, "covariate")
    if inside is not None and model.is_sized_by_weights:
        sizes = inside.weights
    else:
        sizes = model.sizes_in(data, _complete(gaps) | kind.is_rate)
        if kind.is_rate:
            gaps[repr(model.sizes)] = np.isnan(sizes)
            gaps[f"a positive {model.sizes!r}"] = sizes == 0
        elif model.sizes is not None:
            roles[model.sizes] = "error"
    _require_range(model, data, given, values, sizes, censoring)
    gaps |= _gaps_by_source(roles, data, owners, _complete(gaps))
    present = complete = _complete(gaps)
    lacking = " or ".join(name for name, rows in gaps.items() if rows.any())
    if not present.any():
        raise ValueError(
            f"{lacking} is missing in every row; check the join or the file that made it"
        )

    if inside is not None:
        present = inside.usable(complete, data.index, "are left out" if warns else None)

    names, sources = numbered_sources(only(labels, present))
    # The covariates act on the rows, or else on their pieces.
    table, codes = (data, sources) if inside is None else (inside.table, sources[inside.owners])
    design = Design.learn(
        table,
        codes,
        model.covariates,
        model.source,
        names,
        model.by_source,
        model.smooth,
        model.groups,
    )
    regressors = design.matrix(table, codes)
    for code, name in enumerate(model.links(design.sources)):
        if name in LINKS and not kind.is_rate:
            is_outside = (sources == code) & np.isinf(LINKS[name].forward(values))
            refuse(is_outside, given, "response", f"has no {name}", LINKS[name].remedy)
    if censoring is not None and abs(censoring[present].sum()) == present.sum():
        raise ValueError(
            f"the response {model.response!r} lies beyond a limit in every row, all on one side, "
            "which does not say how far; add rows with a value"
        )
    own = regressors if inside is None else np.empty((len(data), 0))
    every = Rows(np.arange(len(data)), balls, shapes, sources, own, sizes, times, values, censoring)
    is_dated = None if model.time is None else columns.is_dated(data[model.time])
    training = TrainingData(design, every[np.flatnonzero(present)], data.index, is_dated)
    rows = training.rows
    if inside is not None:
        rows = inside.filled(rows, regressors, model.resolution(training), True, workers)
    design.basis(rows.regressors)
    if kind.is_rate and kind.dispersion_name and not kind.is_discrete:
        _require_dispersion(rows, response)
    if warns:
        consequence = _consequence(labels, owners, complete, shapes.missing)
        warn_missing(~complete, data.index, lacking, consequence)
        if model.error is not None:
            _warn_of_exact_rows(rows, data[model.error])
        warn_of_codes(response, "response", sources)
        for covariate in covariates:
            if covariate not in model.groups:
                warn_of_codes(only(data[covariate], present), "covariate", sources)
                _warn_of_many_labels(data[covariate][present])
    return replace(training, rows=rows)


def _warn_of_many_labels(column: pd.Series) -> None:
    """Names text that gives most rows a label of their own, as "1234 m" does."""
    is_text = not isinstance(column.dtype, pd.CategoricalDtype) and columns.is_categorical(column)
    if is_text and (count := len(columns.levels(column, "covariate"))) > max(
        len(column) / 2, _MANY
    ):
        warn(
            f"the covariate {column.name!r} is text, such as {column.dropna().iloc[0]!r}, and "
            f"makes {count:,} labels for {len(column):,} rows; if it is a quantity, strip its unit "
            "and use pandas.to_numeric, and if these are labels, pass it in groups=",
            UserWarning,
        )


def _warn_of_exact_rows(rows: Rows, errors: pd.Series) -> None:
    """Names any errors that are next to 0, where their source's others matter."""
    by_source = pd.DataFrame({"error": rows.sizes, "value": rows.values}).groupby(rows.sources)
    typical = by_source["error"].transform("mean").to_numpy()
    spread = by_source["value"].transform("std").to_numpy()
    is_exact = (rows.sizes < _NEGLIGIBLE**2 * typical) & (typical > _NEGLIGIBLE * spread)
    if is_exact.any():
        warn(
            f"the error {errors.name!r} is 0, or next to it, at "
            f"{describe_rows(rows.positions[is_exact], errors.index)}, so those rows are taken as "
            "exact; if survey software gave that to areas with one cluster or no cases, which are "
            "the least certain, put a pooled or a large error there",
            UserWarning,
        )


def _require_dispersion(rows: Rows, response: pd.Series) -> None:
    """Raises if the amounts cannot show a dispersion: all are 0, or most repeats are copies."""
    if not np.any(rows.values):
        raise ValueError(
            f"the amount {response.name!r} is 0 in every row, which does not say how large one "
            "can be; add rows above 0"
        )
    places = places_of(rows.balls, rows.sources, rows.times)
    amounts = pd.Series(rows.values).groupby(places)
    is_repeated = (amounts.transform("size") > 1) & (amounts.transform("max") > 0)
    is_copy = is_repeated & (amounts.transform("nunique") == 1)
    if 2 * is_copy.sum() > is_repeated.sum() and len(np.unique(places[is_copy])) >= _MANY:
        is_refused = np.isin(np.arange(len(response)), rows.positions[is_copy])
        remedy = "keep one of each with drop_duplicates(), or tell the readings apart with time="
        refuse(is_refused, response, "amount", "is copied on one geometry", remedy)


def _complete(gaps: dict[str, Flags]) -> Flags:
    return np.asarray(~np.any(list(gaps.values()), axis=0))


def _gaps_by_source(
    roles: dict[Hashable, str], data: gpd.GeoDataFrame, owners: Indices, present: Flags
) -> dict[str, Flags]:
    """The blanks in the covariates and errors. A column blank for a whole source is no gap."""
    gaps = {}
    for name, role in roles.items():
        is_blank = columns.blank(columns.column(data, name, role))
        applies = np.isin(owners, owners[present & ~is_blank]) | is_blank[present].all()
        gaps[repr(name)] = is_blank & applies & present
    return gaps


def _consequence(labels: pd.Series, owners: Indices, present: Flags, is_empty: Flags) -> str:
    """What leaving out the incomplete rows means, which may be the loss of a whole source."""
    lost = np.setdiff1d(owners[~present & (owners >= 0) & ~is_empty], owners[present])
    if not len(lost):
        return "those rows are left out"
    # As when two tables that were stacked call their readings by different names.
    names = " and ".join(repr(labels.iloc[np.argmax(owners == owner)]) for owner in lost[:5])
    return f"those rows are left out, which is every row of the source {names}"


def _require_range(
    model: Model,
    data: gpd.GeoDataFrame,
    response: pd.Series,
    values: Floats,
    sizes: Floats,
    censoring: Codes | None,
) -> None:
    """Raises if the responses are outside the family's range, or the offsets are logarithms."""
    kind = model.family_class
    for rows, cause, remedy in kind(LINKS[kind.link_name], sizes, {}, censoring).faults(values):
        refuse(rows, response, kind.noun, cause, remedy)
    if model.offset is None:
        return
    remedy = f"a {kind.noun} above 0 needs an offset above 0, so correct or blank those rows"
    refuse((sizes == 0) & (values > 0), data[model.offset], "offset", "is not positive", remedy)
    powers = np.exp(np.minimum(sizes, 50))
    is_known = ~np.isnan(sizes + values)
    total = values[is_known].sum()
    if are_whole(powers, sizes) or abs(powers[is_known].sum() - total) < 1e-9 * total:
        raise ValueError(
            f"the offset {model.offset!r} holds logarithms; give the expected count or "
            "the population itself"
        )
