"""The Stan program and its data as files, for CmdStan, R or one's own edits."""

import json
import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd

from .._base import running
from ..covariance import Kernel
from ..geometry import Space
from ..model import BY_SOURCE, Model, TrainingData
from ._cmdstan import program
from ._data import stan_data
from ._priors import Priors
from ._setup import set_up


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
    covariates: str | Iterable[Hashable] = (),
    source: Hashable | None = None,
    kernel: Kernel | None = None,
    by_source: str | Iterable[str] = BY_SOURCE,
    neighbors: int | str | None = "auto",
    nugget: float | None = None,
    error: Hashable | None = None,
    transform: str | Mapping[Hashable, str | None] | None = None,
    family: str = "gaussian",
    offset: Hashable | None = None,
    trials: Hashable | None = None,
    time: Hashable | None = None,
    space: Space | None = None,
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
    model = Model.of(locals())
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
    design, positions = training.design, training.rows.positions
    lines = [f"coefficient[{i}]: {name!r}" for i, name in enumerate(design.names, 1)]
    lines += [f"variance[{i}], nugget[{i}]: {s!r}" for i, s in enumerate(design.sources, 1)]
    if missing := sorted(set(range(len(training.index))) - set(positions.tolist())):
        lines.append(f"eta and log_lik skip the missing rows, at the positions {missing} from 0")
    return "\n".join(lines) + "\n"
