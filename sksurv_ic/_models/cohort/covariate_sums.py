"""Sum a row's likelihood over the values that its unmeasured covariates may have had.

Let ``cumulative[i]`` hold row i's cumulative hazard of each cause, from its known covariates alone.
Let ``ratios[j]`` hold the hazard ratio of each cause for the value j of the expensive covariates.
If row i had the value j, it has survived with the chance

    survival[i, j] = exp(-cumulative[i] @ ratios[j]).

The row's likelihood is the sum over j of ``mass[j] * survival[i, j]``. Its *posterior* over the
values is proportional to those terms, and gives the scores.

The matrix `survival` has the shape (rows, values), so it is only ever built a block of rows at a
time. It is also smooth, and so has a low numerical rank: a few of its columns, which we call a
*skeleton*, give all the others to six digits or more. Large sums use only those columns.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from ..._likelihood.loss import event_term
from ..._typing import Array
from ..._utils.slices import row_slices

# The most entries in a block of the matrix, which bounds the memory.
_BLOCK_SIZE = 2**17
# A matrix with fewer columns than this is not worth the search for a skeleton.
_FEWEST_VALUES = 100
# Nor is one with fewer rows than this.
_FEWEST_ROWS = 2500
# The skeleton is chosen on about this many rows and values. It must have under half as many.
_N_PROBES = 250
# This is far below the accuracy wanted, since cancellation and the rows not probed both lose some.
_RANK_TOLERANCE = 1e-12
# A skeleton still serves after the hazards or the ratios have changed by this share.
_MAX_RELATIVE_CHANGE = 0.02
# A skeleton's terms have both signs. A row whose sum loses three digits is summed in full.
_MAX_CANCELLATION = 1e3


class PosteriorSums(NamedTuple):
    """The rows' likelihoods, and what the scores need of their posteriors over the values.

    Attributes
    ----------
    log_total : ndarray of shape (n_rows,)
        The log of each row's sum of mass times survival.
    mean_ratio : ndarray of shape (n_rows, n_causes)
        Each row's posterior mean of the hazard ratios.
    by_value : ndarray of shape (n_values, 1 + n_causes)
        Sums over the rows of each value's posterior probability. In the first column it is
        multiplied by the row's weight, and in the others by its weighted cumulative hazards.
    """

    log_total: Array
    mean_ratio: Array
    by_value: Array


class Skeleton:
    """A choice of a few columns of the survival matrix, from which the others are interpolated.

    The columns are chosen by a pivoted QR decomposition of a sample of rows and columns, the
    *probes*. That is costly, so the choice is kept for as long as the matrix hardly changes.
    """

    def __init__(self) -> None:
        """Start without a choice, which the first call makes."""
        self._probe_rows: Array = np.zeros(0, dtype=int)
        self._columns: Array = np.zeros(0, dtype=int)
        # The probe rows' cumulative hazards, and the ratios, for which the columns were chosen.
        self._chosen_for: tuple[Array, Array] | None = None

    def __call__(self, cumulative: Array, ratios: Array) -> tuple[Array, Array] | None:
        """Return the chosen columns and the interpolation matrix, or None if too many are needed.

        To a close approximation, ``survival == survival[:, columns] @ interpolation``.
        """
        if self._is_stale(cumulative, ratios):
            self._choose_columns(cumulative, ratios)
        if not self._columns.size:
            return None
        probes = self._probe_survival(cumulative, ratios)
        q, r = qr(probes[:, self._columns], mode="economic", check_finite=False)
        return self._columns, solve_triangular(r, q.T @ probes, check_finite=False)

    def _is_stale(self, cumulative: Array, ratios: Array) -> bool:
        """Return whether the columns have yet to be chosen for a matrix close to this one."""
        if self._chosen_for is None:
            return True
        old_cumulative, old_ratios = self._chosen_for
        hazard_change = _relative_change(cumulative[self._probe_rows], old_cumulative)
        ratio_change = _relative_change(ratios, old_ratios)
        return max(hazard_change, ratio_change) > _MAX_RELATIVE_CHANGE

    def _choose_columns(self, cumulative: Array, ratios: Array) -> None:
        """Choose as many columns as the probes' numerical rank, or none if that rank is high."""
        self._probe_rows = _representative_rows(cumulative)
        candidates = _representative_rows(ratios)
        probes = self._probe_survival(cumulative, ratios[candidates])
        r, pivots = qr(probes, mode="r", pivoting=True, check_finite=False)
        rank = int((np.abs(np.diag(r)) > _RANK_TOLERANCE * abs(r[0, 0])).sum())
        n_columns = rank if rank < min(_N_PROBES, len(ratios)) / 2 else 0
        self._columns = candidates[pivots[:n_columns]]
        self._chosen_for = (cumulative[self._probe_rows], ratios)

    def _probe_survival(self, cumulative: Array, ratios: Array) -> Array:
        """Return the probe rows of the survival matrix, each scaled to a maximum of 1."""
        log_survival = cumulative[self._probe_rows] @ -ratios.T
        return np.exp(log_survival - log_survival.max(axis=1, keepdims=True))


def covariate_sums(
    cumulative: Array, weight: Array, ratios: Array, mass: Array, skeleton: Skeleton | None = None
) -> PosteriorSums:
    """Sum mass times survival over the values, for each row.

    Parameters
    ----------
    cumulative : ndarray of shape (n_rows, n_causes)
        The cumulative hazards, without the part of the expensive covariates.
    weight : ndarray of shape (n_rows,)
        The rows' weights, which matter only for the sums by value.
    ratios : ndarray of shape (n_values, n_causes)
        The hazard ratios of the values.
    mass : ndarray of shape (n_values,)
        Their masses, which need not sum to 1.
    skeleton : Skeleton, optional
        Repeated calls for the same rows and values save time if they share one.
    """
    # The smallest ratios are factored out, so that the sums do not underflow.
    least_ratios = ratios.min(axis=0)
    excess_ratios = ratios - least_ratios
    value_factors = mass[:, None] * np.column_stack([np.ones(len(mass)), ratios])
    row_factors = weight[:, None] * np.column_stack([np.ones(len(weight)), cumulative])

    low_rank_form = None
    if len(mass) >= _FEWEST_VALUES and len(weight) >= _FEWEST_ROWS:
        low_rank_form = (skeleton or Skeleton())(cumulative, excess_ratios)

    if low_rank_form is None:
        by_row, by_value, _ = _sum_in_blocks(cumulative, row_factors, excess_ratios, value_factors)
    else:
        columns, interpolation = low_rank_form
        by_row, by_column, is_inaccurate = _sum_in_blocks(
            cumulative, row_factors, excess_ratios[columns], interpolation @ value_factors
        )
        exact_by_row, exact_by_value, _ = _sum_in_blocks(
            cumulative[is_inaccurate], row_factors[is_inaccurate], excess_ratios, value_factors
        )
        by_row[is_inaccurate] = exact_by_row
        by_value = interpolation.T @ by_column + exact_by_value

    return PosteriorSums(
        log_total=np.log(by_row[:, 0]) - cumulative @ least_ratios,
        mean_ratio=by_row[:, 1:] / by_row[:, :1],
        by_value=mass[:, None] * by_value,
    )


def cell_terms(cell_hazard: Array) -> tuple[Array, Array]:
    """Return the likelihood's log factor for an event in a cell, and the share of the cell lived.

    A *cell* is the interval that a rounded time stands for. If the cumulative hazard of all causes
    over the cell is A, the log factor is log[(1 - exp(-A)) / A]. Minus its derivative is the mean
    share of the cell that those with an event in it live through.
    """
    cell_hazard = np.clip(cell_hazard, 1e-100, 1e100)
    log_chance, slope, _ = event_term(cell_hazard)
    # For a small hazard the difference would cancel, so take its series.
    share_lived = np.where(cell_hazard < 1e-4, 0.5 - cell_hazard / 12, 1 / cell_hazard - slope)
    return log_chance - np.log(cell_hazard), share_lived


def case_sums(
    cumulative: Array, in_cell: Array, weight: Array, ratios: Array, mass: Array
) -> tuple[PosteriorSums, Array]:
    """Do as `covariate_sums` does, for rows that go on to have their event within a cell.

    `cumulative` runs up to the start of the cell, and `in_cell`, of the same shape, over the cell.
    Each term gains the factor of `cell_terms`, and no skeleton is used.

    The second result has the shape (rows, causes). It is the posterior mean of the hazard ratio
    times the share of the cell that the row lived through.
    """
    log_total = np.empty(len(weight))
    mean_ratio = np.empty(cumulative.shape)
    mean_ratio_in_cell = np.empty(cumulative.shape)
    by_value = np.zeros((len(mass), 1 + ratios.shape[1]))
    for rows in row_slices(len(weight), len(mass), _BLOCK_SIZE):
        log_terms, share_lived = cell_terms(in_cell[rows] @ ratios.T)
        log_terms += np.log(mass) - cumulative[rows] @ ratios.T
        # One exponential serves both the total and the posterior, where logsumexp would take two.
        log_largest = log_terms.max(axis=1)
        relative_terms = np.exp(log_terms - log_largest[:, None])
        relative_total = relative_terms.sum(axis=1)
        log_total[rows] = log_largest + np.log(relative_total)

        posterior = relative_terms / relative_total[:, None]
        mean_ratio[rows] = posterior @ ratios
        mean_ratio_in_cell[rows] = (posterior * share_lived) @ ratios

        posterior *= weight[rows, None]
        hazard_before_cell = posterior.T @ cumulative[rows]
        hazard_in_cell = (posterior * share_lived).T @ in_cell[rows]
        by_value[:, 0] += posterior.sum(axis=0)
        by_value[:, 1:] += hazard_before_cell + hazard_in_cell
    return PosteriorSums(log_total, mean_ratio, by_value), mean_ratio_in_cell


def _sum_in_blocks(
    cumulative: Array, row_factors: Array, ratios: Array, value_factors: Array
) -> tuple[Array, Array, Array]:
    """Multiply the survival matrix from both sides, building a block of its rows at a time.

    Returns
    -------
    by_row : ndarray of shape (n_rows, 1 + n_causes)
        ``survival @ value_factors``. Its first column is each row's total.
    by_value : ndarray of shape (n_values, 1 + n_causes)
        ``survival.T @ (row_factors / total)``, without the inaccurate rows.
    is_inaccurate : ndarray of shape (n_rows,)
        A mask of the rows whose terms cancel. Only a skeleton's signed terms can do that.
    """
    by_row = np.empty_like(row_factors)
    by_value = np.zeros_like(value_factors)
    is_inaccurate = np.zeros(len(row_factors), dtype=bool)
    has_negative_terms = value_factors[:, 0].min() < 0
    for rows in row_slices(len(row_factors), len(ratios), _BLOCK_SIZE):
        log_survival = cumulative[rows] @ -ratios.T
        survival = np.exp(log_survival, out=log_survival)
        by_row[rows] = survival @ value_factors
        total = np.maximum(by_row[rows, 0], 1e-300)
        by_row[rows, 0] = total
        if has_negative_terms:
            absolute_total = survival @ np.abs(value_factors[:, 0])
            is_inaccurate[rows] = absolute_total > _MAX_CANCELLATION * total
        normaliser = ~is_inaccurate[rows] / total
        by_value += survival.T @ (row_factors[rows] * normaliser[:, None])
    return by_row, by_value, is_inaccurate


def _relative_change(new: Array, old: Array) -> float:
    """Return the largest change in a nonnegative array, as a share of its largest old entry."""
    return float(np.abs(new - old).max() / max(old.max(), 1e-300))


def _representative_rows(points: Array) -> Array:
    """Return the positions of evenly spaced rows, and of the rows that lie farthest out.

    The latter are the five at either end of each axis and of eight random directions.
    """
    directions = np.random.default_rng(0).standard_normal((points.shape[1], 8))
    scaled = points / (points.std(axis=0) + 1e-300)
    projections = np.hstack([scaled, scaled @ directions]).T
    both_ends = np.r_[:5, -5:0]
    extremes = [np.argpartition(projection, [4, -5])[both_ends] for projection in projections]
    evenly_spaced = np.linspace(0, len(points) - 1, _N_PROBES).astype(int)
    return np.unique(np.concatenate([evenly_spaced, *extremes]))
