"""Competing risks and illness-death models."""
