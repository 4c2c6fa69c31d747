"""Exact kriging from a few places that were read at any number of times.

Each term is a covariance in space times exp(−|Δt|/time_scale), which is Markov. So a Kalman filter
can take the readings one time after another. A target meets those of its own period one by one.
The earlier ones reach it through the filter's state, and the later ones through a backward pass
(de Jong, 1989).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from .._base import Floats, Indices, Job
from ..covariance import SHAPE, Sites
from ._observations import groups
from ._state import ROUNDING, State

#: Targets share a pass over at least this many steps, since each pass has a fixed cost.
_SHORTEST = 8


class Readings(NamedTuple):
    """What was read in one period."""

    #: How each reading depends on the state.
    loadings: Floats
    noise: Floats
    columns: Floats


class _Step(NamedTuple):
    """One period's innovations, which are its readings whitened given the earlier ones."""

    data: Floats
    #: How they depend on the state's mean over the period, and on the state at its start.
    on_mean: Floats
    on_start: Floats
    #: Their covariance with the state at the end, and what remains there of that at the start.
    gain: Floats
    decay: Floats


@dataclass(eq=False)
class _Pass:
    """The kriging of some variables that lie within the steps from ``first`` to ``last``."""

    rows: Indices
    first: int
    last: int
    #: Their covariance with the state: at the start, over each step in turn, and at the end.
    covariances: Iterator[Floats]
    #: If the targets are not the variables themselves, how each combines them.
    combinations: Floats | None

    def begin(self, predicted: Floats, known: Floats) -> None:
        """Takes up what the earlier readings say about the state."""
        start = next(self.covariances)
        #: The variables' covariance with the state's prediction.
        self.foreseen = known @ start
        self.columns = start.T @ predicted
        self.explained = self._products(start, self.foreseen)

    def read(self, step: _Step, pause: Floats) -> None:
        """Adds one step's readings, which come after a ``pause`` that leaves so much."""
        foreseen = pause * self.foreseen
        shared = step.on_mean @ next(self.covariances) - step.on_start @ foreseen
        self.foreseen = step.decay * foreseen + step.gain.T @ shared
        self.columns += shared.T @ step.data
        self.explained += self._products(shared, shared)

    def end(self, score: Floats, information: Floats) -> tuple[Floats, Floats]:
        """The targets' columns and explained variances, with what later readings say too."""
        unseen = next(self.covariances) - self.foreseen
        columns = self.columns + unseen.T @ score
        explained = self.explained + self._products(unseen, information @ unseen)
        if self.combinations is None:
            return columns, explained
        each = self.combinations
        return each.T @ columns, np.einsum("ij,ij->j", each, explained @ each)

    def _products(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, b) if self.combinations is None else a.T @ b)


def smoothed(
    state: State,
    periods: Floats,
    readings: Iterable[Readings],
    targets: Sites,
    width: int,
    is_kept: bool,
    job: Job,
) -> tuple[Floats, Floats]:
    """Each target's prediction of ``width`` columns, and the variance that the readings explain.

    The ``periods`` of the ``readings`` are in order, and do not overlap. Unless the filter
    ``is_kept`` in memory for a backward pass, each target meets all the later readings one by one.
    """
    passes = list(_passes(state, periods, targets, is_kept))
    middles, halves = periods.T
    # The time from the end of each period to the start of the next.
    gaps = np.maximum(np.diff(middles, prepend=middles[0]) - halves - np.roll(halves, 1), 0)
    rates = state.rates[:, None]
    size = len(rates)

    # The state's prediction from each column so far, and the covariance of that prediction.
    predicted = np.zeros((size, width))
    known = np.zeros((size, size))
    earliest = min(own.last for own in passes)
    steps = {}
    for number, (read, kept) in enumerate(zip(readings, state.variances(periods), strict=True)):
        job.advance(0)
        pause = np.exp(-gaps[number] * rates)
        predicted *= pause
        known *= pause * pause.T
        step = _innovations(state, read, halves[number], kept, predicted, known)
        for own in passes:
            if own.first == number:
                own.begin(predicted, known)
            if own.first <= number <= own.last:
                own.read(step, pause if own.first < number else np.ones_like(pause))
        predicted = step.decay * predicted + step.gain.T @ step.data
        known = step.decay * step.decay.T * known + step.gain.T @ step.gain
        if number > earliest:
            steps[number] = step

    # The score and the information that the later readings have for the state.
    score = np.zeros((size, width))
    information = np.zeros((size, size))
    columns = np.empty((len(targets), width))
    explained = np.empty(len(targets))
    for number in range(len(periods) - 1, earliest - 1, -1):
        for own in passes:
            if own.last == number:
                columns[own.rows], explained[own.rows] = own.end(score, information)
        if number > earliest:
            data, _, on_start, gain, decay = steps.pop(number)
            pause = np.exp(-gaps[number] * rates)
            score = pause * (decay * score + on_start.T @ (data - gain @ score))
            half = information * decay.T - (information @ gain.T) @ on_start
            information = pause * pause.T * (decay * half + on_start.T @ (on_start - gain @ half))
    return columns, explained


def _innovations(
    state: State, readings: Readings, half: float, kept: Floats, predicted: Floats, known: Floats
) -> _Step:
    """The step for a period of that ``half`` length, whose mean has ``kept`` so much variance."""
    loadings = readings.loadings
    lengths = 2 * half * state.rates
    # The readings' covariance with the state, which is the same at either end of the period.
    ends = loadings * special.exprel(-lengths)
    foreseen = ends @ known
    total = (loadings * kept) @ loadings.T
    noise = np.maximum(readings.noise, ROUNDING * total.trace())
    root = np.linalg.cholesky(total - foreseen @ ends.T + np.diag(noise))
    whitening = linalg.lapack.dtrtri(root, lower=True)[0]
    on_mean = whitening @ loadings
    decay = np.exp(-lengths)
    return _Step(
        whitening @ (readings.columns - ends @ predicted),
        on_mean,
        on_mean * special.exprel(-lengths),
        whitening @ (ends - foreseen * decay),
        decay[:, None],
    )


def _passes(state: State, periods: Floats, targets: Sites, is_kept: bool) -> Iterator[_Pass]:
    """Groups the targets. Many with one period are all combinations of the state's mean over it."""
    assert targets.times is not None
    starts, ends = periods[:, 0] - periods[:, 1], periods[:, 0] + periods[:, 1]
    middles, halves = targets.times.T
    firsts = np.maximum(starts.searchsorted(middles - halves, "right") - 1, 0)
    lasts = ends.searchsorted(middles + halves) if is_kept else np.full(len(targets), len(ends))
    shape = targets.parts(SHAPE)
    wholes = targets.times if targets.balls.times is None else targets.balls.times
    alike = groups([middles, halves, *wholes.T])
    is_alike = np.bincount(alike)[alike] > len(state.rates)
    is_alike &= shape.times is None or shape.offsets is None
    # The others' spans are rounded outwards, so that similar ones share a pass.
    units = 2 ** np.ceil(np.log2(np.maximum(lasts - firsts, _SHORTEST))).astype(np.intp)
    units[is_alike] = 1
    firsts = firsts // units * units
    lasts = np.minimum((lasts // units + 1) * units, len(ends)) - 1
    numbers = groups([np.where(is_alike, alike, -1), firsts, lasts])
    for rows in np.split(numbers.argsort(kind="stable"), np.cumsum(np.bincount(numbers))[:-1]):
        first, last = firsts[rows[0]], lasts[rows[0]]
        times = np.vstack([[starts[first], 0], periods[first : last + 1], [ends[last], 0]])
        some = targets[rows]
        if is_alike[rows[0]]:
            yield _Pass(rows, first, last, state.with_mean(times, some[:1]), state.in_space(some))
        else:
            yield _Pass(rows, first, last, state.with_targets(times, some), None)
