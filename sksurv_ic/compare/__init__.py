"""Tests between groups."""

from ._logrank import LogRankTest, logrank_test

__all__ = ["LogRankTest", "logrank_test"]
