"""The results that the two step models share."""

import numpy as np

from .._typing import Array
from ..baselines.step import drops
from ..fitting.npmle import NpmleResult


class StepResultsMixin:
    start_time_: float
    support_: Array
    _has_steps = True

    def _report_steps(self, result: NpmleResult) -> None:
        steps, self.start_time_ = result.curves.steps, result.start
        seen = steps.right > self.start_time_
        self.support_ = np.column_stack([steps.left[seen], steps.right[seen]])
        self.probabilities_ = drops(steps.jumps[seen])
        self.trusted_from_ = result.trusted_from
