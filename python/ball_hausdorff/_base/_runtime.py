"""Threads and progress bars for calls into the core."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tqdm import tqdm

from ._checks import count

#: More threads than this only cost memory.
MAX_WORKERS = 1024
#: Seconds before an unrequested bar appears, so that quick calls print nothing.
BAR_DELAY = 1.0


class Job(NamedTuple):
    """What the core needs to run one call."""

    #: 0 means every core.
    workers: int = 0
    #: Called with the units finished since its last call.
    report: Callable[[int], object] | None = None

    def silent(self) -> "Job":
        """For a step whose units are not this job's. It only keeps the bar's clock running."""
        return self if self.report is None else Job(self.workers, lambda _: self.advance(0))

    def advance(self, units: int) -> None:
        """Reports work that was done in Python."""
        if self.report is not None:
            self.report(units)


def thread_count(workers: int | None) -> int:
    """``workers`` as a :class:`Job` holds it. None and -1 mean every core."""
    return 0 if workers is None or workers == -1 else min(count("workers", workers), MAX_WORKERS)


class _Bar(tqdm):
    # The core reports steadily, and tqdm's watchdog thread would outlive the call.
    monitor_interval = 0


@contextmanager
def running(
    label: str, total: int | None, workers: int | None = None, progress: bool | None = None
) -> Iterator[Job]:
    """A job of ``total`` units, with a bar if asked for or if someone is watching."""
    threads = thread_count(workers)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if progress is None else progress):
        yield Job(threads)
        return
    delay = 0 if progress else BAR_DELAY
    with _Bar(
        desc=label,
        total=total,
        unit="",
        unit_scale=total is not None,
        miniters=0,
        delay=delay,
        leave=bool(progress),
    ) as bar:
        yield Job(threads, bar.update)
