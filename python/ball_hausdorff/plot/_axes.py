"""What all the pictures share."""

from collections.abc import Mapping
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes


def axes(ax: Axes | None) -> Axes:
    """``ax``, or new axes in their own figure."""
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def literal(label: Any) -> str:
    """A user's label, which matplotlib must not read as mathematics."""
    return str(label).replace("$", r"\$")


def legend(ax: Axes, handles: Mapping[Any, Any]) -> None:
    """A legend of users' labels, even those that start with an underscore."""
    made = ax.legend(list(handles.values()), ["-"] * len(handles), frameon=False)
    for text, label in zip(made.get_texts(), handles, strict=True):
        text.set_text(literal(label))
