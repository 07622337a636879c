"""Recipes that join a likelihood to a solver: starting values, safeguards and searches."""
