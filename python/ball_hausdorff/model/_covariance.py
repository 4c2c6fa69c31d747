"""The covariance of observations from several sources, and its dense factor."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from .. import _core
from .._base import Codes, Floats, Job, _blas, count, describe_rows, require_memory
from ..covariance import Kernel, Sites
from ..geometry import native_balls

#: The most rows that ``neighbors="auto"`` solves densely, and its choice above that.
#: Up to that size BLAS has one thread, so the default never depends on their number.
DENSE_ROWS, AUTO_NEIGHBORS = _blas.SMALL, 30
#: Each thread then holds hundreds of megabytes, and the dense solver is faster.
MAX_NEIGHBORS = 1000
#: A pivot below this fraction of its variance is only rounding. The core agrees.
_SINGULAR = 1e-14


class SingularError(linalg.LinAlgError, ValueError):
    """The covariance matrix has no inverse."""


@dataclass(frozen=True)
class Covariance:
    """√variance·z + noise for each source, where z has the kernel's correlation."""

    #: With every parameter set. Its own variance plays no part.
    kernel: Kernel
    variances: Floats
    nuggets: Floats

    def field(self, sites: _core.Sites, sources: Codes) -> "_core.Field":
        """As the core takes it."""
        return self.kernel._native(), sites, sources, np.sqrt(self.variances), self.nuggets


def choose_neighbors(neighbors: int | str | None, rows: int) -> int | None:
    """The neighbours that each row gets, or None for the dense solver."""
    if isinstance(neighbors, str):
        if neighbors != "auto":
            raise ValueError(f"neighbors must be 'auto', None or an integer, not {neighbors!r}")
        return None if rows <= DENSE_ROWS else AUTO_NEIGHBORS
    if neighbors is None:
        return None
    chosen = max(1, min(count("neighbors", neighbors), rows - 1))
    if chosen > MAX_NEIGHBORS:
        raise ValueError(f"neighbors must be at most {MAX_NEIGHBORS}; None gives the exact answer")
    require_memory(12 * rows * chosen, f"keeping {chosen} neighbours a row", "use fewer")
    return chosen


def require_dense(rows: int, matrices: int) -> None:
    """Refuses dense work that would not fit in memory."""
    require_memory(
        8 * matrices * rows**2,
        f"the dense solver on {rows:,} rows",
        f"pass neighbors={AUTO_NEIGHBORS} or neighbors='auto'",
    )


def correlations(kernel: Kernel, x: _core.Sites, y: _core.Sites, out: Floats, job: Job) -> Floats:
    """Fills and returns ``out``, without counting it as progress."""
    kernel._native().matrix(x, y, (1.0, None), False, out, job.silent())
    return out


def factor(correlation: Floats, sd: Floats, noise: Floats, sites: Sites | None) -> Floats:
    """The lower Cholesky factor of sd·correlation·sd + diag(noise)."""
    matrix = correlation * sd
    matrix *= sd[:, None]
    variances = matrix.diagonal() + noise
    np.fill_diagonal(matrix, variances)
    lower, failed_at = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    done = failed_at - 1 if failed_at else len(sd)
    tiny = np.flatnonzero(lower.diagonal()[:done] ** 2 <= _SINGULAR * variances[:done])
    if len(tiny) or failed_at:
        raise singular(sites, int(tiny[0]) if len(tiny) else done)
    return np.asarray(lower)


def singular(sites: Sites | None, row: int) -> SingularError:
    """The error for a ``row`` that the others determine."""
    cause = f"the row at position {row} is determined by the others"
    if sites is not None:
        distances = np.empty(len(sites))
        _core.paired(native_balls(sites.balls[row]), native_balls(sites.balls), distances, Job())
        if len(twins := np.flatnonzero(distances == 0)) > 1:
            cause = f"the rows at {describe_rows(twins, sites.balls.index)} coincide"
    return SingularError(f"the covariance is singular because {cause}; use a nugget above zero")
