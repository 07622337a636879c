"""The curves of the competing-risks NPMLE, made from its masses.

The survival at time t is the mass that is still to come: that of every cause after t, plus the mass
beyond all intervals. A cause's cumulative incidence is its mass up to t.

The likelihood does not say where a mass lies within its interval. We spread it there as a smoothed
estimate of the survival from all causes falls.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp

from ..._baselines.step.curves import Smoothing, Steps
from ..._baselines.step.problem import fit_turnbull
from ..._baselines.step.smoothing import smooth_baseline, smooth_jumps
from ..._likelihood.curves import Curves
from ..._likelihood.effects import PH
from ..._likelihood.model import Model
from ..._typing import Array
from .masses import MassPoint, MassProblem

# This is added to each expected number of events, since the smoother needs those to be positive.
_LEAST_EVENTS = 1e-9


@dataclass(frozen=True)
class StepIncidences(Curves):
    """The NPMLE of competing risks. As `Curves`, it describes the first event of any cause.

    Attributes
    ----------
    masses : list of Steps
        For each cause, the intervals that have mass, with the masses as their `jumps`.
    n_events : list of ndarray
        For each cause, the expected number of observed events at each of its masses.
    mass_beyond : float
        The probability of no event in any of the intervals.
    first_entry, last_at_risk : float
        The first and the last time at which anyone is known to be at risk.
    smoothing : Smoothing or None
        The curve that spreads a mass over its interval. It is None if all are at exact times.
    """

    masses: list[Steps]
    n_events: list[Array]
    mass_beyond: float
    first_entry: float
    last_at_risk: float
    smoothing: Smoothing | None

    @classmethod
    def of(cls, problem: MassProblem, maximum: MassPoint) -> Self:
        """Return the curves at the maximum of the problem."""
        sample = problem.sample
        chain_starts = problem.chains.firsts[1:-1]
        *masses_by_cause, beyond = np.split(maximum.masses / maximum.masses.sum(), chain_starts)
        *events_by_cause, _ = np.split(maximum.expected_counts(sample.event), chain_starts)

        masses = []
        n_events = []
        for intervals, mass, events in zip(
            problem.innermost, masses_by_cause, events_by_cause, strict=True
        ):
            has_mass = mass > 0
            masses.append(
                Steps(intervals.left[has_mass], intervals.right[has_mass], mass[has_mass])
            )
            n_events.append(events[has_mass])

        smoothing = None
        if any((steps.left < steps.right).any() for steps in masses):
            smoothing = Smoothing(smooth_baseline(fit_turnbull(sample)))
        return cls(
            masses=masses,
            n_events=n_events,
            mass_beyond=beyond.item(),
            first_entry=sample.entry.min(),
            last_at_risk=sample.left.max(),
            smoothing=smoothing,
        )

    def with_masses(self, masses: Array) -> Self:
        """Return the curves with other masses: those of each cause in turn, and the one beyond."""
        ends = np.cumsum([len(steps.jumps) for steps in self.masses])
        *by_cause, beyond = np.split(masses, ends)
        moved = [
            replace(steps, jumps=jumps) for steps, jumps in zip(self.masses, by_cause, strict=True)
        ]
        return replace(self, masses=moved, mass_beyond=beyond.item())

    def mass_to_come(self, times: Array) -> Array:
        """Return each cause's mass after each time, of shape (causes, *times.shape)."""
        to_come = np.empty((len(self.masses), *times.shape))
        for k, steps in enumerate(self.masses):
            tail_sums = np.cumulative_sum(steps.jumps[::-1], include_initial=True)[::-1]
            to_come[k] = tail_sums[np.searchsorted(steps.right, times, "right")]
            # Inside an interval, only a part of its mass is still to come.
            is_inside, current, share_past = steps.jumps_in_progress(
                times, steps.n_completed(times), self.smoothing
            )
            to_come[k][is_inside] = tail_sums[current + 1] + (1 - share_past) * steps.jumps[current]
        return to_come

    def _survival(self, times: Array) -> Array:
        """Return the probability of no event of any cause by each time."""
        return self.mass_to_come(times).sum(axis=0) + self.mass_beyond

    def cumulative_hazard(self, X: Array, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.log(self._survival(times)) + np.zeros((len(X), 1))

    def log_hazard(self, X: Array, times: Array) -> Array:
        """Return the log of the sum of the causes' smoothed hazards."""
        by_cause = [model.log_hazard(X, times) for model in self.transitions.values()]
        return logsumexp(by_cause, axis=0)

    @cached_property
    def transitions(self) -> dict[int, Model]:
        """A smooth cause-specific hazard for each cause that has mass.

        As for any step model, the score needs these, since steps give most times no density.
        """
        models: dict[int, Model] = {}
        for k, (steps, n_events) in enumerate(zip(self.masses, self.n_events, strict=True)):
            if len(steps.jumps) == 0:
                continue
            # A jump of the hazard is the mass over the survival halfway through that mass.
            at_risk = self._survival(steps.right) + steps.jumps / 2
            hazard_steps = replace(steps, jumps=steps.jumps / at_risk)
            baseline = smooth_jumps(
                hazard_steps, n_events + _LEAST_EVENTS, self.first_entry, self.last_at_risk
            )
            models[k] = Model(PH, np.zeros(0), baseline)
        return models
