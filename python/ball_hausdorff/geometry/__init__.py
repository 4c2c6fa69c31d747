"""Spaces, shapes, balls, distances, neighbours and the overlay."""

from ._areas import Ground, length_unit, spherical_areas
from ._balls import Balls, native_balls, trusted_balls
from ._boxes import BoxesForm, boxes, reprojected_boxes
from ._crs import choose_space, degrees_per_unit, same_crs
from ._distances import directed_hausdorff, distance, pairwise, require_metric
from ._enclose import balls, enclose
from ._join import sjoin_nearest
from ._lon_lat import as_drawn
from ._mistakes import require_plausible
from ._neighbors import NeighborIndex
from ._overlay import (
    MISMATCH,
    NEGLIGIBLE,
    SLIVER,
    CoverageWarning,
    Overlay,
    outside,
    overlay,
    require_apart,
    shared,
)
from ._polygons import repaired
from ._reading import read, read_pair, read_together
from ._rims import rims
from ._shapes import Shapes, warn_of_missing
from ._spaces import (
    Euclidean,
    Manhattan,
    Space,
    Sphere,
    Torus,
    lon_lat,
    native_space,
    unit_vectors,
)

__all__ = [
    "MISMATCH",
    "NEGLIGIBLE",
    "SLIVER",
    "Balls",
    "BoxesForm",
    "CoverageWarning",
    "Euclidean",
    "Ground",
    "Manhattan",
    "NeighborIndex",
    "Overlay",
    "Shapes",
    "Space",
    "Sphere",
    "Torus",
    "as_drawn",
    "balls",
    "boxes",
    "choose_space",
    "degrees_per_unit",
    "directed_hausdorff",
    "distance",
    "enclose",
    "length_unit",
    "lon_lat",
    "native_balls",
    "native_space",
    "outside",
    "overlay",
    "pairwise",
    "read",
    "read_pair",
    "read_together",
    "repaired",
    "reprojected_boxes",
    "require_apart",
    "require_metric",
    "require_plausible",
    "rims",
    "same_crs",
    "shared",
    "sjoin_nearest",
    "spherical_areas",
    "trusted_balls",
    "unit_vectors",
    "warn_of_missing",
]
