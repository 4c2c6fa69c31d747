"""The Stan program and its data as files, for CmdStan, R or one's own edits."""

import json
import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd

from .._base import running
from ..model import TrainingData
from ._cmdstan import program
from ._data import stan_data
from ._priors import Priors
from ._setup import set_up, supported_model


class Exported(NamedTuple):
    """The files that :func:`export` wrote."""

    program: Path
    data: Path
    #: Says which covariate, source or row each index of the program's output stands for.
    legend: Path


def export(
    data: gpd.GeoDataFrame,
    response: Hashable,
    directory: str | os.PathLike[str],
    *,
    latent: bool | None = None,
    priors: Priors | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    **options: Any,
) -> Exported:
    """Write ``model.stan``, ``data.json`` and ``legend.txt``. It needs no Stan.

    Parameters
    ----------
    directory : path
        It is made if it does not exist.
    overwrite : bool
        Whether to replace those files. Otherwise, if one exists, none is written.
    latent, priors, **options
        The model, as in :func:`sample`.
    """
    model = supported_model(response, **options)
    folder = Path(directory).expanduser()
    paths = Exported(folder / "model.stan", folder / "data.json", folder / "legend.txt")
    if not overwrite and (taken := [path for path in paths if os.path.lexists(path)]):
        raise FileExistsError(
            f"{taken[0]} exists; choose another directory, or pass overwrite=True"
        )
    with running("neighbours", None, workers) as job:
        setup = set_up(model, data, latent, priors, job)
        numbers = json.dumps(stan_data(setup, job), default=lambda array: array.tolist())
    texts = program(), numbers, _legend(setup.training)
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths


def _legend(training: TrainingData) -> str:
    design = training.design
    positions = training.rows.positions
    lines = [f"coefficient[{i}]: {name!r}" for i, name in enumerate(design.names, 1)]
    lines += [f"variance[{i}], nugget[{i}]: {s!r}" for i, s in enumerate(design.sources, 1)]
    if missing := sorted(set(range(len(training.index))) - set(positions.tolist())):
        lines.append(
            f"eta, linked_rate and log_lik skip the missing rows, at the positions {missing} from 0"
        )
    return "\n".join(lines) + "\n"
