"""Tests and adjusted comparisons between groups."""

from ._logrank import LogRankTest, logrank_test
from ._standardized import (
    standardized_incidence,
    standardized_restricted_mean,
    standardized_survival,
)

__all__ = [
    "LogRankTest",
    "logrank_test",
    "standardized_incidence",
    "standardized_restricted_mean",
    "standardized_survival",
]
