"""Prepare the times of death to be read as rounded, as any exact times are."""

from dataclasses import replace

import numpy as np

from ...._data.sample import Sample
from ....exceptions import refuse_rows


def death_sample(sample: Sample) -> Sample:
    """Return the rows with death as their event, so that its rounding can be read as usual.

    A row enters when it was last known to be healthy, since no rounded death can lie before that.
    A row whose illness was timed exactly keeps its entry, since that time may be rounded as well.
    """
    assert sample.death is not None
    left, right = sample.death.T
    known_alive = np.where(sample.pointlike, sample.entry, sample.left)
    entry = np.minimum(known_alive, left)
    return replace(sample, left=left, right=right, entry=entry, death=None, cell=None)


def with_positive_durations(sample: Sample) -> Sample:
    """Return the rows with time to be ill in, if an illness was recorded at the time of death.

    Under a reset clock, a duration of 0 has a density of 0 or of infinity. Such a record means that
    both happened within one step of the recording. So if only one of the two times was read as
    rounded, the other gets the same cell.
    """
    assert sample.death is not None
    has_no_duration = sample.event & (sample.death[:, 1] <= sample.left)
    if not has_no_duration.any():
        return sample
    illness_cell = np.zeros((len(sample), 2)) if sample.cell is None else sample.cell
    cell = np.where(sample.rounded[:, None], illness_cell, sample.death)
    refuse_rows(
        np.bincount(sample.row, has_no_duration & (cell[:, 0] == cell[:, 1])) > 0,
        "The illness begins at the very time of death",
        'With clock="reset" an illness must last for some time. Pass resolution= to IntervalSurv '
        "(1 for whole days), or give the last time without the illness as left.",
    )
    return replace(
        sample.between(has_no_duration, cell[:, 0], cell[:, 1]),
        cell=np.where(has_no_duration[:, None], cell, illness_cell),
        death=np.where(has_no_duration[:, None], cell, sample.death),
    )
