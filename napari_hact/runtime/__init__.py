"""Progress and cancelling, errors, the device, files and processes."""
