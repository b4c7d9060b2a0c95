"""The Pipeline dock, for those who want each stage and its settings."""
