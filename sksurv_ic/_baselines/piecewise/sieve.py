"""Choose the pieces of a piecewise constant hazard, for any model that stands on one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from ..._core.curves import Conditional, Curves
from ..._core.inputs import check_choice, read_sizes
from ..._core.sample import Sample
from ..._core.selection import Candidate, aic, fit_in_chains, selection_path
from ..._core.tasks import in_parallel, workers_for_search
from ..._typing import Array
from ...target.columns import to_numbers
from .pieces import Pieces

_ROUNDS = ((1, 2, 3, 4, 6, 8), (11, 16), (23, 32), (45, 64), (90, 128))
_FOLDS = 5
_NODES_PER_ORIGIN = 50
_FEWEST_FLEXIBLE_PIECES = 6


class SieveFit(Protocol):
    @property
    def pieces(self) -> Pieces: ...

    @property
    def params(self) -> Array: ...

    @property
    def log_likelihood(self) -> float: ...

    @property
    def curves(self) -> Curves: ...


Fit = TypeVar("Fit", bound=SieveFit)
# It fits a sample on these pieces, starting from an earlier fit if there is one.
Fitter = Callable[[Sample, Pieces, Fit | None], Fit]


@dataclass(frozen=True)
class Sieve:
    """The user's knots, or the numbers of pieces to try (None for an automatic search)."""

    sizes: Sequence[int] | None
    knots: Array | None
    rule: str
    seed: int
    n_jobs: int | None

    def choose(self, fitter: Fitter[Fit], sample: Sample, least: float = 1) -> "Choice[Fit]":
        """The automatic search starts at `least` pieces."""
        if self.knots is not None:
            steps = [_candidate(fitter(sample, Pieces.within(sample, self.knots), None))]
        else:
            steps = self._search(partial(_grow, fitter, sample), least, sample)
        by_cv = self.rule == "cv"
        path = selection_path(steps, "n_pieces", "aic" if by_cv else self.rule, sample.weight.sum())
        path = path.drop(columns="change_point")
        if by_cv and len(steps) > 1:
            held_out = partial(_held_out, fitter, sample, [step.fit for step in steps])
            shares = _fold_shares(sample, np.random.default_rng(self.seed))
            sizes = [step.size for step in steps] * _FOLDS
            n_jobs = workers_for_search(self.n_jobs, _terms(sample), sizes)
            folds = in_parallel("cross-validation", held_out, shares, n_jobs)
            path["cv"] = np.sum(folds, axis=0) / sample.weight.sum()
            path["selected"] = path.index == path["cv"].argmax()
        return Choice(steps[path["selected"].argmax()].fit, path, self.is_automatic)

    @property
    def is_automatic(self) -> bool:
        return self.sizes is None and self.knots is None

    def _search(self, grow: Any, least: float, sample: Sample) -> list[Candidate[Any]]:
        """Try more pieces while they pay, but no more than the root of the sample size."""
        n_subjects, n_rows = sample.weight.sum(), _terms(sample)
        rounds = [
            [q for q in sizes if least <= q <= max(n_subjects, 1) ** 0.5] for sizes in _ROUNDS
        ]
        steps: list[Candidate[Any]] = []
        for sizes in filter(None, rounds if self.sizes is None else [self.sizes]):
            onwards = partial(grow, steps[-1] if steps else None)
            for step in fit_in_chains(onwards, sizes, n_rows, self.n_jobs):
                knots = step.fit.pieces.knots
                if not any(np.array_equal(knots, seen.fit.pieces.knots) for seen in steps):
                    steps.append(step)
            if aic(steps).argmin() < max(len(steps) - 2, 1):
                break
        return steps


@dataclass(frozen=True)
class Choice(Generic[Fit]):
    """The chosen fit, and the path to it."""

    fit: Fit
    path: pd.DataFrame
    is_automatic: bool

    def keep_pieces(self, recipe: Any) -> Any:
        """The recipe for resamples, whose repeated rows would look like sharp features."""
        return replace(recipe, sieve=replace(recipe.sieve, knots=self.fit.pieces.knots))

    def flexible(self, fitter: Fitter[Fit], sample: Sample) -> Fit:
        """A fit with more pieces, whose curve is too little biased to spoil its intervals."""
        if not self.is_automatic:
            return self.fit
        size = max(2 * len(self.fit.pieces), _FEWEST_FLEXIBLE_PIECES)
        return fitter(sample, Pieces.at_quantiles(sample, size), self.fit)


def rates_on(pieces: Pieces, earlier: Pieces, rates: Array) -> Array:
    """The earlier fit's rates in the middle of each new piece."""
    middles = (pieces.starts + np.append(pieces.knots, pieces.starts[-1] * 1.001)) / 2
    return rates[earlier.index(middles)]


def _terms(sample: Sample) -> int:
    """Roughly how many terms the likelihood has. An unknown origin is summed over many nodes."""
    return len(sample.row) * (1 if sample.windows is None else _NODES_PER_ORIGIN)


def _candidate(fit: Fit) -> Candidate[Fit]:
    return Candidate(len(fit.pieces), fit, fit.log_likelihood, len(fit.params))


def _grow(
    fitter: Fitter[Fit],
    sample: Sample,
    start: Candidate[Fit] | None,
    last: Candidate[Fit] | None,
    size: int,
) -> Candidate[Fit]:
    last = last or start
    return _candidate(fitter(sample, Pieces.at_quantiles(sample, size), last.fit if last else None))


def _fold_shares(sample: Sample, rng: np.random.Generator) -> Array:
    """Each row's share in each fold. Clusters stay whole, and a count is dealt out by subject."""
    if sample.cluster is None and (sample.weight > 1).any():
        subjects = np.ceil(sample.weight).astype(int)
        return rng.multinomial(subjects, np.full(_FOLDS, 1 / _FOLDS)).T / subjects
    unit = np.arange(len(sample.row)) if sample.cluster is None else sample.cluster
    return 1.0 * (rng.permutation(unit.max() + 1)[unit] % _FOLDS == np.arange(_FOLDS)[:, None])


def _held_out(fitter: Fitter[Fit], sample: Sample, fits: list[Fit], share: Array) -> list[Any]:
    train, test = sample.weighted_by(1 - share), sample.weighted_by(share)
    if not (train.event.any() and len(test.row)):
        return [0.0] * len(fits)
    curves = (
        fitter(train, Pieces.at_quantiles(train, len(fit.pieces)), fit).curves for fit in fits
    )
    return [test.weight @ Conditional(c, 0.0).row_log_likelihood(test) for c in curves]


MAX_PIECES = 256


class PiecesMixin:
    n_pieces: Any
    knots: Any
    selection: str
    n_jobs: int | None
    random_state: Any
    _report_criteria: Callable[..., None]
    _report_path: Callable[..., None]

    def _sieve(self) -> Sieve:
        check_choice("selection", self.selection, ["aic", "bic", "cv"])
        sizes, knots = read_sizes("n_pieces", self.n_pieces, 1, MAX_PIECES), None
        if self.knots is not None:
            knots = np.unique(to_numbers(np.atleast_1d(self.knots), "knots"))
            if len(knots) >= MAX_PIECES or not (knots >= 0).all():
                raise ValueError(f"knots must be fewer than {MAX_PIECES} times of 0 or more.")
            if sizes not in (None, [len(knots) + 1]):
                raise ValueError("Pass knots or n_pieces, not both.")
        seed = check_random_state(self.random_state).randint(2**31)
        return Sieve(sizes, knots, self.selection, seed, self.n_jobs)

    def _report_pieces(self, choice: Choice[Any], sample: Sample) -> None:
        self.n_pieces_, self.knots_ = len(choice.fit.pieces), choice.fit.pieces.knots.copy()
        self._report_path(choice.path)
        self._report_criteria(len(choice.fit.params), sample)
