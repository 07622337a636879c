"""The concordance index: the share of pairs that a risk score puts in their known order.

A pair of an event i and another row j is *comparable* if

- j is known to be later: right_i <= left_j, other than for two equal exact times;
- j had entered when i was last seen without the event; and
- under right truncation, j's event came by i's cutoff.

The last two keep only the pairs that could have been seen in either order. With the weights w and
the risk scores r, and sums over the comparable pairs,

    C = sum w_i w_j ([r_i > r_j] + [r_i = r_j] / 2) / sum w_i w_j.

On right-censored data this is Harrell's index. The pairs are never listed: each condition is a
range of sorted rows or a bound on a rank, so `_range_sums.py` can sum over them.

For one cause among several, j is also comparable if it has a competing event at any time. Such a
pair's order is always known, so the known pairs would hold too many of them. Each row is therefore
split into *pieces*: one for each stretch of time in which it may have become a case, and one as a
control throughout. Their weights come from `_status_by_cause.py`, and the sums run over the pieces.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arguments import read_weights
from .._data.recording import read_sample
from .._data.sample import Sample, counts_and_weights
from .._typing import Array, Target
from .._utils.groups import weighted_quantile
from ..exceptions import refuse_rows
from ..target.columns import to_numbers
from ..target.fields import WINDOW_FIELDS
from ..target.reordered import check_predictions_lined_up
from ..target.rules import TRUNCATED_FIELDS, named_columns
from ._causes import Cause, ScoredEvent, read_scored_event
from ._range_sums import Limit, weight_within_limits

# The optional fields of y that the concordance honours.
_FIELDS = (*TRUNCATED_FIELDS, *WINDOW_FIELDS, "component")

# The default distance within which risks of ordinary size are tied, as in scikit-survival.
_TIE_TOLERANCE = 1e-8

# The round-off of a risk, relative to its own size.
_RELATIVE_ROUND_OFF = 1e-12

# A risk near 0 has the round-off of the terms that cancelled in it: this much of a typical risk.
_CANCELLATION_ROUND_OFF = 1e-14

# Hidden times are placed in so many stretches. Only pairs within one of them lose their order.
_N_STRETCHES = 20

_NO_PAIRS = "No pair of rows has a known order, so there is no concordance."


def concordance_index(
    y: Target,
    risk: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    tied_tol: float | None = None,
    cause: Cause = None,
) -> float:
    """Compute the share of the pairs of known order in which the earlier has the higher risk.

    The order is known if one row's interval ends before the other's begins, and the later subject
    had entered when the earlier one was last seen without the event. With cutoffs, the later event
    must also have come by the earlier subject's cutoff. On right-censored data this is Harrell's
    index. It ranks only: it cannot tell a right curve from a wrong one.

    For one cause, a subject with that cause is compared with all who have it later or never, which
    includes those with a competing event. Hidden times and causes are then filled in as for
    :func:`brier_score`, up to the last time at which an event of that cause was found.

    Parameters
    ----------
    y : structured array or frame of shape (n_samples,)
        The observed times.
    risk : array-like of shape (n_samples,)
        Higher is earlier, as from ``predict``. Negate predicted times.
    sample_weight : array-like of shape (n_samples,), optional
        As in ``fit``. A pair counts with the product of its two.
    tied_tol : float, optional
        Risks this close are tied, and count a half. By default those that differ by round-off
        alone, whatever their unit: 1e-8 as in scikit-survival, scaled down for small risks and up
        for huge ones.
    cause : int, str or None, default=None
        Needed where ``y`` has several causes, or illnesses and deaths: the label of the one that
        ``risk`` is for, such as "illness", or "any" for the first event of any cause.

    Returns
    -------
    concordance : float
        From 0 to 1, where 0.5 is chance.

    Examples
    --------
    >>> from sksurv_ic import IntervalSurv
    >>> concordance_index(IntervalSurv.from_arrays([0, 1, 3], [2, 3, 4]), [9, 1, 5])
    0.5
    """
    if "subject" in named_columns(y):
        raise ValueError(
            "The concordance compares subjects by one risk score each, so it takes no episodes "
            "or recurrent events. Use the estimator's score, the log-likelihood."
        )
    check_predictions_lined_up(risk, y, "risk")
    event = read_scored_event(y, _FIELDS, cause)
    target = event.target
    risks = to_numbers(risk, "risk")
    if len(risks) != len(target):
        raise ValueError(f"risk has {len(risks)} rows but y has {len(target)}.")
    refuse_rows(~np.isfinite(risks), "risk is NaN or inf")
    row_weight = read_weights(sample_weight, len(target))
    if event.exits is not None:
        # The risks go in as the features, so that they stay with the rows that the sample keeps.
        sample, _ = read_sample(risks[:, None], target, row_weight)
        return _concordance_of_pieces(event, sample, tied_tol)

    count, sampling_weight = counts_and_weights(target, row_weight)
    weight = count if sampling_weight is None else count * sampling_weight
    return _share_concordant(_Times.from_target(target), risks, weight, tied_tol)


def _concordance_of_pieces(event: ScoredEvent, sample: Sample, tied_tol: float | None) -> float:
    """Return the concordance where events compete. The sample's X is the column of risks."""
    start = event.start(sample, None)
    ends = _ends_of_stretches(event.rows(sample), start)
    _, rank = np.unique(sample.X[:, 0], return_inverse=True)
    ranks = np.broadcast_to(rank[:, None], (len(sample), len(ends)))
    cases, controls = event.status(sample, ranks, start, ends)

    # A case's piece lies midway in the part of its stretch that the row's interval allows.
    beginnings = np.append(start, ends[:-1])
    earliest = np.clip(sample.left[:, None], beginnings, ends)
    latest = np.clip(sample.right[:, None], beginnings, ends)
    if sample.death is not None:
        death_time = np.clip(sample.death[:, 1:], beginnings, ends)
        latest = np.minimum(latest, death_time)
    case_times = (earliest + latest) / 2
    case_weights = np.maximum(np.diff(cases, prepend=0.0), 0.0)

    left = np.column_stack([case_times, np.full(len(sample), ends[-1])])
    right = np.column_stack([case_times, np.full(len(sample), np.inf)])
    weight = np.column_stack([case_weights, controls[:, -1]])
    risks = np.broadcast_to(sample.X, weight.shape)
    is_kept = weight > 0
    times = _Times(left[is_kept], right[is_kept], entry=np.zeros(is_kept.sum()), cutoff=None)
    # Of the pairs of pieces within a row of n subjects, one in n is a subject with itself.
    self_pairs = (case_weights * controls).sum(axis=1) @ (1 / np.maximum(sample.count, 1.0))
    return _share_concordant(times, risks[is_kept], weight[is_kept], tied_tol, float(self_pairs))


def _ends_of_stretches(scored_rows: Sample, start: float) -> Array:
    """Return the sorted ends of stretches of time that hold about equally many of the events."""
    events = scored_rows.take(scored_rows.event & (scored_rows.right > start))
    if len(events) == 0:
        raise ValueError(_NO_PAIRS)
    # No end may fall inside a rounded time's step, or tied times would get an order.
    event_times = np.where(events.rounded, events.right, events.typical_times)
    shares = np.arange(1, _N_STRETCHES) / _N_STRETCHES
    ends = np.union1d(weighted_quantile(event_times, shares, events.weight), events.right.max())
    return ends[ends > start]


def _share_concordant(
    times: _Times, risks: Array, weight: Array, tied_tol: float | None, self_pairs: float = 0.0
) -> float:
    """Return the concordance of these rows, without tied pairs of the total weight `self_pairs`."""
    pairs = _ComparablePairs.of(times, weight)
    has_lower_risk, has_lower_or_tied_risk = _risk_limits(
        risks[pairs.order], pairs.events, tied_tol
    )
    comparable = pairs.total_weight() - self_pairs
    if not comparable > 0:
        raise ValueError(_NO_PAIRS)

    # The mean of these two counts each tie as a half.
    concordant = pairs.total_weight(has_lower_risk)
    concordant_or_tied = pairs.total_weight(has_lower_or_tied_risk) - self_pairs
    return (concordant + concordant_or_tied) / (2 * comparable)


class _Times(NamedTuple):
    """What is certain about each row's time since its origin.

    Attributes
    ----------
    left, right : ndarray of shape (n_rows,)
        The event lies in (left, right], or at that time if they are equal.
    entry : ndarray of shape (n_rows,)
        The time of left truncation, or 0.
    cutoff : ndarray of shape (n_rows,) or None
        The time of right truncation, if the target has that field.
    """

    left: Array
    right: Array
    entry: Array
    cutoff: Array | None

    @classmethod
    def from_target(cls, target: Array) -> Self:
        """Read a checked target. An origin known only to a window widens the row's interval."""
        fields = target.dtype.names or ()
        left = target["left"]
        right = target["right"]
        entry = target["entry"] if "entry" in fields else np.zeros(len(target))
        cutoff = target["cutoff"] if "cutoff" in fields else None
        if "origin_left" in fields:
            left = np.maximum(left - target["origin_right"], 0.0)
            right = right - target["origin_left"]
            if cutoff is not None:
                cutoff = cutoff - target["origin_left"]
        return cls(left, right, entry, cutoff)


@dataclass(frozen=True)
class _ComparablePairs:
    """The comparable pairs, held as a range of rows and some limits for each event.

    The rows are sorted by their left ends, with exact times first among ties. The rows that are
    known to be later than an event then run from some position to the end.

    Attributes
    ----------
    order : ndarray of shape (n_rows,)
        The permutation that sorts the rows. All other fields refer to the sorted rows.
    weight : ndarray of shape (n_rows,)
        Each row's weight.
    events : ndarray of shape (n_events,)
        The positions of the rows that have an event.
    first_later : ndarray of shape (n_events,)
        For each event, the position of the first row that is known to be later.
    truncation_limits : list of Limit
        The conditions that entry times and cutoffs put on the later row of a pair.
    """

    order: Array
    weight: Array
    events: Array
    first_later: Array
    truncation_limits: list[Limit]

    @classmethod
    def of(cls, times: _Times, weight: Array) -> Self:
        """Return the comparable pairs among rows with these times and weights."""
        order = np.lexsort([times.left != times.right, times.left])
        left = times.left[order]
        right = times.right[order]
        events = np.flatnonzero(np.isfinite(right))
        event_left = left[events]
        event_right = right[events]
        is_exact = event_left == event_right

        # An exact event's range begins with the exact events at that very time, itself among them.
        # Their order is unknown, so the range is moved past them.
        first_later = np.searchsorted(left, event_right)
        first_tied = first_later[is_exact]
        first_later[is_exact] += np.bincount(first_tied)[first_tied]

        last_seen_event_free = np.where(is_exact, np.nextafter(event_left, 0), event_left)
        limits = [_at_most(times.entry[order], last_seen_event_free)]
        if times.cutoff is not None:
            # The later event must be one that the earlier subject could have shown.
            limits.append(_at_most(right, times.cutoff[order][events]))
        return cls(order, weight[order], events, first_later, limits)

    def total_weight(self, *further_limits: Limit) -> float:
        """Return the sum of w_i w_j over the pairs whose later row meets any further limits."""
        weight_of_later_rows = weight_within_limits(
            self.weight,
            [*self.truncation_limits, *further_limits],
            first=self.first_later,
            end=np.full(len(self.events), len(self.weight)),
        )
        return float(self.weight[self.events] @ weight_of_later_rows)


def _at_most(values: Array, highest: Array) -> Limit:
    """Return the condition ``values[row] <= highest[event]`` as a limit on the values' ranks."""
    distinct_values, rank = np.unique(values, return_inverse=True)
    return Limit(rank, np.searchsorted(distinct_values, highest, side="right"))


def _risk_limits(risk: Array, events: Array, tied_tol: float | None) -> tuple[Limit, Limit]:
    """Return the conditions that a row's risk is below an event's, and that it is below or tied.

    `events` holds the positions of the events in `risk`.
    """
    distinct_risks, rank = np.unique(risk, return_inverse=True)
    event_risk = risk[events]
    tolerance = _default_tolerance(event_risk, distinct_risks) if tied_tol is None else tied_tol
    n_lower = np.searchsorted(distinct_risks, event_risk - tolerance)
    n_lower_or_tied = np.searchsorted(distinct_risks, event_risk + tolerance, side="right")
    return Limit(rank, n_lower), Limit(rank, n_lower_or_tied)


def _default_tolerance(event_risk: Array, distinct_risks: Array) -> Array:
    """Return, for each event, the distance within which another risk is tied with its own.

    It is scikit-survival's tolerance, scaled down where the risk or the spread of the risks is
    below 1, so that small units do not tie everything. It is never below the risk's round-off.
    """
    size = np.abs(event_risk)
    typical_size = np.median(np.abs(distinct_risks))
    round_off = _RELATIVE_ROUND_OFF * size + _CANCELLATION_ROUND_OFF * typical_size
    spread = np.median(np.abs(distinct_risks - np.median(distinct_risks)))
    scale = np.minimum(size, min(spread, 1.0))
    return np.maximum(round_off, _TIE_TOLERANCE * scale)
