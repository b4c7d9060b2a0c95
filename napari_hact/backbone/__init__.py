"""The networks that read pixels: the encoders and the nuclei networks."""
