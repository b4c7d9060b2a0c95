"""Pixels with a physical size."""
