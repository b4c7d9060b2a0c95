"""Progress and cancelling, errors, the device and weight files."""
