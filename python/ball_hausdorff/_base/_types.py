"""Names for the array types that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
#: Row numbers and source numbers, as the core stores them. -1 is no row.
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]
Geometries: TypeAlias = NDArray[np.object_]
Matrix: TypeAlias = NDArray[np.floating[Any]]

#: A GeoDataFrame, a GeoSeries, Arrow data, shapely geometries or one of them, an (n, p)
#: array of points, a list of (k, p) arrays with one set each, or Balls.
Spatial: TypeAlias = Any
