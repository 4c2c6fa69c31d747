"""The Stan program and its data as files, for CmdStan, R or one's own edits."""

import json
import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd

from .._base import running
from ..covariance import Kernel
from ..geometry import Space
from ..model._problem import BY_SOURCE
from ._model import Model, build, program
from ._priors import Priors


class Exported(NamedTuple):
    """The files that :func:`export` wrote."""

    program: Path
    data: Path
    #: Says which covariate or source each index of the program's output stands for.
    legend: Path


def export(
    data: gpd.GeoDataFrame,
    response: Hashable,
    directory: str | os.PathLike[str],
    *,
    covariates: str | Iterable[Hashable] = (),
    source: Hashable | None = None,
    kernel: Kernel | None = None,
    by_source: str | Iterable[str] = BY_SOURCE,
    neighbors: int | str | None = "auto",
    nugget: float | None = None,
    space: Space | None = None,
    family: str = "gaussian",
    offset: Hashable | None = None,
    latent: bool | None = None,
    priors: Priors | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> Exported:
    """Writes ``model.stan``, ``data.json`` and ``legend.txt``. It needs no Stan.

    The options of the model are those of :func:`sample`.

    Parameters
    ----------
    directory : path
        It is made if it does not exist.
    overwrite : bool
        Whether to replace those files. Otherwise, if one exists, none is written.
    """
    folder = Path(directory).expanduser()
    paths = Exported(folder / "model.stan", folder / "data.json", folder / "legend.txt")
    if not overwrite and (taken := [path for path in paths if os.path.lexists(path)]):
        raise FileExistsError(
            f"{taken[0]} exists; choose another directory, or pass overwrite=True"
        )
    with running("neighbours", None, workers) as job:
        model, stan_data = build(
            data,
            response,
            family,
            offset,
            latent,
            priors,
            job,
            covariates=covariates,
            source=source,
            kernel=kernel,
            by_source=by_source,
            neighbors=neighbors,
            nugget=nugget,
            space=space,
            workers=workers,
        )
    texts = program(), json.dumps(stan_data, default=lambda array: array.tolist()), _legend(model)
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths


def _legend(model: Model) -> str:
    design = model.problem.design
    lines = [f"coefficient[{i}]: {name!r}" for i, name in enumerate(design.names, 1)]
    lines += [f"variance[{i}], nugget[{i}]: {s!r}" for i, s in enumerate(design.sources, 1)]
    return "\n".join(lines) + "\n"
