"""Change of support between two maps of areas."""

from ._downscale import downscale

__all__ = ["downscale"]
