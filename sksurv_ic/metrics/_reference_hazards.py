"""The quick and flexible multistate fit from which `_status_by_cause.py` fills in statuses.

The transitions are the two exits from the first state and, in illness-death data, death after the
illness. Transition k has a constant hazard in each piece j of time:

    log h[k, j](z) = sum over knots g of  coef[k, j, g] * B[g](z),

where z is the normal score of the prediction's rank, and B is a linear spline basis. So an effect
of the rank may bend, change with time, and differ between transitions. A normal prior on the
differences of neighbouring coefficients smooths the surface where the data are thin.

The likelihood is that of `_models/multistate`. Constant hazards give its integrals a closed form,
which makes this fit many times faster than one by quadrature; a scorer needs it in every fold.
Arrays have the axes (transition, piece, row), or the last two of those.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import exprel

from .._data.sample import Sample
from .._models.multistate.states import DEATH_AFTER_ILLNESS, ILLNESS
from .._typing import Array
from .._utils.groups import weighted_quantile
from .._utils.slices import row_slices

# The values of `Sample.cause` for the scored cause, and for all that compete with it.
SCORED_CAUSE = 1
OTHER_CAUSES = 2

# The pieces of time hold about equally many events. Tied times may leave fewer of them.
_N_PIECES = 10

# The spline's knots, on the scale of the normal scores. It goes on straight beyond them.
_KNOTS = np.linspace(-2, 2, 9)

# The prior's standard deviations for the differences of order 0, 1 and 2 of the log hazards. Only
# the last is informative. The others keep the fit finite if a transition is rare or absent.
_PRIOR_SCALES_OVER_TIME = (30.0, 10.0, 1.0)
_PRIOR_SCALES_OVER_RANK = (30.0, 10.0, 0.5)

# The hazard of dying ill decides how many died with an unseen illness, but few of the ill are seen
# early on. Its differences get this share of those scales, so that it borrows from where they are.
_SHARE_FOR_DYING_ILL = 0.25

# An exact time is taken as an interval of this relative width, which cancels in every ratio.
_POINT_WIDTH = 1e-9

# The search stops at this slope, in units in which the complete-data information is the identity.
_GRADIENT_TOLERANCE = 0.01

# Log hazards are kept within this distance of the crude rate, so that no trial step overflows.
_MAX_LOG_RATIO = 30.0


def spline_basis(scores: Array) -> Array:
    """Return the basis B at the normal scores, of shape (n_rows, n_knots)."""
    knots = np.pad(_KNOTS, 1, mode="edge")
    return np.asarray(BSpline.design_matrix(scores, knots, k=1, extrapolate=True).toarray())


class _Expectations(NamedTuple):
    """Each row's log-likelihood, and what is expected of its hidden history.

    Attributes
    ----------
    log_likelihood : ndarray of shape (n_rows,)
        The log of the row's probability, given its entry.
    observed, expected : ndarray of shape (n_transitions, n_pieces, n_rows)
        The mean number of transitions given the row, and the hazard times the mean time at risk.
        Their difference is the derivative of the log-likelihood in the log hazard.
    """

    log_likelihood: Array
    observed: Array
    expected: Array


@dataclass(frozen=True)
class _Histories:
    """What some rows allow in each piece of time. A time counts from its piece's beginning.

    Attributes
    ----------
    exit_from, exit_width : ndarray of shape (2, n_pieces, n_rows)
        The range in which each exit may have been taken. Its width is 0 if there is none.
    may_stay : ndarray of shape (n_rows,)
        Whether the row may never have left the first state while it was followed.
    until_entry, until_end : ndarray of shape (n_pieces, n_rows)
        The time before entry, and before the death or the last news.
    death : ndarray of shape (n_pieces, n_rows) or None
        In illness-death data, a mask of the piece that holds the death.
    widths : ndarray of shape (n_pieces, 1)
        The pieces' lengths.
    """

    exit_from: Array
    exit_width: Array
    may_stay: Array
    until_entry: Array
    until_end: Array
    death: Array | None
    widths: Array

    @classmethod
    def of(cls, rows: Sample, edges: Array) -> Self:
        """Return the histories of the rows, for the pieces between these `edges`."""
        beginnings = edges[:-1, None]
        widths = np.diff(edges)[:, None]

        def time_before(times: Array) -> Array:
            """Return how much of each piece precedes each of the times."""
            return np.clip(times[..., None, :] - beginnings, 0.0, widths)

        if rows.death is None:
            end = rows.left
            death = None
            has_other_cause = np.array([rows.cause == OTHER_CAUSES, rows.cause == SCORED_CAUSE])
            may_exit = rows.event & ~has_other_cause
            low = np.array([rows.left, rows.left])
            high = np.array([rows.last_seen, rows.last_seen])
        else:
            end = rows.death[:, 0]
            has_died = rows.death[:, 1] < np.inf
            death = has_died & (beginnings < end) & (end <= edges[1:, None])
            latest_onset = np.where(rows.event & ~has_died, rows.right, np.minimum(rows.right, end))
            may_exit = np.array([rows.event | (rows.left < end), has_died & ~rows.event])
            low = np.array([rows.left, end])
            high = np.array([latest_onset, end])

        exit_from = time_before(np.minimum(low, high * (1 - _POINT_WIDTH)))
        exit_width = (time_before(high) - exit_from) * may_exit[:, None]
        if rows.death is not None:
            # Death is timed exactly on both routes, so both take its density, with no width.
            exit_width[1] = death * may_exit[1]
        return cls(
            exit_from=exit_from,
            exit_width=exit_width,
            may_stay=~rows.any_event,
            until_entry=time_before(rows.entry),
            until_end=time_before(end),
            death=death,
            widths=widths,
        )

    def expectations(self, hazards: Array) -> _Expectations:
        """Return the expectations under hazards of shape (n_transitions, n_pieces, n_rows)."""
        leaving = hazards[0] + hazards[1]
        # At the time u into its range, an exit's integrand is exp(log_first - decay * u / width).
        log_first = np.log(hazards[:2]) - _sum_before(leaving * self.widths)
        log_first -= leaving * self.exit_from
        decay = leaving * self.exit_width
        if self.death is not None:
            dying_ill = hazards[DEATH_AFTER_ILLNESS]
            # The ill must live from the onset to the end, and then die if the row did.
            time_ill = np.maximum(self.until_end - self.exit_from[ILLNESS], 0.0)
            log_first[ILLNESS] -= dying_ill * time_ill + _sum_after(dying_ill * self.until_end)
            log_first[ILLNESS] += (np.log(dying_ill) * self.death).sum(axis=0)
            decay[ILLNESS] -= dying_ill * np.minimum(time_ill, self.exit_width[ILLNESS])
            decay[1] = 0.0

        steepness = np.maximum(np.abs(decay), 1e-6)
        mean_height = exprel(-steepness)
        log_highest = np.where(self.exit_width > 0, log_first + np.maximum(-decay, 0.0), -np.inf)
        log_stay = np.where(self.may_stay, -(leaving * self.until_end).sum(axis=0), -np.inf)
        log_scale = np.maximum(log_highest.max(axis=(0, 1)), log_stay)
        exits = np.exp(log_highest - log_scale) * mean_height * self.exit_width
        stay = np.exp(log_stay - log_scale)
        total = exits.sum(axis=(0, 1)) + stay
        log_likelihood = np.log(total) + log_scale + (leaving * self.until_entry).sum(axis=0)

        exits /= total
        # This is the mean of an exponential distribution that is cut off at 1.
        mean_position = (1 - np.exp(-steepness) / mean_height) / steepness
        mean_position = np.where(decay < 0, 1 - mean_position, mean_position)
        time_to_exit = exits * (self.exit_from + self.exit_width * mean_position)
        if self.death is not None:
            time_to_exit[1] = exits[1] * self.until_end
        at_risk = time_to_exit.sum(axis=0) + _sum_after(exits.sum(axis=0)) * self.widths
        at_risk += stay / total * self.until_end - self.until_entry
        if self.death is None:
            return _Expectations(log_likelihood, exits, hazards * at_risk)

        ill_by_end_of_piece = np.cumsum(exits[ILLNESS], axis=0)
        at_risk_ill = ill_by_end_of_piece * self.until_end - time_to_exit[ILLNESS]
        observed = np.array([*exits, ill_by_end_of_piece * self.death])
        expected = hazards * np.array([at_risk, at_risk, at_risk_ill])
        return _Expectations(log_likelihood, observed, expected)


def _sum_before(values: Array) -> Array:
    """Return, for each piece, the sum of the values of the earlier pieces."""
    return np.tri(len(values), k=-1) @ values


def _sum_after(values: Array) -> Array:
    """Return, for each piece, the sum of the values of the later pieces."""
    return np.tri(len(values), k=-1).T @ values


@dataclass(frozen=True)
class ReferenceHazards:
    """The hazards of all transitions, for rows whose X is a `spline_basis`.

    Attributes
    ----------
    edges : ndarray of shape (n_pieces + 1,)
        The ends of the pieces, from 0.
    crude_rate : float
        The events per unit of time at risk, which is the prior's centre for every hazard.
    coef : ndarray of shape (n_transitions, n_pieces, n_knots)
        The log hazards at the knots, relative to that rate.
    """

    edges: Array
    crude_rate: float
    coef: Array

    @classmethod
    def fit(cls, rows: Sample, first_exits: Sample, last_time: float) -> ReferenceHazards:
        """Maximise the posterior. `first_exits` are the rows with their first event of any kind.

        The hazards reach to `last_time`, or to the rows' last time if that is later.
        """
        events = first_exits.take(first_exits.event)
        shares = np.arange(1, _N_PIECES) / _N_PIECES
        event_times = np.append(events.typical_times, events.right)
        inner_edges = weighted_quantile(event_times, shares, np.tile(events.weight, 2))
        edges = np.union1d(inner_edges, [0.0, max(last_time, rows.unique_times()[-1])])
        time_at_risk = first_exits.weight @ (first_exits.typical_times - first_exits.entry)
        crude_rate = float(events.weight.sum() / time_at_risk)

        n_transitions = 2 if rows.death is None else 3
        shape = (n_transitions, len(edges) - 1, len(_KNOTS))
        scale_shares = (1.0, 1.0, _SHARE_FOR_DYING_ILL)[:n_transitions]
        precision = np.array([_prior_precision(len(edges) - 1, share) for share in scale_shares])
        histories = _Histories.of(rows, edges)
        weighted_basis = rows.weight[:, None] * rows.X

        # The search runs in coordinates that the information at its start makes nearly spherical.
        at_start = histories.expectations(cls(edges, crude_rate, np.zeros(shape))._hazards(rows))
        blocks = (at_start.observed[:, :, None] * rows.X.T) @ weighted_basis
        information = np.array([block_diag(*by_piece) for by_piece in blocks]) + precision
        roots = np.linalg.inv(np.linalg.cholesky(information)).mT

        def model_at(position: Array) -> ReferenceHazards:
            """Return the hazards at a point of the search."""
            return cls(
                edges, crude_rate, np.matvec(roots, position.reshape(shape[0], -1)).reshape(shape)
            )

        def loss_and_gradient(position: Array) -> tuple[float, Array]:
            """Return minus the log posterior, and its gradient in the search's coordinates."""
            model = model_at(position)
            log_likelihood, observed, expected = histories.expectations(model._hazards(rows))
            coef = model.coef.reshape(n_transitions, -1)
            prior_gradient = np.vecmat(coef, precision)
            loss = np.vdot(coef, prior_gradient) / 2 - rows.weight @ log_likelihood
            gradient = ((expected - observed) @ weighted_basis).reshape(coef.shape) + prior_gradient
            return float(loss), np.vecmat(gradient, roots).ravel()

        start = np.zeros(np.prod(shape))
        options = {"gtol": _GRADIENT_TOLERANCE}
        return model_at(
            minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        )

    def _hazards(self, rows: Sample) -> Array:
        """Return the rows' hazards, of shape (n_transitions, n_pieces, n_rows)."""
        log_ratio = np.clip(self.coef @ rows.X.T, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
        return self.crude_rate * np.exp(log_ratio)

    def log_likelihood(self, rows: Sample) -> Array:
        """Return each row's log-likelihood."""
        parts = [rows.take(part) for part in row_slices(len(rows), self.coef[..., 0].size)]
        return np.hstack(
            [
                _Histories.of(part, self.edges).expectations(self._hazards(part)).log_likelihood
                for part in parts
            ]
        )


def _prior_precision(n_pieces: int, scale_share: float) -> Array:
    """Return the prior's precision matrix for the flattened coefficients of one transition.

    `scale_share` multiplies the standard deviations of the differences of order 1 and 2.
    """

    def along_axis(size: int, scales: tuple[float, ...]) -> Array:
        """Return the precision of one row or one column of the coefficients."""
        deviations = np.multiply(scales, [1.0, scale_share, scale_share])
        differences = np.vstack(
            [np.diff(np.eye(size), order, axis=0) / deviations[order] for order in range(3)]
        )
        return differences.T @ differences

    over_time = along_axis(n_pieces, _PRIOR_SCALES_OVER_TIME)
    over_rank = along_axis(len(_KNOTS), _PRIOR_SCALES_OVER_RANK)
    return np.kron(over_time, np.eye(len(_KNOTS))) + np.kron(np.eye(n_pieces), over_rank)
