"""Saving and loading: the file's schema, and one migration for each released format."""

from .._base import write_archive
from ._files import load, save

write_archive.register(object, save)

__all__ = ["load"]
