"""Add to the visits' intervals which competing event it was, or when the subject died.

With *causes*, a subject's cause is that of its first positive visit. Some causes, such as death,
are dated exactly. The row of such an event is no real visit: it gives ``left == right``.

With *deaths*, ``y`` is an illness-death target. Its field ``time`` is::

    for the dead     the time of death
    for the living   the later of the last visit attended and any last news

A missed visit is not attended, since a table may list it for a subject who is lost or dead.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..._typing import Array, Table
from ...exceptions import FollowUpWarning, first_few, refuse_rows, warn
from ..causes import code_of_cause, read_subject_causes
from ..columns import (
    as_columns,
    as_labels,
    as_list,
    look_up_columns,
    look_up_time,
    map_distinct,
    spelling,
)
from ..round_off import ROUND_OFF
from ..time_scale import NEVER_ADVICE, TimeScale
from ..validation import build_target
from .results import Visits, interval_ends

# -------------------------------------------------------------------------------------------------
# Causes


def target_with_causes(
    visits: Visits,
    causes: object,
    *,
    exact: object,
    reversal: str,
    subject_fields: Mapping[str, object],
) -> Array:
    """Return ``y`` from visits and a column of `causes`, of which those in `exact` are dated."""
    exact_causes = [] if exact is None else as_list(exact)
    labels = as_labels(causes, "cause").where(visits.result == 1)
    for cause in exact_causes:
        advice = "These are the causes in the positive rows."
        code_of_cause(cause, labels.dropna().unique().tolist(), advice, name="exact")
    exact_spellings = [spelling(cause) for cause in exact_causes]
    is_exact = map_distinct(labels, spelling).isin(exact_spellings).to_numpy()
    visits.refuse(
        is_exact & (visits.time.earliest < visits.time.latest),
        "An event with an exact time has a partial date",
        "Give its day, as YYYY-MM-DD.",
    )
    exact_time = visits.first_time(is_exact)[visits.subject]
    may_be_either_side = (visits.time.earliest <= exact_time) & (exact_time < visits.time.latest)
    visits.refuse(
        may_be_either_side & (visits.result == 1),
        "A partial date leaves open which of two events came first",
        "Give its day, or drop the row of the later event.",
    )
    # A subject may well be negative at a visit, and die later on the same day.
    is_same_day = visits.time.latest == exact_time
    visits = replace(
        visits, result=np.where(is_same_day & (visits.result == 0), np.nan, visits.result)
    )
    ends, is_positive = interval_ends(visits, reversal, subject_fields)

    right = ends["right"][visits.subject]
    is_first = is_positive & (visits.time.latest == right)
    # What a visit finds began before it, and so before an event that is dated to that day.
    is_found_at_visit = np.bincount(visits.subject, is_first & ~is_exact) > 0
    is_first &= ~(is_exact & is_found_at_visit[visits.subject])
    is_later = ((visits.time.latest >= right) | (visits.result == 1)) & ~is_first
    subject_causes = read_subject_causes(causes, visits, is_event_row=is_first, is_ignored=is_later)

    is_dated = np.isfinite(ends["right"]) & ~is_found_at_visit
    ends["left"] = np.where(is_dated, ends["right"], ends["left"])
    return build_target({**ends, **subject_fields, "cause": subject_causes})


# -------------------------------------------------------------------------------------------------
# Deaths


def read_vital_times(
    death: object, last_alive: object, *, data: Table | None, scale: TimeScale, n_rows: int
) -> dict[str, Array]:
    """Return those of the two arguments that were given, as times of shape (n_rows,).

    A subject who is alive has NaN as its time of death.
    """
    if death is None:
        if last_alive is not None:
            raise ValueError("last_alive needs death=, the column with the times of death.")
        return {}
    arguments = look_up_columns(data, {"death": death})
    if last_alive is not None:
        arguments["last_alive"] = look_up_time(data, last_alive)
    # The column "the table" only sets the length that the others must have.
    columns = as_columns({"the table": np.arange(n_rows), **arguments})
    times = {name: scale.read_instants(columns[name], name) for name in arguments}
    times["death"] = np.where(np.isposinf(times["death"]), np.nan, times["death"])
    if last_alive is not None:
        refuse_rows(np.isinf(times["last_alive"]), "last_alive is infinite", NEVER_ADVICE)
    return times


def target_with_deaths(
    visits: Visits,
    vital_times: Mapping[str, Array],
    *,
    scale: TimeScale,
    reversal: str,
    subject_fields: Mapping[str, object],
) -> Array:
    """Return an illness-death ``y`` from visits and the result of `read_vital_times`."""
    times = {name: values[visits.table_row] for name, values in vital_times.items()}
    scale.refuse_suspected_codes({**times, "time": visits.time.latest})
    death = visits.subject_values(times["death"], "death")
    is_dead = ~np.isnan(death)
    entry = visits.entries(subject_fields)
    latest_alive = death[visits.subject] * (1 + ROUND_OFF)
    visits.refuse(
        visits.is_attended & (visits.time.earliest > latest_alive),
        "A visit with a result comes after the death",
        "death holds the time of death, and is missing for the living.",
    )
    visits.refuse(entry[visits.subject] > latest_alive, "The death comes before entry")

    ends, _ = interval_ends(visits, reversal, subject_fields)
    # A positive visit with a partial date came by the death, at the latest.
    ends["right"] = np.where(ends["right"] > death, death, ends["right"])
    last_visit = np.fmax(visits.last_time(visits.is_attended), entry)
    last_news = np.fmax(last_visit, ends["right"])  # which is NaN without a positive visit
    if "last_alive" in times:
        stated_news = pd.Series(times["last_alive"]).groupby(visits.subject).max().to_numpy()
        last_news = np.fmax(last_news, stated_news)
    elif not is_dead.all():
        _warn_of_deaths_after_follow_up(visits, entry, time_to_death=death - last_visit)
    exit_time = np.where(is_dead, death, last_news)
    return build_target({**ends, "time": exit_time, "dead": is_dead, **subject_fields})


def _warn_of_deaths_after_follow_up(visits: Visits, entry: Array, time_to_death: Array) -> None:
    """Warn if deaths were recorded for longer than the visits follow the living.

    The time after the last visit would then count only for those who died in it. It shows in a
    `time_to_death`, from the last visit, that is longer than any subject waited for a visit.
    """
    is_attended = visits.is_attended & np.isfinite(visits.time.latest)
    attended = pd.DataFrame({"subject": visits.subject, "time": visits.time.latest})[is_attended]
    attended = attended.sort_values("time")
    previous = attended.groupby("subject")["time"].shift().to_numpy()
    gaps = attended["time"].to_numpy() - np.fmax(previous, entry[attended["subject"]])
    is_late = time_to_death > gaps.max(initial=0.0)
    if is_late.any():
        warn(
            f"Subject {first_few(visits.subject_labels[is_late])} died longer after the last visit "
            "than any gap between visits, so deaths seem to be recorded after the visits end. The "
            "living are censored at their last visit, which makes death rates too high. Pass "
            "last_alive=, the last time at which each subject was known to be alive.",
            FollowUpWarning,
        )
