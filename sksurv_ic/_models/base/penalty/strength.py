"""The penalised fits to one sample, over the range of strengths.

The fit maximises

    log-likelihood / n - alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2).

This module makes the fitter for any alpha, finds the alpha at which a lasso keeps no feature, and
chooses alpha by cross-validation. `PenalisedFitter` does the fitting.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...._baselines.fitters import PenalisableFitter, StratifiableFitter
from ...._baselines.strata.fitter import StratifiedResult
from ...._curves.conditional import ConditionalCurves
from ...._data.folds import make_folds
from ...._data.sample import Sample
from ...._inference.result import Fitter, Result
from ...._likelihood.model import Model
from ...._likelihood.penalties import ElasticNet
from ...._typing import Array
from ...._utils.parameters import check_number, check_whole
from ...._utils.tasks import tracked
from .columns import DenseColumns
from .working_set import PenalisedFitter

# At this multiple of the largest variance of a column, ridge leaves next to nothing of any effect.
_HEAVY_RIDGE = 30.0
# A search lowers alpha by one of these factors at each step.
_LASSO_STEP = 0.8
_RIDGE_STEP = 0.5
_MAX_STEPS = 40
# The usual number, as in scikit-learn.
_N_FOLDS = 5
# Small penalties cost the most, so the search ends after this many steps that gain nothing.
_PATIENCE = 3
# A gain in the total held-out log-likelihood below this counts as nothing.
_SMALLEST_GAIN = 0.01
# A baseline of another degree has slightly other slopes, so a lasso's path starts this much higher.
_LIMIT_MARGIN = 1.05
# Ridge never takes a coefficient to zero, so its path starts as if this share were a lasso.
_LEAST_L1_RATIO = 1e-3


def path_multiples(n_alphas: int, eps: float, l1_ratio: float) -> Array:
    """Return the alphas of `penalty_path`, as multiples of `PenalisedRegression.lasso_limit`."""
    check_whole("alphas", n_alphas, 1)
    check_number("eps", eps, 0, 1, "(]")
    check_number("l1_ratio", l1_ratio, 0, 1)
    return np.geomspace(1 / max(l1_ratio, _LEAST_L1_RATIO), eps, n_alphas)


@dataclass(frozen=True)
class PenalisedRegression:
    """The penalised fits to one sample, at any strength.

    Attributes
    ----------
    fitter : PenalisableFitter
        Fits the baseline and the coefficients.
    columns : DenseColumns
        Gives the whitened columns of a sample.
    units : ndarray of shape (whitened columns,)
        The size of the user's coefficients per unit of each whitened one.
    l1_ratio : float
        From 0 for ridge to 1 for the lasso.
    n_subjects : float
        The total weight of the sample.
    stratified : callable
        Adds the model's strata to a fitter.
    row_scores : callable
        Gives the log-likelihood of each row of a sample under some curves.
    """

    fitter: PenalisableFitter
    columns: DenseColumns
    units: Array
    l1_ratio: float
    n_subjects: float
    stratified: Callable[[StratifiableFitter], Fitter]
    row_scores: Callable[[ConditionalCurves, Sample], Array]

    def fitter_at(self, alpha: float, start: Model | None = None) -> PenalisedFitter:
        """Return the fitter for one strength, which may `start` from an earlier fit."""
        per_subject = ElasticNet(self.l1_ratio * self.units, (1 - self.l1_ratio) * self.units**2)
        penalty = per_subject.times(self.n_subjects).times(alpha)
        return PenalisedFitter(self.fitter, penalty, self.columns, start)

    def lasso_limit(self, whitened: Sample) -> float:
        """Return about the least alpha at which a lasso keeps no feature.

        That is the steepest slope of the mean log-likelihood where all coefficients are zero.
        """
        null = self.stratified(self.fitter_at(1e100))(whitened)
        if isinstance(null, StratifiedResult):
            fits = [(null.samples[number], part.curves) for number, part in null.parts.items()]
        else:
            assert isinstance(null.curves, Model)
            fits = [(whitened, null.curves.with_coef(null.coef))]
        slopes = np.sum([self.columns.slopes(rows, model) for rows, model in fits], axis=0)
        slopes = np.abs(slopes) / self.units
        if not slopes.any():
            raise ValueError("No feature varies, so there is no path.")
        return float(_LIMIT_MARGIN * slopes.max() / self.n_subjects)

    def cross_validate(self, whitened: Sample, rng: np.random.Generator) -> pd.Series:
        """Return the mean held-out log-likelihood at falling alphas, up to a few past the best."""
        alphas = self._candidates(whitened)
        folds = make_folds(whitened, 1 / _N_FOLDS, rng)
        if not folds:
            raise ValueError("alpha='cv' needs more events than this. Give alpha a number.")

        # Each fit starts from the one at the last alpha in the same fold.
        starts: list[Model | None] = [None] * len(folds)
        scores: list[float] = []
        with tracked("cross-validation", None) as advance:
            for alpha in alphas:
                total = 0.0
                for fold, (train, test) in enumerate(folds):
                    fitter = self.fitter_at(alpha, starts[fold])
                    # The penalty is per subject, and a fold has fewer subjects.
                    fitter.penalty = fitter.penalty.times(
                        train.weight.sum() / whitened.weight.sum()
                    )
                    total += self._held_out_score(self.stratified(fitter)(train), train, test)
                    starts[fold] = fitter.start
                scores.append(total)
                earlier_best = max(scores[:-_PATIENCE], default=-np.inf)
                has_stalled = max(scores[-_PATIENCE:]) < earlier_best + _SMALLEST_GAIN
                if advance() or has_stalled:
                    break
        index = pd.Index(alphas[: len(scores)], name="alpha")
        return pd.Series(scores, index, name="log_likelihood") / whitened.weight.sum()

    def _candidates(self, whitened: Sample) -> Array:
        """Return falling alphas, from the least at which the penalty leaves no effect."""
        lasso_start = self.lasso_limit(whitened) / self.l1_ratio if self.l1_ratio else np.inf
        ridge_start = _HEAVY_RIDGE / self.units.min() ** 2 / max(1 - self.l1_ratio, 1e-100)
        if lasso_start < ridge_start:
            return lasso_start * _LASSO_STEP ** np.arange(_MAX_STEPS)
        return ridge_start * _RIDGE_STEP ** np.arange(_MAX_STEPS)

    def _held_out_score(self, result: Result, train: Sample, test: Sample) -> float:
        """Return the total log-likelihood of the test rows, in the strata that the fit saw."""
        test = self.columns.for_scoring(test, result.coef)
        if test.stratum is not None and train.stratum is not None:
            with_strata = replace(test, X=np.column_stack([test.X, test.stratum]))
            test = with_strata.take(np.isin(test.stratum, train.stratum))
        return float(test.weight @ self.row_scores(result.conditional(train), test))
