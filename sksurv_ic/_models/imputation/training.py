"""Complete the training rows several times, and fit the estimator to each completion.

1. Each missing value starts as a random observed one, and the estimator solves those rows once.
2. The sampler runs for a warm-up, at whose end the start is forgotten. That is the first
   imputation. Its fit gives any warnings, and fixes the coding of X, such as a spline's knots, so
   that a coefficient means the same in every fit.
3. Every other imputation runs on from there with its own random numbers, and may run in a worker.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..._data.arguments import read_weights
from ..._data.sample import Sample
from ..._design.features import Coding
from ..._typing import Array, Features, Target
from ..._utils.tasks import in_parallel, unreported
from ...exceptions import muted, refuse_rows
from ...target.episodes import has_field
from ..base.regression import RegressionEstimator
from .sampler import Observed, Sampler, State, completed
from .variables import Column, find_columns, join_columns, split_columns

# The warm-up is this many times as long as the run of each further imputation.
_WARM_UP_FACTOR = 3
# The sampler's refits stop at this gain in log-likelihood, which is a move of 0.1 standard errors.
_NEGLIGIBLE_GAIN = 0.005


class Imputations(NamedTuple):
    """The fits, and the donors that completed the rows of the first. One fit means none lacked."""

    fits: list[RegressionEstimator]
    donors: dict[int, Array]


@dataclass(frozen=True)
class TrainingData:
    """The rows to impute, as the estimator reads them.

    Attributes
    ----------
    X, y, sample_weight
        The arguments of each fit, but with the missing values still in X.
    observed : list of Observed
        The variables.
    start : dict of int to ndarray
        The donors at which the sampler starts, as in `State`.
    model : RegressionEstimator
        A copy of the estimator, which has read the rows with those donors.
    sample : Sample
        What it read.
    """

    X: Features
    y: Target
    sample_weight: ArrayLike | None
    observed: list[Observed]
    start: dict[int, Array]
    model: RegressionEstimator
    sample: Sample

    @classmethod
    def read(
        cls,
        estimator: RegressionEstimator,
        X: Features,
        y: Target,
        sample_weight: ArrayLike | None,
        rng: np.random.Generator,
    ) -> Self:
        """Check the data, and find what is missing."""
        model = clone(estimator)
        model._start_fit()
        # The sampler must find each row of X in the sample.
        model._spec = replace(model._spec, merges_rows=False)
        with muted():
            columns = find_columns(X, model._spec)
            values = split_columns(X) if columns else []
            start = _random_donors(columns, values, rng)
            sample = model._read_training_sample(_filled(X, start), y, sample_weight)

        observed = [Observed.of(column, values[column.position], sample) for column in columns]
        for each in observed:
            if len(each.missing):
                # Rows that the fit leaves out, such as those of weight 0, must be no donors.
                drawn = rng.choice(np.flatnonzero(each.bins >= 0), len(each.missing))
                start[each.variable.column.position][sample.row[each.missing]] = drawn
        data = cls(X, y, sample_weight, observed, start, model, sample)
        if (sample.count[data.incomplete] == 1).all():
            return data
        return cls.read(estimator, *data._with_a_row_per_subject(), rng)

    @property
    def incomplete(self) -> Array:
        """A mask of the sample's rows that lack some variable."""
        is_incomplete = np.zeros(len(self.sample), dtype=bool)
        for observed in self.observed:
            is_incomplete[observed.missing] = True
        return is_incomplete

    def _with_a_row_per_subject(self) -> tuple[Features, Target, Array | None]:
        """Return X, y and the weights, with a copy of an incomplete row for each of its subjects.

        The subjects that one row counts need not share their missing values. The further copies
        come last, so that messages keep the user's row numbers.
        """
        target = np.array(self.model._read_target(self.y))
        weight = read_weights(self.sample_weight, len(target))
        counts = np.ones(len(target))
        incomplete_rows = self.sample.row[self.incomplete]
        counts[incomplete_rows] = self.sample.count[self.incomplete]
        refuse_rows(
            counts % 1 != 0,
            "A value is missing for a count of subjects that is not whole",
            "Pass such counts as sampling weights, by weight=.",
        )

        if has_field(target, "count"):
            target["count"][incomplete_rows] = 1
        if weight is not None and np.allclose(weight, weight.round(), rtol=1e-12, atol=0):
            weight = np.where(np.isin(np.arange(len(target)), incomplete_rows), 1.0, weight)
        originals = np.arange(len(target))
        rows = np.append(originals, np.repeat(originals, counts.astype(int) - 1))
        X = join_columns([column.iloc[rows] for column in split_columns(self.X)], like=self.X)
        return X, target[rows], None if weight is None else weight[rows]

    def impute_and_fit(
        self,
        estimator: RegressionEstimator,
        *,
        n_imputations: int,
        n_rounds: int,
        n_jobs: int | None,
        rng: np.random.Generator,
    ) -> Imputations:
        """Return the fits to all the imputations, or the plain fit if nothing is missing."""
        if not self.incomplete.any():
            plain = clone(estimator).fit(_filled(self.X, self.start), self.y, self.sample_weight)
            return Imputations([plain], self.start)

        with muted(), unreported():
            coded = self.model._features.read(self.model, completed(self.X, self.start))
            sample = replace(self.sample, X=coded[self.sample.row])
            if self.model.random_state is None:
                self.model.random_state = int(rng.integers(2**31))
            self.model.tol = max(self.model.tol, _NEGLIGIBLE_GAIN / sample.weight.sum())
            solved = self.model._solve(sample)
            has_main_units = solved.result.has_unit_effects and sample.cluster is not None
            if has_main_units or sample.frailty:
                raise ValueError(
                    "MultipleImputation draws each row's values by its own likelihood, and a "
                    "frailty or a random effect ties the rows of a cluster together. Use "
                    "BernsteinSurvival, ParametricSurvival or SemiparametricSurvival without "
                    "frailty: their standard errors allow for the clusters in y."
                )
            fitter = solved.fitter
            if not self.model._spec.penalty:  # a penalised fitter has no form for resamples
                fitter = solved.result.for_resamples(fitter)
            sampler = Sampler(self.X, self.observed, self.model, fitter, sample)
            start = State(self.start, sample.X, params={})
            warm = sampler.advance(start, _WARM_UP_FACTOR * n_rounds, rng)

        first = self._fit(estimator, warm, coding=None, rng=rng)
        impute = partial(self._impute, estimator, sampler, warm, n_rounds, first._features.coding)
        others = in_parallel("imputation", impute, rng.spawn(n_imputations - 1), n_jobs, enough=1)
        fits = [first, *others]
        for fit in fits:
            fit._is_sent_whole = False
        return Imputations(fits, warm.donors)

    def _impute(
        self,
        estimator: RegressionEstimator,
        sampler: Sampler,
        warm: State,
        n_rounds: int,
        coding: Coding,
        rng: np.random.Generator,
    ) -> RegressionEstimator:
        """Make one further imputation, and return its fit."""
        with muted():
            fit = self._fit(estimator, sampler.advance(warm, n_rounds, rng), coding, rng)
        fit._is_sent_whole = True
        return fit

    def _fit(
        self,
        estimator: RegressionEstimator,
        state: State,
        coding: Coding | None,
        rng: np.random.Generator,
    ) -> RegressionEstimator:
        """Fit a copy of the estimator to one completion."""
        model = clone(estimator)
        model._given_coding = coding
        if model.random_state is None:
            model.random_state = int(rng.integers(2**31))
        if model.variance == "auto" and not self.model._spec.penalty:
            # The two differ only in profile intervals, of which Rubin's rules make no use.
            model.variance = "hessian"
        model.fit(completed(self.X, state.donors), self.y, self.sample_weight)
        model._given_coding = None
        return model


def _random_donors(
    columns: list[Column], values: list[pd.Series], rng: np.random.Generator
) -> dict[int, Array]:
    """Return donors, as in `State`, that are drawn without regard to anything else."""
    donors = {}
    for column in columns:
        is_missing = pd.isna(column.read(values[column.position]))
        if is_missing.all():
            raise ValueError(f"{column.name!r} is missing in every row, so it cannot be imputed.")
        if is_missing.any():
            rows = np.arange(len(is_missing))
            rows[is_missing] = rng.choice(rows[~is_missing], is_missing.sum())
            donors[column.position] = rows
    return donors


def _filled(X: Features, donors: dict[int, Array]) -> Features:
    """Return X completed by the donors, or X itself if it needs none."""
    return completed(X, donors) if donors else X
