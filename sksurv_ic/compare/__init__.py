"""Tests and adjusted comparisons between groups."""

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
    "logrank_test",
    "standardized_incidence",
    "standardized_restricted_mean",
    "standardized_survival",
]
