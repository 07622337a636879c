"""Parametric distributions, and Bernstein polynomials that reshape them."""
