"""Spatial input once it has been read, and the flat arrays that the core takes from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import CRS

from .._base import (
    Flags,
    Floats,
    Geometries,
    Indices,
    MissingWarning,
    describe_rows,
    naming_rows,
    warn,
)
from ._balls import Balls
from ._crs import degrees_per_unit
from ._forms import BallsForm, Form
from ._spaces import Space

#: Vertices copied at a time, which bounds memory and the wait for Ctrl-C.
_BATCH = 2**20
#: The same where geometries are taken apart, which costs far more for each vertex.
_PATH_BATCH = 2**16


class Paths(NamedTuple):
    """Row i has the vertices ``offsets[i]:offsets[i + 1]``, divided into whole paths."""

    #: In the units of the space.
    coordinates: Floats
    offsets: NDArray[np.uintp]
    #: The number of vertices in each path, never zero.
    lengths: NDArray[np.uintp]
    #: The ``Kind`` of each path. A polygon's holes follow its shell.
    kinds: NDArray[np.uint8]


@dataclass(eq=False)
class Shapes:
    """One argument of a call, with the space and CRS that the call settled on."""

    form: Form
    space: Space
    crs: CRS | None
    index: pd.Index | None
    #: Starts an error about one row.
    noun: str = "the geometry"
    #: For a subset, the positions of its rows in the input, and the input's labels.
    origin: tuple[range | Indices, pd.Index | None] | None = None
    #: The columns of Arrow data, of which only the geometry was read.
    arrow_columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.form.counts)

    def __getitem__(self, key: slice | Sequence[int] | Indices | Flags) -> Shapes:
        """Some rows, whose errors still name their positions in the whole input."""
        positions, labels = self.origin or (range(len(self)), self.index)
        rows: slice | Indices
        if isinstance(key, slice) and key.step in (None, 1):
            rows = key
            positions = positions[key]
        else:
            rows = np.atleast_1d(np.arange(len(self))[key])
            positions = positions.start + rows if isinstance(positions, range) else positions[rows]
        index = None if self.index is None else self.index[rows]
        return replace(self, form=self.form.take(rows), index=index, origin=(positions, labels))

    @property
    def dimension(self) -> int:
        """Coordinates in a vertex."""
        return self.form.dimension

    @property
    def missing(self) -> Flags:
        """Which rows are null, empty or masked."""
        found: Flags = self.form.counts == 0
        return found

    @property
    def balls(self) -> Balls | None:
        """The input itself, if it was given as balls."""
        return self.form.balls if isinstance(self.form, BallsForm) else None

    @property
    def is_points(self) -> bool:
        """Whether each row that is present is one point, rather than a shape or a ball."""
        return self.balls is None and not self.has_outlines

    @property
    def has_outlines(self) -> bool:
        """Whether any row has more than one vertex, and so says more than its ball."""
        return bool(self.form.counts.max(initial=0) > 1)

    def describe(self, rows: Sequence[int] | Indices) -> str:
        """The first few ``rows``, by their positions and labels in the whole input."""
        if self.origin is None:
            return describe_rows(rows, self.index)
        positions, labels = self.origin
        return describe_rows(np.asarray(positions)[rows], labels)

    def naming_rows(self) -> AbstractContextManager[None]:
        """Words the core's errors about one of these rows."""
        positions, labels = self.origin or (None, self.index)
        return naming_rows(self.noun, labels, positions)

    def require_present(self) -> None:
        """Refuses missing rows, for a result that can have no gaps."""
        if not self.form.counts.all():
            raise ValueError(
                f"{self.noun} at {self.describe(np.flatnonzero(self.missing))} is missing or an "
                "empty geometry, so it has no place or size; drop such rows with "
                "gdf[~(gdf.geometry.isna() | gdf.is_empty)]"
            )

    def geometries(self) -> Geometries:
        """Shapely geometries in the input's coordinates: centres for balls, None if missing."""
        return self.form.geometries()

    def in_space_units(self, coordinates: Floats) -> Floats:
        """Coordinates of this input, converted to degrees if they are other angles."""
        factor = degrees_per_unit(self.crs, self.space)
        return coordinates if factor == 1 else coordinates * factor

    def batches(self, vertices: int | None = None) -> Iterator[tuple[slice, Shapes]]:
        """Runs of rows with about that many ``vertices`` each, and where they lie."""
        size = vertices or _BATCH
        offsets = self.form.offsets
        if offsets[-1] <= size:
            yield slice(0, len(offsets) - 1), self
            return
        cuts = np.unique([*np.searchsorted(offsets, np.arange(0, offsets[-1], size)), len(self)])
        for start, stop in pairwise(cuts.tolist()):
            yield slice(start, stop), self[start:stop]

    def vertices(self) -> tuple[Floats, NDArray[np.uintp]]:
        """The ``coordinates`` and ``offsets`` of :class:`Paths`, without the cost of the rest."""
        offsets = self.form.offsets.view(np.uintp)
        return self.in_space_units(self.form.coordinates()), offsets

    def has_polygon(self) -> Flags:
        """Which rows hold a polygon that is not empty."""
        with self.naming_rows():
            return self.form.has_polygon()

    def paths(self, purpose: str) -> Paths:
        """The points, lines and rings. ``purpose`` names what needs them.

        A missing row has no vertices. The core refuses that, and bad coordinates.
        """
        if self.balls is not None:
            raise TypeError(
                f"{purpose} needs the shapes themselves, but Balls keep only centres and radii; "
                "pass the geometries or arrays that they were made from"
            )
        offsets = self.form.offsets
        coordinates = np.empty((offsets[-1], self.dimension))
        found = []
        for rows, batch in self.batches(_PATH_BATCH):
            coordinates[offsets[rows.start] : offsets[rows.stop]] = batch.vertices()[0]
            with batch.naming_rows():
                found.append(batch.form.paths())
        lengths, kinds = np.hstack(found)
        return Paths(
            coordinates,
            offsets.view(np.uintp),
            lengths[lengths > 0].astype(np.uintp),
            kinds[lengths > 0].astype(np.uint8),
        )


def warn_of_missing(sides: Sequence[Shapes], consequence: str) -> None:
    """Gives one warning for the missing rows of all the arguments of a call."""
    places = [
        f"{side.noun} is missing at {side.describe(np.flatnonzero(side.missing))}"
        for side in sides
        if not side.form.counts.all()
    ]
    if places:
        warn(f"{', and '.join(places)}; {consequence}", MissingWarning)
