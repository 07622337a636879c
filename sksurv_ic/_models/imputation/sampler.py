"""Draw the missing features of the training rows, in a way that agrees with the survival model.

This is the substantive-model-compatible method of Bartlett, Seaman, White and Carpenter. A missing
value x is drawn from

    P(x | other features, outcome),  proportional to  P(x | other features) * L(outcome | features),

where the first factor is a `FeatureModel`, and L is the row's likelihood in the survival model. One
*round* of the Gibbs sampler takes these steps:

1. Draw the survival model's parameters, by refitting it to the completed rows with random weights.
   This is the Bayesian bootstrap. It suits every model, and respects clusters and sampling weights.
2. For each incomplete variable, draw its model's parameters in the same way.
3. For each missing value of that variable, take one candidate from each bin, and choose among them
   by the formula above. The present value is the candidate of its own bin. That makes the step
   exact, and it needs no bound on the likelihood.

Every candidate is an observed value, and the row that lends it is its *donor*.

Under truncation, L is conditional on the row's being seen, and the features of those who are seen
depend on their entry and cutoff. So those two times are further predictors in the feature models.

Under clusters, a feature is often alike within each. Independent draws would hide that from the
sandwich variance. So some rows of a cluster share their random quantile, which makes their draws as
correlated as the observed values are, and leaves the distribution of each draw as it was.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..._curves.conditional import ConditionalCurves
from ..._data.sample import Sample
from ..._inference.result import Fitter
from ..._typing import Array, Features
from ..._utils.slices import row_slices
from ..base.regression import RegressionEstimator
from .feature_model import FeatureModel
from .variables import Column, Variable, join_columns, split_columns, with_columns

# Candidates are coded and scored in batches of about this many cells of X.
_CELLS_AT_ONCE = 1_000_000


class Observed(NamedTuple):
    """What the rows of the sample show of one variable.

    Attributes
    ----------
    variable : Variable
        Its bins.
    bins : ndarray of shape (rows of X,)
        The bin of each row that can be a donor, and -1 for other rows.
    scores : ndarray of shape (rows of X, scores)
        The scores of those same rows.
    missing : ndarray of shape (missing values,)
        The positions in the sample of the rows that lack the variable.
    correlation : float
        The correlation of the scores between two rows of one cluster, or 0 without clusters.
    """

    variable: Variable
    bins: Array
    scores: Array
    missing: Array
    correlation: float

    @classmethod
    def of(cls, column: Column, values: pd.Series, sample: Sample) -> Self:
        """Describe the `values` of a column of X, in the rows that the sample has."""
        read = column.read(values)
        is_missing = pd.isna(read[sample.row])
        donors = sample.row[~is_missing]
        if not len(donors):
            raise ValueError(f"{column.name!r} is missing in every row that the fit uses.")
        bins = np.full(len(read), -1)
        variable, bins[donors] = Variable.fit(column, values.iloc[donors])
        scores = variable.scores_of(read)
        correlation = _intraclass_correlation(scores[donors], sample.unit[~is_missing])
        return cls(variable, bins, scores, np.flatnonzero(is_missing), correlation)

    def sources(self, donors: dict[int, Array], rows: Array) -> Array:
        """Return the row of X from which each of these `rows` has its value."""
        position = self.variable.column.position
        return donors[position][rows] if position in donors else rows

    def random_quantiles(self, unit: Array, rng: np.random.Generator) -> Array:
        """Return a uniform number for each missing value, given the cluster of each row."""
        own, lot = rng.random((2, len(self.missing)))
        of_cluster = rng.random(unit.max() + 1)[unit[self.missing]]
        return np.where(lot < np.sqrt(self.correlation), of_cluster, own)

    def candidates(self, present: Array, rng: np.random.Generator) -> Array:
        """Return a donor from each bin for each of the `present` ones, of shape (rows, bins)."""
        sizes = np.bincount(self.bins + 1)
        starts = np.cumsum(sizes)[:-1]
        offsets = rng.integers(sizes[1:], size=(len(present), len(starts)))
        donors = np.argsort(self.bins, kind="stable")[starts + offsets]
        donors[np.arange(len(present)), self.bins[present]] = present
        return donors


@dataclass
class State:
    """One completion of the training rows.

    Attributes
    ----------
    donors : dict of int to ndarray of shape (rows of X,)
        For the position of each incomplete column, the row from which each row takes its value.
    coded : ndarray of shape (rows of the sample, coded columns)
        The completed features, as the survival model codes them.
    params : dict of int to ndarray
        The last parameters of each of those columns' models, at which the next search begins.
    """

    donors: dict[int, Array]
    coded: Array
    params: dict[int, Array]


def completed(X: Features, donors: dict[int, Array]) -> Features:
    """Return X with each missing value taken from its donor. Columns keep their types."""
    columns = split_columns(X)
    return with_columns(
        X, {position: columns[position].iloc[rows] for position, rows in donors.items()}
    )


@dataclass(frozen=True)
class Sampler:
    """The Gibbs sampler for one set of training rows.

    Attributes
    ----------
    X : array or frame
        The features, with their missing values.
    observed : list of Observed
        The variables.
    model : RegressionEstimator
        A model that has solved one completion, and so can code features and score rows.
    fitter : Fitter
        What refits that model. It keeps the size of the baseline, which saves the search for it.
    sample : Sample
        The rows of the fit.
    """

    X: Features
    observed: list[Observed]
    model: RegressionEstimator
    fitter: Fitter
    sample: Sample

    def advance(self, state: State, n_rounds: int, rng: np.random.Generator) -> State:
        """Return a new state, so many rounds on from this one."""
        donors = {position: rows.copy() for position, rows in state.donors.items()}
        state = State(donors, state.coded.copy(), dict(state.params))
        truncation = _truncation_scores(self.sample)
        for _ in range(n_rounds):
            curves = self._draw_curves(state, rng)
            for observed in self.observed:
                if len(observed.missing):
                    log_chances = self._draw_log_chances(state, observed, truncation, rng)
                    self._draw_values(state, observed, log_chances, curves, rng)
        return state

    def _random_weights(self, rng: np.random.Generator) -> Array:
        """Return the rows' weights, times a standard exponential for each subject or cluster."""
        unit = self.sample.unit
        copies = self.sample.copies
        factors = rng.standard_gamma(copies, size=unit.max() + 1) / copies
        return self.sample.weight * np.maximum(factors[unit], np.finfo(float).eps)

    def _draw_curves(self, state: State, rng: np.random.Generator) -> ConditionalCurves:
        """Return the survival model's curves at a draw of its parameters."""
        weight = self._random_weights(rng)
        rows = replace(self.sample, X=state.coded, weight=weight, cluster=None)
        result = self.fitter(self.model._whitened(rows))
        curves = ConditionalCurves(result.curves, float(rows.entry.min()))
        return curves.viewed(self.model._view())

    def _draw_log_chances(
        self, state: State, observed: Observed, truncation: Array, rng: np.random.Generator
    ) -> Array:
        """Return each missing value's log chance of each bin, given the other features alone."""
        rows = self.sample.row
        others = [
            other.scores[other.sources(state.donors, rows)]
            for other in self.observed
            if other is not observed
        ]
        model = FeatureModel(
            predictors=np.hstack([*others, truncation]),
            scores=observed.variable.scores,
            bins=observed.bins[observed.sources(state.donors, rows)],
            weight=self._random_weights(rng),
        )
        position = observed.variable.column.position
        state.params[position] = model.fit(start=state.params.get(position))
        return np.log(model.chances(state.params[position], observed.missing)).T

    def _draw_values(
        self,
        state: State,
        observed: Observed,
        log_chances: Array,
        curves: ConditionalCurves,
        rng: np.random.Generator,
    ) -> None:
        """Draw each missing value of one variable, and write it into the state."""
        position = observed.variable.column.position
        columns = split_columns(self.X)
        n_bins = log_chances.shape[1]
        quantiles = observed.random_quantiles(self.sample.unit, rng)
        width = max(len(columns), state.coded.shape[1])
        for batch in row_slices(len(observed.missing), n_bins * width, _CELLS_AT_ONCE):
            positions = observed.missing[batch]
            rows = self.sample.row[positions]
            candidates = observed.candidates(state.donors[position][rows], rng)

            # Each row is repeated, once for each of its candidates.
            repeated = self.sample.take(np.repeat(positions, n_bins))
            sources = {other: donors[repeated.row] for other, donors in state.donors.items()}
            sources[position] = candidates.ravel()
            table = [
                values.iloc[sources.get(other, repeated.row)]
                for other, values in enumerate(columns)
            ]
            coded = self.model._features.read(self.model, join_columns(table, like=self.X))
            transformed = self.model._transformed(replace(repeated, X=coded))
            log_likelihoods = self.model._row_scores(curves, transformed).reshape(-1, n_bins)

            chances = softmax(log_chances[batch] + log_likelihoods, axis=1)
            bins = observed.variable.choose(chances, quantiles[batch])
            chosen = n_bins * np.arange(len(rows)) + bins
            state.donors[position][rows] = candidates.ravel()[chosen]
            state.coded[positions] = coded[chosen]


def _intraclass_correlation(scores: Array, unit: Array) -> float:
    """Return the mean product of two centred rows of one unit, over the mean square of a row."""
    sizes = np.bincount(unit)
    n_pairs = sizes @ (sizes - 1)
    squares = np.sum(scores**2)
    if n_pairs == 0 or squares == 0:
        return 0.0
    products = sum(np.sum(np.bincount(unit, column) ** 2) for column in scores.T) - squares
    return float(np.clip((products / n_pairs) / (squares / len(unit)), 0, 1))


def _truncation_scores(sample: Sample) -> Array:
    """Return the scores of the entries and the cutoffs, unless they are the same in every row."""
    by_time = [np.zeros((len(sample), 0))]
    # The reciprocal of a cutoff is finite even for the rows that have none.
    for times in (sample.entry, 1 / sample.cutoffs):
        if np.ptp(times) > 0:
            column = Column(0, "time", has_labels=False, is_factor=False)
            variable, _ = Variable.fit(column, pd.Series(times))
            by_time.append(variable.scores_of(times))
    return np.hstack(by_time)
