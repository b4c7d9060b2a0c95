"""Fitting and scoring the networks."""
