"""From pixels to things: tissue, ink, stains, nuclei and superpixels."""
