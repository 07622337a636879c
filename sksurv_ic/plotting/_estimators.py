"""What the displays ask of a fitted estimator: its kind, one stratum's results, and a time grid."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.arguments import read_times
from .._models.base.estimator import SurvivalEstimator
from .._typing import Array, Features
from ..exceptions import first_few
from ..pipelines import unwrap

# These are enough times for a curve to look smooth, while its confidence bounds stay cheap.
_N_TIMES = 200
# A time multiplied by this is earlier, but by too little to be seen in a plot.
JUST_BEFORE = 1 - 1e-9


def unwrap_to_draw[Estimator: SurvivalEstimator](
    estimator: BaseEstimator,
    X: Features = None,
    *,
    accepted: tuple[type[Estimator], ...],
    quantity: str,
) -> tuple[Estimator, Features]:
    """Return the final estimator of a pipeline or search, and X as that estimator takes it.

    The final estimator must be of one of the `accepted` classes. `quantity` says what is to be
    drawn, for the error if it is not.
    """
    model, model_X = unwrap(estimator, X)
    if not isinstance(model, accepted):
        raise ValueError(f"{type(model).__name__} has no {quantity} that this display can draw.")
    return model, model_X


def select_stratum[Value](attribute: Value | dict[object, Value], stratum: Hashable) -> Value:
    """Return one stratum's part of a fitted attribute, which under strata is a dict by stratum.

    For a model without strata, `stratum` must be None.
    """
    known_strata = list(attribute) if isinstance(attribute, dict) else [None]
    if stratum not in known_strata:
        raise ValueError(
            f"stratum must be {first_few(known_strata)} for this model; got {stratum!r}."
        )
    return attribute[stratum] if isinstance(attribute, dict) else attribute


def times_to_draw(
    model: SurvivalEstimator, times: ArrayLike | None = None, *, include_drops: bool = True
) -> Array:
    """Return the user's times in rising order or, by default, a grid over the training times.

    The grid is evenly spaced. With `include_drops`, it also has the times at which a step curve
    drops, so that the steps are drawn where they are. That is skipped if there are more drops
    than points on the grid.
    """
    if times is not None:
        return np.sort(read_times(times))

    even_times = np.linspace(model.start_time_, model.unique_times_[-1], _N_TIMES)
    if not include_drops or not model._spec.has_steps:
        return even_times
    drop_intervals = np.vstack(model._drop_intervals())
    if len(drop_intervals) > _N_TIMES:
        return even_times

    drop_starts, drop_ends = drop_intervals.T
    if model._is_flat_between_drops():
        return np.union1d(even_times, drop_ends)
    # This curve is drawn by joining points, so it also needs its value before each drop begins.
    before_drops = np.maximum(drop_starts * JUST_BEFORE, model.start_time_)
    return np.union1d(even_times, np.append(drop_ends, before_drops))
