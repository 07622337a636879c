"""Find the span of time over which the values of a feature can be compared.

Under truncation, a stratum's curve is for the subjects who reach its first entry and have the event
by its last cutoff. Two strata with the same law would differ by that condition alone. Likewise, an
effect that changes with time is known only while the compared values were at risk side by side.

So before curves are compared, all are conditioned on one span (start, end]:

    S(t | start < T <= end) = [S(t) - S(end)] / [S(start) - S(end)].
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._curves.conditional import ConditionalCurves
from .._curves.landmarks import at_landmark
from .._curves.strata import StratifiedCurves
from .._models.base.estimator import SurvivalEstimator
from .._models.base.prediction_rows import CodedRows
from .._models.multistate.deaths.overall import OverallSurvival


class Span(NamedTuple):
    """A stretch of time.

    Attributes
    ----------
    start : float
        Its beginning, which may be 0.
    end : float
        Its end, which may be inf.
    """

    start: float
    end: float


def span_of_effects(model: SurvivalEstimator, rows_by_value: Sequence[CodedRows]) -> Span:
    """Return the span in which the data inform all the effects that tell the values apart.

    `rows_by_value` holds the population's coded rows under each value. The span is all of time
    unless the model has effects that change with time.
    """
    if model._effect_spans is None:
        return Span(0.0, np.inf)
    reference = rows_by_value[0].X
    differs_by_value = [(reference != rows.X).any(axis=0) for rows in rows_by_value]
    is_changed_column = np.any(differs_by_value, axis=0)
    starts, ends = model._effect_spans[:, is_changed_column]
    return Span(starts.max(initial=0.0), ends.min(initial=np.inf))


def common_span(
    model: SurvivalEstimator, rows_by_value: Sequence[CodedRows], earliest: float
) -> Span | None:
    """Return the span on which to condition the curves, or None if they are comparable already.

    It starts no sooner than `earliest`. If the values put subjects into different strata, it also
    lies within the span of each of those strata.
    """
    # A model without strata counts as having the single stratum 0.
    strata_by_value = [
        np.zeros(1, dtype=int) if rows.stratum is None else rows.stratum for rows in rows_by_value
    ]
    stratum_curves = curves_by_stratum(model)
    compared_curves = [stratum_curves[number] for number in np.unique(strata_by_value)]

    start = earliest
    end = np.inf
    if any((strata != strata_by_value[0]).any() for strata in strata_by_value):
        start = max(earliest, *(curves.start for curves in compared_curves))
        end = min(curves.end for curves in compared_curves)

    if all(start <= curves.start and curves.end <= end for curves in compared_curves):
        return None
    if start >= end:
        raise ValueError(
            f"These strata cannot be compared: one enters at {start:g}, and another has its last "
            f"cutoff at {end:g}. Make the column a feature, not a stratum."
        )
    return Span(start, end)


def conditioned_on(span: Span, model: SurvivalEstimator) -> SurvivalEstimator:
    """Return a shallow copy of the model whose curves are also conditional on this span."""
    if isinstance(model, OverallSurvival):
        # Among those who are merely alive at the start, an earlier stratum would have more ill.
        return model._healthy_at(span.start)
    narrowed_curves = {
        number: replace(at_landmark(curves, span.start), end=min(curves.end, span.end))
        for number, curves in curves_by_stratum(model).items()
    }
    conditioned_model = copy(model)
    if model._strata is None:
        conditioned_model._curves = narrowed_curves[0]
    else:
        conditioned_model._curves = replace(model._curves, curves=StratifiedCurves(narrowed_curves))
    return conditioned_model


def curves_by_stratum(model: SurvivalEstimator) -> Mapping[int, ConditionalCurves]:
    """Return each stratum's curves by its number. Without strata, the only number is 0."""
    if model._strata is None:
        return {0: model._curves}
    stratified = model._curves.curves
    assert isinstance(stratified, StratifiedCurves)
    return stratified.parts
