"""Threads and progress bars for calls into the core."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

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

    def silent(self) -> Job:
        """For a step whose units are not this job's. It only keeps the bar's clock running."""
        return self if self.report is None else Job(self.workers, lambda _: self.advance(0))

    def advance(self, units: int) -> None:
        """Reports work that was done in Python."""
        if self.report is not None:
            self.report(units)


def thread_count(workers: int | None) -> int:
    """``workers`` as a :class:`Job` holds it. None and -1 mean every core."""
    return 0 if workers is None or workers == -1 else min(count("workers", workers), MAX_WORKERS)


def running(
    label: str, total: int | None, workers: int | None = None, progress: bool | None = None
) -> AbstractContextManager[Job]:
    """A job of ``total`` units, with a bar if asked for or if someone is watching."""
    threads = thread_count(workers)
    if _is_watched() if progress is None else progress:
        return _Progress(label, total, threads, bool(progress))
    return nullcontext(Job(threads))


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Progress:
    """Makes its bar only once it is due, since that costs more than a small call."""

    def __init__(self, label: str, total: int | None, threads: int, requested: bool) -> None:
        self.label = label
        self.total = total
        self.threads = threads
        self.requested = requested
        self.due = time.monotonic() + (0 if requested else BAR_DELAY)
        self.done = 0
        self.bar: Any = None

    def __enter__(self) -> Job:
        self.update(0)
        return Job(self.threads, self.update)

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def update(self, units: int) -> None:
        self.done += units
        if self.bar is not None:
            self.bar.update(units)
        elif time.monotonic() >= self.due:
            self.bar = _bar_class()(
                desc=self.label,
                total=self.total,
                initial=self.done,
                unit="",
                unit_scale=self.total is not None,
                miniters=0,
                leave=self.requested,
            )


@cache
def _bar_class() -> Any:
    from tqdm import tqdm

    # The core reports steadily, and tqdm's watchdog thread would outlive the call.
    return type("Bar", (tqdm,), {"monitor_interval": 0})
