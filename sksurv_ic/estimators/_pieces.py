"""The parameters and results that the models with a piecewise constant hazard share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..fitting.sieve import Choice, Sieve
from ..target import Sample
from ..target.columns import to_numbers
from ._inputs import check_choice, read_sizes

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
