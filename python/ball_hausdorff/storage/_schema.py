"""The schema: each kind of object as plain data, and back. docs/file-format.md documents it.

A name in a record belongs to the file format. When a class changes, change how it maps onto
the record, and leave the name alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from .. import geometry

Record = dict[str, Any]

SPACES = ("Euclidean", "Manhattan", "Sphere", "Torus")
BALLS = ("centers", "radii", "has_area", "space", "crs", "index")


def describe(value: object) -> Record:
    """Turn a ``Fit``, a ``Posterior`` or ``Balls`` into its record."""
    if isinstance(value, geometry.Balls):
        return describe_balls(value)
    # Models bring in SciPy, which balls do without.
    from ._models import describe_model

    return describe_model(value)


def build(record: Record) -> Any:
    """Make the ``Fit``, ``Posterior`` or ``Balls`` that a record describes."""
    if record["kind"] == "Balls":
        return build_balls(record)
    from ._models import build_model

    return build_model(record)


def attributes(value: object, names: Iterable[str]) -> Record:
    """Copy the attributes that have the same ``names`` in the record."""
    return {name: getattr(value, name) for name in names}


def entries(record: Record, names: Iterable[str]) -> Record:
    """Select some of a record's entries. One that is absent is None."""
    return {name: record.get(name) for name in names}


def describe_call(value: Any, package: Any, kinds: Iterable[str]) -> Record:
    """Describe a space or a kernel as the public call that makes it."""
    for kind in kinds:
        if type(value) is getattr(package, kind):
            names = [field.name for field in dataclasses.fields(value) if field.init]
            return {"kind": kind, **attributes(value, names)}
    raise TypeError(
        f"{value!r} cannot be saved, since reading it back would need its class's code; "
        "use only this package's kernels and spaces, or use pickle"
    )


def build_call(record: Record, package: Any, kinds: Iterable[str]) -> Any:
    """Make the call that a record describes, which must be one of ``kinds``."""
    arguments = dict(record)
    kind = arguments.pop("kind")
    if kind not in kinds:
        raise ValueError(f"{kind!r} is not one of {kinds}")
    return getattr(package, kind)(**arguments)


def describe_space(space: geometry.Space | None) -> Record | None:
    """Turn a space into its record."""
    return None if space is None else describe_call(space, geometry, SPACES)


def build_space(record: Record | None) -> Any:
    """Make the space that a record describes."""
    return record and build_call(record, geometry, SPACES)


def describe_balls(balls: geometry.Balls) -> Record:
    """Turn balls into their record."""
    return {"kind": "Balls", **attributes(balls, BALLS), "space": describe_space(balls.space)}


def build_balls(record: Record) -> geometry.Balls:
    """Make the balls that a record describes."""
    return geometry.Balls(**entries(record, BALLS) | {"space": build_space(record["space"])})
