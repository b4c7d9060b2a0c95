"""A slide's regions, corrections, diagnoses and scan, as plain data."""
