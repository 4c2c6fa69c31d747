"""The schema: how each kind of object becomes plain data and comes back.

docs/file-format.md documents it. A name in a record belongs to the file format. When a class
changes, change how it maps onto the record, and leave the name alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from .. import geometry

Record = dict[str, Any]


class Fields:
    """The schema of a class whose attributes, and arguments, have the ``names`` of a record.

    The entries that are ``nested`` have a schema of their own. An absent entry is None.
    """

    def __init__(self, make: Callable[..., Any], *names: str, **nested: Any) -> None:
        self.make = make
        self.names = (*names, *nested)
        self.nested = nested

    def describe(self, value: object) -> Record:
        """Turn a value into its record."""
        record = {name: getattr(value, name) for name in self.names}
        for name, schema in self.nested.items():
            if record[name] is not None:
                record[name] = schema.describe(record[name])
        return record

    def build(self, record: Record, **others: Any) -> Any:
        """Make the value that a record describes, with any ``others`` of its arguments."""
        arguments = {name: record.get(name) for name in self.names}
        for name, schema in self.nested.items():
            if arguments[name] is not None:
                arguments[name] = schema.build(arguments[name])
        return self.make(**arguments, **others)


@dataclasses.dataclass
class Each:
    """The schema of a sequence or a dict, whose items all have one ``schema``."""

    schema: Any

    def describe(self, values: Any) -> Any:
        """Turn each item into its record."""
        return _each(self.schema.describe, values, list)

    def build(self, records: Any) -> Any:
        """Make the item that each record describes."""
        return _each(self.schema.build, records, tuple)


@dataclasses.dataclass
class Call:
    """The schema of spaces or of kernels: the public call, among ``kinds``, that makes each."""

    package: Any
    kinds: tuple[str, ...]

    def describe(self, value: Any) -> Record:
        """Turn a space or a kernel into its ``kind`` and its arguments."""
        kind = type(value).__name__
        if kind not in self.kinds or type(value) is not getattr(self.package, kind):
            raise TypeError(
                f"{value!r} cannot be saved, since reading it back would need its class's code; "
                "use only this package's kernels and spaces, or use pickle"
            )
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {"kind": kind} | self._fields(kind, names).describe(value)

    def build(self, record: Record) -> Any:
        """Make the call that a record describes. An absent argument takes its default."""
        if record["kind"] not in self.kinds:
            raise ValueError(f"{record['kind']!r} is not one of {self.kinds}")
        return self._fields(record["kind"], record.keys() - {"kind"}).build(record)

    def _fields(self, kind: str, names: Any) -> Fields:
        inner = {"kernel": self, "terms": Each(self)}
        nested = {name: inner[name] for name in names if name in inner}
        return Fields(getattr(self.package, kind), *names, **nested)


SPACE = Call(geometry, ("Euclidean", "Manhattan", "Sphere", "Torus"))
BALLS = Fields(geometry.Balls, "centers", "radii", "has_area", "crs", "index", space=SPACE)


def describe(value: object) -> Record:
    """Turn a ``Fit``, a ``Posterior`` or ``Balls`` into its record."""
    if isinstance(value, geometry.Balls):
        return {"kind": "Balls"} | BALLS.describe(value)
    # Models bring in SciPy, which balls do without.
    from ._models import describe_model

    return describe_model(value)


def build(record: Record) -> Any:
    """Make the ``Fit``, ``Posterior`` or ``Balls`` that a record describes."""
    if record["kind"] == "Balls":
        return BALLS.build(record)
    from ._models import build_model

    return build_model(record)


def _each(convert: Callable[[Any], Any], items: Any, sequence: type) -> Any:
    if isinstance(items, Mapping):
        return {name: convert(item) for name, item in items.items()}
    return sequence(map(convert, items))
