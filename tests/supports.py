"""Change-of-support trials with a known truth, shared with the benchmarks."""

import numpy as np
from scipy.cluster.vq import kmeans2


def merged(fine, labels, column):
    """Groups of fine units, each with the area-weighted mean of ``column``."""
    table = fine.assign(label=labels, size=fine.area, mass=fine[column] * fine.area)
    coarse = table[["label", "size", "mass", "geometry"]].dissolve("label", aggfunc="sum")
    return coarse.assign(**{column: coarse["mass"] / coarse["size"]})[[column, "geometry"]]


def california_cells(california):
    cells = california[california.geom_type != "Point"]
    centres = cells.centroid.to_crs(4326)
    return cells[centres.x.between(-120, -116.8) & centres.y.between(33.8, 37)]


def blocks(cells, size, shift=0):
    """Squares of ``size`` × ``size`` raster cells."""
    row, col = ((cells[name] - cells[name].min() + shift) // size for name in ("row", "col"))
    return merged(cells, row * 1000 + col, "pm25")


def glasgow_groups(glasgow, groups, seed):
    """The zones with data, and compact groups of them."""
    zones = glasgow.dropna(subset=["incomedep"])
    centres = zones.centroid.get_coordinates().to_numpy()
    labels = kmeans2(centres, groups, minit="++", seed=np.random.default_rng(seed))[1]
    return zones, merged(zones, labels, "incomedep")
