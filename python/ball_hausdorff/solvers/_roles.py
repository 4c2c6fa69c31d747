"""A restart for fusion, in which two fields exchange their roles."""

from __future__ import annotations

from ..covariance import Covariance

#: Two fields whose scales are this many times apart are different things.
_APART = 3.0


def exchanged(covariance: Covariance, start: Covariance, source: int) -> Covariance | None:
    """Exchanges the shared field with the own field of the largest ``source``, if they differ.

    That source sees only their sum, so a search gives them their roles by chance, and no path
    uphill leads from one choice to the other. The loadings go back to those of ``start``.
    """
    shared = covariance.terms[0]
    for own in covariance.terms:
        loadings = shared.loadings[source], own.loadings[source]
        if None not in own.loadings or not (own.is_spatial and loadings[0] and loadings[1]):
            continue
        pairs = [(loadings[0][0], loadings[1][0])]
        pairs += [(name, own.names[k]) for k, name in shared.names.items() if name != own.names[k]]
        ratio = covariance.values(shared)["scale"] / covariance.values(own)["scale"]
        is_free = all(name in covariance.free for pair in pairs for name in pair)
        if is_free and max(ratio, 1 / ratio) > _APART:
            values = {name: start[name] for names in shared.loadings for name in (names or ())[1:]}
            for a, b in pairs:
                values |= {a: covariance[b], b: covariance[a]}
            return covariance.with_values(values)
    return None
