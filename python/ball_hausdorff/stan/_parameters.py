"""Which of a covariance's parameters each of the Stan program's variables stands for."""

from ..covariance import Covariance, Exponential, Kernel, PoweredExponential


def has_formula(kernel: Kernel) -> bool:
    """Whether the program computes a kernel from distances, rather than from a table of scales."""
    is_known = isinstance(kernel, Exponential | PoweredExponential)
    return is_known and "anisotropy" not in kernel.parameters()


def names_by_variable(covariance: Covariance) -> dict[str, dict[int, str]]:
    """For each variable, the parameter's name in each source that has one."""
    shared, *own = covariance.terms
    sources = range(len(covariance.nuggets))
    shape = ("scale", "nu", "radius_weight") if has_formula(shared.kernel) else ("scale",)
    names: dict[str, dict[int, str]] = {
        variable: {} for variable in ("nu", "radius_weight", "own_scale", "own_variance")
    }
    names |= {v: dict.fromkeys(sources, shared.names[v]) for v in shape if v in shared.names}
    factors = {source: loading for source, loading in enumerate(shared.loadings) if loading}
    names["variance"] = {source: loading[0] for source, loading in factors.items()}
    names["loading"] = {source: loading[1] for source, loading in factors.items() if loading[1:]}
    names["nugget"] = dict(enumerate(covariance.nuggets))
    names["repeat"] = {source: name for source, name in enumerate(covariance.repeats) if name}
    for term in own:
        for source, loading in enumerate(term.loadings):
            if loading and term.is_spatial:
                names["own_scale"][source] = term.names["scale"]
                names["own_variance"][source] = loading[0]
    known = {name for by_source in names.values() for name in by_source.values()}
    if unknown := [name for name in covariance.free if name not in known]:
        raise ValueError(
            f"the Stan model cannot sample {', '.join(unknown)} in {shared.kernel}; give each a "
            "value, such as bh.fit's estimate"
        )
    return names
