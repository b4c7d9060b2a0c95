"""The one pipeline behind the docks, the command line and the Python API."""
