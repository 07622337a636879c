"""Grouped times with main units."""
