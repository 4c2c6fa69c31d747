"""Moves a variable between maps: cut them, fit the zones, predict the pieces, scale each zone."""

from ._downscale import downscale

__all__ = ["downscale"]
