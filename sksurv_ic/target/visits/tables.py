"""Read a table of visits, and build ``y`` from it.

A long table has a row per visit. A wide table has a row per subject and a column per visit. Both
are first brought into the form `Visits`. The two functions ``target_from_*`` do the work of
builders of `IntervalSurv`, where their arguments are documented.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._typing import Array, Table
from ..columns import (
    as_columns,
    as_labels,
    as_list,
    as_series,
    column_of,
    frame_columns,
    look_up_time,
    map_distinct,
    number_labels,
    spelling,
    to_flags,
)
from ..episode_tables import split_at_visits
from ..episodes import has_field
from ..events import refuse_inverted_flag
from ..fields import read_field
from ..imperfect_tests import without_perfect_rates
from ..options import BuilderOptions, read_arguments, read_optional_times
from ..reordered import mark_if_reordered
from ..time_scale import TimeRange, TimeScale
from ..validation import build_target
from .outcomes import read_vital_times, target_with_causes, target_with_deaths
from .results import Visits, all_results, interval_ends

# The times or the results of a wide table: a table of them, or a list with an element per visit.
type WideColumns = Table | Array | Sequence[Any]


def target_from_visits(
    *,
    subject: object,
    time: object,
    event: object,
    data: Table | None,
    features: object,
    time_varying: bool,
    unknown: object,
    reversal: str,
    return_subjects: bool,
    death: object,
    last_alive: object,
    exact: object,
    options: BuilderOptions,
) -> Array | tuple[Table | Array, ...]:
    """Return ``y`` from a long table, after ``X`` and before the subjects if they are asked for."""
    required = {"subject": subject, "time": time, "event": event}
    scale, columns = read_arguments(required, options, data)
    subject_column = getattr(columns["subject"], "name", None)
    visits = _read_long_table(scale, columns, unknown)
    subject_fields: dict[str, object] = {
        name: visits.subject_values(read_field(name, column, scale), name)
        for name, column in columns.items()
        if name not in (*required, "cause")
    }
    subject_fields = without_perfect_rates(subject_fields)
    n_visits = len(visits.subject)
    vital_times = read_vital_times(death, last_alive, data=data, scale=scale, n_rows=n_visits)
    _refuse_combinations(
        subject_fields, has_causes="cause" in columns, has_deaths=bool(vital_times)
    )
    if exact is not None and "cause" not in columns:
        raise ValueError("exact lists the causes whose times are exact, so it needs cause=.")
    if time_varying and vital_times:
        raise ValueError(
            "death= cannot be combined with time_varying=True, since the illness-death model "
            "takes no episodes. For death as a competing cause, pass cause= and exact=."
        )
    if "cause" in columns:
        y = target_with_causes(
            visits, columns["cause"], exact=exact, reversal=reversal, subject_fields=subject_fields
        )
    else:
        y = _build_from_visits(visits, vital_times, scale, reversal, subject_fields)

    if features is None:
        if time_varying:
            raise ValueError("time_varying=True needs features, so that X and y line up.")
        if return_subjects:
            return y, visits.subject_labels
        # The user builds X without seeing the order of y, so estimators must check it.
        return mark_if_reordered(y, visits.subject, visits.subject_labels, subject_column)

    if time_varying and has_field(y, "sensitivity"):
        raise ValueError("sensitivity and specificity cannot be combined with time_varying=True.")
    if time_varying:
        feature_rows, y = split_at_visits(
            y,
            subject_labels=visits.subject_labels,
            subject_of_visit=visits.subject,
            visit_times=visits.time.earliest,
        )
    else:
        feature_rows = visits.first_visit_rows()
    label_of_visit = visits.subject_labels[visits.subject]
    X = _select_features(features, data, rows=feature_rows, label_of_visit=label_of_visit)
    if return_subjects:
        return X, y, label_of_visit[feature_rows]
    return X, y


def _read_long_table(scale: TimeScale, columns: Mapping[str, object], unknown: object) -> Visits:
    """Return the visits in the columns subject, time and event."""
    subject, subject_labels = number_labels(columns["subject"], "subject")
    time = scale.read_ranges(columns["time"], "time")
    scale.refuse_suspected_codes({"time": time.latest})
    return Visits(
        subject_labels=subject_labels,
        subject=subject,
        time=time,
        result=_read_results(columns["event"], unknown, "event"),
        is_attended=_has_any_result(columns["event"]),
        table_row=np.arange(len(subject)),
    )


def _select_features(
    features: object, data: Table | None, *, rows: Array, label_of_visit: Array
) -> Table | Array:
    """Return the features at the visits `rows`. A pandas frame gets the subjects as its index.

    `features` names columns of `data` or, without `data`, is a table with a row per visit.
    """
    table: Table
    if data is not None:
        column_names = [column_of(data, name).name for name in as_list(features)]
        table = data[column_names]
    elif hasattr(features, "shape"):
        table = features
    else:
        table = np.array(features)

    n_visits = len(label_of_visit)
    if len(table) != n_visits:
        raise ValueError(f"features has {len(table)} rows but there are {n_visits} visits.")
    if hasattr(table, "iloc"):
        return table.iloc[rows].set_axis(label_of_visit[rows])
    return table[rows]


def target_from_wide_visits(
    *,
    times: WideColumns,
    results: WideColumns,
    data: Table | None,
    unknown: object,
    reversal: str,
    death: object,
    last_alive: object,
    options: BuilderOptions,
) -> Array:
    """Return ``y`` from a wide table, with a row for each of the table's rows."""
    if data is None:
        result_columns = _split_into_columns(results, "results")
        is_one_schedule = np.ndim(times) == 1
        time_columns = list(times) if is_one_schedule else _split_into_columns(times, "times")
    else:
        result_columns = [column_of(data, name) for name in results]
        # A number is a time even if it names a column, as it may well name a column of results.
        time_columns = [look_up_time(data, time) for time in times]
    if len(time_columns) != len(result_columns) or not result_columns:
        raise ValueError(
            f"times has {len(time_columns)} visits, and results has {len(result_columns)}."
        )

    scale = options.time_scale(data)
    optional_fields = options.optional_fields(data)
    visits = _read_wide_table(scale, time_columns, result_columns, unknown=unknown)
    # The column "results" only sets the length that the optional fields must have.
    subject_fields = as_columns({"results": visits.subject_labels, **optional_fields})
    del subject_fields["results"]
    subject_fields |= read_optional_times(scale, subject_fields)
    subject_fields = without_perfect_rates(subject_fields)
    n_subjects = len(visits.subject_labels)
    vital_times = read_vital_times(death, last_alive, data=data, scale=scale, n_rows=n_subjects)
    has_causes = "cause" in subject_fields
    _refuse_combinations(subject_fields, has_causes=has_causes, has_deaths=bool(vital_times))
    return _build_from_visits(visits, vital_times, scale, reversal, subject_fields)


def _split_into_columns(table: object, name: str) -> list[object]:
    """Return the columns of a frame, an array or nested lists with a row per subject."""
    if hasattr(table, "columns"):
        return frame_columns(table)
    cells = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if cells.ndim != 2:
        raise ValueError(f"{name} needs a row per subject and a column per visit.")
    return list(cells.T)


def _read_wide_table(
    scale: TimeScale, time_columns: list[object], result_columns: list[object], unknown: object
) -> Visits:
    """Return the visits in these columns, one pair per visit. Subjects are labelled by their row.

    An element of `time_columns` may be a single time, which then holds for all subjects.
    """
    times: dict[str, TimeRange] = {}
    results: list[Array] = []
    attendances: list[Array] = []
    for visit, (time, result) in enumerate(zip(time_columns, result_columns, strict=True)):
        time_name = f"time of visit {visit}"
        result_name = f"result of visit {visit}"
        columns = as_columns({time_name: time, result_name: result})
        times[time_name] = scale.read_ranges(columns[time_name], time_name)
        results.append(_read_results(columns[result_name], unknown, result_name))
        attendances.append(_has_any_result(columns[result_name]))
    scale.refuse_suspected_codes({name: time.latest for name, time in times.items()})

    # Stack the columns: all subjects' first visits, then all their second visits, and so on.
    row_numbers = np.arange(len(results[0]))
    subject = np.tile(row_numbers, len(results))
    stacked_times = TimeRange(
        earliest=np.concatenate([time.earliest for time in times.values()]),
        latest=np.concatenate([time.latest for time in times.values()]),
    )
    return Visits(
        subject_labels=row_numbers,
        subject=subject,
        time=stacked_times,
        result=np.concatenate(results),
        is_attended=np.concatenate(attendances),
        table_row=subject,
    )


def _read_results(values: object, unknown: object, name: str) -> Array:
    """Return 1.0 for positive, 0.0 for negative, and NaN for a missing or an `unknown` result."""
    column_name = str(getattr(values, "name", ""))
    if unknown is not None:
        unknown_codes = {spelling(code) for code in as_list(unknown)}
        values = map_distinct(
            as_labels(values, name),
            lambda value: None if spelling(value) in unknown_codes else value,
        )
    refuse_inverted_flag(values, column_name)
    return to_flags(values, name, "List results that say nothing in unknown=.")


def _has_any_result(values: object) -> Array:
    """Return a mask of the results that are not missing. An `unknown` one is not."""
    return np.asarray(as_series(values, "event").notna())


def _refuse_combinations(
    subject_fields: Mapping[str, object], *, has_causes: bool, has_deaths: bool
) -> None:
    """Refuse causes with deaths, and either of them with a test that errs."""
    if has_causes and has_deaths:
        raise ValueError(
            "Pass either death= or cause=. With death=, IllnessDeathSurvival allows for an illness "
            "that began unseen before the death. For death as a competing cause, give it a "
            "positive row at its time, and name its cause in exact= of from_visits."
        )
    if "sensitivity" in subject_fields and (has_causes or has_deaths):
        name = "cause" if has_causes else "death"
        raise ValueError(f"sensitivity and specificity cannot be combined with {name}.")


def _build_from_visits(
    visits: Visits,
    vital_times: Mapping[str, Array],
    scale: TimeScale,
    reversal: str,
    subject_fields: Mapping[str, object],
) -> Array:
    """Return ``y`` with a row for each subject, and with its death if there are `vital_times`.

    `subject_fields` holds the optional fields, with a value per subject and times as numbers.
    """
    if vital_times:
        return target_with_deaths(
            visits, vital_times, scale=scale, reversal=reversal, subject_fields=subject_fields
        )
    if "sensitivity" in subject_fields:
        return build_target({**all_results(visits, reversal, subject_fields), **subject_fields})
    ends, _ = interval_ends(visits, reversal, subject_fields)
    return build_target({**ends, **subject_fields})
