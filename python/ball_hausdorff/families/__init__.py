"""Links, and the distributions of a response about its mean.

Each module here that defines a subclass of :class:`Family` adds a value of ``family=``.
"""

from importlib import import_module
from pkgutil import iter_modules

from ._family import BATCH, FAMILIES, Family, Tilted, are_whole
from ._links import LINKS, Link, Log, Power, link_by_source

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)

__all__ = [
    "BATCH",
    "FAMILIES",
    "LINKS",
    "Family",
    "Link",
    "Log",
    "Power",
    "Tilted",
    "are_whole",
    "link_by_source",
]
