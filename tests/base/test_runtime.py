import io
import multiprocessing
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ball_hausdorff as bh
from ball_hausdorff._base import _runtime
from ball_hausdorff.geometry import native_space


def test_calls_from_several_threads(rng):
    sets = rng.normal(size=(300, 20, 2))
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda i: bh.pairwise(sets, workers=i % 7 + 1), range(40)))
    for result in results:
        assert_array_equal(result, results[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_process_works_after_the_parent_used_the_pool(rng):
    sets = rng.normal(size=(300, 20, 2))
    expected = bh.pairwise(sets)
    method = "spawn" if sys.platform == "win32" else "fork"
    with multiprocessing.get_context(method).Pool(1) as child:
        assert_array_equal(child.apply_async(bh.pairwise, (sets,)).get(120), expected)


def test_ctrl_c_abandons_the_work(rng):
    # Wide rows on one thread make the call outlast many polls.
    balls = rng.normal(size=(12_000, 64)), np.zeros(12_000)
    out = np.zeros((12_000, 12_000), np.float32)
    press_ctrl_c = _runtime.Job(1, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        native_space(bh.Euclidean(), 64).bh(balls, balls, "cross", out, press_ctrl_c)
    assert not out[-1].any()
    assert bh.distance([[0, 0]], [[3, 4]], workers=1) == [5]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "shown"),
    [
        (Terminal, None, True),
        (Terminal, False, False),
        (io.StringIO, None, False),
        (io.StringIO, True, True),
    ],
)
def test_a_bar_shows_in_a_terminal_or_on_request(monkeypatch, stream, progress, shown):
    monkeypatch.setattr(_runtime, "BAR_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    bh.pairwise(np.eye(3), progress=progress)
    assert ("bh:" in sys.stderr.getvalue()) == shown
    assert ("100%" in sys.stderr.getvalue()) == bool(progress)
