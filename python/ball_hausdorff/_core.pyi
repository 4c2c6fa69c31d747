from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._base import Codes, Flags, Floats, Indices, Job, Matrix
from .geometry._shapes import Paths

__version__: str

class RowError(ValueError): ...

def simd_levels() -> list[str]: ...
def limit_simd(name: str) -> None: ...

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
        self, coordinates: Floats, offsets: NDArray[np.uintp], job: Job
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
    def __init__(self, space: Space, centers: Floats, radii: Floats) -> None: ...

class Figures:
    def __init__(
        self, space: Space, shapes: Paths, filled: bool, largest: float, job: Job
    ) -> None: ...
    def hausdorff(
        self, other: Figures, one_way: bool, pairing: str, out: Matrix, job: Job
    ) -> None: ...

def flatten(space: Space, shapes: Paths) -> list[list[tuple[int, list[Floats]]]]: ...

Counts: TypeAlias = NDArray[np.uintp]
#: How many neighbours each query has, then their distances and their rows, end to end.
Lists: TypeAlias = tuple[Counts, Floats, Indices]

class ShapeTree:
    def __init__(self, figures: Figures, job: Job) -> None: ...
    def count_within(self, y: Figures, radii: Floats, job: Job) -> Counts: ...
    def nearest(self, y: Figures, k: int, radii: Floats, job: Job) -> Lists: ...

class Tree:
    def __init__(self, sites: Sites, weight: float, sources: Codes | None, job: Job) -> None: ...
    def nearest(self, y: Sites, distances: Floats, indices: Indices, job: Job) -> None: ...
    def count_within(self, y: Sites, radii: Floats, job: Job) -> Counts: ...
    def within(self, y: Sites, radii: Floats, counts: Counts, job: Job) -> Lists: ...

class Places:
    def __init__(
        self,
        space: Space,
        centers: Floats,
        radii: Floats,
        sets: tuple[Floats, NDArray[np.uintp]] | None,
        labels: Floats,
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
    def slopes(self, x: Places, out: Floats, job: Job) -> None: ...
    def variances(
        self, x: Places, sums: tuple[NDArray[np.uintp], NDArray[np.uintp], Floats] | None, job: Job
    ) -> Floats: ...

#: A correlation, the rows and the columns, a variance, and any factor for each row and column.
Summand: TypeAlias = tuple[Correlation, tuple[Places, Places], float, tuple[Floats, Floats] | None]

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
    pieces: tuple[Floats, Floats, Floats, NDArray[np.uintp]],
    centers: Floats,
    sphere: float | None,
    tolerance: tuple[Floats, Floats, float],
    job: Job,
) -> tuple[tuple[Indices, Floats], Indices]: ...

class Conditioning:
    def __init__(self, sites: Sites, weight: float, sources: Codes, job: Job) -> None: ...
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

#: Terms with a loading for each source, each row's source, and each row's variance of noise.
Field: TypeAlias = tuple[list[tuple[Correlation, Places, Floats]], Codes, Floats]

def vecchia_sums(
    field: Field,
    graph: tuple[Codes, Codes],
    data: Floats,
    derivatives: Sequence[tuple[int, int, Floats, Floats | None]],
    out: Floats,
    job: Job,
) -> tuple[float, Floats, Floats]: ...
def conditionals(
    field: Field, targets: Field, neighbors: Codes, job: Job
) -> tuple[Floats, Floats]: ...
def propagate(
    order: Codes, neighbors: Codes, weights: Floats, values: Floats, job: Job
) -> None: ...

class Tiling:
    def __init__(
        self,
        sites: Floats,
        quotas: Sequence[tuple[NDArray[np.uintp], NDArray[np.uintp], Floats, int, int]],
        capacity: int,
        job: Job,
    ) -> None: ...
    def tiles(self, targets: Floats, job: Job) -> Tiles: ...
    def homes(self, targets: Floats, job: Job) -> tuple[Indices, Floats]: ...

class Tiles:
    def members(self) -> Indices: ...
    def krige(
        self, field: Field, data: Floats, targets: Field, job: Job
    ) -> tuple[Floats, Floats]: ...
    def krige_pieces(
        self,
        field: Field,
        data: Floats,
        pieces: Field,
        means: tuple[NDArray[np.uintp], Floats],
        job: Job,
    ) -> tuple[Floats, Floats]: ...

class Neighborhood:
    def __init__(self, field: Field, job: Job) -> None: ...
    def krige(
        self, field: Field, data: Floats, targets: Field, job: Job
    ) -> tuple[Floats, Floats]: ...
