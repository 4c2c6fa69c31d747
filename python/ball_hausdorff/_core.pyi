from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._base import Codes, Flags, Floats, Indices, Job, Matrix
from .geometry._shapes import Paths

__version__: str

#: Counts, or positions in another array.
Counts: TypeAlias = NDArray[np.uintp]

class RowError(ValueError): ...

def simd_levels() -> list[str]: ...
def limit_simd(name: str) -> None: ...
def power_logarithms(power: Sequence[float], eta: Floats) -> Floats: ...
def link_moments(
    power: Sequence[float] | None, rule: Floats, means: Floats, variances: Floats
) -> Floats: ...

class ArrowStream:
    whole: tuple[str, dict[str, str]]
    columns: list[tuple[str, dict[str, str]]]
    @staticmethod
    def from_stream(stream: object) -> ArrowStream: ...
    @staticmethod
    def from_array(schema: object, array: object) -> ArrowStream: ...
    @staticmethod
    def reads(encoding: str) -> bool: ...
    def read(
        self, column: int | None, encoding: str, size: int
    ) -> tuple[Floats, Indices, Indices, NDArray[np.uint8], Indices, NDArray[np.uint8]] | None: ...
    def enclose(
        self, column: int | None, encoding: str, size: int, space: Space, factor: float, job: Job
    ) -> tuple[Floats, Floats, Flags] | None: ...
    def close(self) -> None: ...

class Space:
    def __init__(self, name: str, dimension: int, parameters: Sequence[float]) -> None: ...
    def enclose(
        self, coordinates: Floats, offsets: Counts, job: Job
    ) -> tuple[Floats, Floats, list[int]]: ...
    def enclose_shapes(self, shapes: Paths, job: Job) -> tuple[Floats, Floats]: ...
    def bh(
        self,
        x: tuple[Floats, Floats],
        y: tuple[Floats, Floats],
        pairing: str,
        out: Matrix,
        job: Job,
    ) -> None: ...
    def check(self, points: Floats) -> None: ...

class Sites:
    def __init__(
        self,
        space: Space,
        centers: Floats,
        radii: Floats,
        sets: tuple[Floats, Counts] | None = None,
        labels: Floats | None = None,
    ) -> None: ...

class Figures:
    def __init__(
        self, space: Space, shapes: Paths, filled: bool, largest: float, job: Job
    ) -> None: ...
    def hausdorff(
        self, other: Figures, one_way: bool, pairing: str, out: Matrix, job: Job
    ) -> None: ...

def flatten(space: Space, shapes: Paths) -> list[list[tuple[int, list[Floats]]]]: ...

#: How many neighbours each query has, then their distances and their rows, end to end.
Lists: TypeAlias = tuple[Counts, Floats, Indices]

class ShapeTree:
    def __init__(self, figures: Figures, job: Job) -> None: ...
    def count_within(self, y: Figures, radii: Floats, job: Job) -> Counts: ...
    def nearest(self, y: Figures, k: int, radii: Floats, job: Job) -> Lists: ...

class Tree:
    def __init__(self, sites: Sites, weight: float, sources: Codes | None, job: Job) -> None: ...
    def count_within(self, y: Sites, radii: Floats, job: Job) -> Counts: ...
    def nearest(self, y: Sites, counts: Counts, radii: Floats, job: Job) -> Lists: ...
    def rows(self) -> Codes: ...
    def maximin_order(self, job: Job) -> Codes: ...
    def condition(
        self,
        sites: Sites,
        sources: Codes,
        ranks: tuple[NDArray[np.uint32], NDArray[np.uint32]] | None,
        quotas: tuple[int, int, Codes],
        out: Codes,
        job: Job,
    ) -> None: ...

class Correlation:
    def __init__(
        self,
        name: str,
        values: Sequence[tuple[str, float]],
        wanted: Sequence[str],
        is_mean: bool,
        is_separate: bool,
    ) -> None: ...
    def with_series(
        self, starts: Counts, periods: Floats, weights: Floats, job: Job
    ) -> Correlation: ...
    def matrices(self, x: Sites, out: Floats, job: Job) -> None: ...
    def variances(self, x: Sites, job: Job) -> Floats: ...

#: A correlation, the rows and the columns, a variance, and any factor for each row and column.
Summand: TypeAlias = tuple[Correlation, tuple[Sites, Sites], float, tuple[Floats, Floats] | None]

def covariances(terms: Sequence[Summand], condensed: bool, out: Matrix, job: Job) -> None: ...
def correlate(
    name: str, scale: float, nu: float, distances: Floats, out: Floats, job: Job
) -> None: ...
def sample(
    shapes: Paths, centers: Floats, spherical: bool, shifts: Sequence[float], out: Floats, job: Job
) -> None: ...
def split(
    shapes: Paths,
    centers: Floats,
    sphere: float | None,
    tolerance: tuple[Floats, Floats, float],
    job: Job,
) -> tuple[Indices, Floats]: ...
def group(
    pieces: tuple[Floats, Floats, Floats, Counts],
    centers: Floats,
    sphere: float | None,
    tolerance: tuple[Floats, Floats, float],
    job: Job,
) -> tuple[tuple[Indices, Floats], Indices]: ...

#: Terms with a loading for each source, each row's source, and each row's variance of noise.
Field: TypeAlias = tuple[list[tuple[Correlation, Sites, Floats]], Codes, Floats]
#: For each of a field's first rows: the row of any mean that holds it, and their shared noise.
Overlap: TypeAlias = tuple[Codes, Floats]
#: Some rows, and the neighbours of each, padded with -1.
Graph: TypeAlias = tuple[Codes, Codes]

def vecchia_sums(
    field: Field,
    graph: Graph,
    data: Floats,
    derivatives: Sequence[tuple[int, int, Floats, Floats | None]],
    levels: tuple[NDArray[np.uintp], Floats],
    out: Floats,
    job: Job,
) -> tuple[float, Floats, Floats]: ...
def conditionals(field: Field, graph: Graph, job: Job) -> tuple[Floats, Floats]: ...
def propagate(
    order: Codes, neighbors: Codes, weights: Floats, values: Floats, job: Job
) -> None: ...

class Tiling:
    def __init__(
        self,
        sites: Floats,
        quotas: Sequence[tuple[Counts, Counts, Floats, int, int, int, int]],
        job: Job,
    ) -> None: ...
    def tiles(self, targets: Floats, job: Job) -> Tiles: ...
    def homes(self, targets: Floats, job: Job) -> tuple[Indices, Floats]: ...

class Tiles:
    def each(self) -> list[tuple[Indices, Indices, Floats]]: ...
    def krige(
        self, field: Field, overlap: Overlap, data: Floats, targets: Field, job: Job
    ) -> tuple[Floats, Floats]: ...
    def krige_pieces(
        self,
        field: Field,
        overlap: Overlap,
        data: Floats,
        pieces: Field,
        means: tuple[Counts, Floats],
        job: Job,
    ) -> tuple[Floats, Floats]: ...

class Neighborhood:
    def __init__(self, field: Field, job: Job) -> None: ...
    def krige(
        self, field: Field, data: Floats, targets: Field, job: Job
    ) -> tuple[Floats, Floats]: ...
