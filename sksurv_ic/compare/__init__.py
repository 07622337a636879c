"""Compare groups of subjects, and compare models.

:func:`logrank_test` tests whether groups have the same survival curve, without a model, and
:func:`gray_test` whether they have the same cumulative incidence of one cause. The
``standardized_*`` functions use a fitted model to say by how much groups differ, adjusted for the
other features. :func:`compare_models` ranks models by cross-validation.
:func:`expected_events` gives the mean number of recurrent events in each group.
"""

from ._expected_events import expected_events
from ._group_tests.gray import gray_test
from ._group_tests.logrank import logrank_test
from ._group_tests.result import LogRankTest
from ._models import compare_models
from ._standardized import (
    standardized_incidence,
    standardized_restricted_mean,
    standardized_survival,
)

__all__ = [
    "LogRankTest",
    "compare_models",
    "expected_events",
    "gray_test",
    "logrank_test",
    "standardized_incidence",
    "standardized_restricted_mean",
    "standardized_survival",
]
