"""Replace each competing event by the end of follow-up that its subject would have had.

Fine and Gray's model is proportional hazards for a time that is infinite if another cause comes
first. A subject with a competing event would thus have been right-censored at its last planned
visit C. That is not seen, so the subject's term becomes its mean over C:

    -exp(eta) * (sum over k of  P(C = c[k] | C >= T, z) * H(c[k])).

Here T is the time of the competing event, z holds the features, and H is the baseline. The chances
come in three steps, within each stratum:

1. The censoring times are gathered into a few groups, whose means are the times c[k].
2. Each event is shared among the *slots* (c[k - 1], c[k]] that its interval meets.
3. `dropout` fits the chance that follow-up ends at c[k], among those with no event by then.

Step 2 matters on visits. An event is seen exactly when T <= C, so it is T that censors C. Taking
the visit that found the event in its place would make follow-up look too long.
"""

from dataclasses import replace

import numpy as np

from ..._data.sample import Sample
from ..._likelihood.terms import spread_over_last_visits
from ..._typing import Array
from ..._utils.groups import split_by, weighted_quantile
from .dropout import chances_of_leaving

# The most groups of censoring times. Four times as many move the estimates by under 1%.
_MAX_GROUPS = 20
# The time of a fit rises with a subject's terms. If there are more, they are merged in pairs.
_MAX_TERMS = _MAX_GROUPS // 2 + 1
# The rounds of EM that share the events among the slots. Later rounds change only fine detail,
# over which the chances of C average.
_N_ROUNDS = 30


def is_competing(sample: Sample) -> Array:
    """Return a mask of the competing events, in a sample whose cause of interest has the code 1."""
    return np.zeros(len(sample), dtype=bool) if sample.cause is None else sample.cause > 1


def has_single_visits(sample: Sample) -> bool:
    """Return whether these are current-status data: no event follows a visit that found none."""
    return bool((sample.left <= sample.entry)[sample.event].all())


def censored_when_found(sample: Sample) -> Sample:
    """Return the sample with each competing event right-censored at the end of its interval.

    That is the earliest that its last visit can be, and under current status it is that visit.
    """
    competing = is_competing(sample)
    cell = None if sample.cell is None else np.where(competing[:, None], 0.0, sample.cell)
    return replace(sample, cause=None, cell=cell).between(competing, sample.right, np.inf)


def censor_competing_events(sample: Sample) -> Sample:
    """Return the sample with each competing event right-censored at its subject's last visit.

    The features must be whitened, and all rows must enter at the same time.
    """
    competing = is_competing(sample)
    censored = censored_when_found(sample)
    if not competing.any() or has_single_visits(sample):
        return censored

    last_visits = np.zeros((len(sample), 2, _MAX_TERMS))
    stratum = np.zeros(len(sample), dtype=int) if sample.stratum is None else sample.stratum
    for rows in split_by(stratum, np.arange(len(sample))):
        if competing[rows].any():
            terms = _as_few_terms(*_last_visit_chances(sample.take(rows)))
            last_visits[rows[competing[rows]], :, : terms.shape[2]] = terms

    mean_times = np.vecdot(last_visits[:, 0], last_visits[:, 1])
    return replace(
        censored.between(competing, mean_times, np.inf),
        last_visits=last_visits,
        # A mean of terms is no log-likelihood, so it needs the sandwich that sampling weights get.
        sampling=np.ones(len(sample)) if sample.sampling is None else sample.sampling,
    )


def last_visit_quantiles(censored: Sample) -> Array:
    """Return equally likely last visits, from what `censor_competing_events` returned.

    There are none if no last visit had to be estimated.
    """
    if censored.last_visits is None:
        return np.zeros(0)
    rows = spread_over_last_visits(censored.without_features().take(~censored.event))
    shares = (np.arange(_MAX_GROUPS) + 0.5) / _MAX_GROUPS
    return weighted_quantile(rows.left, shares, rows.weight)


def censored_at_typical_visit(sample: Sample, quantiles: Array) -> Sample:
    """Return the sample with each competing event censored at the mean of the later `quantiles`.

    This rough form of `censor_competing_events` treats each row on its own.
    """
    is_later = quantiles >= sample.right[:, None]
    means = (is_later @ quantiles) / np.maximum(is_later.sum(axis=1), 1)
    last_visits = np.maximum(means, sample.right)
    return censored_when_found(sample).between(is_competing(sample), last_visits, np.inf)


def _last_visit_chances(sample: Sample) -> tuple[Array, Array]:
    """Return the times c[k] of one stratum, and their chances, of shape (times, competing rows).

    The final time is the last one in the data, at which any follow-up that is left ends.
    """
    is_censored = ~sample.event
    group_times, group = _group_censoring_times(sample)
    times = np.append(group_times, sample.last_seen.max())

    # The first slot whose closing time a row does not pass: that of its event or of its censoring.
    slot_chances = np.zeros((len(times), len(sample)))
    slot_chances[group, is_censored] = 1.0
    n_censored = np.bincount(group, sample.weight[is_censored], minlength=len(times))
    slot_chances[:, sample.event] = _slots_of_events(sample.take(sample.event), times, n_censored)

    slot_weights = slot_chances * sample.weight
    leaving = (slot_weights * is_censored)[:-1]
    staying = np.cumsum(slot_weights[:0:-1], axis=0)[::-1]
    competing = is_competing(sample)
    hazards = chances_of_leaving(sample.X, leaving + staying, leaving)[:, competing]

    # From the slot of its event on, a subject leaves as it would have done without the event.
    chances = np.empty((len(times), competing.sum()))
    still_followed = np.zeros(competing.sum())
    for k, hazard in enumerate([*hazards, 1.0]):
        still_followed += slot_chances[k, competing]
        chances[k] = still_followed * hazard
        still_followed -= chances[k]
    return times, chances


def _as_few_terms(times: Array, chances: Array) -> Array:
    """Return the rows' times and chances, in the form of `Sample.last_visits`.

    If there are too many times, each pair of neighbours becomes one, at the row's mean for them.
    """
    if len(times) <= _MAX_TERMS:
        return np.stack(np.broadcast_arrays(times, chances.T), axis=1)
    pairs = np.arange(0, len(times), 2)
    pair_chances = np.add.reduceat(chances, pairs)
    totals = np.add.reduceat(chances * times[:, None], pairs)
    pair_times = np.divide(totals, pair_chances, out=np.zeros_like(totals), where=pair_chances > 0)
    return np.stack([pair_times.T, pair_chances.T], axis=1)


def _group_censoring_times(sample: Sample) -> tuple[Array, Array]:
    """Return the mean time of each group, in rising order, and the group of each censored row.

    A group is narrow where many are censored, where many have events, and in the tail, where the
    few who are left stand for many. Tied times stay together.
    """
    censored = sample.take(~sample.event)
    times, position = np.unique(censored.left, return_inverse=True)
    if len(times) <= _MAX_GROUPS:
        return times, position

    weight = np.bincount(position, censored.weight)
    share_censored_later = 1 - (np.cumsum(weight) - weight / 2) / weight.sum()
    events = sample.take(sample.event)
    n_events_before = np.bincount(
        np.searchsorted(times, events.typical_times), events.weight, minlength=len(times)
    ).cumsum()
    share_of_events = n_events_before[: len(times)] / events.weight.sum()
    progress = (1 - np.sqrt(share_censored_later.clip(0)) + share_of_events) / 2
    cuts = np.arange(1, _MAX_GROUPS) / _MAX_GROUPS
    _, first, group = np.unique(np.digitize(progress, cuts), return_index=True, return_inverse=True)

    # Measured from a group's first time, the mean of tied times is free of round-off.
    offsets = np.bincount(group, weight * (times - times[first][group]))
    return times[first] + offsets / np.bincount(group, weight), group[position]


def _slots_of_events(events: Sample, times: Array, n_censored: Array) -> Array:
    """Return the chance that each event lies in each slot, of shape (slots, events).

    The slots end at `times`, and `n_censored` subjects are censored at each of those. The cause of
    interest and the other causes each have a density that is constant within a slot. EM alternates
    between sharing out the events by these densities, and Aalen and Johansen's estimate of them.
    """
    starts = np.append(events.entry.min(), times[:-1])
    widths = np.maximum(times - starts, np.finfo(float).tiny)[:, None]
    overlaps = np.minimum(events.right, times[:, None]) - np.maximum(events.left, starts[:, None])
    covered = overlaps.clip(0) / widths
    is_exact = events.pointlike
    covered[:, is_exact] = np.eye(len(times))[:, np.searchsorted(times, events.right[is_exact])]

    # The masses have a column for the cause of interest, and one for the others.
    kind = is_competing(events).astype(int)
    weight_by_kind = np.eye(2)[kind] * events.weight[:, None]
    rows = np.arange(len(events))
    masses = np.hstack([widths, widths]) / widths.sum()
    for _ in range(_N_ROUNDS):
        probabilities = (masses.T @ covered)[kind, rows]
        n_events = masses * (covered @ (weight_by_kind / probabilities[:, None]))
        n_at_risk = np.cumsum((n_events.sum(axis=1) + n_censored)[::-1])[::-1]
        hazards = n_events / np.maximum(n_at_risk, np.finfo(float).tiny)[:, None]
        survival = np.cumprod(np.append(1.0, 1 - hazards.sum(axis=1)[:-1]))
        masses = survival[:, None] * hazards

    chances = covered * masses[:, kind]
    return np.asarray(chances / chances.sum(axis=0))
