"""Labelled cases, from the layouts that people keep them in."""
