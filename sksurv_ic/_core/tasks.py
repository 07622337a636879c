"""Run the parts of a fit, in turn or through joblib, and report them to the fit's callbacks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from joblib.parallel import LokyBackend, get_active_backend
from sklearn.callback import CallbackContext
from sklearn.utils.parallel import Parallel, delayed

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# A row costs about as much at size 0 as this many more basis functions add.
_OVERHEAD_IN_SIZES = 20
# Rows times basis functions: about a second.
_WORTH_A_PROCESS = 10_000_000

# The running fit, if it has callbacks. Fitters stay picklable, and workers silent, without it.
_listening: ContextVar[tuple[Any, CallbackContext] | None] = ContextVar("listening", default=None)


@contextmanager
def _listen(listener: tuple[Any, CallbackContext] | None) -> Iterator[None]:
    token = _listening.set(listener)
    try:
        yield
    finally:
        _listening.reset(token)


@contextmanager
def reporting(estimator: Any, X: Any, y: Any) -> Iterator[None]:
    """Make this estimator's fit the task under which `tracked` reports."""
    context = estimator._init_callback_context(max_subtasks=None)
    context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    with _listen((estimator, context) if hasattr(estimator, "_skl_callbacks") else None):
        yield
    context.call_on_fit_task_end(estimator=estimator, X=X, y=y, reconstruction_attributes={})


@contextmanager
def tracked(name: str, n_steps: int | None) -> Iterator[Callable[[], bool]]:
    """Give a function to call after each step, which says whether a callback asks to stop.

    Work inside a step reports nothing of its own.
    """
    if (listener := _listening.get()) is None:
        yield lambda: False
        return
    estimator, parent = listener
    task = parent.subcontext(name, max_subtasks=n_steps).call_on_fit_task_begin(estimator=estimator)

    def advance() -> bool:
        step = task.subcontext("step").call_on_fit_task_begin(estimator=estimator)
        return step.call_on_fit_task_end(estimator=estimator)

    with _listen(None):
        yield advance
    task.call_on_fit_task_end(estimator=estimator)


def workers_for_search(n_jobs: int | None, n_rows: int, sizes: Sequence[int]) -> int | None:
    """One, if the search would be over before joblib's own processes had started.

    Any other backend is the user's choice, and gets the work.
    """
    small = n_rows * sum(size + _OVERHEAD_IN_SIZES for size in sizes) < _WORTH_A_PROCESS
    return 1 if small and isinstance(get_active_backend()[0], LokyBackend) else n_jobs


def in_parallel(
    name: str, work: Callable[[Item], Outcome], items: Collection[Item], n_jobs: int | None
) -> list[Outcome]:
    """`work` on each item, in order."""
    # Not every joblib backend can hand results over one by one.
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if _listening.get() else "list")
    outcomes = []
    with tracked(name, len(items)) as advance:
        for outcome in parallel(delayed(work)(item) for item in items):
            outcomes.append(outcome)
            advance()
    return outcomes
