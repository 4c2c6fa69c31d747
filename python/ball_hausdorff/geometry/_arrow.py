"""GeoArrow columns, which the core reads through the Arrow PyCapsule interface."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError

from .. import _core
from .._base import Flags, Floats, Geometries, Indices, Job, Spatial, naming_rows, type_name
from ._balls import Balls, trusted_balls
from ._crs import choose_space, degrees_per_unit
from ._forms import Form, Kind, items_of, offsets_of
from ._spaces import Space, native_space

#: Rows that are enclosed at a time, or rows and vertices that are decoded.
_PIECE = 2**17
_NAME = "ARROW:extension:name"
_METADATA = "ARROW:extension:metadata"
#: What joins the parts of each type that has them, by its number in WKB.
_JOINS = {5: shapely.multilinestrings, 6: shapely.multipolygons, 7: shapely.geometrycollections}
_MULTIPOINT = 4
#: Iterators that have been read, by id. A second reading would find no rows, in silence.
_SPENT: WeakValueDictionary[int, Any] = WeakValueDictionary()


class ArrowForm(Form):
    """Decoded geometries, in X and Y and without their empty parts."""

    dimension = 2

    def __init__(
        self,
        coordinates: Floats,
        counts: Indices,
        path_counts: Indices,
        types: NDArray[np.uint8],
        lengths: Indices,
        kinds: NDArray[np.uint8],
    ) -> None:
        super().__init__(counts)
        self.points = coordinates.reshape(-1, 2)
        self.types = types
        self.path_counts = path_counts
        self.lengths = lengths
        self.kinds = kinds
        self.path_offsets = offsets_of(path_counts)

    def take(self, rows: slice | Indices) -> Form:
        vertices = items_of(self.offsets, rows)
        paths = items_of(self.path_offsets, rows)
        by_row = self.counts[rows], self.path_counts[rows], self.types[rows]
        return ArrowForm(self.points[vertices], *by_row, self.lengths[paths], self.kinds[paths])

    def coordinates(self) -> Floats:
        return self.points

    def paths(self) -> tuple[Indices, Indices]:
        return self.lengths, self.kinds.astype(np.intp)

    def has_polygon(self) -> Flags:
        found = np.zeros(len(self.counts), bool)
        found[self._owners()[self.kinds == Kind.SHELL]] = True
        return found

    def geometries(self) -> Geometries:
        kinds = self.kinds
        owners = self._owners()
        paths = np.empty(len(kinds), object)
        numbers = np.repeat(np.arange(len(kinds)), self.lengths)
        is_ring = kinds >= Kind.SHELL
        is_point = (self.lengths == 1) & (self.types[owners] != _MULTIPOINT)
        paths[is_point] = shapely.points(self.points[is_point[numbers]])
        for make, chosen in [
            (shapely.multipoints, (kinds == Kind.POINTS) & ~is_point),
            (shapely.linestrings, kinds == Kind.LINE),
            (shapely.linearrings, is_ring),
        ]:
            _assemble(make, self.points, numbers, chosen[numbers], paths)
        is_part = kinds != Kind.HOLE
        parts = paths[is_part]
        owners = owners[is_part]
        _assemble(shapely.polygons, paths, np.cumsum(is_part) - 1, is_ring, parts)
        result = np.empty(len(self.counts), object)
        result[owners] = parts
        for number, join in _JOINS.items():
            _assemble(join, parts, owners, self.types[owners] == number, result)
        return result

    def _owners(self) -> Indices:
        """The row of each path."""
        return np.repeat(np.arange(len(self.counts)), self.path_counts)


def _assemble(make: Any, items: Any, owners: Indices, chosen: Flags, out: Geometries) -> None:
    if chosen.any():
        make(items[chosen], indices=owners[chosen], out=out)


class Source(NamedTuple):
    """A geometry column that is being read."""

    crs: CRS | None
    #: Repeats a method of the stream to its end, given that and its last arguments.
    pieces: Callable[..., Iterator[Any]]
    labels: tuple[str, ...]


class Column(NamedTuple):
    """A geometry column that has been read."""

    crs: CRS | None
    form: Form
    #: The names of all columns in its table.
    labels: tuple[str, ...]


def is_arrow(x: Spatial) -> bool:
    """Whether to read ``x`` as Arrow. pandas and xarray offer the interface, but no GeoArrow."""
    return (
        not isinstance(x, pd.DataFrame | pd.Series)
        and (hasattr(x, "__arrow_c_stream__") or hasattr(x, "__arrow_c_array__"))
        and type(x).__module__.partition(".")[0] != "xarray"
        # A polars Series of Python objects, such as shapely's.
        and str(getattr(x, "dtype", None)) != "Object"
    )


def read_column(x: Spatial, name: str, noun: str) -> Column:
    """All of ``x``, in one pass."""
    with _streaming(x, name, noun) as (crs, pieces, labels):
        kinds = float, np.intp, np.intp, np.uint8, np.intp, np.uint8
        return Column(crs, ArrowForm(*_joined(pieces(_core.ArrowStream.read), kinds)), labels)


def enclose_column(x: Spatial, space: Space | None, noun: str, job: Job) -> Balls:
    """The balls of ``x``, whose geometries are dropped as soon as they are enclosed."""
    with _streaming(x, "x", noun) as (crs, pieces, _):
        space = choose_space(crs, space)
        native = native_space(space, 2)
        factor = degrees_per_unit(crs, space)
        found = pieces(_core.ArrowStream.enclose, native, factor, job)
        centers, radii, has_area = _joined(found, (float, float, bool))
    has_area &= radii > 0
    return trusted_balls(centers.reshape(-1, 2), radii, has_area, space, crs, None)


@contextmanager
def _streaming(x: Spatial, name: str, noun: str) -> Iterator[Source]:
    """Opens ``x``, and releases it afterwards."""
    if id(x) in _SPENT:
        raise ValueError(
            f"{name} is a stream that has been read already; to use its rows twice, keep them "
            "with read_all(), or keep their bh.balls"
        )
    if hasattr(x, "__arrow_c_stream__"):
        stream = _core.ArrowStream.from_stream(x.__arrow_c_stream__())
    else:
        stream = _core.ArrowStream.from_array(*x.__arrow_c_array__())

    def pieces(method: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        if isinstance(x, Iterator):
            # Not every extension type can be weakly referred to.
            with suppress(TypeError):
                _SPENT[id(x)] = x
        with naming_rows(noun, None):
            while piece := method(stream, column, encoding, _PIECE, *arguments):
                yield piece

    with closing(stream):
        column, encoding, crs = _geometry_column(stream, name, type_name(x))
        yield Source(crs, pieces, tuple(label for label, _ in stream.columns))


def _joined(pieces: Iterable[Sequence[NDArray[Any]]], kinds: Sequence[type]) -> list[NDArray[Any]]:
    """Concatenates each piece's first arrays, its second and so on, without holding them twice."""
    buffers = [bytearray() for _ in kinds]
    for piece in pieces:
        for buffer, array in zip(buffers, piece, strict=True):
            buffer += array.data
    return [np.frombuffer(buffer, kind) for buffer, kind in zip(buffers, kinds, strict=True)]


def _geometry_column(
    stream: _core.ArrowStream, name: str, kind: str
) -> tuple[int | None, str, CRS | None]:
    """The geometry column's number in its table or None for an array, its encoding and its CRS."""
    geo = _parsed(stream.whole[1].get("geo"), name)
    described = geo.get("columns", {})
    found = []
    columns: list[tuple[int | None, Any]] = [(None, stream.whole), *enumerate(stream.columns)]
    for number, (label, tags) in columns:
        in_table = None if number is None else described.get(label)
        # GeoParquet has a default CRS, which GeoArrow does not.
        crs = in_table.get("crs", "OGC:CRS84") if in_table else None
        if (extension := tags.get(_NAME, "")).startswith("geoarrow."):
            own = _parsed(tags.get(_METADATA), name)
            crs = own.get("crs") or crs
            if crs is None and own.get("edges") not in (None, "planar"):
                crs = "OGC:CRS84"
            found.append((label, number, extension.removeprefix("geoarrow."), crs))
        elif in_table:
            found.append((label, number, str(in_table.get("encoding")).lower(), crs))
    if not found and stream.columns:
        raise TypeError(
            f"{name} is a plain {kind}, with no GeoArrow column among "
            f"{[label for label, _ in stream.columns][:30]}, so it does not say where its rows "
            "are; build a GeoDataFrame with geopandas.points_from_xy or GeoSeries.from_wkb, or in "
            "DuckDB select a GEOMETRY column"
        )
    if not found:
        raise TypeError(
            f"{name} is a {kind} without a GeoArrow type. A column can lose that and its CRS when "
            "it leaves its table, so pass the table or table.select([column]); pass plain "
            "coordinates as a NumPy array"
        )
    if len(found) > 1:
        labels = [label for label, *_ in found]
        primary = geo.get("primary_column", "geometry")
        if labels.count(primary) != 1:
            raise ValueError(f"{name} has several geometry columns, {labels}; select one of them")
        found = [found[labels.index(primary)]]
    _, number, encoding, crs = found[0]
    if not stream.reads(encoding):
        raise TypeError(f"{name} holds geoarrow.{encoding}; convert it to WKB or native geometry")
    try:
        return number, encoding, None if crs is None else CRS.from_user_input(crs)
    except CRSError as error:
        raise ValueError(
            f"{name} has a CRS that PROJ does not know, {str(crs)[:200]!r}; export it with an "
            "authority's code or with PROJJSON"
        ) from error


def _parsed(text: str | None, name: str) -> dict[str, Any]:
    try:
        return {**json.loads(text or "{}")}
    except (ValueError, TypeError):
        raise ValueError(
            f"{name} has GeoArrow metadata that is no JSON object, {text!r:.200}; export it again"
        ) from None
