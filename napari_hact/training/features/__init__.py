"""Turning cases into what the networks read: segmentations, crops and graphs."""
