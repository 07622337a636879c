"""Build the table that compares a standardised quantity between the values of a feature.

All the `standardized_*` functions take the same steps, each of which has its own module:

1. Set the feature to each value for the whole population (`_population.py`).
2. Condition the curves on a span of time that all the values share (`_common_span.py`).
3. Average the quantity under each value, with a confidence interval (`_means.py`).
4. Subtract the mean under the first value from each (`_differences.py`).
5. Divide each by the mean under the first value (`_ratios.py`).
"""

from collections.abc import Sequence

import pandas as pd

from .._models.base.estimator import SurvivalEstimator
from .._models.base.wrappers import final_estimator
from .._typing import Array, Features
from ..target.columns import as_list
from ._common_span import common_span, conditioned_on, span_of_effects
from ._differences import P_VALUE_LEVEL, difference_columns
from ._means import StandardizedMean, Standardizer
from ._population import Population
from ._quantities import Quantity, RestrictedMeanTime, Survival
from ._ratios import as_risk, ratio_columns


def compare_values(
    population: Population, feature: object, values: object, quantity: Quantity, level: float
) -> pd.DataFrame:
    """Return the table of `standardized_survival` for any quantity.

    It has a row for each value and each of the quantity's columns, ordered by value first.
    """
    value_list = as_list(values)
    if not value_list:
        raise ValueError("There must be a value to set, and a row to set it in.")
    X_by_value = [population.with_value(feature, value) for value in value_list]
    model: SurvivalEstimator = final_estimator(population.model)
    rows_by_value = [model._read_rows(X) for X in X_by_value]

    effect_span = span_of_effects(model, rows_by_value)
    span = common_span(model, rows_by_value, earliest=effect_span.start)
    if span is not None:
        model = conditioned_on(span, model)

    standardizer = Standardizer(model, population.share, quantity, levels={level, P_VALUE_LEVEL})
    means = [standardizer.mean(X) for X in X_by_value]
    times = quantity.evaluator(model).times
    widened_means = _widen_for_differences(
        standardizer, means, X_by_value, is_past_comparison=times > effect_span.end
    )

    tables = []
    for value, mean, widened_mean in zip(value_list, means, widened_means, strict=True):
        lower_margin, upper_margin = mean.margins[level]
        columns: dict[str, object] = {
            "value": [value] * len(times),
            "time": times,
            "estimate": mean.estimate,
            "lower": mean.estimate - lower_margin,
            "upper": mean.estimate + upper_margin,
        }
        reference = widened_means[0]
        columns |= difference_columns(standardizer, widened_mean, reference, level)
        columns |= ratio_columns("ratio", standardizer, widened_mean, reference, level)
        if isinstance(quantity, Survival):
            risk = as_risk(widened_mean)
            columns |= ratio_columns("risk_ratio", standardizer, risk, as_risk(reference), level)
        if span is not None:
            columns.update(start=span.start, cutoff=span.end)
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _widen_for_differences(
    standardizer: Standardizer,
    means: list[StandardizedMean],
    X_by_value: Sequence[Features],
    is_past_comparison: Array,
) -> list[StandardizedMean]:
    """Return the means with the margins from which their differences and ratios get intervals.

    These are wider than the means' own in two cases. Restricted means in different strata are no
    more certain than their curves. And an effect that changes with time is unknown once the values
    are no longer at risk side by side, which is so in the columns of the mask `is_past_comparison`.
    """
    quantity = standardizer.quantity
    compares_strata = any(mean.differs_in_strata(means[0]) for mean in means)
    if isinstance(quantity, RestrictedMeanTime) and compares_strata:
        means = [
            standardizer.widen_to_curve_margins(mean, X)
            for mean, X in zip(means, X_by_value, strict=True)
        ]
    if is_past_comparison.any():
        means = [mean.unknown_at(is_past_comparison, quantity.highest) for mean in means]
    return means
