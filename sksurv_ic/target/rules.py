"""Read the ``y`` that is passed to an estimator or a metric, and refuse what it cannot use.

`read_target` accepts a structured array or a frame in any of these layouts:

- the fields ``left`` and ``right``, as the builders make them, with any optional fields;
- the fields ``cause`` and ``time``, for competing risks with exact times;
- scikit-survival's two fields under any names: an event flag or a cause, and then a time.

A caller *honours* an optional field if it takes that field into account. Ignoring one, such as
``entry``, would give a wrong answer without any sign. So each caller lists the fields that it
honours, and all others are refused.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._typing import Array
from ..exceptions import refuse_rows
from .causes import has_unknown_cause
from .columns import as_series, to_flags
from .episodes import EPISODE_FIELDS, has_field
from .events import refuse_inverted_flag
from .fields import NUMERIC_SCALE, competing_risks
from .recurrent import RECURRENT_FIELDS, RECURRENT_REFUSAL
from .round_off import NARROW_INTERVAL_WIDTH
from .time_scale import TimeScale
from .validation import build_target

# Every caller honours these fields, so none lists them.
_ALWAYS_HONOURED_FIELDS = ("left", "right", "resolution", "rounding", "cause_order")

# The optional fields that most callers honour.
USUAL_FIELDS = ("entry", "cluster", "count", "weight")

# The fields for a caller that also handles right truncation.
TRUNCATED_FIELDS = (*USUAL_FIELDS, "cutoff")

# The fields for the regression models, which also handle changing features and recurrent events.
REGRESSION_FIELDS = (*TRUNCATED_FIELDS, *EPISODE_FIELDS, *RECURRENT_FIELDS)

# When a field is refused, the error names the estimators that do honour it.
_REGRESSIONS = "Turnbull and the Bernstein, parametric, semiparametric and additive estimators"
_ESTIMATORS_FOR_FIELD = {
    "cutoff": _REGRESSIONS,
    "subject": f"CompetingRisksSurvival, {_REGRESSIONS}, whose fit and score take several rows, "
    "or episodes, for each",
    "origin_left": "ParametricSurvival and MixtureCureSurvival",
    "weight": "any estimator but GeneralizedExponentialMixture",
    "cause": "CompetingRisksSurvival, FineGraySurvival and, for exact times, SampledCohortSurvival",
    "dead": "IllnessDeathSurvival, its own score, and the metrics other than log_likelihood. To "
    "analyse the deaths alone, pass IntervalSurv.from_right_censored(y['time'], y['dead'])",
    "component": "GeneralizedExponentialMixture",
    "sensitivity": "Turnbull and the Bernstein, parametric and semiparametric estimators, which "
    "allow for tests that err; their score is the log-likelihood",
}

# The advice in errors about a y in no known layout.
_BUILDER_ADVICE = (
    "Build y with IntervalSurv.from_arrays(left, right) or, for right-censored data, "
    "IntervalSurv.from_right_censored(time, event)."
)


def read_target(y: object, honoured: Collection[str] = USUAL_FIELDS) -> Array:
    """Return a checked copy of `y`, and refuse the optional fields that are not in `honoured`."""
    columns = named_columns(y)
    has_an_end = "left" in columns or "right" in columns
    if "cause" in columns and "time" in columns and not has_an_end:
        time = NUMERIC_SCALE.read_instants(columns.pop("time"), "time")
        columns |= competing_risks(columns["cause"], time)
    if "left" not in columns or "right" not in columns:
        columns = _from_scikit_survival(columns, allow_causes="cause" in honoured)
    _refuse_unhonoured_fields(columns, honoured)
    return build_target(columns)


def named_columns(y: Any) -> dict[str, Array | pd.Series]:
    """Return the columns of a structured array or a frame, by their stripped, lower-case names."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    dtype = getattr(y, "dtype", None)
    names = getattr(dtype, "names", None) or list(getattr(y, "columns", ()))
    if not names:
        raise ValueError(
            "y has no named fields, so [event, time] cannot be told from [left, right]. "
            + _BUILDER_ADVICE
        )
    columns = {str(name).strip().lower(): y[name] for name in names}
    if len(columns) < len(names):
        raise ValueError(f"y names a field twice: {list(names)}.")
    return columns


def _from_scikit_survival(
    columns: Mapping[str, object], allow_causes: bool
) -> dict[str, Array | pd.Series]:
    """Return the fields of ``y`` from two columns: an event flag or a cause, and then a time."""
    layout_error = ValueError(
        "y needs the fields left and right, or a boolean event and then a time; "
        f"it has {list(columns)}. " + _BUILDER_ADVICE
    )
    if len(columns) != 2:
        raise layout_error
    status_name, time_name = columns
    status = columns[status_name]
    has_causes = allow_causes and _is_cause_and_time(columns)
    if not has_causes and infer_dtype(as_series(status, status_name)) != "boolean":
        raise layout_error

    refuse_inverted_flag(status, status_name)
    time = NUMERIC_SCALE.read_instants(columns[time_name], time_name)
    if has_causes:
        return competing_risks(status, time)
    event = to_flags(status, status_name)
    refuse_rows(np.isnan(event) | ~np.isfinite(time), "The event or the time is missing")
    return {"left": time, "right": np.where(event == 1, time, np.inf)}


def _is_cause_and_time(columns: Mapping[str, object]) -> bool:
    """Return whether the names or the types of two columns show a cause and then a time."""
    first_name, _ = columns
    value_types = [infer_dtype(as_series(column, name)) for name, column in columns.items()]
    if first_name in ("status", "event"):
        return True
    # Under other names, two columns of whole numbers may as well be a time and then a cause.
    return value_types == ["integer", "floating"] and "time" not in first_name


def _refuse_unhonoured_fields(names: Collection[str], honoured: Collection[str]) -> None:
    """Refuse the optional fields that are not honoured, and say which estimators take them."""
    accepted = {*_ALWAYS_HONOURED_FIELDS, *honoured}
    refused = [name for name in names if name not in accepted]
    if not refused:
        return
    if "recurrent" in refused:
        raise ValueError(RECURRENT_REFUSAL)
    if "subject" in refused:
        # One name stands for all the fields of episodes, some of which the builders add unasked.
        refused = ["subject", *(name for name in refused if name not in EPISODE_FIELDS)]
    if "sensitivity" in refused:
        # The two rates are what the user gave. The fields with the results come along with them.
        refused = [name for name in refused if name not in ("test_times", "test_results")]
    advice = " ".join(
        f"For {name}, see {_ESTIMATORS_FOR_FIELD[name]}."
        for name in refused
        if name in _ESTIMATORS_FOR_FIELD
    )
    if not advice:
        advice = "Build y without them, by one of the methods of IntervalSurv."
    raise ValueError(f"y has parts that cannot be honoured here: {refused}. {advice}")


def refuse_unchecked_codes(given: object, y: Array) -> None:
    """Refuse times that look like a code for "never", such as 9999, unless a builder has looked.

    `given` is the target as the user passed it, and `y` is the result of `read_target`. An array
    with the field ``left`` is taken to come from a builder, where the user could say that such a
    time is real.
    """
    is_from_builder = isinstance(given, np.ndarray) and has_field(given, "left")
    if not is_from_builder:
        TimeScale(never="auto").refuse_suspected_codes({"right": y["right"], "left": y["left"]})


def require_exact_times(y: Array) -> Array:
    """Return `y`, after refusing interval-censored events and events of unknown cause.

    An interval whose relative width is at most `NARROW_INTERVAL_WIDTH` counts as an exact time.
    """
    is_event = np.isfinite(y["right"])
    is_wide = y["right"] - y["left"] > NARROW_INTERVAL_WIDTH * y["left"]
    refuse_rows(
        is_event & is_wide,
        "The event is interval-censored",
        "Only exact and right-censored times will do here. For competing risks between visits, see "
        "CompetingRisksSurvival.",
    )
    refuse_rows(has_unknown_cause(y), "The cause is unknown", "See CompetingRisksSurvival.")
    return y
