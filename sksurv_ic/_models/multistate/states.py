"""The transitions of a multistate model, and the features that act on each.

Transitions are numbered from 0. An *exit* is a transition out of the first state. Under competing
risks every transition is an exit, and transition k is cause k + 1. An illness-death model has two
exits, and then the transition from illness to death.

Every hazard is a function of the time in y, with one exception. Under a *reset clock*, the hazard
of dying ill is a function of the *duration* of the illness, which is the time since its onset.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.sample import Sample

# The transitions of an illness-death model: from healthy to ill,
ILLNESS = 0
# from healthy to dead,
DEATH = 1
# and from ill to dead.
DEATH_AFTER_ILLNESS = 2


@dataclass(frozen=True)
class States:
    """The layout of a model's transitions.

    Attributes
    ----------
    names : tuple of str
        Each transition's name, for messages.
    columns : tuple of slice
        Each transition's columns of the whitened features. No two transitions share a column, so
        these are also the positions of its coefficients.
    is_illness_death : bool
        Whether the last transition leads from illness to death. All others are exits.
    resets_clock : bool
        Whether the hazard of that last transition follows the duration of the illness.
    """

    names: tuple[str, ...]
    columns: tuple[slice, ...]
    is_illness_death: bool
    resets_clock: bool = False

    @property
    def n_exits(self) -> int:
        """The number of transitions out of the first state."""
        return len(self.names) - 1 if self.is_illness_death else len(self.names)

    def follows_duration(self, k: int) -> bool:
        """Return whether the hazard of transition k follows the duration of the illness."""
        return self.resets_clock and k == DEATH_AFTER_ILLNESS

    def approximate_samples(self, sample: Sample) -> list[Sample]:
        """Return for each transition an ordinary survival sample, with only its own columns.

        Another exit censors a row at the middle of its interval. That is only about right, so
        these samples serve to start and guide a fit, and never as its likelihood.
        """
        events_censored = sample.between(sample.event, sample.typical_times, np.inf)
        if sample.death is None:
            samples = [
                events_censored.between(
                    np.asarray(sample.cause) == cause, sample.left, sample.right
                )
                for cause in range(1, len(self.names) + 1)
            ]
        else:
            death_left, death_right = sample.death.T
            healthy_deaths = events_censored.between(~sample.event, death_left, death_right)
            after_illness = _durations_of_illness if self.resets_clock else _deaths_after_illness
            samples = [sample, healthy_deaths, after_illness(sample)]
        return [
            replace(rows.with_features(sample.features[:, columns]), death=None)
            for rows, columns in zip(samples, self.columns, strict=True)
        ]


def _deaths_after_illness(sample: Sample) -> Sample:
    """Return rows whose event is death, and who enter at the middle of their illness's interval.

    Those who were never seen ill are censored on entry, so they say nothing.
    """
    assert sample.death is not None
    is_ill = sample.event
    death_left, death_right = sample.death.T
    entry = np.where(is_ill, np.minimum(sample.typical_times, death_right), sample.entry)
    rows = sample.between(~is_ill, entry, np.inf)
    rows = rows.between(is_ill, np.maximum(death_left, entry), death_right)
    # An unseen illness can begin as early as the first entry, so the baseline must reach so far.
    entry[entry.argmin()] = sample.entry.min()
    return replace(rows, entry=entry)


def _durations_of_illness(sample: Sample) -> Sample:
    """Return rows whose event is death, timed from the middle of their illness's interval.

    Those who were never seen ill are censored at 0, so they say nothing. Nobody enters late, since
    every subject is healthy at entry.
    """
    assert sample.death is not None
    is_ill = sample.event
    death_left, death_right = sample.death.T
    onset = (sample.left + np.minimum(sample.last_seen, death_right)) / 2
    return replace(
        sample,
        left=np.where(is_ill, np.maximum(death_left - onset, 0.0), 0.0),
        right=np.where(is_ill, death_right - onset, np.inf),
        entry=np.zeros(len(sample)),
    )
