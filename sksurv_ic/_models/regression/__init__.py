"""Proportional hazards, proportional odds and accelerated failure times."""
