"""Time a fit in a process of its own, on one thread."""

import argparse
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

MOST_SECONDS = 120


class Timing(NamedTuple):
    """The best of up to three fits, the whole process's peak memory, and what the fit returned."""

    seconds: float
    megabytes: float
    returned: Any


def _repeat(fit: Callable[..., Any], arguments: tuple) -> Timing:
    seconds: list[float] = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        while len(seconds) < 3 and sum(seconds) < 4:
            start = time.perf_counter()
            returned = fit(*arguments)
            seconds.append(time.perf_counter() - start)
    return Timing(min(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, returned)


def timed(fit: Callable[..., Any], *arguments: Any) -> Timing:
    """Raises multiprocessing.TimeoutError after MOST_SECONDS."""
    with multiprocessing.get_context("forkserver").Pool(1) as fresh:
        return fresh.apply_async(_repeat, (fit, arguments)).get(MOST_SECONDS)


def fit_ours(estimator: Any, X: Any, y: Any) -> float:
    return estimator.fit(X, y).log_likelihood_


def chosen(names: Iterable[str], description: str | None) -> list[str]:
    """The names that hold one of the words on the command line, or all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases with one")
    words = parser.parse_args().words
    return [name for name in names if any(word in name for word in words)]
