"""The Review dock, for pathologists."""
