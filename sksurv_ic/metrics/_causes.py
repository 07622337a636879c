"""Say which event a metric scores, where y has several.

If y has several causes, a prediction could be for one of them or for the first of any, and its
values do not show which. The user must therefore say so with `cause`, rather than get a plausible
score for the wrong event. An illness-death y has two causes: illness, and death without illness.

For one cause, a *case* at a horizon has had an event of that cause by then. Everyone else is a
*control*, also after a competing event. The predicted risk is then a cumulative incidence, and the
"survival" that the metrics take is 1 minus that.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.recfunctions import append_fields, drop_fields
from numpy.typing import ArrayLike

from .._curves.conditional import ConditionalCurves
from .._data.sample import Sample
from .._models.multistate.model import StateModel
from .._models.multistate.states import DEATH, ILLNESS
from .._models.multistate.step_incidences import StepIncidences
from .._typing import Array
from .._utils.parameters import check_number
from ..target.causes import cause_codes, causes_of, code_of_cause, has_unknown_cause
from ..target.episodes import has_field
from ..target.fields import DEATH_FIELDS
from ..target.rules import USUAL_FIELDS, named_columns, read_target
from ._horizons import risk_start
from ._predictions import PredictedSurvival, read_curves_and_sample, tabulated_times
from ._reference_hazards import OTHER_CAUSES, SCORED_CAUSE
from ._status import ExpectedStatus, expected_status
from ._status_by_cause import expected_status_by_cause

# The user's argument `cause`: a label, "any", or None if y has a single kind of event.
type Cause = int | str | None

# The causes of an illness-death y, in the order of their exits.
_ILLNESS_DEATH_CAUSES = ("illness", "death without illness")

# An incidence that counts from a start may differ from 0 there by this much round-off.
_INCIDENCE_ROUND_OFF = 1e-6


def is_one_cause(cause: Cause) -> bool:
    """Return whether the user's `cause` is the label of one cause."""
    return cause is not None and cause != "any"


@dataclass(frozen=True)
class ScoredEvent:
    """A checked target, and the event in it that makes a subject a case.

    Attributes
    ----------
    target : ndarray
        The target. It keeps the field ``cause`` only if some event competes with the scored one.
        That field then has the scored cause as 1, and all others as 2.
    cause : int, str or None
        The user's `cause`.
    exits : tuple of int or None
        The exits from the first state that make a case, numbered as in a multistate model. It is
        None if the target has a single kind of event.
    """

    target: Array
    cause: Cause
    exits: tuple[int, ...] | None = None

    @property
    def has_competitor(self) -> bool:
        """Whether another event can prevent the scored one."""
        return self.exits is not None and len(self.exits) == 1

    def rows(self, sample: Sample) -> Sample:
        """Return the rows with only the scored event as an event, and any other as a censoring.

        They serve to choose horizons, and never to estimate a risk.
        """
        if self.exits is None:
            return sample
        if sample.death is None:
            is_other = sample.event & (np.asarray(sample.cause) != SCORED_CAUSE)
            return replace(sample.between(is_other, sample.right, np.inf), cause=None)

        rows = replace(sample, death=None)
        if ILLNESS not in self.exits:
            rows = rows.between(sample.event, sample.right, np.inf)
        if DEATH in self.exits:
            rows = rows.between(~sample.event, sample.death[:, 0], sample.death[:, 1])
        return rows

    def start(self, sample: Sample, start: float | None, earliest: float = 0.0) -> float:
        """Return the user's `start` or else the default, neither of which precedes `earliest`."""
        default = risk_start(self.rows(sample), earliest)
        if start is None:
            return default
        check_number("start", start, max(earliest, float(sample.entry.min())), np.inf, "[)")
        return float(start)

    def status(self, sample: Sample, risks: Array, start: float, horizons: Array) -> ExpectedStatus:
        """Return the rows' weights as cases and as controls, as `expected_status` does."""
        if self.exits is None:
            return expected_status(sample, risks, start, horizons)
        return expected_status_by_cause(sample, risks, start, horizons, self.exits)

    def read_curves(
        self,
        survival: PredictedSurvival,
        times: ArrayLike | None,
        sample_weight: ArrayLike | None,
        start: float | None,
    ) -> tuple[ConditionalCurves, Sample, float]:
        """Return the curves, the informative rows, and the time from which risks count."""
        curves, sample = read_curves_and_sample(self.target, survival, times, sample_weight)
        first_time = self.start(sample, start, earliest=curves.start)
        curve_times = tabulated_times(curves)
        if start and curve_times is not None and start < curve_times[0]:
            raise ValueError(
                f"Give the curves at start={start:g} too, as the first of their times."
            )
        if self.has_competitor:
            self._check_incidences(curves, sample, first_time)
        return curves, sample, first_time

    def _check_incidences(self, curves: ConditionalCurves, sample: Sample, start: float) -> None:
        """Refuse curves that cannot be 1 minus the cause's incidence from `start`.

        A survival curve can be moved to a later start. An incidence cannot, since that takes the
        chance of being free of all causes then.
        """
        if isinstance(curves.curves, StateModel | StepIncidences):
            raise ValueError(
                f"These curves are for the first event of any cause, so pass cause='any'. For "
                f"cause={self.cause!r}, pass 1 minus its values from predict_cumulative_incidence."
            )
        if start <= curves.start:
            return
        if curves.cumulative_hazard(sample.X, np.array([[start]])).max() > _INCIDENCE_ROUND_OFF:
            raise ValueError(
                f"Risks count from time {start:g}, but the curves are not 1 there. Choose a time "
                "by which many subjects have entered. Pass it as start= both to this metric and "
                "to predict_cumulative_incidence, and make it the first of the times."
            )


def read_scored_event(y: object, fields: Collection[str], cause: Cause) -> ScoredEvent:
    """Return the event that the user's `cause` names in `y`.

    `fields` are the optional fields that the metric honours for a single kind of event; any other
    is refused. With competing events it honours only the usual ones.
    """
    if "dead" in named_columns(y):
        return _read_illness_death_event(y, cause)
    if not is_one_cause(cause):
        return ScoredEvent(read_single_event_target(y, fields, cause), cause)

    target = read_target(y, (*fields, "cause"))
    causes = causes_of(target)
    scored_code = code_of_cause(cause, causes, "Pass cause='any' for an event of any cause.")
    without_causes = drop_fields(target, ["cause", "cause_order"], usemask=False)
    if len(causes) == 1:
        return ScoredEvent(without_causes, cause)

    codes = cause_codes(target, causes)
    merged_codes = np.select([codes == scored_code, codes > 0], [SCORED_CAUSE, OTHER_CAUSES], codes)
    merged = append_fields(without_causes, "cause", merged_codes, usemask=False)
    return ScoredEvent(read_target(merged, (*USUAL_FIELDS, "cause")), cause, (SCORED_CAUSE - 1,))


def _read_illness_death_event(y: object, cause: Cause) -> ScoredEvent:
    """Return the illness, the death without it, or the first of the two."""
    target = read_target(y, (*USUAL_FIELDS, *DEATH_FIELDS))
    if cause == "any":
        return ScoredEvent(target, cause, (ILLNESS, DEATH))
    advice = "y has illnesses and deaths. Pass cause='any' for whichever comes first."
    return ScoredEvent(target, cause, (code_of_cause(cause, _ILLNESS_DEATH_CAUSES, advice) - 1,))


def read_single_event_target(y: object, fields: Collection[str], cause: Cause) -> Array:
    """Return a checked copy of `y` without its causes, for a `cause` that is "any" or None.

    `fields` are the optional fields that the metric honours; any other is refused. Several causes
    are refused too, unless `cause` is "any".
    """
    target = read_target(y, (*fields, "cause"))
    if not has_field(target, "cause"):
        return target

    causes = causes_of(target).tolist()
    if has_unknown_cause(target).any():
        causes.append("unknown")
    if len(causes) > 1 and cause is None:
        raise ValueError(
            f"y has the causes {causes}, and a prediction may be for one of them or for all. Pass "
            "cause='any' if it is for an event of any cause, or else the label of its cause."
        )
    return drop_fields(target, ["cause", "cause_order"], usemask=False)
