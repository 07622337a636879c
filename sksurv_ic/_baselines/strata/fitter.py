"""Give any fitter a baseline for each stratum, under shared coefficients.

The log-likelihood is the sum of the strata's, each with its own baseline and all with the same
coefficients. The wrapped fitter maximises it, by its method `fit_strata`. This module deals with
the strata that are too small to take part:

1. Split the rows by stratum, and find the *informative* strata: those with enough events to count
   towards the coefficients. For a fitter that takes small strata, all are informative.
2. Fit the informative strata together.
3. Fit the baseline of each other stratum alone, with the coefficients held.

A stratum is known by its number, which is its place in `Strata.labels`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._curves.conditional import ConditionalCurves
from ..._curves.paths import row_log_likelihood
from ..._curves.strata import StratifiedCurves
from ..._data.sample import Sample
from ..._data.strata import split_strata
from ..._design.strata import Strata
from ..._inference.intervals import CurveIntervals
from ..._inference.profile import ConstrainedMaximum
from ..._inference.result import Result
from ..._inference.strata import StratifiedIntervals
from ..._likelihood.curves import Curves
from ..._likelihood.latent.frailty import Posterior
from ..._typing import Array
from ...exceptions import first_few
from ..fitters import JointFit, StratifiableFitter

# With fewer events, a baseline's spread can be tiny by chance, and its stratum then counts far too
# much towards the coefficients.
_MIN_INFORMATIVE_EVENTS = 5
# A smooth curve has no maximum without an event. So a stratum with none gets this share of one, as
# in Jeffreys's prior for a proportion.
_PSEUDO_EVENT_WEIGHT = 0.5
# The most kinds of caveat that are reported, which keeps the warning short.
_MAX_CAVEATS = 3

_NO_EVENT_CAVEAT = "There is no event, so half of one is assumed."
_CUTOFF_CAVEAT = (
    " Every row has a cutoff, so curves are conditional on an event by the last one, which strata_ "
    "lists."
)
_LEFT_OUT_MESSAGE = "{} of the {} strata have too few events to count towards the coefficients."


@dataclass(frozen=True)
class StratifiedFitter:
    """A fitter that gives each stratum a baseline of its own.

    Attributes
    ----------
    fitter : StratifiableFitter
        The fitter of the model without strata.
    strata : Strata
        The strata, whose labels the caveats name.
    """

    fitter: StratifiableFitter
    strata: Strata

    def __call__(self, sample: Sample) -> StratifiedResult:
        """Fit the informative strata together, and then each of the others alone."""
        samples = split_strata(sample)
        if self.fitter.takes_small_strata:
            informative = list(samples)
        else:
            informative = _informative_strata(samples, sample)
        joint = self.fitter.fit_strata([samples[number] for number in informative])

        parts = dict(zip(informative, joint.parts, strict=True))
        maximum = joint.maximum
        for number in samples.keys() - parts.keys():
            part, log_likelihood = self._fit_small_stratum(samples[number], joint.coef)
            parts[number] = part
            maximum = replace(maximum, log_likelihood=maximum.log_likelihood + log_likelihood)

        curves = {number: parts[number].conditional(rows) for number, rows in samples.items()}
        caveats = [joint.caveat, *self._stratum_caveats(parts, curves)]
        return StratifiedResult(
            coef=joint.coef,
            curves=StratifiedCurves(curves),
            fit=maximum,
            separation=joint.separation,
            caveat=" ".join(caveats).strip(),
            end=np.inf,  # each stratum's curves have their own end
            parts=parts,
            samples=samples,
            joint=joint,
            informative=informative,
        )

    def _fit_small_stratum(self, rows: Sample, coef: Array) -> tuple[Result, float]:
        """Return a stratum's fit with the coefficients held, and the log-likelihood of its rows."""
        fitter = self.fitter.holding(coef)
        if rows.needs_sandwich:
            # The stratum is too small for a sandwich variance.
            rows = replace(rows, cluster=None, sampling=None)
        if rows.event.any():
            part = fitter(rows)
            return part, part.fit.log_likelihood
        part = replace(fitter(with_pseudo_event(rows)), caveat=_NO_EVENT_CAVEAT)
        # The fit's own log-likelihood includes the pseudo-event, so the real rows are scored.
        return part, float(rows.weight @ row_log_likelihood(part.conditional(rows), rows))

    def _stratum_caveats(
        self, parts: Mapping[int, Result], curves: Mapping[int, ConditionalCurves]
    ) -> list[str]:
        """Return the first few distinct caveats, each headed by the strata that it applies to."""
        strata_by_caveat: dict[str, list[int]] = {}
        for number, part in parts.items():
            caveat = part.caveat
            if curves[number].end < np.inf:
                caveat += _CUTOFF_CAVEAT
            if caveat := caveat.strip():
                strata_by_caveat.setdefault(caveat, []).append(number)
        sentences = []
        for caveat in sorted(strata_by_caveat)[:_MAX_CAVEATS]:
            labels = self.strata.labels[np.array(strata_by_caveat[caveat])]
            sentences.append(f"Stratum {first_few(labels)}: {caveat}")
        return sentences


@dataclass(frozen=True)
class StratifiedResult(Result[StratifiedCurves]):
    """The result of a `StratifiedFitter`.

    Attributes
    ----------
    parts : dict of int to Result
        Each stratum's result, by its number. Its class is that of the wrapped fitter's results.
    samples : dict of int to Sample
        Each stratum's rows.
    joint : JointFit
        The fit to the informative strata, which gives the coefficients and their inference.
    informative : list of int
        The numbers of those strata, in the order of `joint.parts`.
    """

    parts: dict[int, Any]
    samples: dict[int, Sample]
    joint: JointFit
    informative: list[int]

    @property
    def adjustments(self) -> list[str]:
        sentences = super().adjustments
        for part in self.parts.values():
            # This result's own caveat reports those of the parts, with their strata.
            sentences += [sentence for sentence in part.adjustments if sentence != part.caveat]
        n_left_out = len(self.parts) - len(self.informative)
        if n_left_out > 0:
            sentences.append(_LEFT_OUT_MESSAGE.format(n_left_out, len(self.parts)))
        return list(dict.fromkeys(sentences))

    @property
    def n_parameters(self) -> float:
        """The number of estimated parameters: the shared ones, and those of every baseline."""
        first_part = self.parts[self.informative[0]]
        n_shared = first_part.n_parameters - first_part.n_baseline
        return n_shared + sum(part.n_baseline for part in self.parts.values())

    def uncertainty(self, sample: Sample) -> tuple[Array, CurveIntervals]:
        """Return a root of the coefficients' covariance, and the curve intervals of all strata.

        A stratum that was fitted alone has the intervals of that fit, with the coefficients held.
        """
        root, joint_intervals = self.joint.uncertainty()
        intervals = dict(zip(self.informative, joint_intervals, strict=True))
        for number in self.parts.keys() - intervals.keys():
            _, intervals[number] = self.parts[number].uncertainty(self.samples[number])
        return root, StratifiedIntervals(intervals)

    def resampled_intervals(self, replicates: list[Curves], sample: Sample) -> CurveIntervals:
        """Return the usual intervals, since a resample may lack a small stratum or its events."""
        _, intervals = self.uncertainty(sample)
        return intervals

    def profile(self, sample: Sample) -> Callable[[Array], Array]:
        profiles = [self.parts[number].profile(self.samples[number]) for number in self.informative]
        rows = np.hstack([np.flatnonzero(sample.stratum == number) for number in self.informative])
        return partial(_profile_of_all_rows, profiles, rows, len(sample))

    def influence(self) -> list[tuple[Sample, Array]]:
        return self.joint.influence()

    def frailties(self) -> list[tuple[Sample, Posterior]]:
        """Return the joint fit's groups last, so that they decide for a cluster in several."""
        fitted_alone = [self.parts[number] for number in self.parts.keys() - self.informative]
        groups = [group for part in fitted_alone for group in part.frailties()]
        return groups + self.joint.frailties()

    def constrained_maximum(self) -> ConstrainedMaximum:
        return self.joint.constrained_maximum()

    def steepness(self, sample: Sample) -> float:
        return max(
            self.parts[number].steepness(self.samples[number]) for number in self.informative
        )

    def nested_maximum(self, sample: Sample, start: Array) -> float:
        samples = split_strata(sample)
        return self.joint.nested_maximum([samples[number] for number in self.informative], start)


def _profile_of_all_rows(
    profiles: list[Callable[[Array], Array]], rows: Array, n_rows: int, coef: Array
) -> Array:
    """Return each row's profile log-likelihood at `coef`, or 0 outside the informative strata.

    `profiles` has a function for each informative stratum, and `rows` has the places in the whole
    sample of their rows, one stratum after another.
    """
    log_likelihoods = np.hstack([profile(coef) for profile in profiles])
    return np.bincount(rows, weights=log_likelihoods, minlength=n_rows)


def _informative_strata(samples: dict[int, Sample], whole_sample: Sample) -> list[int]:
    """Return the numbers of the strata that count towards the coefficients.

    They are those with enough events, provided that these hold most of all the events. If they do
    not, or if the user asked for no adjustments, every stratum with an event counts.
    """
    event_weights = {number: rows.weight @ rows.event for number, rows in samples.items()}
    n_events = pd.Series(event_weights) / whole_sample.subject_weight
    in_large_strata = n_events[n_events >= _MIN_INFORMATIVE_EVENTS]
    if whole_sample.adjust and in_large_strata.sum() > n_events.sum() / 2:
        return list(in_large_strata.index)
    return list(n_events[n_events > 0].index)


def with_pseudo_event(sample: Sample) -> Sample:
    """Return the sample with one more row, which has half an event.

    That row is a copy of the one that was followed longest, with its event at some time between
    its entry and its censoring.
    """
    followed_longest = sample.left.argmax()
    extended = sample.take(np.append(np.arange(len(sample)), followed_longest))
    extended.weight[-1] = _PSEUDO_EVENT_WEIGHT * sample.subject_weight
    extended.right[-1] = extended.left[-1]
    extended.left[-1] = extended.entry[-1]
    if extended.windows is not None:
        # The last two columns are the event's interval on the calendar's clock.
        extended.windows[-1, 3] = extended.windows[-1, 2]
        extended.windows[-1, 2] = 0.0
    return extended.with_certain_intervals(slice(-1, None))
