"""What the user has open: the image layers, where they lie, and the chosen image's review."""
