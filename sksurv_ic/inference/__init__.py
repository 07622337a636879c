"""Covariances, intervals and bands."""
