"""Additive hazards."""
