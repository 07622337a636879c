"""Fill in the missing features of new rows from their other features, and never their outcomes.

A new row may lack any set of variables, even those that were complete in training. Linear
discriminant analysis serves every such set from one covariance matrix, that of all the scores. With
z for the scores that a row has, and g[k] for those of bin k of a variable that it lacks,

    P(bin k | z)  is proportional to  share[k] * normal density of (z - A g[k]),

where A and the covariance are those of the regression of z on g. This has the form of the model in
`feature_model`. A row that lacks several variables gets one after another, each given the earlier.

Nothing is random. Each imputation takes one fixed quantile of that distribution, and together they
cover it evenly. So a row's values depend on that row alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..._typing import Array, Features
from ..._utils.groups import number_rows
from .variables import Variable, split_columns, with_columns

# This is added to the variance of each score, since a category's indicators are collinear.
_RIDGE = 1e-3


@dataclass(frozen=True)
class NewRowImputer:
    """What the completed training rows say of the features' joint distribution.

    Attributes
    ----------
    variables : list of Variable
        The variables, with their bins.
    shares : list of ndarray of shape (bins,)
        For each variable, the share of the training weight in each bin.
    mean : ndarray of shape (all scores,)
        The mean of the variables' scores, side by side.
    covariance : ndarray of shape (all scores, all scores)
        Their covariance.
    quantiles : ndarray of shape (variables, imputations)
        The quantile of each variable that each imputation takes. They form a Latin hypercube.
    """

    variables: list[Variable]
    shares: list[Array]
    mean: Array
    covariance: Array
    quantiles: Array

    @classmethod
    def fit(
        cls,
        variables: list[Variable],
        bins: list[Array],
        weight: Array,
        n_imputations: int,
    ) -> Self:
        """Summarise the training rows, given each row's bin of each variable."""
        share = weight / weight.sum()
        by_variable = [
            variable.scores[rows] for variable, rows in zip(variables, bins, strict=True)
        ]
        scores = np.hstack([np.zeros((len(share), 0)), *by_variable])
        mean = share @ scores
        centred = scores - mean
        covariance = centred.T @ (share[:, None] * centred) + _RIDGE * np.eye(len(mean))

        midpoints = (np.arange(n_imputations) + 0.5) / n_imputations
        # The order only pairs the variables' quantiles, so it is fixed like quadrature nodes.
        quantiles = np.random.default_rng(0).permuted(np.tile(midpoints, (len(bins), 1)), axis=1)
        shares = [np.bincount(rows, share) for rows in bins]
        return cls(variables, shares, mean, covariance, quantiles)

    @property
    def n_imputations(self) -> int:
        """The number of completions that each row gets."""
        return self.quantiles.shape[1]

    def completions(self, X: Features, positions: list[int]) -> list[Features]:
        """Return X as each imputation completes it, or an empty list if X lacks nothing.

        `positions` says where each variable is among the columns of X.
        """
        columns = split_columns(X)
        read = [
            variable.column.read(columns[position])
            for variable, position in zip(self.variables, positions, strict=True)
        ]
        is_missing = np.column_stack([pd.isna(values) for values in read])
        if not is_missing.any():
            return []
        scores = np.hstack(list(map(Variable.scores_of, self.variables, read, strict=True)))

        # Rows that lack the same variables share their regressions.
        bins = np.zeros((self.n_imputations, *is_missing.shape), dtype=int)
        first_rows, pattern = number_rows(is_missing)
        for number, first in enumerate(first_rows):
            if is_missing[first].any():
                rows = pattern == number
                bins[:, rows] = self._choose_bins(scores[rows], is_missing[first])

        completions = []
        for chosen in bins:
            filled = {}
            for index in np.flatnonzero(is_missing.any(axis=0)):
                values = np.array(self.variables[index].values, dtype=object)[chosen[:, index]]
                given = columns[positions[index]].to_numpy(dtype=object)
                merged = np.where(is_missing[:, index], values, given)
                filled[positions[index]] = pd.Series(merged).infer_objects()
            completions.append(with_columns(X, filled))
        return completions

    def _choose_bins(self, scores: Array, is_missing: Array) -> Array:
        """Return bins of shape (imputations, rows, variables), for rows with the same gaps."""
        widths = [variable.scores.shape[1] for variable in self.variables]
        owner = np.repeat(np.arange(len(widths)), widths)
        is_known = ~is_missing[owner]

        centred = np.tile(scores - self.mean, (self.n_imputations, 1))
        bins = np.zeros((len(centred), len(widths)), dtype=int)
        for index in np.flatnonzero(is_missing):
            is_own = owner == index
            bin_scores = self.variables[index].scores - self.mean[is_own]
            cross = self.covariance[np.ix_(is_own, is_known)]
            slopes = np.linalg.solve(self.covariance[np.ix_(is_own, is_own)], cross)
            residual = self.covariance[np.ix_(is_known, is_known)] - cross.T @ slopes
            bin_means = bin_scores @ slopes
            directions = np.linalg.solve(residual, bin_means.T)
            intercepts = np.log(self.shares[index]) - np.sum(bin_means * directions.T, axis=1) / 2
            chances = softmax(intercepts + centred[:, is_known] @ directions, axis=1)

            quantiles = np.repeat(self.quantiles[index], len(scores))
            bins[:, index] = self.variables[index].choose(chances, quantiles)
            centred[:, is_own] = bin_scores[bins[:, index]]
            is_known |= is_own
        return bins.reshape(self.n_imputations, len(scores), -1)
