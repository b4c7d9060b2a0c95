"""Fitting the encoder, the classifier and the nuclei network, and calibrating the result."""
