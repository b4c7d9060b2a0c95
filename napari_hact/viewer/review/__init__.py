"""The Review dock, for pathologists. `dock` assembles it from a module for each tab or panel."""
