"""Keeps BLAS to one thread where more would not pay.

Its threads spin while they wait, so on a busy machine a small fit can take a
hundred times as long, and its sums depend on their number.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

#: Dense matrices with more rows than this keep BLAS's own threads.
SMALL = 2000


class _Limit:
    """The setting belongs to the process, so the last caller to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.restore = ExitStack()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def impose(self) -> None:
        """From a thread of its own, as threadpoolctl lets only the thread that set it lift it."""
        imposed = threading.Event()
        lifted = threading.Event()

        def keep(controller: Any) -> None:
            with controller.limit(limits=1, user_api="blas"):
                imposed.set()
                lifted.wait()

        keeper = threading.Thread(target=keep, args=[_controller()], daemon=True)
        keeper.start()
        self.restore.callback(keeper.join)
        self.restore.callback(lifted.set)
        imposed.wait()


@cache
def _controller() -> Any:
    # It sees only the libraries that are loaded, and SciPy brings a BLAS of its own.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextmanager
def blas_for(rows: int = 0) -> Iterator[None]:
    """For work whose largest dense matrix has this many ``rows``."""
    if rows > SMALL:
        yield
        return
    with _limit.lock:
        if not _limit.callers:
            _limit.impose()
        _limit.callers += 1
    try:
        # MKL and OpenMP builds keep a limit for each thread.
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        with _limit.lock:
            _limit.callers -= 1
            if not _limit.callers:
                _limit.restore.close()
