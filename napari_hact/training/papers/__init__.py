"""Reproducing the papers: comparing their variants, and importing their checkpoints."""
