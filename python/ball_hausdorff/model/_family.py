"""The parameters of a family and of its link: which sources share them, and where they start."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ..covariance import Covariance, Parameter
from ..families import LINKS, Family, Link, Power

if TYPE_CHECKING:
    from .._base import Floats
    from ._model import Model, TrainingData

#: The name of a parameter that is held at 0 and never shown. It stands for one that is absent.
ZERO = "zero"
#: The width of the corner of a rate's link, on the scale on which the overall rate is 1.
_ROUNDING = 0.1
#: The rate of the exponential prior that draws a power towards its plain link. That for rates is
#: the log, which a disease map keeps until the data pull harder. For measurements it is 1.
_TO_LOG = 17.5
_TO_IDENTITY = 3.0
#: The change in a power that a search counts as 1.
_UNIT = 0.25


def family_parameters(model: Model, training: TrainingData) -> Covariance:
    """The parameters at their starts, in a covariance that has no terms yet.

    A family's differ between sources as a nugget does. A link's differ where a column names
    sources with their own intercepts, since those may be different variables.
    """
    rows, design = training.rows, training.design
    assert rows.values is not None, "the rows were observed"
    labels = design.sources
    family = model.family_of(rows, labels)
    is_auto = np.array([name == "auto" for name in model.links(labels)])
    has_own_noise = "nugget" in model.by_source and len(labels) > 1 and model.nugget is None
    has_own_link = design.own_intercepts and model.source is not None
    parameters = {ZERO: Parameter(0.0)}
    names: dict[str, list[str]] = {}

    def add(source: int, declared: dict[str, Parameter], is_own: bool) -> None:
        for own, parameter in declared.items():
            name = f"{own}[{labels[source]}]" if is_own else own
            parameters[name] = parameter
            names.setdefault(own, [ZERO] * len(labels))[source] = name

    for source in range(len(labels)):
        # A fold can leave a source without rows, and zeros alone give no scale.
        is_source = (rows.sources == source) | (not rows.values[rows.sources == source].any())
        declared = family.declare(rows.values[is_source] if has_own_noise else rows.values)
        if "nugget" in declared and model.nugget is not None:
            declared["nugget"] = Parameter(model.nugget, note="fixed")
        add(source, declared, has_own_noise)
        if is_auto[source]:
            own = np.flatnonzero(is_auto[rows.sources] & (is_source | (not has_own_link)))
            add(source, _link_parameters(family[own], rows.values[own]), has_own_link)
    return Covariance(parameters, (), (), (), {own: tuple(each) for own, each in names.items()})


def source_links(
    model: Model, names: tuple[str | None, ...], values: dict[str, Floats]
) -> list[Link]:
    """The link of each source, from its name and the family's ``values`` for each source."""
    kind = model.family_class
    links = [LINKS[kind.link_name if name == "auto" else name] for name in names]
    for source in np.flatnonzero(values.get("link_centre", [])):
        power, centre = values["link_power"][source], values["link_centre"][source]
        # Nearer to the log, rounding would outweigh the difference.
        is_log = power < 1e-8
        links[source] = LINKS["log"] if is_log else Power(power, centre, _ROUNDING * kind.is_rate)
    return links


def _link_parameters(family: Family, values: Floats) -> dict[str, Parameter]:
    """The power of a link, and the centre at which every power has the slope of the log."""
    if family.is_rate:
        return {
            "link_power": _power(0.0, 0.0, -_TO_LOG),
            "link_centre": Parameter(
                float((values.sum() or 0.5) / family.sizes.sum()), note="the overall rate"
            ),
        }
    if (values < 0).any() or not values.any():
        note = "held fixed: the identity"
        return {"link_power": Parameter(1.0, transform="linear", note=note)}
    centre = float(np.exp(np.log(values[values > 0]).mean()))
    # The log has no value at 0.
    least = 0.0 if values.all() else 0.05
    powers = np.linspace(least, 1, 6)
    start = powers[special.boxcox(values[:, None] / centre, powers).var(axis=0).argmin()]
    return {
        "link_power": _power(float(start), least, 1 + _TO_IDENTITY),
        "link_centre": Parameter(centre, note="the geometric mean"),
    }


def _power(start: float, least: float, median: float) -> Parameter:
    """A normal prior with an sd of 1 and a ``median`` far outside 0 to 1 is nearly exponential."""
    return Parameter(start, (least, 1.0), (median, 1 / _UNIT), "linear", _UNIT)
