"""Hazards that are constant on pieces of time."""
