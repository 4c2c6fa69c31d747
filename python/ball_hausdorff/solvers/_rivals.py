"""Covariances that may fit better, but that no climb leads to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..covariance import Covariance, Term

#: Two fields whose scales are this many times apart are different things.
_APART = 3.0
_DIRECTION = ("anisotropy", "angle")


def traded(covariance: Covariance, start: Covariance) -> Covariance | None:
    """With the shared field and the reference source's own exchanged, if they differ.

    That source alone cannot tell which is which. The loadings go back to those of ``start``.
    """
    terms, shared = list(covariance.terms), covariance.terms[0]
    for t, own in enumerate(terms[1:], 1):
        pairs = [(a, b) for a, b in zip(shared.loadings, own.loadings, strict=True) if a and b]
        if len(pairs) != 1 or any(name in covariance.free for name in pairs[0][0][1:]):
            continue
        first, second = (_turned(term, {}).names for term in (shared, own))
        if first.keys() != second.keys():
            continue
        names = [(pairs[0][0][0], pairs[0][1][0]), *((first[k], second[k]) for k in first)]
        names = [(a, b) for a, b in names if a != b]
        ratio = covariance[first["scale"]] / covariance[second["scale"]]
        differ = max(ratio, 1 / ratio) > _APART or shared.names.keys() != own.names.keys()
        if differ and all(n in covariance.free for pair in names for n in pair):
            loadings = {name: start[name] for each in shared.loadings for name in (each or ())[1:]}
            swaps = {a: covariance[b] for pair in names for a, b in (pair, pair[::-1])}
            terms[0], terms[t] = _turned(shared, own.names), _turned(own, shared.names)
            return replace(covariance.with_values(swaps | loadings), terms=tuple(terms))
    return None


def undirected(covariance: Covariance, t: int) -> Covariance | None:
    """With no direction in term ``t``, if it shares one with another."""
    terms = list(covariance.terms)
    if "angle" not in terms[t].names or sum("angle" in term.names for term in terms) == 1:
        return None
    terms[t] = _turned(terms[t], {})
    return replace(covariance, terms=tuple(terms))


def _turned(term: Term, like: Mapping[str, str]) -> Term:
    """With the direction among those names, or with none."""
    own = {k: name for k, name in term.names.items() if k not in _DIRECTION}
    return replace(term, names=own | {k: like[k] for k in _DIRECTION if k in like})
