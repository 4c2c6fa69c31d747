"""Finds CmdStan, keeps the compiled program, and runs it."""

import hashlib
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

from .._base import Floats, needs_extra

_INSTALL = (
    "install it with `micromamba create -y -p DIR -c conda-forge cmdstan` and start Python "
    "with `micromamba run -p DIR python`, or set CMDSTAN to the folder of a CmdStan that you "
    "have. bh.stan.export works without it"
)
#: Seconds between looks for Ctrl-C.
_POLL = 0.1


class Run(NamedTuple):
    """What the chains gave. Each array starts with the axes chain and draw."""

    variables: dict[str, Floats]
    #: Stan's own columns, such as ``divergent__``.
    sampler: dict[str, Floats]
    #: ``r_hat``, ``ess_bulk`` and ``ess_tail``, by Stan's name for each number.
    diagnostics: pd.DataFrame


def program() -> str:
    """The text of the Stan program."""
    return resources.files(__package__).joinpath("model.stan").read_text(encoding="utf-8")


def compiled() -> Any:
    """The program as a ``CmdStanModel``, compiled once for each user and CmdStan."""
    with needs_extra("stan"):
        import cmdstanpy
        import platformdirs
    try:
        home = cmdstanpy.cmdstan_path()
    except ValueError as error:
        where = f" at CMDSTAN={os.environ['CMDSTAN']}" if os.environ.get("CMDSTAN") else ""
        raise RuntimeError(f"CmdStan was not found{where}; {_INSTALL}") from error
    with cmdstanpy.disable_logging():
        version = cmdstanpy.cmdstan_version()
    # cmdstanpy would refuse it too, but only after compiling.
    if version is not None and version < (2, 37):
        raise RuntimeError(f"the CmdStan in {home} is older than version 2.37; {_INSTALL}")
    key = hashlib.sha256(f"{home}{version}{program()}".encode()).hexdigest()
    cache = platformdirs.user_cache_path("ball-hausdorff", appauthor=False) / key[:16]
    executable = cache / f"model{cmdstanpy.utils.EXTENSION}"
    if not executable.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Built aside and then moved, so that no other process can run half a file.
        with tempfile.TemporaryDirectory(dir=cache) as scratch, cmdstanpy.disable_logging():
            source = Path(scratch, "model.stan")
            source.write_text(program(), encoding="utf-8")
            try:
                built = cmdstanpy.compile_stan_file(source, cpp_options=_compiler(Path(home)))
            except ValueError as error:
                raise RuntimeError(
                    f"the CmdStan in {home} could not compile the model, for the reason above. "
                    "It needs make and a C++ compiler: if it is from conda-forge, start Python "
                    "with `micromamba run -p DIR python`"
                ) from error
            os.replace(built, executable)
    return cmdstanpy.CmdStanModel(exe_file=executable)


def _compiler(home: Path) -> dict[str, Any]:
    """Name the compiler beside conda-forge's CmdStan, which links with no other."""
    beside = next(home.parent.glob("*-conda-*-c++"), None)
    return {} if beside is None else {"CXX": str(beside)}


def run(data: dict[str, Any], **settings: Any) -> Run:
    """Run the sampler, with the ``settings`` of ``CmdStanModel.sample``."""
    model = compiled()
    import cmdstanpy

    # Its log calls each proposal that warm-up rejects an error.
    with cmdstanpy.disable_logging(), ThreadPoolExecutor(1) as thread:
        folder = tempfile.mkdtemp(prefix="ball-hausdorff-")
        # cmdstanpy would wait for its chains after Ctrl-C, so this thread stays free to end them.
        work = thread.submit(_run_in, folder, model, data, settings)
        try:
            while wait([work], _POLL).not_done:
                pass
            return work.result()
        finally:
            # Without the folder, no waiting chain can start.
            shutil.rmtree(folder, ignore_errors=True)
            while wait([work], _POLL).not_done:
                _end_processes(folder)


def _run_in(folder: str, model: Any, data: dict[str, Any], settings: dict[str, Any]) -> Run:
    try:
        # Every digit, since an intercept may be far larger than its uncertainty.
        fit = model.sample(data, output_dir=folder, sig_figs=17, **settings)
    except RuntimeError as error:
        # The files that its message points to are about to go.
        logs = sorted(Path(folder).glob("*stdout*"))
        ends = [line for log in logs for line in log.read_text().strip().splitlines()[-3:]]
        raise RuntimeError("\n".join(["Stan stopped. Its chains ended:", *ends])) from error
    shape = (fit.chains, fit.num_draws_sampling)
    flat = fit.stan_variables()
    return Run(
        {name: values.reshape(shape + values.shape[1:]) for name, values in flat.items()},
        {name: values.T.copy() for name, values in fit.method_variables().items()},
        fit.summary()[["R_hat", "ESS_bulk", "ESS_tail"]].rename(columns=str.lower),
    )


def _end_processes(folder: str) -> None:
    """Kill the child processes that work in ``folder``."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(Path(folder).name in argument for argument in child.cmdline()):
                child.kill()
