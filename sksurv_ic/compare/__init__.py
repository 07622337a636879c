"""Compare groups of subjects, and compare models.

:func:`logrank_test` tests whether groups have the same survival curve, without a model. The
``standardized_*`` functions use a fitted model to say by how much groups differ, adjusted for the
other features. :func:`compare_models` ranks models by cross-validation.
:func:`expected_events` gives the mean number of recurrent events in each group.
"""

from ._expected_events import expected_events
from ._logrank import LogRankTest, logrank_test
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
    "logrank_test",
    "standardized_incidence",
    "standardized_restricted_mean",
    "standardized_survival",
]
