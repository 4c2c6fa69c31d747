"""A fit in words."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np

from ..covariance import Covariance
from ..geometry import Euclidean, Sphere, length_unit
from ._family import ZERO
from ._model import Model, TrainingData
from ._risk import default_reference

#: For a unit of length: its symbol, then that of a larger unit and how many of it that holds.
_UNITS = {
    "metre": ("m", "km", 1000),
    "foot": ("ft", "miles", 5280),
    "US survey foot": ("ft", "miles", 5280),
}


class Summary(str):
    """Text that shows itself unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def number(value: float, digits: int = 5) -> str:
    """A number to so many digits, with an exponent only if it is tiny or huge."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10**digits <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def heading(model: Model, training: TrainingData, neighbors: int | None) -> Iterator[str]:
    """Lines that say what was fitted to what."""
    rows, labels = training.rows, training.design.sources
    sizes = np.bincount(rows.sources, minlength=len(labels))
    sources = ", ".join(f"{n:,} {s}" for s, n in zip(labels, sizes, strict=True))
    missing = len(training.index) - len(rows)
    left_out = f"; {missing:,} missing and left out" if missing else ""
    yield f"Response: {model.response} ({len(rows):,} rows: {sources}{left_out})"
    space, dimension = rows.balls.space, rows.balls.centers.shape[1]
    kernel = " + ".join(type(k).__name__ for k in model.kernel_in(space, dimension).summands)
    flat = "the plane" if dimension == 2 else f"{dimension}-dimensional space"
    place = {Euclidean: f"in {flat}", Sphere: "on the sphere"}.get(type(space), f"in {space}")
    solver = "dense" if neighbors is None else f"NNGP, {neighbors} neighbours"
    yield f"Kernel: {kernel} {place} ({solver})"
    is_mixed = model.family == "poisson" and model.nugget != 0
    family = model.family + " (negative binomial)" * is_mixed
    options = {
        "Family": None if model.family_class.is_normal else family,
        "Offset": model.offset,
        "Trials": model.trials,
        "Weights": model.weights,
        "Transform": model.transform,
        "Known errors": model.error,
        "Time": f"{model.time} (in days)" if training.is_dated else model.time,
    }
    if given := [f"{name}: {value}" for name, value in options.items() if value is not None]:
        yield "    ".join(given)
    if model.family_class.is_discrete:
        reference, words = default_reference(model, rows)
        yield f"Relative risks {'need' if reference is None else 'are against'} {words}"
    baselines = [f"{c.name}[{c.levels[0]}]" for c in training.design.covariates if c.levels]
    if baselines:
        yield "Baseline: " + ", ".join(dict.fromkeys(baselines))


def links(model: Model, labels: tuple[Hashable, ...], covariance: Covariance) -> Iterator[str]:
    """Lines on each link whose power was fitted, and on what a coefficient then means."""
    values = covariance.family_values
    names = covariance.family.get("link_power", ())
    for name in dict.fromkeys(name for name in names if name != ZERO):
        source = names.index(name)
        power = covariance[name]
        centre = values["link_centre"][source] if "link_centre" in values else 0
        ratio = "log rate ratio" if model.family_class.is_rate else "log ratio"
        words = (
            f"the power {power:.2g}, so a coefficient is a {ratio} only near {number(centre, 3)}"
        )
        if power == 0:
            words = f"the log, so a coefficient is a {ratio}"
        elif centre == 0:
            words = "the identity, since the response has negative values or none above 0"
        yield f"Link{f' of {labels[source]}' if len(set(names)) > 1 else ''}: {words}"


def ranges(covariance: Covariance, training: TrainingData) -> Iterator[str]:
    """Lines on how far each field's correlation reaches, and in which direction."""
    balls = training.rows.balls
    unit = length_unit(balls.crs, balls.space, balls.centers)
    fields = [term for term in covariance.terms if term.is_spatial]
    for term in fields:
        values = covariance.values(term)
        duration = values.pop("time_scale", None)
        reach = term.kernel.replace(**values).practical_range()
        of = f" of {term.names['scale']}" if len(fields) > 1 else ""
        line = f"Practical range{of} (correlation 0.05): {_length(reach, unit)}"
        if duration is not None:
            line += f", and {number(-np.log(0.05) * duration, 3)}"
            line += " days" if training.is_dated else " in time"
        yield line
        if (ratio := values.get("anisotropy", 1)) != 1:
            yield (
                f"Anisotropy: a ratio of {ratio:.3g}, from {_length(reach * ratio**0.5, unit)} "
                f"at a bearing of {values['angle'] % 180:.0f}° to "
                f"{_length(reach / ratio**0.5, unit)} across it"
            )


def _length(value: float, unit: str) -> str:
    """A length as a person would give it."""
    small, large, ratio = _UNITS.get(unit, (unit, unit, np.inf))
    if value >= ratio:
        return f"{number(value / ratio, 3)} {large}"
    return f"{number(value, 3)} {small}".rstrip()
