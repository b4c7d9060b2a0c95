"""Scoring a model on labelled cases, and writing the report."""
