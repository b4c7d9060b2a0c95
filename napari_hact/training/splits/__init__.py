"""Dividing cases into training, validation and test splits that share no patient or tissue."""
