"""Read the rows that a test compares, with their groups, their strata and the tested cause.

The result is a `Sample` whose X has an indicator column for each group. A test for one cause treats
all the other causes as one, so the sample's causes are `TESTED_CAUSE` and `OTHER_CAUSE`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._data.arguments import read_weights
from ..._data.recording import read_sample
from ..._data.sample import Sample
from ..._data.strata import split_strata
from ..._design.strata import Strata
from ..._typing import Array, Table, Target
from ...exceptions import first_few
from ...target.causes import cause_codes, causes_of, code_of_cause
from ...target.columns import as_labels, check_same_length, label_text, number_labels
from ...target.reordered import check_lined_up
from ...target.rules import read_target
from .._population import column_labels

# Whether to test for a trend over the groups, or the dose of each group for such a test.
type Trend = bool | Mapping[str, float] | Mapping[float, float]

# The groups are limited because each takes a column of the design, and a solve with the baseline's
# information.
MAX_GROUPS = 200

# The codes of the cause that a test is about, and of every other known cause.
TESTED_CAUSE = 1
OTHER_CAUSE = 2


class GroupedSample(NamedTuple):
    """The rows of a test.

    Attributes
    ----------
    target : ndarray
        The checked y.
    sample : Sample
        Its informative rows. X has the shape (n_rows, n_groups), and indicates each row's group.
    labels : ndarray of shape (n_groups,)
        The user's label of each group.
    doses : ndarray of shape (n_groups,) or None
        The number that stands for each group in a test for trend.
    """

    target: Array
    sample: Sample
    labels: Array
    doses: Array | None

    def for_cause(self, cause: object, advice: str = "") -> tuple[Sample, str]:
        """Return the rows with their causes recoded for a test of one, and that cause's name.

        If there is no such cause, the error ends with `advice`.
        """
        causes = causes_of(self.target)
        tested_code = code_of_cause(cause, causes, advice)
        name = repr(causes.tolist()[tested_code - 1])
        codes = np.where(self.sample.event, cause_codes(self.target, causes)[self.sample.row], 0)
        is_tested = codes == tested_code
        if not is_tested.any():
            raise ValueError(f"No event of cause {name} has a weight. There is nothing to compare.")
        codes = np.select([is_tested, codes > 0], [TESTED_CAUSE, OTHER_CAUSE], default=codes)
        return replace(self.sample, cause=codes, causes=(TESTED_CAUSE, OTHER_CAUSE)), name


def read_groups(
    y: Target,
    group: ArrayLike,
    *,
    fields: tuple[str, ...],
    strata: ArrayLike | Table | None,
    sample_weight: ArrayLike | None,
    trend: Trend,
) -> GroupedSample:
    """Check the arguments that all the tests share. `fields` are those of y that a test honours.

    A group is left out if none of its rows is informative and has a positive weight.
    """
    group_numbers, all_labels = number_labels(group, "group")
    check_lined_up(group, y, "group")
    check_lined_up(strata, y, "strata")
    target = read_target(y, fields)
    check_same_length({"y": target, "group": group_numbers})
    weight = read_weights(sample_weight, len(target))
    no_features = np.zeros((len(target), 0))
    sample, _ = read_sample(no_features, target, weight, for_steps=True)
    if not sample.event.any():
        raise ValueError("y has no event, so there is nothing to compare.")

    present_groups, group_of_row = np.unique(group_numbers[sample.row], return_inverse=True)
    n_groups = len(present_groups)
    if not 2 <= n_groups <= MAX_GROUPS:
        raise ValueError(f"group must hold 2 to {MAX_GROUPS} labels; it holds {n_groups}.")
    sample.require_several_clusters()

    if strata is not None:
        sample = replace(sample, stratum=_number_strata(strata, target)[sample.row])
    sample = replace(sample, X=np.eye(n_groups)[group_of_row])
    labels = all_labels[present_groups]
    return GroupedSample(target, sample, labels, _read_doses(trend, group, labels))


def _number_strata(strata: ArrayLike | Table, target: Array) -> Array:
    """Return the stratum's number for each row of the target, from one or more label columns."""
    table: Table = strata
    if np.ndim(strata) == 1:
        table = pd.DataFrame({"strata": as_labels(strata, "strata")})
    check_same_length({"y": target, "strata": table})
    names: list[object] = [str(label) for label in column_labels(table)]
    return Strata.fit(table, names, names).number(table)


def _read_doses(trend: Trend, group: ArrayLike, labels: Array) -> Array | None:
    """Return the dose of each of the groups with these `labels`, or None if no trend is tested."""
    if isinstance(trend, Mapping):
        given_doses = {label_text(label): dose for label, dose in trend.items()}
    elif not isinstance(trend, bool | np.bool_):
        raise ValueError(f"trend must be True, False or a dict from group to dose; got {trend!r}.")
    elif trend:
        given_doses = _default_doses(group, labels)
    else:
        return None

    names = pd.Series([label_text(label) for label in labels])
    doses = pd.to_numeric(names.map(given_doses), errors="coerce").to_numpy(dtype=float)
    has_no_dose = ~np.isfinite(doses)
    if has_no_dose.any():
        raise ValueError(
            f"A test for trend needs a number for group {first_few(labels[has_no_dose])}. Pass a "
            "dict such as trend={'low': 1, 'high': 2}, or make the groups an ordered category."
        )
    if np.ptp(doses) == 0:
        raise ValueError("trend gives every group the same dose, so there is no trend to test.")
    return doses


def _default_doses(group: ArrayLike, labels: Array) -> dict[str, float]:
    """Return, by the text of each label, its rank in an ordered category of text or else itself."""
    names = [label_text(label) for label in labels]
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce").astype(float)
    column = pd.Series(group) if np.ndim(group) == 1 else pd.Series(labels)
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    if is_ordered and numbers.isna().any():
        return {label_text(level): rank for rank, level in enumerate(column.cat.categories, 1)}
    return dict(zip(names, numbers, strict=True))


def strata_with_events(sample: Sample) -> list[Sample]:
    """Return the rows of each stratum. One without an event of the tested kind adds nothing."""
    strata = [sample] if sample.stratum is None else list(split_strata(sample).values())
    if sample.cause is None:
        return [rows for rows in strata if rows.event.any()]
    return [rows for rows in strata if (np.asarray(rows.cause) == TESTED_CAUSE).any()]


def rows_by_group(sample: Sample) -> dict[int, Array]:
    """Return the positions of the rows of each group that has any, by the group's number."""
    positions = [np.flatnonzero(indicator) for indicator in sample.X.T]
    return {number: rows for number, rows in enumerate(positions) if len(rows)}
